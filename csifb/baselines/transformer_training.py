"""Training the transformer baseline on the shared loop, for SGCS."""

import math
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from chanlab_common.batches import Progress, map_blocks, map_chunks, no_progress, shuffled_indices, steps_per_epoch
from chanlab_common.errors import require
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import History, Loss, Variables, fit
from csifb.baselines.transformer import CHUNK, Design, Model, random_variables
from csifb.baselines.transformer_options import TransformerTraining
from csifb.baselines.transformer_tokens import beam_bits, inner, to_parts, to_tokens, unit
from csifb.channels import Channels, Precoders
from csifb.channels.grid import Panel
from csifb.precoding import precoders_of

WEIGHT_DECAY, WARMUP_STEPS, MOST_STEPS = 0.05, 30, 10**7
VALIDATION_SAMPLES, STEPS_BETWEEN_VALIDATIONS = 1024, (10, 250)
PATIENCE, PLATEAUS, LEAST_GAIN = 8, 5, 0.002
"""The rate is halved after 8 validations that take under 0.2 % off the error, and the fifth time, training ends."""


def train_transformer(
    options: TransformerTraining,
    train: Channels | Precoders,
    validation: Channels | Precoders,
    bits: int | tuple[int, int],
    rank: int = 1,
    folder: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[Model, History]:
    """The model that validated best, and its history. With a folder for checkpoints, a killed run goes on.

    `bits` is one whole report at `rank`. Or it is the fewest and the most bits of one layer, for a model that serves
    every payload between at any rank up to `rank`. `progress` gets thousandths of the way to the nearest limit.
    """
    options.check()
    require(rank >= 1, f"`rank` must be positive, not {rank}")
    span = bits if isinstance(bits, tuple) else (bits // rank, -(-bits // rank))
    design = Design(train.grid.panel, train.grid.subbands, *span, options.width, options.blocks)
    # Over all ranks, the first layer is the most often sent.
    odds = np.cumsum(1 / np.arange(rank, 0, -1))[::-1] / rank if isinstance(bits, tuple) else None
    vectors, held_out = _eigenvectors(train, rank), _eigenvectors(validation[:VALIDATION_SAMPLES], rank)
    indices = shuffled_indices(len(vectors), options.batch_size, options.seed)

    def examples(layers: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """One layer of each row, and a length for its code."""
        lengths = np.exp(random.uniform(np.log(span[0]), np.log(span[1] + 1), len(rows))) // 1 - beam_bits(design.panel)
        return layers[rows, random.choice(rank, len(rows), p=odds)], lengths.astype(np.float32)

    def batch_at(step: int) -> tuple[np.ndarray, ...]:
        random = np.random.default_rng([options.seed, step])
        return *examples(vectors, indices(step), random), random.random((options.batch_size, 3)) < 0.5

    checked = examples(held_out, np.arange(VALIDATION_SAMPLES) % len(held_out), np.random.default_rng(0))
    limits = _Limits(options)

    def validate(variables: Variables) -> dict[str, float]:
        similarity = map_chunks(partial(_sgcs, design, variables), *checked, size=CHUNK).mean()
        return {"score": 1 - similarity, "sgcs": similarity, "seconds": limits.lap()}

    key = jax.random.key(options.seed)
    result = fit(
        _loss(design),
        _optimizer(options.learning_rate),
        random_variables(key, design),
        batch_at,
        key,
        options.steps or MOST_STEPS,
        every=int(np.clip(steps_per_epoch(rank * len(vectors), options.batch_size), *STEPS_BETWEEN_VALIDATIONS)),
        validate=validate,
        should_stop=lambda history: bool(limits.ending(history)),
        pace=partial(limits.pace, progress),
        checkpoints=Checkpoints(folder) if folder else None,
    )
    return Model(result.best, design, limits.ending(result.history)), result.history


def reflected(vectors: Array, panel: Panel, changes: Array) -> Array:
    """(sample, subband, 2 * tx) vectors, each under one of eight symmetries of a regular panel.

    The (sample, 3) flags choose its `changes`: the scene mirrored left to right; the two slants swapped; and every
    path's gain conjugated, which reverses the elements and the subbands.
    """
    parts = vectors.reshape(*vectors.shape[:2], 2, panel.polarisations, panel.columns, panel.rows)
    chosen, conjugate = changes.T.reshape(3, -1, 1, 1, 1, 1, 1), np.array([1, -1], np.float32).reshape(2, 1, 1, 1)
    parts = jnp.where(chosen[0], jnp.flip(parts, 4), parts)
    parts = jnp.where(chosen[1], jnp.flip(parts, 3), parts)
    return jnp.where(chosen[2], conjugate * jnp.flip(parts, (1, 4, 5)), parts).reshape(vectors.shape)


def plateaus(history: History) -> int:
    """How often `PATIENCE` validations in a row have not lowered the error by `LEAST_GAIN` of itself."""
    best, waited, count = math.inf, 0, 0
    for record in history:
        waited, best = (0, record["score"]) if record["score"] < (1 - LEAST_GAIN) * best else (waited + 1, best)
        count += waited > 0 and waited % PATIENCE == 0
    return count


class _Limits:
    """The clock and the rules for slowing and stopping. Each record holds its seconds, so they add up over sittings."""

    def __init__(self, options: TransformerTraining) -> None:
        self.options, self.last = options, time.monotonic()

    def lap(self) -> float:
        before, self.last = self.last, time.monotonic()
        return self.last - before

    def used(self, history: History) -> tuple[float, float]:
        """The shares of the time limit and of the step limit."""
        seconds, step = sum(record["seconds"] for record in history), history[-1]["step"] if history else 0
        return seconds / (60 * self.options.minutes), step / (self.options.steps or MOST_STEPS)

    def pace(self, progress: Progress, history: History) -> float:
        """Halved at each plateau, and falling to zero over the second half of the way to a limit."""
        used = max(self.used(history))
        progress(int(1000 * used), 1000)
        return min(0.5 ** plateaus(history), 2 * (1 - used))

    def ending(self, history: History) -> str:
        causes = "stopped improving", "reached its time limit", "reached its step limit"
        shares = plateaus(history) / PLATEAUS, *self.used(history)
        return next((cause for cause, share in zip(causes, shares, strict=True) if share >= 1), "")


def _eigenvectors(channels: Channels | Precoders, rank: int) -> np.ndarray:
    """(snapshot, layer, subband, 2 * tx)."""
    vectors = map_blocks(lambda part: to_parts(np.asarray(precoders_of(part, rank), np.complex64)), channels, size=256)
    return vectors.reshape(-1, *vectors.shape[-3:])


@partial(jax.jit, static_argnums=0)
def _sgcs(design: Design, variables: Variables, vectors: Array, lengths: Array) -> Array:
    """Each sample's. It is the same between tokens as between the vectors that they stand for."""
    tokens, _ = to_tokens(vectors, design.panel)
    estimates: Any = design.network.apply(variables, tokens, lengths)
    real, imaginary = inner(tokens, unit(estimates))
    return jnp.mean(real**2 + imaginary**2, axis=(1, 2))


@cache
def _loss(design: Design) -> Loss:
    def loss(variables: Variables, batch: Any, key: Array, step: Array) -> Array:
        vectors, lengths, changes = batch
        return 1 - _sgcs(design, variables, reflected(vectors, design.panel, changes), lengths).mean()

    return loss


@cache
def _optimizer(rate: float) -> optax.GradientTransformation:
    """Muon, which gets further than Adam in the same time."""
    schedule = optax.warmup_constant_schedule(rate / WARMUP_STEPS, rate, WARMUP_STEPS)
    return optax.contrib.muon(schedule, ns_steps=3, consistent_rms=0.2, weight_decay=WEIGHT_DECAY, adam_b2=0.99)
