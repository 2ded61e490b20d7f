"""Paths, and the form of a channel in which they are fitted.

An inverse DFT along the columns, rows and subcarriers turns a plane wave into a product of Dirichlet kernels,
which is real once the channel is centred (see `csifb.channels.atoms`). Polarisations and rx antennas share that
product, each with a gain of its own. Functions with an `xp` take any leading axes, in NumPy or its JAX twin.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct

from csifb.channels import Grid
from csifb.channels.atoms import dirichlet, grid_phase, synthesise
from csifb.domains import mirror, normalise

DELAY_MARGIN = 2
"""On an angle-delay grid, paths may lie this many taps outside the kept ones, since their side lobes reach in."""


class Paths(NamedTuple):
    """A set of plane waves. Those past `n_paths` are padding, with zero gain."""

    gain: Any
    """(path, part): the centred gains of each rx antenna and polarisation, as (real, imaginary) pairs."""
    position: Any
    """(path, axis): the angles in bins, along the columns and any rows, then the delay in taps."""
    n_paths: Any

    @property
    def angle(self) -> Any:
        return self.position[..., 0]

    @property
    def delay(self) -> Any:
        return self.position[..., -1]

    @property
    def used(self) -> Any:
        return self.n_paths[..., None] > np.arange(self.position.shape[-2])


class Planes(struct.PyTreeNode):
    """One centred channel as real (angle, part, tap) values, and the index of each of those taps."""

    values: Any
    taps: Any
    grid: Grid = struct.field(pytree_node=False)

    @classmethod
    def of(cls, centred: Any, taps: Any, grid: Grid) -> "Planes":
        parts = jnp.stack([centred.real, centred.imag], axis=2)
        return cls(parts.reshape(len(parts), -1, len(taps)), taps, grid)

    def factors(self, position: Any) -> tuple[Any, Any]:
        return factors(kernels(position, self.taps, self.grid))


def gain_count(grid: Grid) -> int:
    """The complex gains of one path."""
    return grid.rx * grid.panel.polarisations


def periods(grid: Grid) -> tuple[int, ...]:
    """The length of the DFT along each axis of a position."""
    columns, rows, _ = grid.panel
    return (columns, rows, grid.subcarriers) if rows > 1 else (columns, grid.subcarriers)


def _sizes(grid: Grid) -> tuple[int, ...]:
    """The bins that a channel has along each axis."""
    return *periods(grid)[:-1], grid.shape[-1]


def kernels(position: Any, taps: Any, grid: Grid, xp: Any = jnp) -> list[Any]:
    """Each axis' (..., path, bin) kernels."""
    *sides, tones = periods(grid)
    across = [dirichlet(position[..., axis], side, side, xp) for axis, side in enumerate(sides)]
    return [*across, dirichlet(position[..., -1], taps, tones, xp)]


def factors(kernels: list[Any]) -> tuple[Any, Any]:
    """Each path's (..., path, angle) and (..., path, tap) factors. The first joins the columns and the rows."""
    *across, along = kernels
    return reduce(lambda one, other: (one[..., None] * other[..., None, :]).reshape(*one.shape[:-1], -1), across), along


def centre(channels: Any, grid: Grid, most_taps: int, xp: Any = jnp) -> tuple[Any, Any]:
    """(sample, *grid.shape) channels as centred (sample, angle, gain, tap) ones that peak at 1/2, and their taps.

    Of a response with more than `most_taps` taps, the strongest are kept, wherever they lie. Each path's side lobes on
    the others follow from its position, so they are decoded too.
    """
    samples, sizes = len(channels), _sizes(grid)
    channels = normalise(channels, len(grid.shape)).astype(np.complex64)
    channels = (mirror(channels) if grid.mirrored else channels).reshape(samples, -1, *sizes)
    if grid.domain == "frequency":
        channels = normalise(xp.fft.ifftn(channels, axes=range(2, channels.ndim)), channels.ndim - 1)
    centred = (channels * grid_phase(sizes, periods(grid)).conj()).reshape(samples, gain_count(grid), -1, sizes[-1])
    taps = xp.broadcast_to(np.arange(sizes[-1]), (samples, sizes[-1]))
    if grid.domain == "frequency" and most_taps < sizes[-1]:
        # A strong tap brings its neighbours, without which its path's delay could not be told.
        power = xp.sum(centred.real**2 + centred.imag**2, axis=(1, 2))
        taps = xp.argsort(-(power + xp.roll(power, 1, axis=1) + xp.roll(power, -1, axis=1)))[:, :most_taps]
        centred = xp.take_along_axis(centred, taps[:, None, None], axis=-1)
    return xp.swapaxes(centred, 1, 2), taps.astype(np.float32)


def channel_of(paths: Paths, grid: Grid, xp: Any = jnp) -> Any:
    """The (..., *grid.shape) channel of paths. A response has unit mean power, unless it is zero."""
    leading, sizes = paths.gain.shape[:-2], _sizes(grid)
    planes = synthesise(paths.gain, *factors(kernels(paths.position, sizes[-1], grid, xp)), xp)
    centred = xp.swapaxes(planes[..., ::2, :] + 1j * planes[..., 1::2, :], -3, -2)
    channel = centred.reshape(*leading, -1, *sizes) * grid_phase(sizes, periods(grid))
    if grid.domain == "angle-delay":
        return mirror(channel[..., 0, :, :]) if grid.mirrored else channel[..., 0, :, :]
    response = normalise(xp.fft.fftn(channel, axes=range(-len(sizes), 0)).reshape(*leading, *grid.shape), 3)
    power = xp.mean(response.real**2 + response.imag**2, axis=(-3, -2, -1), keepdims=True)
    return response / xp.sqrt(xp.where(power > 0, power, 1))
