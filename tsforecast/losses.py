"""Losses and scores. Arrays end in (point,), or in (point, quantile)."""

from typing import Any

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

QUANTILES = np.array([0.05, 0.5, 0.95], np.float32)


def pinball(actual: ArrayLike, quantiles: ArrayLike) -> Array:
    """The mean of max(q e, (q - 1) e), e = actual - forecast, over points and q = 0.05, 0.5, 0.95."""
    return pinball_by_point(jnp.asarray(actual), jnp.asarray(quantiles)).mean()


def pinball_by_point(actual: Any, quantiles: Any) -> Any:
    """`pinball` before its mean over points, for NumPy's arrays or JAX's."""
    chex.assert_axis_dimension(quantiles, -1, len(QUANTILES))
    error = actual[..., None] - quantiles
    return (error * (QUANTILES - (error < 0))).mean(axis=-1)


def mean_squared_error(actual: ArrayLike, forecast: ArrayLike) -> Array:
    return jnp.mean(jnp.square(jnp.subtract(actual, forecast)))
