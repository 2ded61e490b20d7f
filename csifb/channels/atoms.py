"""Plane waves in the angle-delay domain.

A path at angle bin u and delay tap v (both fractional) is the separable atom

    H[k, l] = g D_A(k - u) D_T(l - v),    D_N(x) = (1/N) sum_n exp(2j pi n x / N),

for A antennas and T tones. D_N(x) is the real kernel `dirichlet` times the phase
exp(j pi x (N - 1) / N). That phase splits into a part of the grid, `grid_phase`, and a part of the path,
which a *centred* gain absorbs. On a centred channel every atom is real.
"""

import math
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def dirichlet(position: Any, bins: Any, period: int, xp: Any = jnp) -> Any:
    """sin(pi x) / (N sin(pi x / N)) at x = k - position, for N = period. `xp` is NumPy or its JAX twin.

    `bins` lists the whole numbers k, or counts them from 0. Maps (...,) to (..., bin).
    """
    bins = np.arange(bins, dtype=np.float32) if isinstance(bins, int) else bins
    nearest = xp.round(position)[..., None]
    fraction, whole = nearest - position[..., None], bins - nearest
    wraps = xp.round(whole / period)
    whole -= wraps * period
    # With x = whole + fraction within half a period of 0, sin(pi x) is sin(pi fraction) but for its sign.
    at_peak, offset = whole == 0, whole + fraction
    ratio = xp.where(at_peak, 1, fraction) * _sinc(fraction) / (xp.where(at_peak, 1, offset) * _sinc(offset / period))
    return ratio * _sign(whole + wraps * (period - 1), xp)


def _sinc(x: Any) -> Any:
    """sin(pi x) / (pi x) for |x| up to 3/4. A series has a slope at 0, and on a CPU is far quicker than a sine."""
    square, total = x * x, 0.0
    for power in range(12, -1, -2):
        total = total * square + (-1) ** (power // 2) * math.pi**power / math.factorial(power + 1)
    return total


def _sign(whole: Any, xp: Any) -> Any:
    """(-1) to the power of a whole number held in a float."""
    return 1 - 2 * (whole - 2 * xp.floor(whole / 2))


@lru_cache(maxsize=16)
def grid_phase(sizes: tuple[int, ...], periods: tuple[int, ...]) -> np.ndarray:
    """Unit phasors on the first `sizes` bins of each axis: a channel is its centred form times these."""
    half_turns = sum(np.ix_(*(np.arange(size) * (1 - 1 / period) for size, period in zip(sizes, periods, strict=True))))
    return np.exp(1j * np.pi * half_turns).astype(np.complex64)


def matmul(left: Any, right: Any, xp: Any = jnp) -> Any:
    """A product at full precision. A GPU's default keeps 10 bits, too few for a fit to -60 dB."""
    return left @ right if xp is np else jnp.matmul(left, right, precision="highest")


def synthesise(gain: Any, across: Any, along: Any, xp: Any = jnp) -> Any:
    """The sum over paths of real (..., path, part) gains times (..., path, angle) and (..., path, tap) factors.

    Returns (..., angle, part, tap).
    """
    weighted = gain[..., None] * along[..., None, :]
    flat = matmul(across.mT, weighted.reshape(*gain.shape[:-1], -1), xp)
    return flat.reshape(*flat.shape[:-1], *weighted.shape[-2:])


def render(gain: Array, angle: Array, delay: Array, antennas: int, taps: int, tones: int) -> Array:
    """The (angle, delay) channel of paths with centred gains, angles in bins and delays in taps, each (path,)."""
    parts = jnp.stack([gain.real, gain.imag], axis=1)
    planes = synthesise(parts, dirichlet(angle, antennas, antennas), dirichlet(delay, taps, tones))
    return jax.lax.complex(planes[:, 0], planes[:, 1]) * grid_phase((antennas, taps), (antennas, tones))
