"""PRVNet's entry in the registry."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import jax

from chanlab_common.complexity import count_parameters
from chanlab_common.storage.model_files import fingerprint
from csifb.baselines.method import operations_of
from csifb.methods import Fitted, Job
from csifb.prvnet.bits import bit_codec
from csifb.prvnet.network import Model
from csifb.prvnet.store import load_model, prvnet_codec, save_model


def fit(job: Job) -> Fitted:
    from csifb.prvnet.training import train_prvnet, validation_figures

    asked = replace(job.options, ratio=job.ratio, seed=job.seed)
    model, beta, settings, histories, untrained = train_prvnet(
        asked, job.train, job.validation, job.folder, job.stages, job.goal
    )
    budget, searched = settings.spent(settings.steps or 0, len(job.train)), "search" in histories
    if searched:
        budget += f", after a search as long that chose beta {beta:.2g}"
    kl = validation_figures(model, job.validation, job.goal)["kl"]
    remark = f"beta {beta:.3g}{', chosen by the search' * searched}; KL {kl:.0f} nats a codeword; the mean is sent."
    if untrained:
        budget += "; PCA validated better, and was kept"
        remark += " Training did not beat PCA on the validation channels, so the model is that linear code."
    return _fitted(model, budget)._replace(
        **operations_of(prvnet_codec(model), job.view.shape),
        histories=histories,
        figures={"beta": beta, "steps": settings.steps, "sent": "mean", "kl_nats": kl, "remark": remark},
    )


def load(folder: Path, job: Job) -> Fitted:
    return _fitted(load_model(folder), "stored")


def _fitted(model: Model, budget: str) -> Fitted:
    shape = model.architecture
    return Fitted(
        prvnet_codec(model),
        budget,
        count_parameters(model.variables),
        in_bits=partial(bit_codec, model),
        save=partial(save_model, model=model),
        model_id=bytes.fromhex(fingerprint(*jax.tree.leaves(model))),
        matrix=(shape.antennas, shape.taps, shape.size),
    )
