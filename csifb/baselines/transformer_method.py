"""The transformer's entry in the registry."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax

from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.errors import require
from chanlab_common.storage.model_files import fingerprint
from csifb.baselines.transformer import Model, decode, encode, load_model, save_model, transformer_codec
from csifb.baselines.transformer_tokens import beam_bits
from csifb.channels import Precoders
from csifb.channels.arrays import with_grid
from csifb.methods import Fitted, Job

MOST_LAYERS, FEWEST_CODE_BITS, MOST_BITS_A_SUBBAND = 4, 8, 30
"""A model for every payload spans those of enhanced Type II."""


def fit(job: Job) -> Fitted:
    from csifb.baselines.transformer_training import train_transformer

    require(job.bits or job.ratio, "the transformer needs `bits`, the length of a report")
    train, validation = with_grid(job.train), with_grid(job.validation)
    grid, rank = train.grid, job.rank or 1
    bits: int | tuple[int, int] | None = job.bits
    if job.options.every_payload or bits is None:
        fewest, most = beam_bits(grid.panel) + FEWEST_CODE_BITS, MOST_BITS_A_SUBBAND * max(grid.subbands, 4)
        share = job.bits / rank if job.bits else most
        bits = min(fewest, math.floor(share)), max(most, math.ceil(share))
        held = train.shape[-3] if isinstance(train, Precoders) else min(grid.rx, grid.panel.ports)
        rank = max(rank, min(held, MOST_LAYERS))
    with job.stages("training") as progress:
        options = replace(job.options, seed=job.seed)
        model, history = train_transformer(options, train, validation, bits, rank, job.folder, progress)
    steps, minutes = int(history[-1]["step"]), sum(record["seconds"] for record in history) / 60
    budget = f"{steps:,} steps of {options.batch_size} in {minutes:.1f} minutes, when it {model.ending}"
    in_db = [record | {"nmse_db": _db(record["loss"]), "score": _db(record["score"])} for record in history]
    figures = {"steps": steps, "ending": model.ending, "remark": f"Trained for {budget}."}
    return _fitted(model, job, budget)._replace(histories={"training": in_db}, figures=figures)


def load(folder: Path, job: Job) -> Fitted:
    model = load_model(folder)
    return _fitted(model, job, f"stored; its training {model.ending}")


def _fitted(model: Model, job: Job, budget: str) -> Fitted:
    design, rank = model.design, job.rank or 1
    require(job.bits or job.ratio, "the transformer needs `bits`, the length of a report")
    in_bits, bits = partial(transformer_codec, model, job.view.grid, rank=rank), job.bits or rank * design.most_bits
    shape = rank, design.subbands, 2 * design.panel.ports
    return Fitted(
        in_bits(bits),
        budget,
        count_parameters(model.variables),
        count_macs(lambda vectors: decode(model, encode(model, vectors, bits), rank), shape),
        in_bits=in_bits,
        save=partial(save_model, model=model),
        model_id=bytes.fromhex(fingerprint(*jax.tree.leaves(model))),
        rank=rank,
        encoder_macs=lambda _: count_macs(partial(encode, model, bits=bits), shape),
    )


def _db(error: float) -> float:
    return 10 * math.log10(max(error, 1e-12))
