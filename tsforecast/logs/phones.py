"""Telling apart the phones of one file, and noticing when nothing does."""

import numpy as np
import pandas as pd

from tsforecast.logs.cells import Cells, to_labels

MAX_TURN = 64
"""The most phones that are looked for in rows with no shared times."""
EVIDENCE_ROWS = 2000
CLOSER, CERTAIN = 0.7, 5.0
"""Rows are interleaved if another pairing brings readings this much closer, by this many standard errors."""


def find_phones(
    candidates: list[Cells], cell: Cells | None, seconds: np.ndarray | None
) -> tuple[np.ndarray, list[str], list[str]]:
    """Each row's index into the phones' names, or -1 if it names none; those names; and the columns used.

    The best column that names any phone is used. A further one, or the cell, joins it only where its values take
    turns: an RNTI changes at a handover, and is unique only within a cell.
    """
    labelled = [(cells.name, *to_labels(cells)) for cells in candidates]
    # Simulators write an IMSI of 0 for every phone.
    labelled = [one for at, one in enumerate(labelled, 1) if one[2] and (one[2] != ["0"] or at == len(labelled))]
    if not labelled:
        return np.zeros(0, int), [], []
    (name, codes, labels), *others = labelled
    used, codes = [name], codes if len(np.unique(codes[codes >= 0])) > 1 else np.full(len(codes), codes.max())
    for name, finer, finer_labels in [*others, *([(cell.name, *to_labels(cell))] if cell else [])]:
        order = np.lexsort((codes,) if seconds is None else (seconds, codes))
        turns = (
            (np.diff(finer[order]) != 0)
            & (np.diff(codes[order]) == 0)
            & (np.minimum(finer[order][1:], finer[order][:-1]) >= 0)
        )
        if turns.sum() > max(0.3 * len(codes), 1):
            named = (codes >= 0) & (finer >= 0)
            pairs, inverse = np.unique(codes[named] * len(finer_labels) + finer[named], return_inverse=True)
            codes = np.full(len(codes), -1)
            codes[named] = inverse
            labels = [
                f"{labels[a]}/{finer_labels[b]}" for a, b in zip(*np.divmod(pairs, len(finer_labels)), strict=True)
            ]
            used.append(name)
    return codes, labels, used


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
