"""Training the shipped network on simulated logs."""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from chanlab_common.batches import Progress, no_progress
from chanlab_common.optimizers import adam, warmup_then_decay
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import History, Variables, fit
from tsforecast.forecaster import Forecaster
from tsforecast.pooled import tracker
from tsforecast.pooled.features import Features, Quantity, column_order, features, quantity_of, readings_of
from tsforecast.pooled.head import losses
from tsforecast.pooled.model import Design, Network, no_blend
from tsforecast.pretraining.simulator import SCHEMA, random_log

BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 512, 2e-3, 0.05
ROWS, EXAMPLES_A_LOG, LOGS_AT_ONCE, LOGS_A_SHARD = 640, 320, 16, 512
TARGETS = {"cqi": 0.4, "snr": 0.08, "rsrp": 0.08, "rsrq": 0.04, "rssi": 0.04, "downlink": 0.16, "other": 0.2}
"""How often each field is the target."""
PASSES, FURTHEST = 2, 128
ERROR_WEIGHT = 1.5


def pretrain(
    steps: int, seed: int = 0, checkpoints: Checkpoints | None = None, progress: Progress = no_progress
) -> tuple[Forecaster, History]:
    """A model for any target and horizon. Logs are simulated a shard at a time, and each example is seen twice."""
    per_shard = PASSES * LOGS_A_SHARD * EXAMPLES_A_LOG // BATCH_SIZE

    @lru_cache(maxsize=1)
    def shard(index: int) -> tuple[Any, np.ndarray]:
        random = np.random.default_rng([seed, index])
        parts = [_examples(random) for _ in range(LOGS_A_SHARD // LOGS_AT_ONCE)]
        order = np.hstack([random.permutation(LOGS_A_SHARD * EXAMPLES_A_LOG) for _ in range(PASSES)])
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts), order.reshape(per_shard, -1)

    def batch_at(step: int) -> Any:
        examples, order = shard(step // per_shard)
        return jax.tree.map(lambda leaf: leaf[order[step % per_shard]], examples)

    key = jax.random.key(seed)
    optimizer = adam(warmup_then_decay(LEARNING_RATE, steps), WEIGHT_DECAY, clip_norm=1.0, b2=0.99)
    trained = fit(
        _loss, optimizer, Network().init(key), batch_at, key, steps, checkpoints=checkpoints, progress=progress
    )
    return Forecaster(trained.last, no_blend(1), Design(general=True)), trained.history


def _loss(variables: Variables, batch: Any, key: Array, step: Array) -> Array:
    inputs, change, weight = batch
    squared, surprise = losses(Network().apply(variables, inputs), inputs, change)
    return jnp.mean(jnp.where(weight > 0, ERROR_WEIGHT * weight * squared + surprise, 0))


def _examples(random: np.random.Generator) -> tuple[Features, np.ndarray, np.ndarray]:
    """Features, the change that followed, and the weight of its squared error, from a few new logs."""
    logs = jax.tree.map(lambda *leaves: np.stack(leaves), *(_questions(random) for _ in range(LOGS_AT_ONCE)))
    return jax.tree.map(lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[2:]), (_features(*logs[:4]), *logs[4:]))


def _questions(random: np.random.Generator) -> tuple:
    """A log with a target and some of its other fields, and rows from which to forecast, each with a horizon.

    A squared error is weighted by the inverse of persistence's in that log, so that every log counts alike.
    """
    target = random.choice(list(TARGETS), p=list(TARGETS.values()))
    log = random_log(random, ROWS + FURTHEST)
    hidden = random.random(len(SCHEMA)) < random.choice([0, 0.3, 0.7, 1], p=[0.3, 0.25, 0.25, 0.2])
    hidden[SCHEMA.index(target)], hidden[SCHEMA.index("elapsed")] = False, random.random() < 0.1
    rows = np.where(hidden, np.nan, log)[:, column_order(SCHEMA, target)]
    last = pd.Series(rows[:, 0]).ffill().to_numpy()
    horizons = np.append([1, 1], np.exp(random.uniform(0.4, np.log([8, FURTHEST]))).round()).astype(int)
    changes = rows[np.arange(ROWS) + horizons[:, None], 0] - last[:ROWS]
    power = np.mean(np.nan_to_num(changes) ** 2, axis=1)
    at, which = (
        random.choice(np.arange(24, ROWS), EXAMPLES_A_LOG, replace=False),
        random.integers(4, size=EXAMPLES_A_LOG),
    )
    change = changes[which, at]
    weight = np.isfinite(change) * np.divide(1, power, out=np.zeros_like(power), where=power > 0)[which]
    return rows[:ROWS], quantity_of(SCHEMA[target]), at, horizons[which].astype("f"), np.nan_to_num(change), weight


@jax.jit
@jax.vmap
def _features(rows: Array, quantity: Quantity, at: Array, ahead: Array) -> Features:
    trackers = tracker.follow(tracker.begin(rows.shape[1] - 1), readings_of(rows), rows[:, -1])[1]
    return jax.vmap(features, (0, None, 0))(jax.tree.map(lambda leaf: leaf[at], trackers), quantity, ahead)
