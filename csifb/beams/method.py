"""The entry of `beams` in the registry."""

from functools import partial
from pathlib import Path

import jax
import numpy as np

from chanlab_common.errors import require
from chanlab_common.storage.model_files import MODEL_FILE
from csifb.beams.coder import coder_of
from csifb.beams.context import parts
from csifb.beams.operations import encoder_macs
from csifb.beams.prior import Prior
from csifb.beams.store import contents, load_prior, prior_id, save_prior
from csifb.channels import Grid
from csifb.methods import Explanation, Fitted, Job
from csifb.temporal.memory import REFRESH, memory_codec, stream_codec

TABLE_BITS = 111
"""For a table, which asks for each of its budgets later."""


def fit(job: Job) -> Fitted:
    if job.train is None:
        return _fitted(load_prior(), job, "shipped; trained on simulated channels")
    from csifb.beams.training import fit_site

    _fitted(load_prior(), job, "")  # refuses a budget or a rank before the training
    if job.folder and (job.folder / MODEL_FILE).exists():
        prior = load_prior(job.folder)
    else:
        with job.stages("training") as progress:
            prior = fit_site(job.train, load_prior(), job.seed, progress, job.validation)
        if job.folder:
            save_prior(job.folder, prior)
    return _fitted(prior, job, "the shipped prior, calibrated and fine-tuned")


def load(folder: Path, job: Job) -> Fitted:
    return _fitted(load_prior(folder), job, "stored")


def _fitted(prior: Prior, job: Job, budget: str) -> Fitted:
    require(job.bits or job.ratio, "beams needs `bits`, the length of a report")
    rank, refresh = job.rank or 1, REFRESH if job.options.refresh is None else job.options.refresh
    in_bits = partial(memory_codec, prior, job.view.grid, rank=rank, refresh=refresh)
    return Fitted(
        in_bits(job.bits or TABLE_BITS),
        budget,
        sum(leaf.size for leaf in jax.tree.leaves(prior.context)),
        in_bits=in_bits,
        save=partial(save_prior, prior=prior),
        model_id=prior_id(prior),
        rank=rank,
        settings={"refresh": refresh},
        encoder_macs=lambda bits: encoder_macs(coder_of(prior, job.view.grid, bits or TABLE_BITS, rank)),
        explain=partial(_explain, prior, job.view.grid, rank, refresh),
    )


def _explain(prior: Prior, grid: Grid, rank: int, refresh: int, reports: np.ndarray) -> Explanation:
    bits, panel = reports.shape[-1], grid.panel
    steps = stream_codec(prior, grid, bits, rank, refresh)
    state, read = steps.init(len(reports)), []
    for snapshot in reports.swapaxes(0, 1):
        state, _ = steps.decode(state, snapshot)
        read.append(state.last)
    header, cells = (np.stack(field, axis=1) for field in zip(*read, strict=True))
    real, imag = parts(cells)
    symbols = {"mode": header[..., 0], "frame": header[..., 1:], "sizes": cells & 15, "real": real, "imag": imag}
    shape = rank, panel.polarisations, panel.columns, panel.rows, grid.subbands
    order = np.column_stack(np.unravel_index(coder_of(prior, grid, bits, rank).layout.positions, shape))
    description, arrays = contents(prior)
    if prior.site:
        arrays["ports"] = np.stack([prior.site.ports.real, prior.site.ports.imag], axis=-1)
    return Explanation({"order": order}, symbols, description | arrays)
