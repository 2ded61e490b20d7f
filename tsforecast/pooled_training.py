"""Training the default forecaster: the shipped network, tuned on the first 80 % of each log."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from chanlab_common import training
from chanlab_common.batches import Progress, map_chunks, no_progress, shuffled_indices, steps_per_epoch
from chanlab_common.optimizers import adam, warmup_then_decay, with_traced
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import Variables
from tsforecast import smoothing
from tsforecast.forecast import Forecast
from tsforecast.forecaster import Forecaster
from tsforecast.horizons import Horizon, as_horizons
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import Source, implied_target, read_logs
from tsforecast.options import Task
from tsforecast.pooled.applying import forecast_rows, picked
from tsforecast.pooled.examples import Examples, examples_at
from tsforecast.pooled.features import KNOWN, Features
from tsforecast.pooled.head import losses, mean_change
from tsforecast.pooled.model import Blend, Model, Network
from tsforecast.store import PRETRAINED, load_model
from tsforecast.windows import Points, Pool, Split, last_readings, split_in_time

BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, DROPOUT, VALIDATIONS = 256, 3e-3, 0.7, 0.2, 3
STEPS_PER_ROOT = 13
"""Without `epochs`, the steps are this many times the root of the number of examples."""
ERROR_WEIGHT = 0.5
HIDE_ONE, HIDE_ALL = 0.02, 0.02
"""How often training hides one other column, or all, so that the model serves logs that lack them."""
MIN_HELD_OUT, MAX_EXAMPLES = 50, 250_000
"""Fewer held-out points cannot show that training helped. More examples would cost 2 GB a million."""


def fit(
    data: Source,
    target: str | None = None,
    horizon: Horizon | Iterable[Horizon] = 1,
    *,
    inputs: str | Sequence[str] = (),
    progress: Progress = no_progress,
    **options: Any,
) -> Forecaster:
    """A forecaster for logs like these: a DataFrame, Series, array or path. Each log's last 20 % is left for testing.

    The `target` is CQI by default, or the data's only column.
    `horizon` is one or more numbers of rows, or times such as "2s". `inputs` names columns to learn from, beside the
    standard ones. The `options` are `transform`, `cnn`, `epochs` and `seed` of `Task`, and those of `Reading`.
    """
    settings = {name: options.pop(name) for name in ("transform", "cnn", "epochs", "seed") if name in options}
    named = (inputs,) if isinstance(inputs, str) else tuple(inputs)
    task = Task(target or implied_target(data), as_horizons(horizon), inputs=named, **settings).filled()
    logs = read_logs(data, Reading(task.name, inputs=task.inputs, **options))
    return train_pooled(Pool(logs.usable), task, progress=progress)


def train_pooled(
    pool: Pool, task: Task, checkpoints: Checkpoints | None = None, progress: Progress = no_progress
) -> Forecaster:
    """Train on the first 72 % of each log's windows, and keep what does best on the next 8 %.

    At no horizon is the result behind the shipped model there, or behind exponential smoothing. Logs too short to
    tell get the shipped model.
    """
    task = task.filled()
    shipped = load_model(PRETRAINED).redesigned(
        schema=pool.schema, target=task.name, horizons=task.horizons, general=False
    )
    splits = splits_of(pool, task)
    if min(len(points.end) for split in splits for points in (split.train, split.held_out)) < MIN_HELD_OUT:
        return shipped

    earlier = pool.values[pool.positions(splits[0].earlier)]
    unseen = tuple(name for name in KNOWN if np.isnan(earlier[:, pool.schema.index(name)]).all() and name != task.name)
    inputs = tuple(name for name in task.inputs if name not in (*KNOWN, task.name))
    start = shipped.redesigned(transforms=task.transforms, cnn=task.cnn, inputs=inputs, unseen=unseen, trained=True)
    held_out_points = within_budget([split.held_out for split in splits])
    examples = examples_at(start.design, pool, [*held_out_points, *within_budget([split.train for split in splits])])
    count = sum(len(points.end) for points in held_out_points)
    held_out, train = picked(examples, np.s_[:count]), picked(examples, np.s_[count:])

    key = jax.random.key(task.seed)
    fresh = jax.jit(start.design.network.init, static_argnums=1)(key, len(inputs))
    start = start.replace(variables=fresh | {"params": fresh["params"] | shipped.variables["params"]})
    before = _squared_errors(start, held_out)

    def validate(variables: Variables) -> dict[str, float]:
        """The mean over horizons of the error over the shipped model's, plus 1 if it is behind at any."""
        ratios = _squared_errors(start.replace(variables=variables), held_out) / before
        return {"score": float(ratios.mean() + (ratios.max() > 1))}

    steps, indices = training_steps(task, len(train.change)), shuffled_indices(len(train.change), BATCH_SIZE, task.seed)
    powers = [_by_horizon(sizes.astype(float) ** 2, train.horizon) for sizes in (train.change, train.inputs.unit)]
    trained = training.fit(
        Partial(_loss(replace(start.design.network, dropout=DROPOUT)), np.array(powers, np.float32)),
        with_traced(_optimizer, steps),
        start.variables,
        lambda step: picked(train, indices(step)),
        key,
        steps,
        every=math.ceil(steps / VALIDATIONS),
        validate=validate,
        checkpoints=checkpoints,
        progress=progress,
    )
    model = start.replace(variables=trained.best)
    if training.best_record(trained.history)["score"] >= 1:
        model, held_out = shipped, held_out._replace(inputs=_known_only(held_out.inputs))
    return model.replace(blend=_blend(model, pool, splits, held_out))


def splits_of(pool: Pool, task: Task) -> list[Split]:
    return [split_in_time(pool, task.name, horizon, task.horizons) for horizon in task.horizons]


def forecast_points(model: Model, pool: Pool, points: Points, progress: Progress = no_progress) -> Forecast:
    """The forecast of the model's first horizon at each point."""
    return picked(forecast_rows(model, pool, progress)[0], (pool.positions(points), 0))


def training_steps(task: Task, examples: int) -> int:
    steps = task.epochs * steps_per_epoch(examples, BATCH_SIZE) if task.epochs else STEPS_PER_ROOT * examples**0.5
    return math.ceil(steps)


def within_budget(points: Sequence[Points]) -> list[Points]:
    """Each horizon's points, thinned to its share of `MAX_EXAMPLES`."""
    return [each.thinned(MAX_EXAMPLES // len(points)) for each in points]


def _known_only(inputs: Features) -> Features:
    return inputs._replace(others=inputs.others[:, : len(KNOWN)])


def _by_horizon(values: np.ndarray, horizon: np.ndarray) -> np.ndarray:
    return np.bincount(horizon, values) / np.bincount(horizon) + 1e-30


def _mean_changes(model: Model, examples: Examples) -> np.ndarray:
    apply = partial(_mean_change, model.design.network, model.variables)
    return map_chunks(apply, examples.inputs, size=BATCH_SIZE, exact=True).astype(float)


@jax.jit
def _mean_change(network: Network, variables: Variables, inputs: Features) -> Array:
    return mean_change(network.apply(variables, inputs), inputs)


def _squared_errors(model: Model, examples: Examples) -> np.ndarray:
    return _by_horizon((_mean_changes(model, examples) - examples.change) ** 2, examples.horizon)


def _blend(model: Model, pool: Pool, splits: Sequence[Split], held_out: Examples) -> Blend:
    """Where the smoothing beats the network on the held-out rows, it gets its least-squares share."""
    target, changes, found = model.design.target, _mean_changes(model, held_out), []
    for index, points in enumerate(within_budget([split.held_out for split in splits])):
        rate, own = smoothing.best_rate(pool, splits[index].earlier, target), held_out.horizon == index
        error = held_out.change[own] - changes[own]
        gap = smoothing.smoothed(pool, points, target, rate) - last_readings(pool, points, target) - changes[own]
        behind = np.sum((error - gap) ** 2) < np.sum(error**2)
        found.append((rate, min(1, error @ gap / (gap @ gap)) if behind else 0))
    return Blend(*np.array(found, np.float32).T)


def _optimizer(steps: Array) -> Any:
    """One schedule, stretched, so that runs of every length share a compiled step."""
    rate = warmup_then_decay(LEARNING_RATE, 1000)
    return adam(lambda step: rate(step * (1000 / steps)), WEIGHT_DECAY, "decoupled", clip_norm=1.0)


@cache
def _loss(network: Network) -> Callable[..., Any]:
    def loss(powers: Array, variables: Variables, batch: Examples, key: Array, step: Array) -> Any:
        """The mean's squared error and the distribution's surprise, which counts for more where changes are large.

        `powers` are each horizon's mean square change and unit.
        """
        (hide_key, dropout_key), others = jax.random.split(key), batch.inputs.others
        chance = jax.random.uniform(hide_key, (len(others), others.shape[1] + 1, 1))
        inputs = batch.inputs._replace(others=others * ((chance[:, 1:] > HIDE_ONE) & (chance[:, :1] > HIDE_ALL)))
        outputs, updated = network.apply(variables, inputs, True, rngs={"dropout": dropout_key}, mutable="batch_stats")
        squared, surprise = losses(outputs, inputs, batch.change)
        change, unit = powers[:, batch.horizon]
        return jnp.mean(ERROR_WEIGHT * squared / change + surprise * (1 + inputs.unit**2 / unit) / 2), ({}, updated)

    return loss
