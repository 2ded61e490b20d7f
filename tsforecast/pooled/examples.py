"""The network's training examples from a user's logs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from tsforecast.pooled import forecasting
from tsforecast.pooled.applying import picked
from tsforecast.pooled.blocks import BLOCK, block_jit, blocks_of
from tsforecast.pooled.features import Features
from tsforecast.pooled.model import Design
from tsforecast.pooled.tracker import Tracker
from tsforecast.streaming import arranged
from tsforecast.windows import Points, Pool, changes_at


class Examples(NamedTuple):
    """The features at some points, the change that followed each, and the place of its horizon in the design."""

    inputs: Features
    change: Any
    horizon: Any


def examples_at(design: Design, pool: Pool, points: Sequence[Points]) -> Examples:
    """Those of each horizon's points in turn, in one round or more. No row after a log's last point is read."""
    at = np.concatenate([pool.positions(each) for each in points])
    horizon = np.repeat(np.arange(len(points)) % len(design.horizons), [len(each.end) for each in points])
    order, aim, inputs = np.argsort(at, kind="stable"), forecasting.aim_of(design), None
    ordered, describe = at[order], block_jit(_describe, len(pool.values))
    for log, start in zip(pool.logs, pool.starts, strict=True):
        state, within = forecasting.begin(design).tracker, np.searchsorted(ordered, [start, start + len(log.values)])
        needed = ordered[slice(*within)].max(initial=start - 1) - start + 1
        for index, (block, real) in enumerate(blocks_of(arranged(design, log.select(design.schema)[:needed]))):
            first = start + index * BLOCK
            state, described = describe(aim, state, block)
            chosen = order[slice(*np.searchsorted(ordered, [first, first + real]))]
            part = picked(jax.device_get(described), (at[chosen] - first, horizon[chosen]))
            inputs = inputs or Features._make(np.empty((len(at), *leaf.shape[1:]), leaf.dtype) for leaf in part)
            for whole, leaf in zip(inputs, part, strict=True):
                whole[chosen] = leaf
    assert inputs, "there are no points"
    return Examples(inputs, np.concatenate([changes_at(pool, each, design.target) for each in points]), horizon)


def _describe(aim: forecasting.Aim, start: Tracker, rows: Array) -> tuple[Tracker, Features]:
    return forecasting.describe(aim, start, rows)[::2]
