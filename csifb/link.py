"""The analogue feedback link."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from csifb.tracing import array_module


def awgn(key: Array, codeword: ArrayLike, snr_db: ArrayLike) -> Array:
    """Equation 12: z + n for real (..., M) codewords, with n ~ N(0, mean(z^2) / SNR).

    The SNR is set by each codeword's own mean power, so an encoder gains nothing by sending louder.
    """
    power = jnp.mean(jnp.square(codeword), axis=-1, keepdims=True)
    # The floor keeps the gradient of an all-zero codeword finite.
    deviation = jnp.sqrt(jnp.maximum(power, 1e-36)) * 10 ** (-jnp.asarray(snr_db)[..., None] / 20)
    return jnp.asarray(codeword) + deviation * jax.random.normal(key, jnp.shape(codeword))


def to_pointer(value: Any, count: int, length: Any) -> Any:
    """(..., 2): one of `count` whole numbers as a point on a circle, which noise must turn by half a place to spoil."""
    xp, turn = array_module(value, length), 2 * np.pi * value / count
    return xp.asarray(length)[..., None] * xp.stack([xp.cos(turn), xp.sin(turn)], axis=-1)


def from_pointer(pointer: Any, count: int) -> Any:
    """The nearest whole number below `count`."""
    xp = array_module(pointer)
    return xp.round(xp.arctan2(pointer[..., 1], pointer[..., 0]) * count / (2 * np.pi)).astype(np.int32) % count
