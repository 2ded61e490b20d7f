"""The entry of `beams` in the registry."""

from functools import partial
from pathlib import Path

import jax

from chanlab_common.errors import require
from chanlab_common.storage.model_files import MODEL_FILE
from csifb.beams.prior import Prior
from csifb.beams.store import load_prior, prior_id, save_prior
from csifb.methods import Fitted, Job
from csifb.temporal.memory import REFRESH, memory_codec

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
    )
