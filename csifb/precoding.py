"""Precoders by subband, and SGCS: how well a report lets the base station steer."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from chanlab_common.errors import require
from csifb.channels import Channels, Precoders
from csifb.channels.arrays import values_of
from csifb.domains import response_of
from csifb.tracing import array_module, scale_of


def precoders_of(channels: Channels | Precoders, rank: int = 1) -> Precoders:
    """The `rank` leading eigenvectors of each subband's sum of H^H H, strongest first: (..., layer, tx, subband).

    Of precoders, it takes the first `rank` layers. A zero channel gives zeros.
    """
    grid, xp = channels.grid, array_module(channels)
    if isinstance(channels, Precoders):
        require(1 <= rank <= channels.shape[-3], f"precoders of {channels.shape[-3]} layers have no rank {rank}")
        return Precoders(unit_vectors(channels.values[..., :rank, :, :], xp), grid)
    most = min(grid.rx, grid.panel.ports)
    require(1 <= rank <= most, f"{grid.rx} rx antennas and {grid.panel.ports} ports allow rank 1 to {most}, not {rank}")
    rows = subband_rows(channels.replace(values=xp.asarray(channels.values)))
    peak = scale_of(rows, (-2, -1))
    rows = rows * (1 / xp.where(peak > np.finfo(rows.dtype).tiny, peak, 1))
    leading = _leading_on_host if xp is np else _leading_traced
    # Of the two Gram matrices, which share their leading directions, the smaller is solved.
    adjoint = rows.conj().mT
    if rows.shape[-2] < rows.shape[-1]:
        vectors = adjoint @ leading(rows @ adjoint, rank)
    else:
        vectors = leading(adjoint @ rows, rank) * (peak > 0)
    return Precoders(unit_vectors(xp.swapaxes(vectors, -1, -3), xp), grid)


def _leading_on_host(gram: np.ndarray, rank: int) -> np.ndarray:
    """The leading eigenvectors, as columns. One alone comes from a high power of the matrix, in a third of the time."""
    if rank > 1:
        return np.linalg.eigh(gram)[1][..., : -rank - 1 : -1]
    power = gram
    for _ in range(3):
        power = power * (1 / (np.linalg.trace(power).real + np.finfo(gram.dtype).tiny))[..., None, None]
        for _ in range(3):
            power = power @ power
    diagonal = np.linalg.diagonal(power).real
    vectors = unit_vectors(np.take_along_axis(power, diagonal.argmax(axis=-1)[..., None, None], axis=-1), np)
    # At rank one, the trace is all in one direction. Two close eigenvalues leave some over, and need the full solver.
    caught = (vectors.conj().mT @ power @ vectors)[..., 0, 0].real
    close = caught <= diagonal.sum(axis=-1) * (1 - 10 * np.finfo(gram.dtype).eps)
    if close.any():
        vectors[close] = np.linalg.eigh(gram[close])[1][..., -1:]
    return vectors


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _leading_traced(gram: Any, rank: int) -> Any:
    return jnp.linalg.eigh(gram)[1][..., : -rank - 1 : -1]


@_leading_traced.defjvp
def _leading_tangent(rank: int, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """dv_i = sum over j of v_j (v_j^H dG v_i) / (e_i - e_j), less the ties, for which `eigh`'s own rule gives NaN."""
    values, vectors = (part[..., ::-1] for part in jnp.linalg.eigh(primals[0]))
    gaps = values[..., None, :rank] - values[..., None]
    apart = jnp.abs(gaps) > jnp.finfo(gaps.dtype).eps * values[..., :1, None]
    coupling = vectors.conj().mT @ tangents[0] @ vectors[..., :rank]
    return vectors[..., :rank], vectors @ (coupling * (apart / jnp.where(apart, gaps, 1)))


def subband_rows(channels: Channels) -> Any:
    """(..., subband, row, tx): the rows of H at all of a subband's subcarriers. Narrower subbands end in zeros."""
    grid, response = channels.grid, response_of(channels)
    rows = response.swapaxes(-1, -2).swapaxes(-2, -3)
    if grid.subcarriers % grid.subbands:
        widths = np.bincount(grid.subband_of)
        places = np.arange(widths.max())
        index = np.minimum((np.cumsum(widths) - widths)[:, None] + places, grid.subcarriers - 1)
        rows = rows.take(index, axis=-3) * (places < widths[:, None])[..., None, None]
    return rows.reshape(*response.shape[:-3], grid.subbands, -1, grid.panel.ports)


def unit_vectors(vectors: Any, xp: Any = None) -> Any:
    """(..., tx, subband) columns at unit norm. A zero column stays zero, with a finite gradient."""
    xp = xp or array_module(vectors)
    peak = scale_of(vectors, (-2,))
    vectors = vectors * (1 / xp.maximum(peak, np.finfo(np.float32).tiny))  # far quicker than a complex division
    power = xp.sum((vectors * vectors.conj()).real, axis=-2, keepdims=True)
    return vectors * (1 / xp.sqrt(xp.where(power > 0, power, 1)))


def sgcs(truth: Any, estimate: Any) -> Any:
    """The squared generalised cosine similarity: the mean over subbands of |w^H v|^2 / (|w|^2 |v|^2).

    It maps two (..., layer, tx, subband) arrays or `Precoders` to (..., layer).
    """
    inner = (unit_vectors(values_of(truth)).conj() * unit_vectors(values_of(estimate))).sum(axis=-2)
    return (inner.real**2 + inner.imag**2).mean(axis=-1)
