"""Reconstruction quality, of `Channels` or of bare complex (..., angle, delay) arrays with no 0.5 offset.

Every function is pure and differentiable. Outside a transformation it works in NumPy, at its input's precision.
"""

from typing import Any

import jax
import numpy as np

from csifb.channels import Channels
from csifb.channels.arrays import values_of
from csifb.channels.grid import BENCHMARK_TONES
from csifb.domains import normalise
from csifb.precoding import unit_vectors
from csifb.tracing import array_module, scale_of

RHO_TONES = 125
FLOOR = 1e-30
"""The least error that is told apart from none: -300 dB."""


def energy(channel: Any) -> Any:
    """|H|^2 of each sample."""
    return (channel.real**2 + channel.imag**2).sum(axis=(-2, -1))


def relative_error(channel: Any, estimate: Any) -> Any:
    """|H - G|^2 / |H|^2 of each sample, both at one scale; NaN for an all-zero channel, which has no relative error."""
    xp, channel, estimate = array_module(channel, estimate), values_of(channel), values_of(estimate)
    peak = scale_of(channel, (-2, -1))
    unit, absent = 1 / xp.where(peak == 0, 1, peak), peak[..., 0, 0] == 0
    with np.errstate(over="ignore"):  # an estimate at a far larger scale has an infinite error
        ratio = energy((channel - estimate) * unit) / xp.where(absent, 1, energy(channel * unit))
    return xp.where(absent, xp.nan, ratio)


def error_up_to_scale(channel: Any, estimate: Any) -> Any:
    """`relative_error` of (..., row, column) estimates, each at the positive scale that suits it best."""
    xp, channel, estimate = array_module(channel, estimate), normalise(channel), normalise(estimate)
    overlap, power = (channel.conj() * estimate).real.sum(axis=(-2, -1)), energy(estimate)
    gain = xp.maximum(overlap, 0) / xp.where(power == 0, 1, power)
    return relative_error(channel, gain[..., None, None] * estimate)


def errors_by_scale(channels: Any, estimates: Any) -> Any:
    """(..., scale): each snapshot's relative error, for each scale at which a set of estimates may be given.

    Feedback does not carry a channel's scale. Angle-delay estimates are at their channels' own scale, or at the
    benchmark's, as a codec's are. A response is rebuilt up to one positive scale a snapshot.
    """
    xp, truth, found = array_module(channels, estimates), values_of(channels), values_of(estimates)
    if any(isinstance(each, Channels) and each.grid.domain == "frequency" for each in (channels, estimates)):
        flat = (*truth.shape[:-3], -1, truth.shape[-1])
        return error_up_to_scale(truth.reshape(flat), found.reshape(flat))[..., None]
    return xp.stack([relative_error(truth, found), relative_error(normalise(truth), found)], axis=-1)


def nmse(channels: Any, estimates: Any) -> Any:
    """E[|H - G|^2 / |H|^2] over the snapshots that are not all zero. One of `errors_by_scale` serves the whole set."""
    xp, errors = array_module(channels, estimates), errors_by_scale(channels, estimates)
    present = (values_of(channels) != 0).reshape(*errors.shape[:-1], -1).any(axis=-1, keepdims=True)
    return xp.where(present, errors, 0).reshape(-1, errors.shape[-1]).sum(axis=0).min() / present.sum()


def nmse_db(channels: Any, estimates: Any) -> Any:
    """Equation 11: 10 log10 `nmse`. The mean comes before the logarithm."""
    return decibels(nmse(channels, estimates))


def decibels(ratio: Any) -> Any:
    xp = array_module(ratio)
    return 10 * xp.log10(xp.maximum(ratio, FLOOR))


def first_tones(channel: Any) -> Any:
    """(..., angle, tone): the channel padded to 257 taps and transformed, on the benchmark's 125 tones."""
    channel = values_of(channel)
    taps = channel.shape[-1]
    # 257 is prime, so an FFT takes several times as long as this product.
    dft = np.exp(-2j * np.pi * np.outer(np.arange(taps), np.arange(RHO_TONES)) / max(BENCHMARK_TONES, taps))
    with jax.default_matmul_precision("highest"):
        return array_module(channel).matmul(channel, dft.astype(np.result_type(channel.dtype, np.complex64)))


def cosine_similarity(response: Any, estimate: Any) -> Any:
    """rho of each (..., angle or antenna, tone) sample: the mean over tones of |h^H g| / (|h| |g|)."""
    xp = array_module(response, estimate)
    inner = (unit_vectors(values_of(response)).conj() * unit_vectors(values_of(estimate))).sum(axis=-2)
    power = inner.real**2 + inner.imag**2
    return xp.where(power == 0, 0, xp.sqrt(xp.where(power == 0, 1, power))).mean(axis=-1)
