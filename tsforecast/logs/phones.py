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


def naming_phones(columns: list[Cells]) -> list[Cells]:
    """The columns that name any phone. Simulators write an IMSI of 0 for all, which names none beside another."""
    labelled = [(cells, labels) for cells in columns if (labels := to_labels(cells)[1])]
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
        parts = zip(*np.divmod(pairs, len(own_labels)), strict=True)
        labels = [f"{labels[a]}/{own_labels[b]}" if labels[a] else own_labels[b] for a, b in parts]
    return codes, labels


def interleaved(values: np.ndarray, seconds: np.ndarray | None) -> int:
    """How many phones seem to take turns in these (row, field) readings, which are in time order; 0 if one does."""
    together, starts = _rows_together(seconds)
    if together > 1:
        turns = starts[: max(EVIDENCE_ROWS // together, 100), None] + np.arange(together)
        if any(_keep_their_levels(column[turns]) for column in values.T):
            return together
    for column in values[: max(EVIDENCE_ROWS, 20 * together)].T:
        if lag := _turn_length(column, together):
            return lag
    return 0


def _rows_together(seconds: np.ndarray | None) -> tuple[int, np.ndarray]:
    """The usual number of rows written at one time, and where each such group starts."""
    steps = np.zeros(0) if seconds is None else np.abs(np.nan_to_num(np.diff(seconds)))
    if not steps.any():
        return 1, np.zeros(0, int)
    starts = np.flatnonzero([True, *(steps > 0.3 * np.mean(np.minimum(steps, np.quantile(steps[steps > 0], 0.95))))])
    sizes = np.diff(starts, append=len(steps) + 1)
    usual = int(np.bincount(sizes).argmax())
    return usual, starts[sizes == usual]


def _keep_their_levels(turns: np.ndarray) -> bool:
    """Whether (time, phone) readings, in any order, match from one time to the next better than if dealt anew."""
    pairs = np.hstack([turns[:-1], turns[1:]])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    dealt = np.random.default_rng(0).permuted(pairs, axis=1)
    kept, anew = (np.abs(np.subtract(*np.sort(np.hsplit(both, 2)))).mean(axis=1) for both in (pairs, dealt))
    return _is_closer(kept, anew)


def _turn_length(column: np.ndarray, together: int) -> int:
    """The lag at which readings are far closer than at a lag of one row, or 0."""
    column = pd.Series(column).ffill().to_numpy() if np.isnan(column).any() else column
    column = column[np.isfinite(column)].astype(np.float64)
    lags = [lag for lag in {*range(1, MAX_TURN + 1), together} if lag <= len(column) // 6]
    distances = {lag: np.abs(column[lag:] - column[:-lag]) for lag in sorted(lags)}
    means = {lag: distance.sum() / len(distance) for lag, distance in distances.items()}
    for lag in sorted(lags)[1:]:
        if means[lag] < CLOSER * means[1] and _is_closer(distances[lag], distances[1][lag - 1 :]):
            # One phone's readings can repeat too: exactly, or in a smooth wave.
            jagged = means[1] >= 0.85 * np.mean([means[shorter] for shorter in means if shorter < lag])
            if lag % together == 0 if together > 1 else jagged and means[lag] > 0:
                return lag
    return 0


def _is_closer(near: np.ndarray, far: np.ndarray) -> bool:
    if len(near) < 8:
        return False
    gain = far - near
    return bool(near.mean() < CLOSER * far.mean() and gain.mean() > CERTAIN * gain.std() / np.sqrt(len(gain)))
