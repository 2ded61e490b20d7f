"""Training CsiNet and CRNet on the shared loop."""

from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from chanlab_common.batches import Progress, no_progress, shuffled_batches, steps_per_epoch
from chanlab_common.optimizers import adam, warmup_then_decay
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import History, Loss, Variables, fit, validation_interval
from csifb.baselines.autoencoder import Model, autoencoder_codec, from_maps, random_variables, to_maps
from csifb.baselines.networks import NETWORKS, Autoencoder
from csifb.baselines.options import Training
from csifb.goal import NMSE, Goal
from csifb.metrics import decibels
from csifb.options import codeword_size

VALIDATIONS, VALIDATION_SAMPLES = 10, 512


@cache
def reconstruction_loss(network: Autoencoder, logarithmic: bool, goal: Goal = NMSE) -> Loss:
    """The papers' mean squared error, or its logarithm, whose gradient does not fade as the error falls.

    The `goal` may put 1 - SGCS in its place, and a quantiser between encoder and decoder.
    """

    def through(network: Autoencoder, maps: Array) -> Array:
        return network.decode(goal.rounded(network.encode(maps, training=True)), training=True)

    def loss(variables: Variables, channels: Array, key: Array, step: Array) -> Any:
        maps = to_maps(channels)
        estimates, updated = network.apply(variables, maps, method=through, mutable=["batch_stats"])
        error = goal.error(channels, from_maps(estimates)) if goal.precoders else jnp.mean((estimates - maps) ** 2)
        error_db = 10 * jnp.log10(error if goal.precoders else error / jnp.mean((maps - 0.5) ** 2))
        return jnp.log(error) if logarithmic else error, ({"nmse_db": error_db}, updated)

    return loss


def train_baseline(
    settings: Training,
    train: np.ndarray,
    validation: np.ndarray,
    checkpoint_folder: Path | None = None,
    progress: Progress = no_progress,
    goal: Goal = NMSE,
) -> tuple[Model, History]:
    """The model that validated best, from complex (sample, angle, delay) channels, and its history."""
    settings = settings.filled()
    assert settings.batch_size and settings.ratio
    _, antennas, taps = train.shape
    network = NETWORKS[settings.network](antennas, taps, codeword_size(settings.ratio, antennas, taps))
    steps = settings.updates(steps_per_epoch(len(train), settings.batch_size))
    key = jax.random.key(settings.seed)
    validation = validation[:VALIDATION_SAMPLES]

    rounded = jax.jit(goal.rounded)

    def validate(variables: Variables) -> dict[str, float]:
        codec = autoencoder_codec(Model(variables, network))
        estimates = codec.decode(rounded(codec.encode(validation)))
        return {"score": float(decibels(goal.error(validation, estimates)))}

    result = fit(
        reconstruction_loss(network, settings.recipe == "quick", goal),
        _optimizer(settings, steps),
        random_variables(key, network),
        shuffled_batches(train, settings.batch_size, settings.seed),
        key,
        steps,
        every=validation_interval(steps, VALIDATIONS),
        validate=validate,
        checkpoints=Checkpoints(checkpoint_folder) if checkpoint_folder else None,
        progress=progress,
    )
    return Model(result.best, network), result.history


def _optimizer(settings: Training, steps: int) -> optax.GradientTransformation:
    rate = settings.learning_rate
    assert rate
    if settings.recipe == "quick":
        return adam(warmup_then_decay(rate, steps), b2=0.99)
    if settings.network == "csinet":
        return adam(rate)
    warmup = steps * 30 // 2500
    return adam(optax.warmup_cosine_decay_schedule(0.0 if warmup else rate, rate, warmup, steps, rate / 40))
