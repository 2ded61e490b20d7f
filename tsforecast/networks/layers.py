"""Dropout and pooling, in forms that are cheap on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.compilation import as_defined
from chanlab_common.convolution.products import apart


def dropout(key: Array, values: Array, rate: float, per_draw: int = 1) -> Array:
    """Zero each value with chance `rate`, a multiple of 1/256, and scale the rest to keep the mean.

    Random bits are the dearest part of dropout, so each value gets a byte, and up to 4 along the first axis can
    share one draw of 32 bits.
    """
    draws = jax.random.bits(key, (len(values) // per_draw, *values.shape[1:]), jnp.uint32)
    shifts = 8 * np.arange(per_draw, dtype=np.uint32).reshape(-1, *[1] * values.ndim)
    kept = apart(
        lambda: jnp.clip((draws >> shifts & 255).astype(values.dtype) + 1 - round(256 * rate), 0, 1) * (1 / (1 - rate))
    )
    return values * kept.reshape(values.shape)


def max_pool(maps: Array) -> Array:
    """`nn.max_pool(maps, (2, 2), (2, 2))`, for which XLA would take most of a training step."""
    channels, height, width, samples = maps.shape
    patches = maps[:, : height // 2 * 2, : width // 2 * 2].reshape(channels, height // 2, 2, width // 2, 2, samples)
    return patches.max(axis=(2, 4)) if as_defined.value else _largest_of_four(patches)


@jax.custom_vjp
def _largest_of_four(patches: Array) -> Array:
    """Its gradient needs only the place of the maximum. A tie goes to the first."""
    return _largest_and_place(patches)[0]


def _largest_and_place(patches: Array) -> tuple[Array, Array]:
    first, second, third, fourth = (patches[:, :, down, :, right] for down, right in np.ndindex(2, 2))
    top, bottom = jnp.maximum(first, second), jnp.maximum(third, fourth)
    return jnp.maximum(top, bottom), jnp.where(top >= bottom, second > first, 2 + (fourth > third)).astype(top.dtype)


def _to_places(place: Array, cotangent: Array) -> tuple[Array]:
    place, cotangent = (jnp.expand_dims(array, (2, 4)) for array in (place, cotangent))
    corner = np.arange(4, dtype=np.float32).reshape(2, 1, 2, 1)
    # Arithmetic, since XLA makes branches of a choice here, and no CPU predicts them.
    return (apart(lambda: cotangent * jnp.maximum(1 - jnp.abs(place - corner), 0)),)


_largest_of_four.defvjp(_largest_and_place, _to_places)
