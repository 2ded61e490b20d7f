"""Training PRVNet: the loss with annealing, the search for beta, and the recipe that joins them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress, shuffled_batches, steps_per_epoch
from chanlab_common.optimizers import adam, warmup_then_decay
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import (
    Diverged,
    Fit,
    History,
    Loss,
    Variables,
    best_record,
    fit,
    out_of_patience,
    validation_interval,
)
from csifb.domains import normalise
from csifb.metrics import relative_error
from csifb.options import codeword_size
from csifb.prvnet.network import Architecture, Model, decode, encode
from csifb.prvnet.objective import annealed_beta, kl_divergence, objective
from csifb.prvnet.options import MOST_EPOCHS, MOST_STEPS, Training
from csifb.prvnet.start import init_model

VALIDATIONS = 20
VALIDATION_SAMPLES = 2048


class Trained(NamedTuple):
    """The model that validated best once beta had reached `beta`, and the history of each phase."""

    model: Model
    beta: float
    settings: Training
    histories: dict[str, History]


def prvnet_loss(
    architecture: Architecture, beta_max: float, anneal_steps: int, snr_db: float | None, sampled: bool = True
) -> Loss:
    """Equation 10 with annealing, for `train_step`. It is divided by N / 2, to keep gradients near 1."""

    def loss(variables: Variables, channels: Array, key: Array, step: Array) -> tuple[Array, tuple[dict, Variables]]:
        beta = annealed_beta(step + 1, beta_max, anneal_steps)
        value, parts = objective(Model(variables, architecture), key, channels, beta, snr_db, sampled)
        return value / (architecture.antennas * architecture.taps), ({**parts, "beta": beta}, {})

    return loss


def validation_figures(model: Model, channels: np.ndarray) -> dict[str, float]:
    """The NMSE in dB when the mean is sent without noise, as "score", and the mean KL in nats."""
    error, kl = map_chunks(lambda part: _error_and_kl(model, part), channels, size=128)
    present = channels.any(axis=(1, 2))
    return {"score": float(10 * np.log10(error[present].mean() + 1e-30)), "kl": float(kl[present].mean())}


@jax.jit
def _error_and_kl(model: Model, channels: Array) -> tuple[Array, Array]:
    posterior = encode(model, channels)
    return relative_error(normalise(channels), decode(model, posterior.mean)), kl_divergence(posterior)


def train_prvnet(
    settings: Training,
    train: np.ndarray,
    validation: np.ndarray,
    checkpoint_folder: Path | None = None,
    progress_bar: Callable[[str], AbstractContextManager[Progress]] = lambda phase: nullcontext(no_progress),
) -> Trained:
    """Train on complex (sample, angle, delay) channels. With a folder, a killed run goes on where it was."""
    settings = settings.filled()
    assert settings.batch_size and settings.learning_rate and settings.blocks
    batch_size = settings.batch_size
    per_epoch = steps_per_epoch(len(train), batch_size)
    steps = settings.updates(per_epoch) or min(MOST_STEPS, MOST_EPOCHS * per_epoch)
    init_key, noise_key = jax.random.split(jax.random.key(settings.seed))
    size = codeword_size(settings.ratio, *train.shape[1:])
    start = init_model(init_key, train, size, blocks=settings.blocks, aligned=settings.align)
    validation = validation[:VALIDATION_SAMPLES]
    start_db = validation_figures(start, validation)["score"]

    def run(phase: str, beta_max: float, anneal_steps: int, patience: int | None) -> Fit:
        def should_stop(history: History) -> bool:
            _check_divergence(history, start_db)
            return patience is not None and out_of_patience(history, patience)

        with progress_bar(phase) as progress:
            result = fit(
                prvnet_loss(start.architecture, beta_max, anneal_steps, settings.train_snr_db, settings.variational),
                _optimizer(settings, steps, decaying=phase == "training"),
                start.variables,
                shuffled_batches(train, batch_size, settings.seed),
                noise_key,
                steps,
                every=validation_interval(steps, VALIDATIONS),
                validate=lambda variables: validation_figures(Model(variables, start.architecture), validation),
                best_from=anneal_steps,
                should_stop=should_stop,
                checkpoints=Checkpoints(checkpoint_folder / phase, (anneal_steps, steps))
                if checkpoint_folder
                else None,
                progress=progress,
            )
        _check_divergence(result.history, start_db)
        return result

    histories = {}
    if settings.beta_max == "auto":
        histories["search"] = run("search", 1.0, steps, settings.search_patience).history
        beta = best_record(histories["search"])["beta"]
    else:
        beta = settings.beta_max if settings.variational else 0.0
    result = run("training", beta, round(settings.anneal_share * steps), None)
    histories["training"] = result.history
    return Trained(Model(result.best, start.architecture), beta, replace(settings, steps=steps, epochs=None), histories)


def _optimizer(settings: Training, steps: int, decaying: bool) -> optax.GradientTransformation:
    assert settings.learning_rate and settings.weight_decay is not None
    if settings.recipe == "paper":
        return adam(settings.learning_rate, settings.weight_decay, "l2")
    # The search holds the rate at its mean: a falling rate would favour the last beta, whatever it is.
    rate = (
        warmup_then_decay(settings.learning_rate, steps)
        if decaying
        else optax.warmup_constant_schedule(0.0, settings.learning_rate / 2, max(1, steps // 20))
    )
    return adam(rate, settings.weight_decay, "decoupled", clip_norm=1.0, b2=0.99)


def _check_divergence(history: History, start_db: float) -> None:
    """Stop a run that is worse than sending nothing, or stays far behind the linear code that it began as."""
    last, recent = history[-1], history[-3:]
    # A beta above 1 gives up accuracy on purpose, and an error under -20 dB may be the link noise's doing.
    behind = len(recent) == 3 and all(r["beta"] <= 1 and r["score"] > max(start_db + 6, -20) for r in recent)
    if last["score"] > 1 or behind:
        raise Diverged(
            f"training diverged by step {last['step']:.0f}: the validation NMSE went from {start_db:.1f} to "
            f"{last['score']:.1f} dB; lower --learning-rate"
        )
