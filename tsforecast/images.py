"""Time-series images. Each maps one window, (length,), to (length, length); batch them with `jax.vmap`.

A window that holds NaN or infinity has no range to scale by, so its whole image is NaN.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MTF_BINS = 8


def recurrence_plot(window: ArrayLike) -> Array:
    """R[i, j] = |x_i - x_j|, in the window's unit."""
    values = _floats(window)
    return jnp.abs(values[:, None] - values)


def gasf(window: ArrayLike) -> Array:
    """G[i, j] = cos(phi_i + phi_j), where cos(phi) is the window scaled to [-1, 1]. A constant window gives 1."""
    cosine, sine = _polar(window)
    return cosine[:, None] * cosine - sine[:, None] * sine


def gadf(window: ArrayLike) -> Array:
    """G[i, j] = sin(phi_i - phi_j), with phi as in `gasf`. A constant window gives 0."""
    cosine, sine = _polar(window)
    return sine[:, None] * cosine - cosine[:, None] * sine


def mtf(window: ArrayLike, bins: int = MTF_BINS) -> Array:
    """M[i, j] = P(next bin = bin of x_j | bin = bin of x_i), over the window's own steps.

    Bins are uniform over the window's range, and a value on an edge goes to the lower one. A bin that is never
    left has a zero row; a constant window gives 1.
    """
    values = _floats(window)
    above = values - values.min()
    # Compared without dividing, so that whole numbers fall exactly on the edges.
    index = sum((bins * above > edge * above.max() for edge in range(1, bins)), jnp.zeros(len(values), jnp.int32))
    steps = jnp.zeros(bins * bins, values.dtype).at[bins * index[:-1] + index[1:]].add(1, mode="promise_in_bounds")
    counts = steps.reshape(bins, bins)
    rows = (counts / jnp.maximum(counts.sum(axis=1, keepdims=True), 1)).at[:, index].get(mode="promise_in_bounds")
    # Choosing among a few rows vectorises, where a second gather would not.
    image = reduce(lambda image, each: jnp.where(index[:, None] == each, rows[each], image), range(bins), rows[0])
    return image + 0 * above.max()  # NaN falls in a bin like any value


TRANSFORMS: dict[str, Callable[[ArrayLike], Array]] = {
    "rp": recurrence_plot,
    "gasf": gasf,
    "gadf": gadf,
    "mtf": mtf,
}


def stack_images(window: Array, transforms: Sequence[str], deviation: ArrayLike = 1.0) -> Array:
    """(length, length, transform) images of the window once standardised to this deviation.

    Only the recurrence plot depends on it. The others get the raw values, since rounding would move MTF's ties.
    """
    return jnp.stack([TRANSFORMS[name](window) / (deviation if name == "rp" else 1) for name in transforms], axis=-1)


def _floats(window: ArrayLike) -> Array:
    values = jnp.asarray(window)
    chex.assert_rank(values, 1, custom_message="expected one window; batch with jax.vmap", exception_type=ValueError)
    return jnp.where(jnp.isfinite(values).all(), values.astype(jnp.result_type(values, jnp.float32)), jnp.nan)


def _polar(window: ArrayLike) -> tuple[Array, Array]:
    """cos(phi) and sin(phi). The sine comes from the distances to both ends, which stays exact near them."""
    values = _floats(window)
    span = values.max() - values.min()
    scale = jnp.where(span > 0, span, 1)
    rise, fall = (values - values.min()) / scale, (values.max() - values) / scale
    inside = rise * fall > 0
    # The inner `where` keeps the gradient finite at the ends.
    return 2 * rise - 1, jnp.where(inside, 2 * jnp.sqrt(jnp.where(inside, rise * fall, 1)), 0)
