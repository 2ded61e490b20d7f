"""Exports of one drive that overlap. Each shared row stays in one log only, or test rows would also be trained on."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tsforecast.logs.log import FIRST_DATE, Log
from tsforecast.logs.order import REPEATED, SAME_SHARE, row_keys

DATED_STRETCH, UNDATED_STRETCH = (8, 1), (24, 6)
"""Two logs are compared if they share so many rows on end, with so many changes among them."""
MAX_PARTNERS = 8


def without_overlaps(logs: list[Log]) -> list[Log]:
    """Of two logs that overlap, the one that starts later loses its first rows; it may be left with none."""
    if len({log.name for log in logs}) < 2:
        return logs
    shared = [
        at
        for at, name in enumerate(logs[0].schema.names)
        if name != "elapsed" and all(name in log.sources for log in logs)
    ]
    starts = [np.nan if log.times is None else np.fmin.reduce(log.times) for log in logs]
    dated = [start > FIRST_DATE for start in starts]
    lost = np.zeros(len(logs), int)
    # Dates tell two drives apart. Where a log has none, the readings alone must.
    for by_date in (True,) * any(dated) + (False,) * (not all(dated)):
        members = [at for at in range(len(logs)) if dated[at] or not by_date]
        members.sort(key=lambda at: (starts[at] if by_date else 0, -len(logs[at].values)))
        readings = [row_keys(logs[at].values[:, shared]) for at in members]
        keys = [row_keys(logs[at].values[:, shared], logs[at].times) for at in members] if by_date else readings
        for first, second, shift in _partners(keys, readings, *(DATED_STRETCH if by_date else UNDATED_STRETCH)):
            if shift < 0 and not by_date:
                first, second, shift = second, first, -shift
            a, b = logs[members[first]], logs[members[second]]
            different = a.name == b.name or (a.series and b.series and a.series != b.series)
            if not different and (by_date or not (dated[members[first]] and dated[members[second]])):
                held = _held_by_date(keys[first], keys[second]) if by_date else _held(keys[first][shift:], keys[second])
                lost[members[second]] = max(lost[members[second]], held)
    return [_without_first(log, count) if count else log for log, count in zip(logs, lost.tolist(), strict=True)]


def _partners(
    keys: list[np.ndarray], readings: list[np.ndarray], rows: int, changes: int
) -> Iterator[tuple[int, int, int]]:
    """Pairs of logs that share a stretch, and how many rows later it lies in the first than in the second."""
    weights = pd.util.hash_array(np.arange(1, rows + 1)) | np.uint64(1)
    parts = []
    for log, (key, reading) in enumerate(zip(keys, readings, strict=True)):
        if len(key) >= rows:
            at = np.flatnonzero(sliding_window_view(reading[1:] != reading[:-1], rows - 1).sum(axis=1) >= changes)
            parts.append(((sliding_window_view(key, rows) @ weights)[at], np.full(len(at), log), at))
    if not parts:
        return
    stretches, logs, places = map(np.concatenate, zip(*parts, strict=True))
    _, firsts, codes = np.unique(stretches, return_index=True, return_inverse=True)
    firsts = firsts[codes]
    pairs = pd.DataFrame({"first": logs[firsts], "second": logs, "shift": places[firsts] - places})[
        logs[firsts] != logs
    ]
    # The partners that reach furthest into a log take the most from it.
    pairs = pairs.drop_duplicates(keep="last").groupby("second").tail(MAX_PARTNERS)
    yield from pairs.itertuples(index=False, name=None)


def _held(first: np.ndarray, second: np.ndarray) -> int:
    """How many of the second's rows the first holds, if the two agree from their starts until one ends."""
    count = min(len(first), len(second))
    return count if np.mean(first[:count] == second[:count]) >= SAME_SHARE else 0


def _held_by_date(first: np.ndarray, second: np.ndarray) -> int:
    """As `_held`, where the keys hold the time, so that either log may lack a few rows."""
    held = np.flatnonzero(np.isin(second, first))
    span = np.flatnonzero(np.isin(first, second))
    reaches_an_end = held[-1] >= SAME_SHARE * (len(second) - 1) or span[-1] >= SAME_SHARE * (len(first) - 1)
    return held[-1] + 1 if reaches_an_end and len(held) >= SAME_SHARE * (held[-1] + 1) else 0


def _without_first(log: Log, count: int) -> Log:
    dropped = Counter(log.dropped_by_cause) + Counter({REPEATED: count})
    return log.take(slice(count, None))._replace(dropped_by_cause=dict(dropped))
