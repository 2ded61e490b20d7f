"""The registry of CSI methods. Each is made from a `Job`, and gives a `Codec` for the one evaluator."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from chanlab_commands.terminal import progress_bar
from chanlab_common.complexity import count_macs, count_parameters
from csifb.baselines import autoencoder, etype2, sensing
from csifb.baselines import options as baseline_options
from csifb.baselines.pca import MAX_FIT_SAMPLES, pca_codec
from csifb.baselines.training import train_baseline
from csifb.codec import Codec
from csifb.options import codeword_size
from csifb.paths import codec as paths
from csifb.prvnet import bits, network, store
from csifb.prvnet import options as prvnet_options
from csifb.prvnet.training import train_prvnet


class Job(NamedTuple):
    """What a method may use. It never sees the test channels."""

    train: np.ndarray
    validation: np.ndarray
    ratio: str
    seed: int = 0
    options: dict[str, Any] = {}  # noqa: RUF012
    """The method's own: the fields of its `Training`, `tuning_samples`, or Type II's `combination`."""
    folder: Path | None = None
    """Where a network keeps its checkpoints. With it, a training that has finished is not run again."""

    @property
    def size(self) -> int:
        return codeword_size(self.ratio, *self.train.shape[1:])


class Fitted(NamedTuple):
    """A method that is ready to use."""

    codec: Codec
    budget: str
    """What it was trained or tuned on."""
    parameters: int | None = None
    macs: int | None = None
    """Encoding plus decoding of one channel; None where that depends on the channel."""
    in_bits: Callable[[int], Codec] | None = None
    """The same method with reports of this many bits."""


def _sensing(solver: str, job: Job) -> Fitted:
    validation = job.validation[: job.options.get("tuning_samples", 64)]
    with progress_bar("tuning") as progress:
        tuned = sensing.tune(solver, validation, job.size, job.seed, progress)
    chosen = ", ".join(f"{name} {value}" for name, value in tuned.settings.items())
    macs = tuned.matrix.size + count_macs(partial(sensing.recover, tuned), (job.size,))
    budget = f"tuned on {len(validation)} channels: {chosen}, gain {tuned.gain:.2f}"
    return Fitted(sensing.sensing_codec(tuned), budget, 0, macs)


def _pca(job: Job) -> Fitted:
    weights = job.size * int(np.prod(job.train.shape[1:]))
    budget = f"fitted on {min(len(job.train), MAX_FIT_SAMPLES):,} channels"
    return Fitted(pca_codec(job.train, job.size), budget, weights, 4 * weights)


def _autoencoder(name: Any, job: Job) -> Fitted:
    if "weights" in job.options:
        model, budget = autoencoder.import_keras_csinet(job.options["weights"]), "its authors' weights"
    else:
        settings = baseline_options.Training(network=name, ratio=job.ratio, seed=job.seed, **job.options).filled()
        with progress_bar("training") as progress:
            model, history = train_baseline(settings, job.train, job.validation, job.folder, progress)
        budget = _steps(history[-1]["step"], settings.batch_size, job)
    macs = _macs(lambda batch: autoencoder.decode(model, autoencoder.encode(model, batch)), job)
    return Fitted(autoencoder.autoencoder_codec(model), budget, count_parameters(model.variables), macs)


def _prvnet(job: Job) -> Fitted:
    settings = prvnet_options.Training(ratio=job.ratio, seed=job.seed, **job.options)
    model, beta, settings, histories = train_prvnet(settings, job.train, job.validation, job.folder, progress_bar)
    budget = _steps(settings.steps, settings.batch_size, job)
    if "search" in histories:
        budget += f", after a search as long that chose beta {beta:.2g}"
    macs = _macs(lambda batch: network.decode(model, network.encode(model, batch).mean), job)
    parameters = count_parameters(model.variables)
    return Fitted(store.prvnet_codec(model), budget, parameters, macs, partial(bits.bit_codec, model))


def _paths(job: Job) -> Fitted:
    _, antennas, taps = job.train.shape
    sizes: dict[str, Any] = {"antennas": antennas, "taps": taps, **job.options}
    return Fitted(paths.real_codec(job.size, **sizes), "none", 0, None, partial(paths.bit_codec, **sizes))


def _etype2(job: Job) -> Fitted:
    return Fitted(etype2.etype2_codec(job.options.get("combination", 4), job.train.shape[1]), "none", 0)


METHODS: dict[str, Callable[[Job], Fitted]] = {
    "lasso": partial(_sensing, "lasso"),
    "tval3": partial(_sensing, "tval3"),
    "bm3d-amp": partial(_sensing, "bm3d-amp"),
    "csinet": partial(_autoencoder, "csinet"),
    "crnet": partial(_autoencoder, "crnet"),
    "pca": _pca,
    "prvnet": _prvnet,
    "paths": _paths,
    "etype2": _etype2,
}


def _steps(steps: float | None, batch_size: int | None, job: Job) -> str:
    assert steps and batch_size
    return f"{steps:,.0f} steps of {batch_size} ({steps * batch_size / len(job.train):,.1f} epochs)"


def _macs(function: Callable[[Any], Any], job: Job) -> int:
    return count_macs(function, job.train.shape[1:], jnp.complex64)
