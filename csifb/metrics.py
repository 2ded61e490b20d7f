"""Reconstruction quality. Channels are complex (..., angle, delay), with no 0.5 offset."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from csifb.channels.grid import BENCHMARK_TONES

RHO_TONES = 125


def energy(channel: ArrayLike) -> Array:
    """|H|^2 of each sample."""
    return jnp.sum(jnp.real(channel) ** 2 + jnp.imag(channel) ** 2, axis=(-2, -1))


def relative_error(channel: ArrayLike, estimate: ArrayLike) -> Array:
    """|H - G|^2 / |H|^2 of each sample; NaN for an all-zero channel, which has no relative error."""
    power = energy(channel)
    ratio = energy(jnp.subtract(channel, estimate)) / jnp.where(power == 0, 1, power)
    return jnp.where(power == 0, jnp.nan, ratio)


def nmse(channel: ArrayLike, estimate: ArrayLike) -> Array:
    """The mean of `relative_error` over the samples that are not all zero."""
    return jnp.mean(relative_error(channel, estimate), where=energy(channel) != 0)


def nmse_db(channel: ArrayLike, estimate: ArrayLike) -> Array:
    """Equation 11: 10 log10 E[|H - G|^2 / |H|^2]. The mean comes before the logarithm."""
    return 10 * jnp.log10(nmse(channel, estimate))


def first_tones(channel: ArrayLike) -> Array:
    """(..., angle, tone): the channel padded to 257 taps and transformed, on the benchmark's 125 tones."""
    channel = jnp.asarray(channel)
    # A product, since in jaxlib 0.11 an FFT waits on the thread pool that it runs in, so concurrent ones can deadlock.
    transform = np.fft.fft(np.eye(taps := channel.shape[-1]), max(BENCHMARK_TONES, taps))[:, :RHO_TONES]
    return jnp.matmul(channel, transform.astype(jnp.result_type(channel, jnp.complex64)), precision="highest")


def cosine_similarity(response: ArrayLike, estimate: ArrayLike) -> Array:
    """rho of each (..., angle or antenna, tone) sample: the mean over tones of |h^H g| / (|h| |g|)."""
    inner = jnp.abs(jnp.sum(jnp.conj(response) * estimate, axis=-2))
    norms = jnp.linalg.norm(response, axis=-2) * jnp.linalg.norm(estimate, axis=-2)
    return jnp.mean(inner / jnp.where(norms == 0, 1, norms), axis=-1)
