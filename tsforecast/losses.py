"""Losses and scores. Arrays end in (point,), or in (point, quantile)."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

QUANTILES = np.array([0.05, 0.5, 0.95], np.float32)


def pinball(actual: ArrayLike, quantiles: ArrayLike) -> Array:
    """The mean of max(q e, (q - 1) e), e = actual - forecast, over points and q = 0.05, 0.5, 0.95."""
    error = jnp.asarray(actual)[..., None] - quantiles
    return jnp.mean(jnp.maximum(QUANTILES * error, (QUANTILES - 1) * error))


def mean_squared_error(actual: ArrayLike, forecast: ArrayLike) -> Array:
    return jnp.mean(jnp.square(jnp.subtract(actual, forecast)))
