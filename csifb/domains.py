"""The spatial-frequency and angle-delay domains, and the benchmark's scale."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from chanlab_common.errors import require
from csifb.channels import Channels
from csifb.channels.arrays import values_of
from csifb.tracing import array_module, peak_of


def to_angle_delay(response: ArrayLike, taps: int) -> Any:
    """Equation 2 with truncation: (..., antenna, subcarrier) to (..., angle, delay), keeping `taps` taps.

    Both transforms are unitary inverse DFTs, as in the benchmark; broadside is the middle angle bin.
    """
    xp, subcarriers = array_module(response), np.shape(response)[-1]
    require(1 <= taps <= subcarriers, f"cannot keep {taps} taps of {subcarriers} subcarriers")
    truncated = xp.fft.ifft(response, axis=-1, norm="ortho")[..., :taps]
    return xp.fft.fftshift(xp.fft.ifft(truncated, axis=-2, norm="ortho"), axes=-2)


def to_spatial_frequency(channel: ArrayLike, subcarriers: int) -> Any:
    """The inverse of `to_angle_delay`, with zeros for the dropped taps."""
    xp, taps = array_module(channel), np.shape(channel)[-1]
    require(subcarriers >= taps, f"{taps} taps do not fit in {subcarriers} subcarriers")
    antennas = xp.fft.fft(xp.fft.ifftshift(channel, axes=-2), axis=-2, norm="ortho")
    return xp.fft.fft(antennas, n=subcarriers, axis=-1, norm="ortho")


def mirror(channel: Any) -> Any:
    """(..., angle, delay) channels as the other sign of the antenna DFT would give them."""
    antennas = channel.shape[-2]
    return channel[..., (2 * (antennas // 2) - np.arange(antennas)) % antennas, :]


def response_of(channels: Channels) -> Any:
    """The (..., rx, tx, subcarrier) response of channels in either domain."""
    grid, values = channels.grid, channels.values
    if grid.domain == "frequency":
        return values
    return to_spatial_frequency(mirror(values) if grid.mirrored else values, grid.subcarriers)[..., None, :, :]


def normalise(channel: Any, axes: int = 2) -> Any:
    """The benchmark's scale, H / (2 max|H|), with the maximum over the last `axes`. Zeros stay zero."""
    xp = array_module(channel)
    channel = xp.asarray(values_of(channel))
    peak = peak_of(channel, tuple(range(-axes, 0)))
    scale = xp.where(peak > 0, 2 * peak, 1)
    # XLA's complex division squares its divisor, which can leave the range of a float.
    by_parts = xp is jnp and jnp.iscomplexobj(channel)
    return channel.real / scale + 1j * (channel.imag / scale) if by_parts else channel / scale


def to_planes(channel: ArrayLike) -> Array:
    """Complex (..., angle, delay) to real (..., real/imaginary, angle, delay)."""
    return jnp.stack([jnp.real(channel), jnp.imag(channel)], axis=-3)


def from_planes(planes: Array) -> Array:
    """The inverse of `to_planes`."""
    return planes[..., 0, :, :] + 1j * planes[..., 1, :, :]
