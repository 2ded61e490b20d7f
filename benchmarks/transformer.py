"""`beams` beside the transformer baseline in PyTorch, at 111 bits and rank 1 on UMa. The channels come from Sionna.

Both start from eigenvectors. The peer is spared the fixed steps round its network, from vectors to tokens and back.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict
from timing import Row, compare, jostled
from torch.nn import functional

from csifb.baselines.transformer import Design, random_variables
from csifb.baselines.transformer_network import GAUSSIAN_STEP, HEAD_WIDTH
from csifb.baselines.transformer_options import TransformerTraining
from csifb.baselines.transformer_tokens import beam_bits, to_parts, to_tokens
from csifb.baselines.transformer_training import WEIGHT_DECAY, reflected
from csifb.beams.codec import beams_codec
from csifb.beams.coder import coder_of
from csifb.beams.examples import lesson_of
from csifb.beams.learning import learn, untrained
from csifb.beams.store import load_prior
from csifb.channels import Precoders
from csifb.channels.tr38901 import simulate_nr
from csifb.precoding import precoders_of, sgcs

BITS, HELD_OUT, OPTIONS = 111, 512, TransformerTraining()
Weights = dict[str, torch.Tensor]


def rows(cap_seconds: float) -> Iterator[Row]:
    vectors = precoders_of(simulate_nr("uma", 8 * HELD_OUT))[:, 0]
    train, held_out, grid = vectors[HELD_OUT:], vectors[:HELD_OUT], vectors.grid
    design = Design(grid.panel, grid.subbands, BITS, BITS, OPTIONS.width, OPTIONS.blocks)
    variables, tokens = random_variables(jax.random.key(0), design), _tokens(held_out.values, design)
    moved, lengths = jostled(variables), np.full(HELD_OUT, BITS - beam_bits(grid.panel), np.float32)
    expected, weights = design.network.apply(moved, tokens.numpy(), lengths), _weights(moved)
    assert np.median(np.abs(_network(weights, design, tokens).detach().numpy() - expected)) < 1e-4

    peer_sgcs = _train(_weights(variables), design, train, tokens, cap_seconds)
    began = time.perf_counter()
    ours_sgcs = next(reached for reached in _train_beams(train, held_out) if reached > peer_sgcs)
    ours = time.perf_counter() - began
    remark = f"SGCS: ours {ours_sgcs:.3f}, the transformer {peer_sgcs:.3f}"
    yield Row("from nothing to the transformer's SGCS", ours, cap_seconds, ours, remark)

    @torch.inference_mode()
    def theirs(batch: int) -> list[torch.Tensor]:
        return [_network(weights, design, part) for part in tokens.split(batch)]

    codec, peers = beams_codec(load_prior(), grid, BITS), (partial(theirs, batch) for batch in (128, 512))
    yield compare(f"encode and decode {HELD_OUT}", lambda: codec.decode(codec.encode(held_out)), *peers)


def _train_beams(train: Precoders, held_out: Precoders) -> Iterator[float]:
    """The held-out SGCS of an untrained prior, and then after each round of training."""
    prior = untrained()
    for vectors in np.split(train.values[:, None], len(train) // 256):
        codec = beams_codec(prior, train.grid, BITS)
        yield float(sgcs(held_out, codec.decode(codec.encode(held_out))).mean())
        prior = learn(prior, lesson_of(coder_of(prior, train.grid, BITS), vectors), 300, 8e-3)


def _train(weights: Weights, design: Design, train: Precoders, held_out: torch.Tensor, cap_seconds: float) -> float:
    """As `train_transformer` does, with the rate falling to zero at the cap. Returns the held-out SGCS."""
    tokens = torch.cat([_tokens(train.values, design, changes) for changes in np.ndindex(2, 2, 2)])
    matrices, others = ([each for each in weights.values() if each.ndim == axes] for axes in (2, 1))
    optimizers = [
        torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
    ]
    began = time.perf_counter()
    while (share := (time.perf_counter() - began) / cap_seconds) < 1:
        (1 - _sgcs(weights, design, tokens[torch.randint(len(tokens), (OPTIONS.batch_size,))])).backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = OPTIONS.learning_rate * min(1, 0.1 + 100 * share, 2 * (1 - share))
            optimizer.step()
            optimizer.zero_grad()
    return _sgcs(weights, design, held_out).item()


def _tokens(vectors: np.ndarray, design: Design, changes: tuple[int, ...] = (0, 0, 0)) -> torch.Tensor:
    parts = to_parts(vectors).reshape(len(vectors), design.subbands, -1)
    parts = reflected(parts, design.panel, np.full((len(parts), 3), changes, bool))
    return torch.tensor(np.array(jax.jit(to_tokens, static_argnums=1)(parts, design.panel)[0]))


def _weights(variables: Any) -> Weights:
    """The Flax network's parameters, with each attention kernel as one matrix."""
    flat = flatten_dict(variables["params"], sep="/")
    square = {name: leaf.reshape(OPTIONS.width, -1) if leaf.ndim == 3 else leaf for name, leaf in flat.items()}
    return {name: torch.tensor(np.array(leaf), requires_grad=True) for name, leaf in square.items()}


def _sgcs(weights: Weights, design: Design, tokens: torch.Tensor) -> torch.Tensor:
    estimates = functional.normalize(_network(weights, design, tokens), dim=-1)
    true, found = (torch.complex(*each.chunk(2, dim=-1)) for each in (tokens, estimates))
    return torch.linalg.vecdot(true, found).abs().square().mean()


def _network(weights: Weights, design: Design, tokens: torch.Tensor) -> torch.Tensor:
    """`csifb.baselines.transformer_network.Transformer`, for reports of `BITS`."""

    def dense(name: str, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, weights[f"{name}/kernel"].T, weights.get(f"{name}/bias"))

    def norm(name: str, inputs: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(inputs, inputs.shape[-1:], weights.get(f"{name}/scale"), 1e-6)

    def blocks(half: str, tokens: torch.Tensor) -> torch.Tensor:
        for block in (f"{half}_{number}" for number in range(design.blocks)):
            attention, rows = f"{block}/MultiHeadDotProductAttention_0", norm(f"{block}/RMSNorm_0", tokens)
            heads = (dense(f"{attention}/{name}", rows) for name in ("query", "key", "value"))
            mixed = functional.scaled_dot_product_attention(
                *(each.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for each in heads)
            )
            tokens = tokens + dense(f"{attention}/out", mixed.transpose(1, 2).flatten(2))
            rows = norm(f"{block}/RMSNorm_1", tokens)
            gated = functional.silu(dense(f"{block}/Dense_0", rows)) * dense(f"{block}/Dense_1", rows)
            tokens = tokens + dense(f"{block}/Dense_2", gated)
        return tokens

    encoded = blocks("encoder", dense("inlet", tokens * tokens.shape[-1] ** 0.5) + weights["places"])
    code = torch.tanh(GAUSSIAN_STEP * norm("code_norm", dense("to_code", encoded.flatten(1))))
    length, size = BITS - beam_bits(design.panel), code.shape[1]
    cells = torch.where(2 * torch.arange(size) + 1 < length, 2, 1)  # on each side of zero; an odd last bit is a sign
    levels = code + (((cells * code).floor().clamp(-cells, cells - 1) + 0.5) / cells - code).detach()
    inputs = functional.pad(2 * levels, (0, 1), value=float(np.log(length / size)))
    return dense("outlet", blocks("decoder", dense("from_code", inputs).unflatten(1, (design.subbands, -1))))
