"""Telling apart the phones of one file, and noticing when nothing does."""

import numpy as np
import pandas as pd

from tsforecast.logs.cells import Cells, to_labels

MAX_TURN = 64
"""The most phones that are looked for in rows with no shared times."""
TURNS_SHARE = 0.3
"""No phone changes its identity or its cell at this share of its rows."""
EVIDENCE_ROWS = 2000
CLOSER, CERTAIN = 0.7, 5.0
"""Rows are interleaved if another pairing brings readings this much closer, by this many standard errors."""
JAGGED = 0.85
"""In one phone's log, the last row is nearer than this share of the mean distance to earlier ones."""


def naming_phones(columns: list[Cells]) -> list[Cells]:
    """The columns that name any phone. Simulators write an IMSI of 0 for all, which names none beside another."""
    labelled = [(cells, labels) for cells in columns if (labels := label_rows([cells], len(cells.codes))[1])]
    return [cells for cells, labels in labelled if labels != ["0"]] or [cells for cells, _ in labelled[:1]]


def phone_columns(candidates: list[Cells], seconds: np.ndarray | None) -> list[Cells]:
    """The best column, and any further one whose values take turns among the rows of what seemed one phone.

    An RNTI changes at a handover, which makes no new phone; and it is unique only within a cell.
    """
    used = candidates[:1]
    for finer in candidates[1:]:
        codes = label_rows(used, len(finer.codes))[0]
        order = np.lexsort((codes,) if seconds is None else (seconds, codes))
        codes, finer_codes = codes[order], to_labels(finer)[0][order]
        named = np.minimum(finer_codes[1:], finer_codes[:-1]) >= 0
        if np.sum(named & (np.diff(finer_codes) != 0) & (np.diff(codes) == 0)) > max(TURNS_SHARE * len(codes), 1):
            used.append(finer)
    return used


def label_rows(columns: list[Cells], rows: int) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the phones' names, or -1 if it names none. With no column there is one, unnamed."""
    codes, labels = np.zeros(rows, np.int64), [""]
    for cells in columns:
        own, own_labels = to_labels(cells)
        if len(np.unique(own[own >= 0])) == 1:  # a lone phone is often named in some rows only
            own = np.full(rows, own.max())
        named = (codes >= 0) & (own >= 0)
        inverse, pairs = pd.factorize(codes[named] * len(own_labels) + own[named])
        codes = np.full(rows, -1)
        codes[named] = inverse
        parts = zip(*np.divmod(pairs, max(len(own_labels), 1)), strict=True)
        labels = [f"{labels[a]}/{own_labels[b]}" if labels[a] else own_labels[b] for a, b in parts]
    return codes, labels


def interleaved(readings: dict[str, np.ndarray], seconds: np.ndarray | None) -> bool:
    """Whether these (row,) readings by field, in time order, seem to be those of several phones."""
    starts, sizes = _written_together(seconds)
    common = np.argsort(-np.bincount(sizes))[:3]
    # A phone may miss its turn, so several sizes of group are tried.
    for size in common[common > 1] if np.mean(sizes > 1) > 0.5 else ():
        turns = starts[sizes == size][: max(EVIDENCE_ROWS // size, 100), None] + np.arange(size)
        if any(_keep_their_levels(column[turns]) for column in readings.values()):
            return True
    together = int(common[0])
    rows = max(EVIDENCE_ROWS, 20 * together)
    return any(_take_turns(column[np.isfinite(column).argmax() :][:rows], together) for column in readings.values())


def _written_together(seconds: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Where each group of rows with about the same time starts, and its size."""
    steps = np.zeros(0) if seconds is None else np.abs(np.nan_to_num(np.diff(seconds)))
    if not steps.any():
        return np.zeros(1, int), np.ones(1, int)
    apart = 0.3 * np.mean(np.minimum(steps, np.quantile(steps[steps > 0], 0.95)))
    starts = np.flatnonzero(np.append(True, steps > apart))
    return starts, np.diff(starts, append=len(steps) + 1)


def _keep_their_levels(turns: np.ndarray) -> bool:
    """Whether (time, phone) readings, in any order, match from one time to the next better than if dealt anew."""
    pairs = np.hstack([turns[:-1], turns[1:]])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    dealt = np.random.default_rng(0).permuted(pairs, axis=1)
    kept, anew = (np.abs(np.subtract(*np.sort(np.hsplit(both, 2)))).mean(axis=1) for both in (pairs, dealt))
    return _is_closer(kept, anew)


def _take_turns(column: np.ndarray, together: int) -> bool:
    """Whether readings are far closer at some lag than at a lag of one row."""
    column = (pd.Series(column).ffill().to_numpy() if np.isnan(column).any() else column).astype(np.float64)
    lags = sorted(lag for lag in {*range(1, MAX_TURN + 1), together} if lag <= len(column) // 6)
    distances = [np.abs(column[lag:] - column[:-lag]) for lag in lags]
    means = [distance.sum() / len(distance) for distance in distances]
    for at, lag in enumerate(lags):
        if means[at] < CLOSER * means[0] and _is_closer(distances[at], distances[0][lag - 1 :]):
            # One phone's readings can repeat too: exactly, or in a smooth wave.
            jagged = means[0] >= JAGGED * np.mean(means[:at])
            if lag % together == 0 if together > 1 else jagged and means[at] > 0:
                return True
    return False


def _is_closer(near: np.ndarray, far: np.ndarray) -> bool:
    if len(near) < 8:
        return False
    gain = far - near
    return bool(near.mean() < CLOSER * far.mean() and gain.mean() > CERTAIN * gain.std() / np.sqrt(len(gain)))
