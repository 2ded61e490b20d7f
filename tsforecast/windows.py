"""The points at which logs are forecast, and their split in time."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.errors import require
from tsforecast.horizons import EARLY, MAX_ROWS, Horizon, rows_of, seconds_of
from tsforecast.logs.log import GAP_SECONDS, GAP_STEPS, Log

WINDOW = 32
"""A forecast needs this many rows with no long gap among them, and a reading of the target in one of them."""
HELD_OUT_FROM, TEST_FROM = 0.72, 0.8


class Points(NamedTuple):
    """Forecasts to make: each one's log, the row of it at which the window ends, and the rows from there to the
    target. All (point,)."""

    log: np.ndarray
    end: np.ndarray
    ahead: np.ndarray

    def where(self, chosen: np.ndarray | slice) -> "Points":
        return Points._make(field[chosen] for field in self)

    def thinned(self, most: int) -> "Points":
        """At most so many, in order. They are drawn at random, as a stride could keep time with a logger's clock."""
        if len(self.end) <= most:
            return self
        return self.where(np.sort(np.random.default_rng(0).choice(len(self.end), most, replace=False)))


class Pool:
    """Logs of one schema, joined into one array."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self.logs, self.schema = logs, logs[0].schema
        self.values = np.concatenate([log.values for log in logs])
        self.lengths = np.array([len(log.values) for log in logs])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.usable_points = cache(self._usable_points)

    def column(self, name: str) -> np.ndarray:
        return self.values[:, self.schema.index(name)]

    def positions(self, points: Points) -> np.ndarray:
        return self.starts[points.log] + points.end

    def windows(self, positions: np.ndarray) -> np.ndarray:
        """(point, WINDOW, field): the rows up to and including each position."""
        return self.values[positions[:, None] + np.arange(1 - WINDOW, 1)]

    def all_points(self, horizon: Horizon) -> Points:
        """A point for each row that has a whole window `horizon` before it; for a time, the latest such window."""
        log = np.repeat(np.arange(len(self.logs)), self.lengths)
        row = np.arange(len(log)) - self.starts[log]
        end = row - rows_of(horizon)
        if seconds := seconds_of(horizon):
            elapsed = self.column("elapsed")
            require(np.isfinite(elapsed).any(), f"a `horizon` of {horizon} needs times, and the logs have none")
            clock = np.nan_to_num(elapsed).clip(0).cumsum(dtype=np.float64)
            end = np.searchsorted(clock, clock - (1 - EARLY) * seconds, "right") - 1 - self.starts[log]
        points = Points(log, end, row - end).where(end >= WINDOW - 1)
        near = points.ahead <= MAX_ROWS
        require(near.mean() > 0.5 if len(near) else True, f"a `horizon` of {horizon} is over {MAX_ROWS} rows here")
        return points.where(near)

    def first_end(self, points: Points, share: float, horizon: Horizon) -> np.ndarray:
        """For each point's log, the end of the first window after this share of its windows.

        It depends on the log's length alone, so that later readings cannot move it.
        """
        windows = self.lengths[points.log] - (WINDOW - 1) - max(1, rows_of(horizon))
        return WINDOW - 1 + (share * windows).astype(int)

    def between(self, points: Points, start: float, stop: float, horizon: Horizon) -> Points:
        """The points between two shares of each log. Their targets are all known when the next part begins."""
        after, known = points.end >= self.first_end(points, start, horizon), points.end + points.ahead
        return points.where(after & ((stop == 1) | (known <= self.first_end(points, stop, horizon))))

    def _usable_points(self, target: str, horizon: Horizon) -> Points:
        """The points with a known target, a reading in the window, and no long gap from the window to the target."""
        points = self.all_points(horizon)
        at, steps = self.positions(points), pd.Series(self.column("elapsed")).abs().fillna(1)
        within = steps.rolling(WINDOW - 1)
        longest, usual = within.max().to_numpy()[at], within.median().to_numpy()[at]
        for ahead in range(1, points.ahead.max(initial=0) + 1):
            longest = np.maximum(longest, steps.to_numpy()[at + np.minimum(ahead, points.ahead)])
        known = np.isfinite(last_readings(self, points, target) + actual_values(self, points, target))
        return points.where(known & ~is_long_gap(longest, usual))


class Split(NamedTuple):
    """A pooled model's points. `earlier` are all before the test points: those that train, and those held out."""

    earlier: Points
    train: Points
    held_out: Points
    test: Points


def split_in_time(pool: Pool, target: str, horizon: Horizon, among: Sequence[Horizon] = ()) -> Split:
    """The first 72 % of each log's usable windows, the next 8 %, and the last 20 %.

    The horizons `among` which one model serves share their boundaries, so that none learns another's test rows.
    """
    points, furthest = pool.usable_points(target, horizon), max(horizon, *among, horizon, key=rows_of)
    shares = ((0, TEST_FROM), (0, HELD_OUT_FROM), (HELD_OUT_FROM, TEST_FROM), (TEST_FROM, 1))
    return Split(*(pool.between(points, start, stop, furthest) for start, stop in shares))


def last_readings(pool: Pool, points: Points, target: str) -> np.ndarray:
    """The latest reading in each point's window."""
    return pd.Series(pool.column(target)).ffill(limit=WINDOW - 1).to_numpy()[pool.positions(points)]


def actual_values(pool: Pool, points: Points, target: str) -> np.ndarray:
    """The reading that each point forecasts."""
    return pool.column(target)[pool.positions(points) + points.ahead]


def changes_at(pool: Pool, points: Points, target: str) -> np.ndarray:
    """Persistence's error at each point."""
    return actual_values(pool, points, target) - last_readings(pool, points, target)


def is_long_gap(seconds: Any, usual: Any) -> Any:
    """Whether a step in time is a long gap among steps whose median is `usual`. For NumPy's arrays or JAX's."""
    return (seconds > GAP_SECONDS) & (seconds > GAP_STEPS * usual)
