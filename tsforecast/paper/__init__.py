"""The paper's recipe and its two baselines: one model a log, which sees nothing but the target's own window."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress, shuffled_indices, steps_per_epoch
from chanlab_common.compilation import philox_key
from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.errors import require
from chanlab_common.optimizers import adam, with_traced
from chanlab_common.training import Loss, Variables, fit, out_of_patience
from tsforecast.forecast import Forecast
from tsforecast.horizons import rows_of
from tsforecast.images import stack_images
from tsforecast.logs.log import Log
from tsforecast.losses import QUANTILES, mean_squared_error, pinball
from tsforecast.networks.cnns import CNNS
from tsforecast.networks.sequences import CNN1D, StatefulLSTM
from tsforecast.options import Task
from tsforecast.windows import TEST_FROM, WINDOW, Points, Pool

BATCH_SIZES = {"paper": 32, "cnn1d": 128, "lstm": 1}
LEARNING_RATE, WEIGHT_DECAY = 0.01, 5e-4
DROP_SHARES = (50 / 120, 90 / 120)
"""The rate is divided by 10 at epochs 50 and 90 of 120, and at the same shares of any other number."""
BASELINE_OPTIMIZER = adam(1e-3)
STOPPING_SHARE, PATIENCE = 0.1, 10
"""The 1D-CNN stops after 10 epochs without a better loss on the last tenth of its training windows."""


class Inputs(NamedTuple):
    """(sample, WINDOW) readings, and the (sample,) mean and deviation of the log up to each window's end."""

    window: Any
    mean: Any
    deviation: Any


class Design(NamedTuple):
    """All that the compiled programs depend on, so that every log shares them."""

    network: nn.Module
    transforms: tuple[str, ...]


def past_moments(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of rows 0..t, for each t. While the series is constant, the deviation is 1."""
    past = pd.Series(series, dtype=np.float64).expanding()
    deviation = past.std(ddof=0).to_numpy(np.float32)
    return past.mean().to_numpy(np.float32), np.where(deviation > 1e-6, deviation, 1)


def learning_rate(epochs: float, per_epoch: int) -> optax.Schedule:
    drops = [jnp.round(share * epochs * per_epoch) for share in DROP_SHARES]
    return lambda step: LEARNING_RATE * 0.1 ** sum(jnp.int32(step >= drop) for drop in drops)


def split(log: Log, task: Task) -> tuple[Points, Points]:
    """The log's training and test points. Training keeps targets that became zero; scoring does not."""
    pool, horizon = Pool([log]), rows_of(task.horizons[0])
    points = pool.all_points(horizon)
    train, test = pool.between(points, 0, TEST_FROM, horizon), pool.between(points, TEST_FROM, 1, horizon)
    readings = pd.Series(log.column(task.name))
    test = test.where(readings.notna().to_numpy()[test.end + horizon] & readings.ffill().notna().to_numpy()[test.end])
    require(len(train.end), f"too few rows: {len(readings)} leave no {WINDOW}-sample window to train on")
    require(len(test.end), f"its last 20 % holds no valid {log.schema[task.name].label} to test on")
    return jax.tree.map(lambda field: field[-(task.train_windows or 0) :], train), test


def forecast_log(log: Log, task: Task, progress: Progress = no_progress) -> tuple[Points, Forecast]:
    """Train on the first 80 % of one log's windows, and forecast the rest."""
    task = task.filled()
    (train, test), design = split(log, task), design_of(task)
    series = np.nan_to_num(log.column(task.name))
    mean, deviation = past_moments(series)
    windows = np.lib.stride_tricks.sliding_window_view(series, WINDOW)

    def inputs(ends: np.ndarray) -> Inputs:
        return Inputs(windows[ends - (WINDOW - 1)], mean[ends], deviation[ends])

    def examples(ends: np.ndarray) -> tuple[Inputs, np.ndarray]:
        return inputs(ends), (series[ends + train.ahead[0]] - mean[ends]) / deviation[ends]

    variables = _train(design, task, train.end, examples, progress)
    if task.recipe == "lstm":  # its state runs on through every window, scored or not
        outputs = _predict_in_order(design, variables, inputs(np.arange(train.end[0], test.end[-1] + 1)))
        outputs = outputs[test.end - train.end[0]]
    else:
        outputs = _predict_all(design, variables, inputs(test.end))
    outputs = np.sort(outputs * deviation[test.end, None] + mean[test.end, None], axis=1)
    last = pd.Series(log.column(task.name)).ffill().to_numpy()[test.end]
    lower, median, upper = np.full((3, len(last)), np.nan, np.float32) if task.loss == "mse" else outputs.T
    return test, Forecast(outputs[:, 0] if task.loss == "mse" else median, lower, median, upper, last)


def design_of(task: Task) -> Design:
    network = {"cnn1d": CNN1D, "lstm": StatefulLSTM}.get(task.recipe) or CNNS[task.cnn or "shallow"]
    return Design(network(1 if task.loss == "mse" else len(QUANTILES)), task.transforms)


def complexity(task: Task) -> tuple[int, int]:
    """The network's parameters, and its MACs a forecast."""
    design = design_of(task)
    variables, shape = _init(design, philox_key(0)), _features(design, _blank()).shape[1:]
    constant = {name: value for name, value in variables.items() if name != "memory"}
    macs = count_macs(lambda batch: design.network.apply(constant, batch, False, mutable="memory"), shape)
    return count_parameters(variables), macs


def _train(
    design: Design, task: Task, ends: np.ndarray, examples: Callable[[np.ndarray], Any], progress: Progress
) -> Variables:
    held = int(STOPPING_SHARE * len(ends)) if task.recipe == "cnn1d" else 0
    ends, stopping = ends[: len(ends) - held], examples(ends[len(ends) - held :])
    batch_size, epochs = BATCH_SIZES[task.recipe], float(task.epochs or 0)
    indices, per_epoch = shuffled_indices(len(ends), batch_size, task.seed), steps_per_epoch(len(ends), batch_size)
    init_key, dropout_key = jax.random.split(philox_key(task.seed))

    def batch_at(step: int) -> Any:
        """The examples, and whether they start an epoch."""
        return *examples(ends[[step % per_epoch] if task.recipe == "lstm" else indices(step)]), step % per_epoch == 0

    def validate(variables: Variables) -> dict[str, float]:
        return {"score": float(_error(stopping[1], _predict_all(design, variables, stopping[0])))}

    is_stale = partial(out_of_patience, patience=PATIENCE)
    early_stopping: dict[str, Any] = {"validate": validate, "should_stop": is_stale} if held else {}
    return fit(
        _loss(design),
        with_traced(_image_optimizer, epochs, per_epoch) if task.recipe == "paper" else BASELINE_OPTIMIZER,
        _init(design, init_key),
        batch_at,
        dropout_key,
        math.ceil(epochs * per_epoch),
        every=per_epoch if held else 10 * per_epoch,
        progress=progress,
        devices=jax.local_devices()[:1],
        **early_stopping,
    ).best


def _image_optimizer(epochs: float, per_epoch: int) -> optax.GradientTransformation:
    return adam(learning_rate(epochs, per_epoch), WEIGHT_DECAY, "l2")


def _features(design: Design, inputs: Inputs) -> Array:
    """The windows' images, or without a transform, the standardised windows."""
    if not design.transforms:
        return (inputs.window - inputs.mean[:, None]) / inputs.deviation[:, None]
    images = jax.vmap(lambda window, deviation: stack_images(window, design.transforms, deviation))
    return images(inputs.window, inputs.deviation)


def _blank() -> Inputs:
    return Inputs(jnp.zeros((1, WINDOW)), jnp.zeros(1), jnp.ones(1))


@partial(jax.jit, static_argnums=0)
def _init(design: Design, key: Array) -> Variables:
    return dict(design.network.init(key, _features(design, _blank()), training=False))


@jax.jit
def _error(target: Array, outputs: Array) -> Array:
    return mean_squared_error(target, outputs[:, 0]) if outputs.shape[1] == 1 else pinball(target, outputs)


def _forgetting(variables: Variables, forget: Any) -> Variables:
    memory = {name: value for name, value in variables.items() if name == "memory"}
    return variables | jax.tree.map(lambda state: jnp.where(forget, 0, state), memory)


@cache
def _loss(design: Design) -> Loss:
    def loss(variables: Variables, batch: Any, key: Array, step: Array) -> Any:
        inputs, target, new_epoch = batch
        outputs, updated = design.network.apply(
            _forgetting(variables, new_epoch),
            _features(design, inputs),
            training=True,
            rngs={"dropout": key},
            mutable=["batch_stats", "memory"],
        )
        return _error(target, outputs), ({}, updated)

    return loss


@partial(jax.jit, static_argnums=0)
def _predict(design: Design, variables: Variables, inputs: Inputs) -> Any:
    return design.network.apply(variables, _features(design, inputs), training=False, mutable="memory")


def _predict_all(design: Design, variables: Variables, inputs: Inputs) -> np.ndarray:
    return map_chunks(lambda part: _predict(design, variables, part)[0], inputs, size=32, exact=True)


def _predict_in_order(design: Design, variables: Variables, inputs: Inputs) -> np.ndarray:
    variables, outputs = _forgetting(variables, True), []
    for index in range(len(inputs.window)):
        output, memory = _predict(design, variables, Inputs(*(field[index : index + 1] for field in inputs)))
        variables |= memory
        outputs.append(output)
    return np.concatenate(outputs)
