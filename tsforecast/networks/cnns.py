"""Image networks. Each maps (sample, height, width, channel) images to (sample, outputs).

Between convolutions, maps are (channel, height, width, sample); see `chanlab_common.convolution`.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from chanlab_common.convolution import Conv
from tsforecast.networks.layers import dropout, max_pool


class ShallowCNN(nn.Module):
    """The paper's network: two blocks of 5x5 convolution, ReLU, 2x2 max-pool and dropout, then a dense layer."""

    outputs: int

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        maps = images.swapaxes(0, 3)
        for _ in range(2):
            maps = nn.relu(max_pool(Conv(32, (5, 5), padding="VALID")(maps)))
            maps = dropout(self.make_rng("dropout"), maps, 0.25, per_draw=4) if training else maps
        return nn.Dense(self.outputs)(maps.swapaxes(0, 3).reshape(len(images), -1))


class ResNet20(nn.Module):
    """Three stages of three residual blocks, 16, 32 and 64 wide, with shortcuts that hold no weights."""

    outputs: int

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        def layer(inputs: Array, width: int, stride: int = 1) -> Array:
            convolve = Conv(width, (3, 3), stride, padding=1, use_bias=False, kernel_init=nn.initializers.he_normal())
            return nn.BatchNorm(not training, axis=0, momentum=0.9)(convolve(inputs))

        maps = nn.relu(layer(images.swapaxes(0, 3), 16))
        for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
            added = width - len(maps)
            stride = 2 if added else 1
            shortcut = jnp.pad(maps[:, ::stride, ::stride], ((0, added), (0, 0), (0, 0), (0, 0)))
            maps = nn.relu(shortcut + layer(nn.relu(layer(maps, width, stride)), width))
        return nn.Dense(self.outputs)(maps.mean(axis=(1, 2)).T)


class CompactCNN(nn.Module):
    """Convolutions of 4x4 and 2x2, each with a stride of its own size, then a dense layer.

    Patches do not overlap, so each layer is one matrix product: under a hundredth of the shallow CNN's work.
    """

    outputs: int

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        for side, features in ((4, 8), (2, 16)):
            samples, height, width, _ = images.shape
            patches = images.reshape(samples, height // side, side, width // side, -1).swapaxes(2, 3)
            rows = nn.Dense(features)(patches.reshape(samples * (height // side) * (width // side), -1))
            images = nn.relu(rows).reshape(samples, height // side, width // side, features)
        return nn.Dense(self.outputs)(images.reshape(len(images), -1))


CNNS: dict[str, Callable[[int], nn.Module]] = {
    "shallow": ShallowCNN,
    "resnet20": ResNet20,
    "compact": CompactCNN,
}
