"""Exponential smoothing: level += rate (reading - level), from each log's first reading."""

import numpy as np
import pandas as pd

from tsforecast.windows import Points, Pool, actual_values

RATES = (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.35, 0.28, 0.22, 0.17, 0.13, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01)
"""A rate of 1 is persistence."""


def smoothed(pool: Pool, points: Points, target: str, rate: float) -> np.ndarray:
    """The level at the end of each point's window."""
    by_log = pd.Series(pool.column(target)).groupby(np.repeat(np.arange(len(pool.logs)), pool.lengths))
    return by_log.ewm(alpha=rate, adjust=False, ignore_na=True).mean().to_numpy()[pool.positions(points)]


def best_rate(pool: Pool, points: Points, target: str) -> float:
    """The rate with the least squared error at these points."""
    actual = actual_values(pool, points, target)
    return min(RATES, key=lambda rate: np.sum((actual - smoothed(pool, points, target, rate)) ** 2))
