"""Training and calibrating the default forecaster on the first 80 % of each log."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress, shuffled_indices, steps_per_epoch
from chanlab_common.optimizers import adam, warmup_then_decay
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import Variables, fit
from tsforecast.calibration import MIN_HELD_OUT, conformal_margin, trust
from tsforecast.columns import FIELDS, TARGETS
from tsforecast.distribution import on_ladder
from tsforecast.forecast import Forecast
from tsforecast.losses import QUANTILES
from tsforecast.options import Task
from tsforecast.pooled import Calibration, Design, Model, Network, believe, conclude, forecast, network_inputs
from tsforecast.windows import WINDOW, Points, Pool, actual_values, last_readings, split_in_time

BATCH_SIZE, EPOCHS, LEARNING_RATE, WEIGHT_DECAY = 256, 14, 3e-3, 0.5
MIN_STEPS, MAX_STEPS, VALIDATIONS = 300, 12_000, 10
OTHER_INDICATORS_WEIGHT, LADDER_WEIGHT = 0.3, 3.0
HIDE_ONE, HIDE_ALL = 0.02, 0.02
"""How often training hides one side field, or all, so that the model serves logs that lack them."""


def forecast_points(model: Model, pool: Pool, points: Points, progress: Progress = no_progress) -> Forecast:
    """The forecast at each point, with images made a batch at a time."""
    positions = pool.positions(points)
    return map_chunks(lambda part: forecast(model, pool.windows(part)), positions, size=BATCH_SIZE, progress=progress)


def train_pooled(
    pool: Pool, task: Task, checkpoints: Checkpoints | None = None, progress: Progress = no_progress
) -> Model:
    """Train on the first 72 % of each log's windows; choose the checkpoint and calibrate on the next 8 %."""
    task = task.filled()
    design, horizon = Design(task.target, task.horizon, task.transforms, task.cnn or "compact"), task.horizon
    earlier, train, held_out, _ = split_in_time(pool, task.target, horizon)
    init_key, noise_key = jax.random.split(jax.random.key(task.seed))

    if min(len(train.end), len(held_out.end)) < MIN_HELD_OUT:
        # Nothing could show that a network helps, so this is persistence with a calibrated interval.
        model = Model(
            random_variables(init_key, design),
            describe(pool, earlier, design)._replace(trust=np.float32(0)),
            design,
        )
        return _with_margin(model, pool, earlier)

    start = Model(random_variables(init_key, design), describe(pool, train, design), design)
    actual = actual_values(pool, held_out, design.target, horizon)
    positions = pool.positions(train)
    indices = shuffled_indices(len(positions), BATCH_SIZE, task.seed)
    steps = training_steps(task, len(positions))

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray, Calibration]:
        at = positions[indices(step)]
        return pool.windows(at), pool.values[at + horizon, : len(TARGETS)], start.calibration

    def validate(variables: Variables) -> dict[str, float]:
        result = forecast_points(Model(variables, start.calibration, design), pool, held_out)
        return {"score": float(np.sqrt(np.mean((actual - result.forecast) ** 2)))}

    optimizer = adam(warmup_then_decay(LEARNING_RATE, steps), WEIGHT_DECAY, "decoupled", clip_norm=1.0)
    trained = fit(
        partial(_loss, design),
        optimizer,
        start.variables,
        batch_at,
        noise_key,
        steps,
        every=math.ceil(steps / VALIDATIONS),
        validate=validate,
        checkpoints=checkpoints,
        progress=progress,
    )
    result = forecast_points(Model(trained.best, start.calibration, design), pool, held_out)
    share = trust(actual - result.persistence, result.forecast - result.persistence)
    model = Model(trained.best, start.calibration._replace(trust=np.float32(share)), design)
    return _with_margin(model, pool, held_out if share else earlier)


def training_steps(task: Task, windows: int) -> int:
    steps = math.ceil((task.epochs or EPOCHS) * steps_per_epoch(windows, BATCH_SIZE))
    return steps if task.epochs else min(max(steps, MIN_STEPS), MAX_STEPS)


def describe(pool: Pool, points: Points, design: Design) -> Calibration:
    """The fields and changes at these points, with full trust and no margin."""
    at = pool.positions(points)
    last = last_readings(pool, points)
    change = (pool.values[at + design.horizon] - last)[:, : len(TARGETS)]
    scale = np.sqrt(np.nansum(change**2, axis=0) / np.maximum(np.isfinite(change).sum(axis=0), 1))
    own = change[:, design.field]
    unit = 1.0 if np.mean(own == np.round(own)) > 0.99 else scale[design.field] / 4
    counts = map_chunks(jax.jit(on_ladder), own / unit, size=4096).sum(axis=0, dtype=np.float64) + 0.01
    return Calibration(
        seen=np.isfinite(last).any(axis=0),
        scale=np.where(scale > 0, scale, 1).astype(np.float32),
        unit=np.float32(unit),
        prior=(counts / counts.sum()).astype(np.float32),
        baseline=np.quantile(own, QUANTILES).astype(np.float32),
        trust=np.float32(1),
        margin=np.float32(0),
    )


@partial(jax.jit, static_argnums=1)
def random_variables(key: Array, design: Design) -> Variables:
    """An untrained network, whose outputs are zero: it starts as persistence."""
    images, side, _ = network_inputs(design, jnp.zeros((1, WINDOW, len(FIELDS))))
    return dict(Network(design).init(key, images, side, training=False))


def _with_margin(model: Model, pool: Pool, points: Points) -> Model:
    target, unit = model.design.target, float(model.calibration.unit)
    belief = map_chunks(lambda part: believe(model, pool.windows(part)), pool.positions(points), size=BATCH_SIZE)
    actual = actual_values(pool, points, target, model.design.horizon)

    def widened(margin: float) -> Calibration:
        return model.calibration._replace(margin=np.float32(margin))

    def covered(margin: float) -> np.ndarray:
        result = jax.device_get(conclude(belief, widened(margin), target))
        return (result.lower <= actual) & (actual <= result.upper)

    return Model(model.variables, widened(conformal_margin(covered, -unit, 20 * unit)), model.design)


def _loss(design: Design, variables: Variables, batch: Any, key: Array, step: Array) -> Any:
    """Each member's squared error on every indicator's change, and its cross-entropy on the target's.

    The other indicators are not forecast for their own sake: they teach the network when a phone refreshes.
    """
    windows, future, calibration = batch
    hide_key, dropout_key = jax.random.split(key)
    chance = jax.random.uniform(hide_key, (len(windows), 1, len(FIELDS) + 1))
    hidden = ((chance[..., 1:] < HIDE_ONE) | (chance[..., :1] < HIDE_ALL)) & (np.arange(len(FIELDS)) != design.field)
    images, side, last = network_inputs(design, jnp.where(hidden, jnp.nan, windows))
    outputs, updated = Network(design).apply(
        variables, images, side, training=True, rngs={"dropout": dropout_key}, mutable=["batch_stats"]
    )

    moved = future - last[:, : len(TARGETS)]
    change = moved / calibration.scale
    weight = jnp.isfinite(change) * np.where(np.arange(len(TARGETS)) == design.field, 1, OTHER_INDICATORS_WEIGHT)
    squared = jnp.mean(jnp.sum(weight * (outputs[..., : len(TARGETS)] - jnp.nan_to_num(change)) ** 2, axis=-1))
    rungs = on_ladder(moved[:, design.field] / calibration.unit)
    surprise = optax.softmax_cross_entropy(outputs[..., len(TARGETS) :] + jnp.log(calibration.prior), rungs)
    return squared + LADDER_WEIGHT * surprise.mean(), ({}, updated)
