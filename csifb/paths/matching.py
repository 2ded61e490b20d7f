"""The plane wave that best matches a residual, on an oversampled grid."""

from functools import cache, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.channels import Grid
from csifb.channels.atoms import dirichlet, matmul
from csifb.paths.planes import Planes, periods

ANGLE_OVERSAMPLING = 4


class Atoms(NamedTuple):
    """Candidate positions, and their (candidate, bin) factors at unit norm."""

    positions: Any
    values: Any


def delay_atoms(planes: Planes) -> Atoms:
    """A delay at each of the planes' taps, and half a tap before it."""
    delays = jnp.concatenate([planes.taps, planes.taps - 0.5])
    values = dirichlet(delays, planes.taps, planes.grid.subcarriers)
    return Atoms(delays, values * jax.lax.rsqrt(jnp.sum(values**2, axis=1, keepdims=True)))


def correlate_delays(residual: Array, delays: Atoms) -> Array:
    """A residual's (angle, part, delay) products with the delays. Those with whole taps are the residual itself."""
    return jnp.concatenate([residual, matmul(residual, delays.values[residual.shape[-1] :].T)], axis=-1)


@cache
def _angle_atoms(sides: tuple[int, ...]) -> Atoms:
    steps = [np.arange(side * ANGLE_OVERSAMPLING, dtype=np.float32) / ANGLE_OVERSAMPLING for side in sides]
    values = reduce(np.kron, [dirichlet(at, side, side, np) for at, side in zip(steps, sides, strict=True)])
    return Atoms(np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1).reshape(-1, len(sides)), values)


def best_match(by_delay: Array, delays: Atoms, grid: Grid) -> tuple[Array, Array, Array]:
    """From `correlate_delays`: the best position, the energy of its match, and what that leaves of the products."""
    columns, angles = grid.panel.columns, jax.tree.map(jnp.asarray, _angle_atoms(periods(grid)[:-1]))
    # To choose the delay, a path between two columns' bins is judged by their sum, which is 4 / pi of its gain.
    # Only that delay then gets the whole correlation over angles.
    bins = by_delay.reshape(columns, -1, by_delay.shape[-1])
    halfway = np.pi / 4 * (bins + jnp.concatenate([bins[1:], (-1) ** (columns - 1) * bins[:1]]))
    delay = jnp.argmax(jnp.maximum(_power(bins), _power(halfway)).max(axis=0))
    match = matmul(angles.values, by_delay[:, :, delay])
    angle = jnp.argmax(_power(match))
    along = match[angle, :, None] * matmul(delays.values, delays.values[delay])
    position = jnp.append(angles.positions[angle], delays.positions[delay])
    return position, jnp.sum(match[angle] ** 2), by_delay - angles.values[angle, :, None, None] * along


def _power(parts: Array) -> Array:
    """The sum of squares over axis 1. Pairs come first, which leaves a line of antennas no reduction to wait for."""
    return jnp.sum(parts[:, ::2] ** 2 + parts[:, 1::2] ** 2, axis=1)
