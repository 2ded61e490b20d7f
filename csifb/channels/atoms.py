"""Plane waves in the angle-delay domain.

A path at angle bin u and delay tap v (both fractional) is the separable atom

    H[k, l] = g D_A(k - u) D_T(l - v),    D_N(x) = (1/N) sum_n exp(2j pi n x / N),

for A antennas and T tones. D_N(x) is the real kernel `dirichlet` times the phase
exp(j pi x (N - 1) / N). That phase splits into a part of the grid, `grid_phase`, and a part of the path,
which a *centred* gain absorbs. On a centred channel every atom is real.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def dirichlet(position: Any, bins: Any, period: int, xp: Any = jnp) -> Any:
    """sin(pi x) / (N sin(pi x / N)) at x = k - position, for N = period. `xp` is NumPy or its JAX twin.

    `bins` lists the whole numbers k, each below N, or counts them from 0. Maps (...,) to (..., bin). Takes sines once a
    path, not once an entry, through the angle-sum rule.
    """
    bins = np.arange(bins, dtype=np.float32) if isinstance(bins, int) else bins
    nearest = xp.round(position)
    fraction, turn, wraps = position - nearest, np.pi / period, xp.floor(nearest / period)
    at_peak = (nearest - wraps * period)[..., None] == bins
    sine = xp.cos(turn * position)[..., None] * xp.sin(turn * bins)
    sine -= xp.sin(turn * position)[..., None] * xp.cos(turn * bins)
    numerator = xp.sin(np.pi * fraction) / period
    tails = (numerator * _sign(nearest, xp))[..., None] * -_sign(bins, xp)

    # The sum rule cancels badly at the peak, and so does the quotient's slope; a series serves there.
    centred = xp.abs(fraction) < 0.02
    series = 1 - (np.pi**2 - turn**2) * fraction**2 / 6
    peak = xp.where(centred, series, numerator / xp.sin(turn * xp.where(centred, 1, fraction)))
    return xp.where(at_peak, (peak * _sign(wraps * (period - 1), xp))[..., None], tails / xp.where(at_peak, 1, sine))


def _sign(whole: Any, xp: Any) -> Any:
    """(-1) to the power of a whole number held in a float."""
    return 1 - 2 * (whole - 2 * xp.floor(whole / 2))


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
