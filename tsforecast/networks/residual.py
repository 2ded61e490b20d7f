"""The default forecaster's network."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from tsforecast.networks.cnns import CNNS

IMAGE_FEATURES = 8


class Residual(nn.Module):
    """A residual perceptron, from (sample, feature) to (sample, outputs).

    Training on a user's logs may add `extra` features and `images`. They enter through weights that start at zero,
    so that it begins exactly where the shipped network is.
    """

    outputs: int
    width: int = 192
    blocks: int = 2
    cnn: str = "compact"
    dropout: float = 0.0

    @nn.compact
    def __call__(self, known: Array, extra: Array | None, images: Array | None, training: bool) -> Array:
        def from_zero(name: str, features: int) -> nn.Dense:
            return nn.Dense(features, kernel_init=nn.initializers.zeros, name=name)

        drop = nn.Dropout(self.dropout, deterministic=not training)
        hidden = nn.Dense(self.width, name="known")(known)
        if extra is not None:
            hidden += from_zero("extra", self.width)(extra)
        if images is not None:
            hidden += from_zero("image", self.width)(CNNS[self.cnn](IMAGE_FEATURES)(images, training))
        for block in range(self.blocks):
            value, gate = jnp.split(nn.Dense(self.width, name=f"widen_{block}")(hidden), 2, axis=-1)
            hidden += nn.Dense(self.width, name=f"mix_{block}")(drop(value * gate * nn.sigmoid(gate)))
            hidden = nn.RMSNorm(use_scale=False)(hidden)
        return from_zero("output", self.outputs)(drop(nn.silu(hidden)))
