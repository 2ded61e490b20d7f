"""The analogue feedback link."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def awgn(key: Array, codeword: ArrayLike, snr_db: ArrayLike) -> Array:
    """Equation 12: z + n for real (..., M) codewords, with n ~ N(0, mean(z^2) / SNR).

    The SNR is set by each codeword's own mean power, so an encoder gains nothing by sending louder.
    """
    power = jnp.mean(jnp.square(codeword), axis=-1, keepdims=True)
    # The floor keeps the gradient of an all-zero codeword finite.
    deviation = jnp.sqrt(jnp.maximum(power, 1e-36)) * 10 ** (-jnp.asarray(snr_db)[..., None] / 20)
    return jnp.asarray(codeword) + deviation * jax.random.normal(key, jnp.shape(codeword))
