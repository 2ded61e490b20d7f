"""Shifting each channel to its first strong arrival, and sending that shift as two analogue numbers."""

import jax.numpy as jnp
from jax import Array

STRONG_SHARE = 0.3
LEAD_TAPS = 3
POINTER_GAIN = 4.0
"""The pointer's length, in units of the codeword's RMS, for 32 taps: 5 deviations of margin at 23 dB."""


def first_arrival(channel: Array) -> Array:
    """The shift, (...,), that puts the first tap with 30 % of the strongest tap's power at tap 3."""
    power = jnp.sum(channel.real**2 + channel.imag**2, axis=-2)
    return jnp.argmax(power >= STRONG_SHARE * power.max(axis=-1, keepdims=True), axis=-1) - LEAD_TAPS


def advance(channel: Array, shift: Array) -> Array:
    """Move each (..., angle, delay) channel `shift` taps earlier, circularly."""
    taps = channel.shape[-1]
    return jnp.take_along_axis(channel, (jnp.arange(taps) + shift[..., None, None]) % taps, axis=-1, mode="clip")


def pointer_length(taps: int, rms: Array) -> Array:
    return POINTER_GAIN * taps / 32 * rms
