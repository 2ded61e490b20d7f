"""Dropout and pooling, in forms that are cheap on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.convolution import SPECTRAL_FROM_CHANNELS, convolve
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


class PooledConv(nn.Module):
    """An unpadded 5x5 convolution and 2x2 max-pooling of (channel, height, width, sample) maps."""

    features: int

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (5, 5, len(maps), self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return largest_of_four(convolve_corners(maps, kernel)) + bias[:, None, None, None]


@jax.jit
def convolve_corners(maps: Array, kernel: Array) -> Array:
    """An unpadded convolution as (corner, channel, height / 2, width / 2, sample), by corner of each 2x2 patch."""
    if len(maps) < SPECTRAL_FROM_CHANNELS:
        # A kernel one larger, with stride 2, gives the corners as channels and copies a third as much.
        moved = [
            jnp.pad(kernel, ((down, 1 - down), (right, 1 - right), (0, 0), (0, 0))) for down, right in np.ndindex(2, 2)
        ]
        corners = convolve(maps, jnp.concatenate(moved, axis=-1), stride=2, padded=False)
    else:
        whole = convolve(maps, kernel, padded=False)
        channels, height, width, samples = whole.shape
        corners = whole.reshape(channels, height // 2, 2, width // 2, 2, samples).transpose(2, 4, 0, 1, 3, 5)
    return corners.reshape(4, -1, *corners.shape[-3:])


@jax.custom_vjp
def largest_of_four(corners: Array) -> Array:
    """The maximum over the first axis, whose gradient needs only the place. A tie goes to the first."""
    return _largest_and_place(corners)[0]


def _largest_and_place(corners: Array) -> tuple[Array, Array]:
    first, second, third, fourth = corners
    top, bottom = jnp.maximum(first, second), jnp.maximum(third, fourth)
    return jnp.maximum(top, bottom), jnp.where(top >= bottom, second > first, 2 + (fourth > third)).astype(top.dtype)


def _to_places(place: Array, cotangent: Array) -> tuple[Array]:
    corner = np.arange(4, dtype=np.float32).reshape(4, *[1] * place.ndim)
    # Arithmetic, since XLA makes branches of a choice here, and no CPU predicts them.
    return (apart(lambda: cotangent * jnp.maximum(1 - jnp.abs(place - corner), 0)),)


largest_of_four.defvjp(_largest_and_place, _to_places)
