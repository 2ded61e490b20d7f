"""Precoders by subband, and SGCS: how well a report lets the base station steer."""

from typing import Any

import numpy as np

from chanlab_common.errors import require
from csifb.channels import Channels, Precoders
from csifb.channels.arrays import values_of
from csifb.codec import array_module
from csifb.domains import response_of


def precoders_of(channels: Channels | Precoders, rank: int = 1) -> Precoders:
    """The `rank` leading eigenvectors of each subband's sum of H^H H, strongest first: (..., layer, tx, subband).

    Of precoders, it takes the first `rank` layers. A zero channel gives zeros.
    """
    grid, xp = channels.grid, array_module(channels)
    if isinstance(channels, Precoders):
        require(1 <= rank <= channels.shape[-3], f"precoders of {channels.shape[-3]} layers have no rank {rank}")
        return Precoders(unit_vectors(channels.values[..., :rank, :, :]), grid)
    most = min(grid.rx, grid.panel.ports)
    require(1 <= rank <= most, f"{grid.rx} rx antennas and {grid.panel.ports} ports allow rank 1 to {most}, not {rank}")
    rows = subband_rows(channels)
    rows = rows / xp.maximum(xp.abs(rows).max(axis=(-2, -1), keepdims=True), np.finfo(rows.dtype).tiny)
    # Of the two Gram matrices, which share their leading directions, the smaller is solved.
    if rows.shape[-2] < rows.shape[-1]:
        vectors = rows.conj().mT @ xp.linalg.eigh(rows @ rows.conj().mT)[1][..., : -rank - 1 : -1]
    else:
        vectors = xp.linalg.eigh(rows.conj().mT @ rows)[1][..., : -rank - 1 : -1] * rows.any((-2, -1), keepdims=True)
    return Precoders(unit_vectors(xp.swapaxes(vectors, -1, -3)), grid)


def subband_rows(channels: Channels) -> Any:
    """(..., subband, row, tx): the rows of H at all of a subband's subcarriers. Narrower subbands end in zeros."""
    grid, response = channels.grid, response_of(channels)
    widths = np.bincount(grid.subband_of)
    places = np.arange(widths.max())
    index = np.minimum((np.cumsum(widths) - widths)[:, None] + places, grid.subcarriers - 1)
    rows = array_module(channels).moveaxis(response[..., index] * (places < widths[:, None]), (-2, -1), (-4, -3))
    return rows.reshape(*rows.shape[:-3], -1, grid.panel.ports)


def unit_vectors(vectors: Any) -> Any:
    """(..., tx, subband) columns at unit norm. A zero column stays zero, with a finite gradient."""
    xp = array_module(vectors)
    peak = xp.abs(vectors).max(axis=-2, keepdims=True)
    vectors = vectors / xp.where(peak > 0, peak, 1)
    power = xp.sum(vectors.real**2 + vectors.imag**2, axis=-2, keepdims=True)
    return vectors / xp.sqrt(xp.where(power > 0, power, 1))


def sgcs(truth: Any, estimate: Any) -> Any:
    """The squared generalised cosine similarity: the mean over subbands of |w^H v|^2 / (|w|^2 |v|^2).

    It maps two (..., layer, tx, subband) arrays or `Precoders` to (..., layer).
    """
    inner = (unit_vectors(values_of(truth)).conj() * unit_vectors(values_of(estimate))).sum(axis=-2)
    return (inner.real**2 + inner.imag**2).mean(axis=-1)
