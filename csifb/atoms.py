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

BENCHMARK_TONES = 257


def dirichlet(position: Array, size: int, period: int) -> Array:
    """sin(pi x) / (N sin(pi x / N)) at x = k - position, for k < size and N = period.

    Maps (...,) to (..., size). Takes sines once a path, not once an entry, through the angle-sum rule.
    """
    bins = np.arange(size)
    nearest = jnp.round(position)
    # A tiny offset keeps the peak's 0/0 away without moving the result in float32.
    fraction = position - nearest
    fraction = jnp.where(jnp.abs(fraction) < 1e-7, 1e-7, fraction)
    turn = np.pi / period
    sine = jnp.cos(turn * position)[..., None] * np.sin(turn * bins).astype(np.float32)
    sine -= jnp.sin(turn * position)[..., None] * np.cos(turn * bins).astype(np.float32)
    # The sum rule cancels badly at the peak, so that one entry is computed directly.
    wraps = jnp.floor(nearest / period)
    peak = -jnp.sin(turn * fraction) * _sign(wraps)
    sine = jnp.where((nearest - wraps * period)[..., None] == bins, peak[..., None], sine)
    numerator = -jnp.sin(np.pi * fraction) * _sign(nearest) / period
    return numerator[..., None] * (1 - 2 * (bins % 2)).astype(np.float32) / sine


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
