"""A response as *cells*: beams along the panel's rows, at delays. They overlap, so each path has one at its centre."""

from typing import Any

from csifb.channels import Grid

OVERSAMPLING = 2


def to_cells(response: Any, grid: Grid, xp: Any) -> Any:
    """(..., cell, series), with the response's energy. A series is one rx antenna, polarisation and row."""
    leading, columns = response.shape[:-3], grid.panel.columns
    split = response.reshape(*leading, -1, columns, grid.panel.rows, grid.subcarriers)
    split = xp.moveaxis(split, (-3, -1), (-4, -3)).reshape(*leading, columns, grid.subcarriers, -1)
    cells = xp.fft.fft2(split, (OVERSAMPLING * columns, OVERSAMPLING * grid.subcarriers), (-3, -2), "ortho")
    return cells.reshape(*leading, -1, cells.shape[-1])


def from_cells(cells: Any, grid: Grid, xp: Any) -> Any:
    """The (..., rx, tx, subcarrier) response whose cells are nearest to these."""
    leading, columns = cells.shape[:-2], grid.panel.columns
    split = cells.reshape(*leading, OVERSAMPLING * columns, OVERSAMPLING * grid.subcarriers, -1)
    split = xp.fft.ifft(split, axis=-3, norm="ortho")[..., :columns, :, :]
    split = xp.fft.ifft(split, axis=-2, norm="ortho")[..., : grid.subcarriers, :]
    split = xp.moveaxis(split.reshape(*split.shape[:-1], -1, grid.panel.rows), (-4, -3), (-3, -1))
    return split.reshape(*leading, *grid.shape)
