"""The spatial-frequency and angle-delay domains, and the benchmark's scale."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from csifb.channels import Channels
from csifb.codec import array_module


def to_angle_delay(response: ArrayLike, taps: int, xp: Any = jnp) -> Array:
    """Equation 2 with truncation: (..., antenna, subcarrier) to (..., angle, delay), keeping `taps` taps.

    Both transforms are unitary inverse DFTs, as in the benchmark; broadside is the middle angle bin. On threads, give
    NumPy as `xp`: in jaxlib 0.11, concurrent FFTs can deadlock.
    """
    response = xp.asarray(response)
    if not 1 <= taps <= response.shape[-1]:
        raise ValueError(f"cannot keep {taps} taps of {response.shape[-1]} subcarriers")
    truncated = xp.fft.ifft(response, axis=-1, norm="ortho")[..., :taps]
    return xp.fft.fftshift(xp.fft.ifft(truncated, axis=-2, norm="ortho"), axes=-2)


def to_spatial_frequency(channel: ArrayLike, subcarriers: int, xp: Any = jnp) -> Array:
    """The inverse of `to_angle_delay`, with zeros for the dropped taps."""
    channel = xp.asarray(channel)
    if subcarriers < channel.shape[-1]:
        raise ValueError(f"{channel.shape[-1]} taps do not fit in {subcarriers} subcarriers")
    antennas = xp.fft.fft(xp.fft.ifftshift(channel, axes=-2), axis=-2, norm="ortho")
    return xp.fft.fft(antennas, n=subcarriers, axis=-1, norm="ortho")


def response_of(channels: Channels) -> Any:
    """The (..., rx, tx, subcarrier) response of channels in either domain."""
    if channels.grid.domain == "frequency":
        return channels.values
    return to_spatial_frequency(channels.values, channels.grid.subcarriers, array_module(channels))[..., None, :, :]


def normalise(channel: ArrayLike) -> Array:
    """H / (2 max|H|) for each (..., angle, delay) sample. An all-zero sample stays zero."""
    peak = jnp.max(jnp.abs(channel), axis=(-2, -1), keepdims=True)
    return jnp.divide(channel, jnp.where(peak > 0, 2 * peak, 1))


def to_planes(channel: ArrayLike) -> Array:
    """Complex (..., angle, delay) to real (..., real/imaginary, angle, delay)."""
    return jnp.stack([jnp.real(channel), jnp.imag(channel)], axis=-3)


def from_planes(planes: Array) -> Array:
    """The inverse of `to_planes`."""
    return planes[..., 0, :, :] + 1j * planes[..., 1, :, :]
