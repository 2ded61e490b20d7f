"""Image networks. Each maps (sample, height, width, channel) images to (sample, outputs)."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class ShallowCNN(nn.Module):
    """The paper's network: two blocks of 5x5 convolution, ReLU, 2x2 max-pool and dropout, then a dense layer."""

    outputs: int

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        for _ in range(2):
            images = nn.Conv(32, (5, 5), padding="VALID")(images)
            samples, height, width, channels = images.shape
            pooled = images.reshape(samples, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
            images = nn.Dropout(0.25, deterministic=not training)(nn.relu(pooled))
        return nn.Dense(self.outputs)(images.reshape(len(images), -1))


class ResNet20(nn.Module):
    """Three stages of three residual blocks, 16, 32 and 64 wide, with shortcuts that hold no weights."""

    outputs: int

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        def layer(inputs: Array, width: int, stride: int = 1) -> Array:
            convolve = nn.Conv(width, (3, 3), stride, 1, use_bias=False, kernel_init=nn.initializers.he_normal())
            return nn.BatchNorm(use_running_average=not training, momentum=0.9)(convolve(inputs))

        features = nn.relu(layer(images, 16))
        for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
            added = width - features.shape[-1]
            stride = 2 if added else 1
            shortcut = jnp.pad(features[:, ::stride, ::stride], ((0, 0), (0, 0), (0, 0), (0, added)))
            features = nn.relu(shortcut + layer(nn.relu(layer(features, width, stride)), width))
        return nn.Dense(self.outputs)(features.mean(axis=(1, 2)))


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
