"""CsiNet (Wen, Shih and Jin, 2018) and CRNet (Lu, Wang and Song, 2020).

Both work on (real/imaginary, angle, delay, sample) maps of the benchmark's values, which lie from 0 to 1.
The layers are the papers'. The start is ours: residual blocks add nothing and the outer convolutions pass their
input on, which a short training needs.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from chanlab_common.convolution import Conv
from chanlab_common.convolution.products import transposed

activation = partial(nn.leaky_relu, negative_slope=0.3)
glorot, constant = nn.initializers.glorot_uniform(), nn.initializers.constant
QUIET = 0.1
"""The starting gain before the sigmoid, which would otherwise swamp a sparse channel."""


def passing(gain: float) -> Any:
    """An initialiser of kernels that multiply each channel by `gain`."""
    return lambda key, shape, dtype: (
        jnp.zeros(shape, dtype).at[shape[0] // 2, shape[1] // 2].set(gain * jnp.eye(shape[2], shape[3], dtype=dtype))
    )


class Autoencoder(nn.Module):
    """Convolutions, a dense layer to `size` numbers and one back, more convolutions, and a sigmoid."""

    antennas: int
    taps: int
    size: int

    def before(self, maps: Array, training: bool) -> Array:
        raise NotImplementedError

    def after(self, maps: Array, training: bool) -> Array:
        raise NotImplementedError

    @nn.compact
    def encode(self, maps: Array, training: bool = False) -> Array:
        features = self.before(maps, training)
        return nn.Dense(self.size, kernel_init=glorot, name="to_code")(transposed(features.reshape(-1, maps.shape[-1])))

    @nn.compact
    def decode(self, codewords: Array, training: bool = False) -> Array:
        rows = nn.Dense(2 * self.antennas * self.taps, kernel_init=glorot, name="from_code")(codewords)
        return nn.sigmoid(self.after(transposed(rows).reshape(2, self.antennas, self.taps, -1), training))

    def __call__(self, maps: Array, training: bool = False) -> Array:
        return self.decode(self.encode(maps, training), training)


class CsiNet(Autoencoder):
    """One 3x3 layer in the encoder, and two RefineNet blocks in the decoder. Layers are numbered as in Keras.

    As in the first published weights, batch normalisation keeps its statistics by delay tap, unless `by_channel`.
    """

    by_channel: bool = False

    @nn.nowrap
    def layer(self, number: int, features: int, maps: Array, training: bool) -> Array:
        maps = Conv(features, (3, 3), kernel_init=passing(1) if number == 1 else glorot, name=f"conv2d_{number}")(maps)
        axis, scale = 0 if self.by_channel else 2, constant(0 if number in (4, 7) else 1)
        return nn.BatchNorm(not training, axis, 0.9, 1e-3, scale_init=scale, name=f"batch_normalization_{number}")(maps)

    def before(self, maps: Array, training: bool) -> Array:
        return activation(self.layer(1, 2, maps, training))

    def after(self, maps: Array, training: bool) -> Array:
        for first in (2, 5):
            wide = activation(self.layer(first, 8, maps, training))
            wide = activation(self.layer(first + 1, 16, wide, training))
            maps = activation(maps + self.layer(first + 2, 2, wide, training))
        return Conv(2, (3, 3), kernel_init=passing(QUIET), name="conv2d_8")(maps)


class Branch(nn.Module):
    """Convolutions of these kernel sizes, each with its norm, and an activation between them."""

    features: int
    kernels: tuple[tuple[int, int], ...]
    start_scale: float = 1.0
    kernel_init: Any = glorot

    @nn.compact
    def __call__(self, maps: Array, training: bool) -> Array:
        for index, kernel in enumerate(self.kernels):
            convolve = Conv(self.features, kernel, use_bias=False, kernel_init=self.kernel_init)
            norm = nn.BatchNorm(not training, axis=0, momentum=0.9, scale_init=constant(self.start_scale))
            maps = norm(convolve(activation(maps) if index else maps))
        return maps


class Resolutions(nn.Module):
    """A 3x3, 1x9, 9x1 branch beside a shorter one, joined by a 1x1 convolution."""

    features: int
    short: tuple[tuple[int, int], ...]
    start_scale: float

    @nn.compact
    def __call__(self, maps: Array, training: bool) -> Array:
        both = [Branch(self.features, kernels)(maps, training) for kernels in (((3, 3), (1, 9), (9, 1)), self.short)]
        return Branch(2, ((1, 1),), self.start_scale)(activation(jnp.concatenate(both)), training)


class CRNet(Autoencoder):
    """Branches of two resolutions in the encoder, and in each of the decoder's two residual blocks."""

    def before(self, maps: Array, training: bool) -> Array:
        return activation(Resolutions(2, ((3, 3),), 1, name="encoder")(maps, training))

    def after(self, maps: Array, training: bool) -> Array:
        maps = activation(Branch(2, ((5, 5),), QUIET, passing(1), name="head")(maps, training))
        for name in ("first_block", "second_block"):
            maps = activation(maps + Resolutions(7, ((1, 5), (5, 1)), 0, name=name)(maps, training))
        return maps


NETWORKS: dict[str, type[Autoencoder]] = {"csinet": CsiNet, "crnet": CRNet}
