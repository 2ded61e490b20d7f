"""Putting one phone's rows in time order, and finding the rows that an earlier export already held."""

import numpy as np
import pandas as pd

from tsforecast.logs.log import usual_step

SHUFFLED_SHARE = 0.1
"""No clock is set back at this share of its steps."""
NEARBY_ROWS = 8
MIN_OVERLAP_ROWS, SAME_SHARE = 4, 0.9
REPEATED = "repeated in another export"


def time_order(seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows in time order, without those that repeat an earlier stretch. A row with no time follows the one before.

    `seconds` is (row,) and `values` (row, field). A clock that is set back, and runs on from there, keeps its rows
    where they are.
    """
    order = np.arange(len(seconds))
    if np.isnan(seconds).any():
        seconds = pd.Series(seconds).ffill().bfill().to_numpy()
    steps = np.diff(seconds)
    if not (steps < 0).any():
        return order
    if np.sum(steps < 0) > np.sum(steps > 0):
        order = order[::-1]
    order = order[~_repeated(seconds[order], values[order])]
    seconds = seconds[order]
    steps = np.diff(seconds)
    back = np.flatnonzero(steps < 0)
    if len(back) > max(2, SHUFFLED_SHARE * np.count_nonzero(steps)):
        return order[np.argsort(seconds, kind="stable")]
    clock = np.zeros(len(order), int)
    clock[[at + 1 for at in back.tolist() if _is_set_back(seconds, at)]] = 1
    within_clocks = np.lexsort((seconds, clock.cumsum()))
    return order[within_clocks][_joined(seconds[within_clocks])]


def _is_set_back(seconds: np.ndarray, at: int) -> bool:
    """Rows written a little late or early fill a hole nearby, and leave a step forward larger than the step back."""
    near = seconds[max(0, at - NEARBY_ROWS) : at + NEARBY_ROWS + 2]
    repeats = np.isin(seconds[at + 1 : at + 3], seconds[max(0, at - NEARBY_ROWS) : at + 1]).any()
    at_an_end = at == 0 or at == len(seconds) - 2
    return bool(repeats or not (at_an_end or np.diff(near).max() > seconds[at] - seconds[at + 1]))


def _joined(seconds: np.ndarray) -> np.ndarray:
    """Sort stretches that were pasted out of order: those that do not overlap, and that join up once sorted."""
    order, steps = np.argsort(seconds, kind="stable"), np.diff(seconds)
    hole = 1.5 * usual_step(steps)
    breaks = (steps < 0) | (steps > hole)
    apart = np.count_nonzero(np.diff(np.cumsum([0, *breaks])[order])) == breaks.sum()
    return order if apart and np.sum(np.diff(seconds[order]) > hole) < breaks.sum() else np.arange(len(seconds))


def _repeated(seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows after a step back that have the time and readings of earlier ones, as nearly all of that stretch do."""
    runs = np.cumsum([0, *(np.diff(seconds) < 0)])
    rows = pd.DataFrame({"key": row_keys(values, seconds), "run": runs})
    seen = rows.groupby("key")["run"].transform("first").to_numpy() < runs
    spans = pd.Series(seconds).groupby(runs).agg(["min", "max"])
    inside = (seconds >= spans["min"].cummin().shift().to_numpy()[runs]) & (
        seconds <= spans["max"].cummax().shift().to_numpy()[runs]
    )
    counts = np.bincount(runs, seen)
    return seen & ((counts >= MIN_OVERLAP_ROWS) & (counts >= SAME_SHARE * np.bincount(runs, inside)))[runs]


def row_keys(values: np.ndarray, seconds: np.ndarray | None = None) -> np.ndarray:
    """uint64 (row,): equal for rows with the same readings, and the same time if times are given."""
    keys = np.zeros(len(values), np.uint64)
    for column in [*values.T, *([] if seconds is None else [np.round(seconds, 3)])]:
        keys = keys * np.uint64(1_000_003) + pd.util.hash_array(np.nan_to_num(column + 0.0, nan=np.inf))
    return keys
