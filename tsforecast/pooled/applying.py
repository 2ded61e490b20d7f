"""A model over whole logs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from chanlab_common.batches import Progress, no_progress
from tsforecast.distribution import Distribution
from tsforecast.evaluation import forecast_table
from tsforecast.forecast import Forecast
from tsforecast.pooled.model import Model
from tsforecast.streaming import forecast_blocks
from tsforecast.windows import Points, Pool


class Applied(NamedTuple):
    table: pd.DataFrame
    """An `evaluation.forecast_table`, one horizon after another."""
    distribution: Distribution
    """That of each of its rows."""
    next: pd.DataFrame
    """For each log and horizon, the forecast made at the last row; NaN where there is none."""


def forecast_rows(model: Model, pool: Pool, progress: Progress = no_progress) -> tuple[Forecast, Distribution]:
    """The (position, horizon) forecasts made at every row of the pool. Each log starts afresh."""
    model, parts, done = jax.device_put(model), [], 0
    for log in pool.logs:
        for part in forecast_blocks(model, log.select(model.design.schema), len(pool.values)):
            parts.append(part)
            done += len(part[0].forecast)
            progress(done, len(pool.values))
    return joined(parts)


def apply_model(
    model: Model, pool: Pool, points: Sequence[Points] | None = None, progress: Progress = no_progress
) -> Applied:
    """The forecasts at each horizon's points: by default, at all that are usable."""
    target, horizons = model.design.target, model.design.horizons
    points = points or [pool.usable_points(target, horizon) for horizon in horizons]
    everywhere = forecast_rows(model, pool, progress)
    tables, distributions, ahead = [], [], []
    for index, (horizon, chosen) in enumerate(zip(horizons, points, strict=True)):
        result, distribution = picked(everywhere, (pool.positions(chosen), index))
        tables.append(forecast_table(pool, chosen, result, target, horizon))
        distributions.append(distribution)
        last = pd.DataFrame(picked(everywhere[0], (pool.starts + pool.lengths - 1, index))._asdict())
        last.loc[[log.ends_elsewhere for log in pool.logs]] = np.nan
        names = {"log": [log.name for log in pool.logs], "series": [log.series for log in pool.logs]}
        ahead.append(pd.DataFrame(names).assign(horizon=horizon).join(last))
    return Applied(pd.concat(tables, ignore_index=True), joined(distributions), pd.concat(ahead, ignore_index=True))


def picked(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def joined(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)
