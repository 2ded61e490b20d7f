"""The paper's recipe: one image CNN a log, which sees nothing but the image."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress, shuffled_indices, steps_per_epoch
from chanlab_common.errors import require
from chanlab_common.optimizers import adam
from chanlab_common.training import Variables, fit
from tsforecast.cnns import CNNS
from tsforecast.forecast import Forecast
from tsforecast.images import stack_images
from tsforecast.logs.log import Log
from tsforecast.losses import QUANTILES, mean_squared_error, pinball
from tsforecast.options import Task
from tsforecast.windows import TEST_FROM, WINDOW, Points, Pool

BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 32, 0.01, 5e-4
DROP_SHARES = (50 / 120, 90 / 120)
"""The rate is divided by 10 at epochs 50 and 90 of 120, and at the same shares of any other number."""


def past_moments(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of rows 0..t, for each t. While the series is constant, the deviation is 1."""
    past = pd.Series(series, dtype=np.float64).expanding()
    deviation = past.std(ddof=0).to_numpy(np.float32)
    return past.mean().to_numpy(np.float32), np.where(deviation > 1e-6, deviation, 1)


def learning_rate(epochs: float, per_epoch: int) -> optax.Schedule:
    drops = {round(share * epochs * per_epoch): 0.1 for share in DROP_SHARES}
    return optax.piecewise_constant_schedule(LEARNING_RATE, drops)


def split(log: Log, task: Task) -> tuple[Points, Points]:
    """The log's training and test points. Training keeps targets that became zero; scoring does not."""
    pool, horizon = Pool([log]), task.horizon
    points = pool.all_points(horizon)
    train, test = pool.between(points, 0, TEST_FROM, horizon), pool.between(points, TEST_FROM, 1, horizon)
    readings = pd.Series(log.column(task.target))
    test = test.where(readings.notna().to_numpy()[test.end + horizon] & readings.ffill().notna().to_numpy()[test.end])
    require(len(train.end), f"too few rows: {len(readings)} leave no {WINDOW}-sample window to train on")
    require(len(test.end), f"its last 20 % holds no valid {task.target.upper()} to test on")
    return train, test


def forecast_log(log: Log, task: Task, progress: Progress = no_progress) -> tuple[Points, Forecast]:
    """Train on the first 80 % of one log's windows, and forecast the rest."""
    train, test = split(log, task)
    series = np.nan_to_num(log.column(task.target))
    mean, deviation = past_moments(series)
    windows = np.lib.stride_tricks.sliding_window_view(series, WINDOW)

    def inputs(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return windows[ends - (WINDOW - 1)], deviation[ends]

    def batch_at(step: int) -> Any:
        ends = train.end[indices(step)]
        return inputs(ends), (series[ends + task.horizon] - mean[ends]) / deviation[ends]

    indices = shuffled_indices(len(train.end), BATCH_SIZE, task.seed)
    epochs, per_epoch = task.epochs or 0, steps_per_epoch(len(train.end), BATCH_SIZE)
    steps = math.ceil(epochs * per_epoch)
    init_key, dropout_key = jax.random.split(jax.random.key(task.seed))
    optimizer = adam(learning_rate(epochs, per_epoch), WEIGHT_DECAY, "l2")
    start = _init(task, init_key)
    variables = fit(
        partial(_loss, task),
        optimizer,
        start,
        batch_at,
        dropout_key,
        steps,
        every=10 * per_epoch,
        progress=progress,
    ).last

    outputs = map_chunks(lambda ends: _predict(task, variables, inputs(ends)), test.end, size=BATCH_SIZE)
    outputs = np.sort(outputs * deviation[test.end, None] + mean[test.end, None], axis=1)
    last = pd.Series(log.column(task.target)).ffill().to_numpy()[test.end]
    lower, median, upper = np.full((3, len(last)), np.nan, np.float32) if task.loss == "mse" else outputs.T
    return test, Forecast(outputs[:, 0] if task.loss == "mse" else median, lower, median, upper, last)


def _network(task: Task) -> Any:
    return CNNS[task.cnn or "shallow"](1 if task.loss == "mse" else len(QUANTILES))


def _images(task: Task, inputs: tuple[Array, Array]) -> Array:
    return jax.vmap(lambda window, deviation: stack_images(window, task.transforms, deviation))(*inputs)


@partial(jax.jit, static_argnums=0)
def _init(task: Task, key: Array) -> Variables:
    return _network(task).init(key, jnp.zeros((1, WINDOW, WINDOW, len(task.transforms))), training=False)


def _loss(task: Task, variables: Variables, batch: Any, key: Array, step: Array) -> Any:
    inputs, target = batch
    outputs, updated = _network(task).apply(
        variables, _images(task, inputs), training=True, rngs={"dropout": key}, mutable=["batch_stats"]
    )
    return mean_squared_error(target, outputs[:, 0]) if task.loss == "mse" else pinball(target, outputs), (
        {},
        updated,
    )


@partial(jax.jit, static_argnums=0)
def _predict(task: Task, variables: Variables, inputs: tuple[Array, Array]) -> Array:
    return _network(task).apply(variables, _images(task, inputs), training=False)
