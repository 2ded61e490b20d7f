"""Plane waves in the angle-delay domain.

A path at angle bin u and delay tap v (both fractional) is the separable atom

    H[k, l] = g D_A(k - u) D_T(l - v),    D_N(x) = (1/N) sum_n exp(2j pi n x / N),

for A antennas and T tones. D_N(x) is the real kernel `dirichlet` times the phase
exp(j pi x (N - 1) / N). That phase splits into a part of the grid, `grid_phase`, and a part of the path,
which a *centred* gain absorbs. On a centred channel every atom is real.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def dirichlet(position: Array, size: int, period: int) -> Array:
    """sin(pi x) / (N sin(pi x / N)) at x = k - position, for k < size and N = period.

    Maps (...,) to (..., size). Takes sines once a path, not once an entry, through the angle-sum rule.
    """
    bins = np.arange(size)
    nearest = jnp.round(position)
    fraction, turn, wraps = position - nearest, np.pi / period, jnp.floor(nearest / period)
    at_peak = (nearest - wraps * period)[..., None] == bins
    sine = jnp.cos(turn * position)[..., None] * np.sin(turn * bins).astype(np.float32)
    sine -= jnp.sin(turn * position)[..., None] * np.cos(turn * bins).astype(np.float32)
    numerator = jnp.sin(np.pi * fraction) / period
    tails = (numerator * _sign(nearest))[..., None] * (2 * (bins % 2) - 1).astype(np.float32)

    # The sum rule cancels badly at the peak, and so does the quotient's slope; a series serves there.
    centred = jnp.abs(fraction) < 0.02
    series = 1 - (np.pi**2 - turn**2) * fraction**2 / 6
    peak = jnp.where(centred, series, numerator / jnp.sin(turn * jnp.where(centred, 1, fraction)))
    return jnp.where(at_peak, (peak * _sign(wraps * (period - 1)))[..., None], tails / jnp.where(at_peak, 1, sine))


def _sign(whole: Array) -> Array:
    """(-1) to the power of a whole number held in a float."""
    return 1 - 2 * (whole - 2 * jnp.floor(whole / 2))


def grid_phase(antennas: int, taps: int, tones: int) -> np.ndarray:
    """(angle, delay) unit phasors: a channel is its centred form times these."""
    angle = np.arange(antennas) * (antennas - 1) / antennas
    delay = np.arange(taps) * (tones - 1) / tones
    return np.exp(1j * np.pi * (angle[:, None] + delay)).astype(np.complex64)


def render(gain: Array, angle: Array, delay: Array, antennas: int, taps: int, tones: int) -> Array:
    """The (angle, delay) channel of paths with centred gains, angles in bins and delays in taps, each (path,)."""
    across = dirichlet(angle, antennas, antennas)
    along = dirichlet(delay, taps, tones)
    weighted = jnp.concatenate([along * gain.real[:, None], along * gain.imag[:, None]], axis=1)
    planes = jnp.matmul(across.T, weighted, precision="highest")
    return jax.lax.complex(planes[:, :taps], planes[:, taps:]) * grid_phase(antennas, taps, tones)
