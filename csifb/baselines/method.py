"""The baselines' entries in the registry. Each is a method of matrices."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.storage.model_files import fingerprint
from csifb.baselines import autoencoder, sensing
from csifb.baselines.pca import fit_pca, linear_codec, samples_used
from csifb.codec import Codec, chained
from csifb.methods import Fitted, Job


def pca(job: Job) -> Fitted:
    with job.stages("fitting PCA"):
        fitted = fit_pca(job.train, job.size // 2)
    weights = 2 * sum(part.size for part in (fitted.rows, fitted.columns, fitted.axes) if part is not None)
    codec = linear_codec(fitted)
    return Fitted(
        codec, f"fitted on {samples_used(job.train):,} channels", weights, **operations_of(codec, job.view.shape)
    )


def _sensing(solver: str, job: Job) -> Fitted:
    validation = job.validation[: job.options.tuning_samples]
    with job.stages("tuning") as progress:
        tuned = sensing.tune(solver, validation, job.size, job.seed, progress)
    chosen = ", ".join(f"{name} {value}" for name, value in tuned.settings.items())
    macs = tuned.matrix.size + count_macs(partial(sensing.recover, tuned), (job.size,))
    budget = f"tuned on {len(validation)} channels: {chosen}, gain {tuned.gain:.2f}"
    return Fitted(sensing.sensing_codec(tuned), budget, 0, macs, encoder_macs=lambda bits: tuned.matrix.size)


def _autoencoder(name: Any, job: Job) -> Fitted:
    from csifb.baselines.training import train_baseline

    settings = replace(job.options, network=name, ratio=job.ratio, seed=job.seed).filled()
    with job.stages("training") as progress:
        model, history = train_baseline(settings, job.train, job.validation, job.folder, progress, job.goal)
    steps = int(history[-1]["step"])
    remark = f"Trained for {settings.spent(steps, len(job.train))}; the quoted figure took 1,000 epochs or more."
    return _fitted(model, settings.spent(steps, len(job.train)))._replace(
        histories={"training": history}, figures={"steps": steps, "remark": remark}
    )


def load_autoencoder(path: Path, job: Job) -> Fitted:
    if path.suffix == ".h5":
        return _fitted(autoencoder.import_keras_csinet(path), "its authors' weights")
    return _fitted(autoencoder.load_model(path), "stored")


def _fitted(model: autoencoder.Model, budget: str) -> Fitted:
    network, codec = model.network, autoencoder.autoencoder_codec(model)
    shape = network.antennas, network.taps
    return Fitted(
        codec,
        budget,
        count_parameters(model.variables),
        **operations_of(codec, shape),
        save=partial(autoencoder.save_model, model=model),
        model_id=bytes.fromhex(fingerprint(*jax.tree.leaves(model))),
        matrix=(*shape, network.size),
    )


def operations_of(codec: Codec, shape: tuple[int, int]) -> dict[str, Any]:
    """The fields of `Fitted` that count operations."""
    count = partial(count_macs, shape=shape, dtype=jnp.complex64)
    return {"macs": count(chained(codec.encode, codec.decode)), "encoder_macs": lambda bits: count(codec.encode)}


lasso, tval3, bm3d_amp = (partial(_sensing, solver) for solver in ("lasso", "tval3", "bm3d-amp"))
csinet, crnet = (partial(_autoencoder, name) for name in ("csinet", "crnet"))
