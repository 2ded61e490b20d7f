"""The quantiser: zero, and rings of evenly spaced points, about one step apart.

A point is sent as its size class, by the context model, and then as one of the class's equally likely points.
Values are whole numbers of sixteenths of a step.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

STEP, LIMIT, TURN = 16, 4095, 1024
"""One step, the largest real or imaginary part, and the angles in a turn."""

FIRST_RING = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72, 136], np.int32)
RINGS = np.diff(FIRST_RING, append=np.int32(240))
PHASES = np.array([1, 4, 10, 16, 23, 29, 36, 42, 51, 63, 81, 117, 189, 333, 621, 1024], np.int32)
"""Of each size class: its first ring, its count of rings, and the points on each. Ring k has a radius of k steps."""
SIZES = len(FIRST_RING)
SIZE_OF_RING = np.repeat(np.arange(SIZES, dtype=np.int32), RINGS)
COSINE = np.rint(4096 * np.cos(2 * np.pi * np.arange(TURN) / TURN)).astype(np.int32)


def lookup(table: np.ndarray | Array, index: Any) -> Array:
    """`table[index]`, for an index that is known to be in range."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def total(values: Array) -> Array:
    """The sum over the first axis, in 32 bits whatever JAX's precision."""
    return jnp.sum(values, axis=0, dtype=jnp.int32)


def indices(count: int, like: Array) -> np.ndarray:
    """0 to `count` - 1, on an axis before those of `like`."""
    return np.arange(count, dtype=np.int32).reshape(-1, *[1] * like.ndim)


def phase_count(size: Array, real: Array) -> Array:
    """The points on each ring of a class. A `real` coefficient has one, on the positive axis."""
    return jnp.where(real, 1, lookup(PHASES, size))


def point(ring: Array, phase: Array, phases: Array, twist: Array) -> tuple[Array, Array]:
    """The real and imaginary parts of ring * exp(2j pi (phase / phases + twist / TURN))."""
    angle = lax.div(phase * TURN, phases) + twist
    real, imag = ((ring * lookup(COSINE, (angle - lag) & (TURN - 1)) + 128) >> 8 for lag in (0, TURN // 4))
    return real, imag


def nearby(real: Array, imag: Array, twist: Array, is_real: Array) -> tuple[Array, Array]:
    """The rings and phases, (4, ...), of the points worth trying for a value in sixteenths of a step.

    They are zero, the two nearest points of the nearest ring, and the nearest point of the next nearest ring.
    """
    choice = indices(4, real)
    radius = jnp.clip(jnp.sqrt(real**2 + imag**2) / STEP, 1, len(SIZE_OF_RING) - 1.01)
    ring = jnp.where(choice == 0, 0, _rounded(radius, choice == 3))
    phases = phase_count(lookup(SIZE_OF_RING, ring), is_real)
    turns = (_turns(real, imag) - twist / TURN + 2) * phases
    return ring, lax.rem(_rounded(turns, choice == 2), phases)


def _rounded(value: Array, other_way: np.ndarray) -> Array:
    below = jnp.floor(value)
    return below.astype(jnp.int32) + ((value - below > 0.5) ^ other_way)


def _turns(real: Array, imag: Array) -> Array:
    """The argument in turns, within 0.0003. The exact one is a library call for each element."""
    ratio = (jnp.abs(imag) - jnp.abs(real)) / (jnp.abs(imag) + jnp.abs(real) + 1e-9)
    quadrant = 0.125 + ratio * (0.158411 + ratio**2 * (0.012627 * ratio**2 - 0.045945))
    return jnp.where(imag < 0, -1, 1) * jnp.where(real < 0, 0.5 - quadrant, quadrant)
