"""Linear prediction of many short series at once, by forward-backward least squares.

Times run from the newest, and the last axis holds the series' cells, each of which gets a filter of its own. `xp` is
NumPy or `jax.numpy`.
"""

from functools import cache
from typing import Any

import numpy as np

ORDER_SHARES = (0.4, 0.7)
"""The order over the count of snapshots, for a cell of one series, and of eight or more."""
MAX_GAIN = 1e3


@cache
def orders(history: int, series: int) -> np.ndarray:
    """The filter's order for each count of snapshots, from 0. Fewer series in a cell give fewer equations to fit."""
    counts = np.arange(history + 1)
    share = np.interp(np.log2(series), [0, 3], ORDER_SHARES)
    return np.clip(np.rint(share * counts).astype(int), 0, np.maximum(counts - 1, 0))


def fit_filters(gram: Any, count: Any, series: int, ridge: Any, xp: Any) -> Any:
    """(..., lag, cell) weights w, such that the sum of w[i] x[i] predicts the next x.

    `gram` is (..., time, time, cell): the sum over a cell's series of conj(x[i]) x[j], of `count` real snapshots.
    """
    table = orders(gram.shape[-2], series)
    most, order = table[-1], xp.asarray(table)[count]
    windows, lags = count - order, np.arange(most + 1)
    forward: Any = sum(
        gram[..., start : start + most + 1, start : start + most + 1, :] * (start < windows)
        for start in range(gram.shape[-2] - most)
    )
    # A stationary series, reversed and conjugated, has the same statistics.
    mirror = xp.abs(order - lags)
    inside = ((lags <= order) & (lags[:, None] <= order))[..., None]
    covariance = (forward + forward.take(mirror, axis=-3).take(mirror, axis=-2).conj()) * (
        inside / (2 * windows)
    ).astype("f")
    loaded = covariance[..., 1:, 1:, :] + np.eye(most, dtype="f")[..., None] * ridge[..., None, None, :]
    return _solve(loaded, covariance[..., 1:, 0, :], xp)


def _solve(matrix: Any, right: Any, xp: Any) -> Any:
    """Gaussian elimination of positive definite systems, across all cells at once, which outruns LAPACK on each."""
    rest, rows = xp.concatenate([matrix, right[..., None, :]], axis=-2), []
    for _ in range(matrix.shape[-2]):
        rows.append(rest[..., 0, 1:, :] * (1 / rest[..., 0, :1, :].real))
        rest = rest[..., 1:, 1:, :] - rest[..., 1:, :1, :] * rows[-1][..., None, :, :]
    weights = right[..., :0, :]
    for row in reversed(rows):
        weight = row[..., -1:, :] - (row[..., :-1, :] * weights).sum(axis=-2, keepdims=True)
        weights = xp.concatenate([weight, weights], axis=-2)
    return weights


def run_on(weights: Any, ahead: int, xp: Any) -> Any:
    """The weights that predict `ahead` steps on, by feeding the filter its own predictions."""
    far = weights
    for _ in range(ahead - 1):
        far = far[..., :1, :] * weights + xp.concatenate([far[..., 1:, :], 0 * far[..., :1, :]], axis=-2)
        far = far / xp.maximum(xp.abs(far).max(axis=-2, keepdims=True) / MAX_GAIN, 1)
    return far
