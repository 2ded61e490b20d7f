"""The network's training examples from a user's logs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from tsforecast.pooled import forecasting
from tsforecast.pooled.applying import joined, picked
from tsforecast.pooled.features import Features
from tsforecast.pooled.model import Design
from tsforecast.pooled.tracker import Tracker
from tsforecast.streaming import BLOCK, arranged, block_jit, blocks_of
from tsforecast.windows import Points, Pool, changes_at


class Examples(NamedTuple):
    """The features at some points, the change that followed each, and the place of its horizon in the design."""

    inputs: Features
    change: Any
    horizon: Any


def examples_at(design: Design, pool: Pool, points: Sequence[Points]) -> Examples:
    """Those of each horizon's points in turn. Only the rows up to a log's last point are read."""
    at = np.concatenate([pool.positions(each) for each in points])
    horizon = np.repeat(np.arange(len(points)), [len(each.end) for each in points])
    order, aim, parts = np.argsort(at, kind="stable"), forecasting.aim_of(design), []
    ordered = at[order]
    for log, start in zip(pool.logs, pool.starts, strict=True):
        state, within = forecasting.begin(design).tracker, np.searchsorted(ordered, [start, start + len(log.values)])
        needed = ordered[slice(*within)].max(initial=start - 1) - start + 1
        for index, (block, real) in enumerate(blocks_of(arranged(design, log.select(design.schema)[:needed]))):
            first = start + index * BLOCK
            state, inputs = _describe(aim, state, block)
            chosen = order[slice(*np.searchsorted(ordered, [first, first + real]))]
            parts.append(picked(jax.device_get(inputs), (at[chosen] - first, horizon[chosen])))
    change = np.concatenate([changes_at(pool, each, design.target) for each in points])
    return Examples(picked(joined(parts), np.argsort(order)), change, horizon)


@block_jit
def _describe(aim: forecasting.Aim, start: Tracker, rows: Array) -> tuple[Tracker, Features]:
    return forecasting.describe(aim, start, rows)[::2]
