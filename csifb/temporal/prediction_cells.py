"""A response as *cells*: beams along the panel's rows, at delays. They overlap, so each path has one at its centre."""

from functools import lru_cache
from typing import Any

import numpy as np

from csifb.channels import Grid

OVERSAMPLING = 2


def to_cells(response: Any, grid: Grid, xp: Any) -> Any:
    """(..., cell, series), with the response's energy. A series is one rx antenna, polarisation and row."""
    leading, columns = response.shape[:-3], grid.panel.columns
    split = response.reshape(*leading, -1, columns, grid.panel.rows, grid.subcarriers)
    split = xp.moveaxis(split, (-3, -1), (-4, -3)).reshape(*leading, columns, grid.subcarriers, -1)
    delays = xp.fft.fft(split, OVERSAMPLING * grid.subcarriers, -2, "ortho")
    return _times(_beams(columns), delays).reshape(*leading, -1, split.shape[-1])


def from_cells(cells: Any, grid: Grid, xp: Any) -> Any:
    """The (..., rx, tx, subcarrier) response whose cells are nearest to these."""
    leading, columns = cells.shape[:-2], grid.panel.columns
    split = cells.reshape(*leading, OVERSAMPLING * columns, OVERSAMPLING * grid.subcarriers, -1)
    split = xp.fft.ifft(_times(_beams(columns).conj().T, split), axis=-2, norm="ortho")
    split = split[..., : grid.subcarriers, :].reshape(*leading, columns, grid.subcarriers, -1, grid.panel.rows)
    return xp.moveaxis(split, (-4, -3), (-3, -1)).reshape(*leading, *grid.shape)


def _times(matrix: np.ndarray, split: Any) -> Any:
    """The product over axis -3, as a small one for each delay, which leaves BLAS's own threads asleep."""
    return (matrix @ split.swapaxes(-3, -2)).swapaxes(-3, -2)


@lru_cache(maxsize=16)
def _beams(columns: int) -> np.ndarray:
    """The oversampled DFT. For so few columns, a product is quicker than an FFT."""
    return np.fft.fft(np.eye(columns, dtype=np.complex64), OVERSAMPLING * columns, 0, "ortho")
