"""Training PRVNet: the loss with annealing, the search for beta, and the recipe that joins them."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from chanlab_common.batches import map_chunks, shuffled_batches, steps_per_epoch
from chanlab_common.devices import agreed, on_first_process
from chanlab_common.errors import require
from chanlab_common.optimizers import adam, muon, warmup_then_decay
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.storage.files import write_json
from chanlab_common.training import Diverged, Fit, History, Loss, best_record, fit, out_of_patience, validation_interval
from csifb.baselines.pca import fit_pca, linear_codec
from csifb.bits.codewords import quantised
from csifb.bits.entropy_fit import FIT_SAMPLES, fit_entropy_model
from csifb.codec import Codec
from csifb.goal import NMSE, Goal
from csifb.methods import Stages, no_stages
from csifb.metrics import decibels
from csifb.options import codeword_size
from csifb.prvnet.network import Architecture, Model, decode, encode
from csifb.prvnet.objective import kl_divergence, variational_loss
from csifb.prvnet.options import FAST_STEPS, MOST_EPOCHS, MOST_STEPS, Training
from csifb.prvnet.start import init_model, pca_model
from csifb.prvnet.store import ARCHITECTURE, prvnet_codec

VALIDATIONS = 20
VALIDATION_SAMPLES = 2048
MAX_PCA_WEIGHTS = 2**24
BLOCK_WEIGHTS, ADAM_SHARE = ("kernel", "output"), 3 / 8
FLAT_FROM_DB = 2.0
"""Training starts from the PCA of whole matrices where that leads the convolutional start by this much."""


class Trained(NamedTuple):
    """The model that validated best once beta had reached `beta`, and the history of each phase."""

    model: Model
    beta: float
    settings: Training
    histories: dict[str, History]
    untrained: bool = False
    """No checkpoint validated as well as PCA, which the model therefore is."""


def prvnet_loss(
    architecture: Architecture,
    beta_max: float,
    anneal_steps: int,
    snr_db: float | None,
    sampled: bool = True,
    goal: Goal = NMSE,
) -> Loss:
    """`variational_loss` of PRVNet's own encoder and decoder, for `train_step`."""
    return variational_loss(
        lambda variables, channels: encode(Model(variables, architecture), channels),
        lambda variables, codewords: decode(Model(variables, architecture), codewords),
        beta_max,
        anneal_steps,
        snr_db,
        sampled,
        goal,
    )


def validation_figures(model: Model, channels: np.ndarray, goal: Goal = NMSE) -> dict[str, float]:
    """The goal's error in dB when the mean is sent without noise, as "score", and the mean KL in nats."""
    error, kl = map_chunks(lambda part: _error_and_kl(model, part, goal), channels, size=128)
    present = channels.any(axis=(1, 2))
    return {"score": float(decibels(error[present].mean())), "kl": float(kl[present].mean())}


@partial(jax.jit, static_argnums=2)
def _error_and_kl(model: Model, channels: Array, goal: Goal) -> tuple[Array, Array]:
    posterior = encode(model, channels)
    return goal.errors(channels, decode(model, goal.rounded(posterior.mean))), kl_divergence(posterior)


def train_prvnet(
    settings: Training,
    train: np.ndarray,
    validation: np.ndarray,
    checkpoint_folder: Path | None = None,
    stages: Stages = no_stages,
    goal: Goal = NMSE,
) -> Trained:
    """Train on complex (sample, angle, delay) matrices. With a folder, a killed run goes on where it was."""
    settings = settings.filled()
    assert settings.batch_size and settings.ratio and settings.blocks
    require(not (goal.bits and settings.align), "a model that is trained for `bits` cannot `align`")
    batch_size, validation = settings.batch_size, validation[:VALIDATION_SAMPLES]
    per_epoch = steps_per_epoch(len(train), batch_size)
    steps = settings.updates(per_epoch) or min(
        FAST_STEPS if settings.recipe == "fast" else MOST_STEPS, MOST_EPOCHS * per_epoch
    )
    init_key, noise_key = jax.random.split(jax.random.key(settings.seed))
    size = codeword_size(settings.ratio, *train.shape[1:])
    judge = partial(_sent_error_db, train=train, validation=validation, goal=goal)

    with stages("fitting the linear start"):
        aligned = False if goal.bits else settings.align
        start = init_model(init_key, train, size, blocks=settings.blocks, aligned=aligned, whitened=not goal.bits)
        pca = fit_pca(train, size // 2) if size // 2 * train[0].size <= MAX_PCA_WEIGHTS and not aligned else None
        pca_db = judge(linear_codec(pca)) if pca else np.inf
        if pca and _starts_flat(pca_db < judge(prvnet_codec(start)) - FLAT_FROM_DB, checkpoint_folder):
            start = pca_model(init_key, pca, settings.blocks, whitened=not goal.bits)
    if checkpoint_folder and on_first_process():
        write_json(checkpoint_folder / ARCHITECTURE, asdict(start.architecture))
    start_db = validation_figures(start, validation, goal)["score"]

    def run(phase: str, beta_max: float, anneal_steps: int, patience: int | None) -> Fit:
        def should_stop(history: History) -> bool:
            _check_divergence(history, start_db)
            return patience is not None and out_of_patience(history, patience)

        with stages(phase) as progress:
            result = fit(
                prvnet_loss(
                    start.architecture, beta_max, anneal_steps, settings.train_snr_db, settings.variational, goal
                ),
                _optimizer(settings, steps, decaying=phase == "training"),
                start.variables,
                shuffled_batches(train, batch_size, settings.seed),
                noise_key,
                steps,
                every=validation_interval(steps, VALIDATIONS),
                validate=lambda variables: validation_figures(Model(variables, start.architecture), validation, goal),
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
    model = Model(result.best, start.architecture)
    # A beta above 1 gives up accuracy on purpose.
    untrained = bool(pca and beta <= 1 and pca_db < judge(prvnet_codec(model)))
    if pca and untrained:
        model = pca_model(init_key, pca, (0, 0), whitened=not goal.bits)
    return Trained(model, beta, replace(settings, steps=steps, epochs=None), histories, untrained)


def _sent_error_db(codec: Codec, train: np.ndarray, validation: np.ndarray, goal: Goal) -> float:
    """The validation error, through real bits if the goal has a budget."""
    if goal.bits:
        bits = int(goal.bits)
        codec = quantised(codec, fit_entropy_model(codec.encode(train[:FIT_SAMPLES]), bits), bits).quantiser or codec
    return float(decibels(goal.error(validation, codec.decode(codec.encode(validation)))))


def _starts_flat(pca_leads: bool, checkpoint_folder: Path | None) -> bool:
    """A training that has begun keeps its network. One that does not describe it is convolutional."""
    if checkpoint_folder and any(checkpoint_folder.glob("*/*")):
        described = checkpoint_folder / ARCHITECTURE
        pca_leads = described.exists() and json.loads(described.read_text())["flat"]
    return agreed(pca_leads)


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
    if settings.recipe == "fast":
        # The linear code already works, and Muon's full-rank steps would shake it.
        return muon(rate, settings.weight_decay, BLOCK_WEIGHTS, ADAM_SHARE)
    return adam(rate, settings.weight_decay, "decoupled", clip_norm=1.0, b2=0.99)


def _check_divergence(history: History, start_db: float) -> None:
    """Stop a run that is worse than sending nothing, or stays far behind the linear code that it began as."""
    last, recent = history[-1], history[-3:]
    # A beta above 1 gives up accuracy on purpose, and an error under -20 dB may be the link noise's doing.
    behind = len(recent) == 3 and all(r["beta"] <= 1 and r["score"] > max(start_db + 6, -20) for r in recent)
    if last["score"] > 1 or behind:
        raise Diverged(
            f"training diverged by step {last['step']:.0f}: the validation error went from {start_db:.1f} to "
            f"{last['score']:.1f} dB; lower the `learning_rate`"
        )
