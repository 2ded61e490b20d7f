"""The context model: a small network in floats for training, and its twin in whole numbers, which decides the bits."""

from functools import reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.beams.context import FEATURES, SIDE_FEATURES, TERMS, Context, mean_of, move_features
from csifb.beams.layout import ONE
from csifb.beams.rings import SIZES, STEP

WEIGHT_BITS = 8
"""A weight is stored as a whole number of 1/256."""
MAX_ACTIVATION, MAX_COLUMN = 2**11 - 1, 2**13
"""No input of a layer, and no sum of one output's absolute weights, is larger. So every product is under 2^24."""
LAYERS = ("side", "first", "second", "last")


class ContextNetwork(nn.Module):
    """Maps a `Context` to the logits of the size classes, in bits, and the coefficient's complex mean, in steps."""

    width: int = 48

    @nn.compact
    def __call__(self, context: Context) -> tuple[Array, Array]:
        side, features = (inputs.astype(jnp.float32) / ONE for inputs in (context.side, context.features))
        sums = nn.Dense(self.width, name="side")(side) + nn.Dense(self.width, name="first")(features)
        hidden = jnp.clip(sums, 0, MAX_ACTIVATION / ONE)
        hidden = jnp.clip(nn.Dense(self.width, name="second")(hidden), 0, MAX_ACTIVATION / ONE)
        outputs = nn.Dense(SIZES + TERMS, kernel_init=nn.initializers.zeros, name="last")(hidden)
        real, imag = mean_of(move_features(context, -1, 0), jnp.moveaxis(outputs[..., SIZES:] * ONE, -1, 0))
        return 4 * outputs[..., :SIZES], (real + 1j * imag) / (1024 * STEP)


def apply_network(params: dict[str, Any], context: Context) -> tuple[Array, Array]:
    """The `ContextNetwork` that has these parameters."""
    return ContextNetwork(len(params["first"]["bias"])).apply({"params": params}, context)  # type: ignore[return-value]


def layer_shapes(width: int) -> dict[str, Any]:
    sizes = (SIDE_FEATURES, width), (FEATURES, width), (width, width), (width, SIZES + TERMS)
    return {name: {"kernel": size, "bias": size[1:]} for name, size in zip(LAYERS, sizes, strict=True)}


def whole_weights(params: dict[str, Any]) -> dict[str, Any]:
    """A `ContextNetwork`'s parameters as int32."""
    weights = {}
    for name in LAYERS:
        kernel, bias = (np.asarray(params[name][key]) * 2**WEIGHT_BITS for key in ("kernel", "bias"))
        kernel = kernel / np.maximum(np.abs(kernel).sum(axis=0) / (MAX_COLUMN - len(kernel)), 1)
        weights[name] = {"kernel": np.rint(kernel).astype(np.int32), "bias": np.rint(bias).astype(np.int32)}
    return weights


def float_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `whole_weights`."""
    scale = np.float32(2.0**-WEIGHT_BITS)
    return {name: {key: np.float32(value) * scale for key, value in weights[name].items()} for name in LAYERS}


def by_output(weights: dict[str, Any]) -> dict[str, Any]:
    """Whole weights with each kernel as (output, input), as `side_sums` and `predict` take them."""
    return jax.tree.map(np.transpose, weights)


def _product(kernel: Array, inputs: Array) -> Array:
    return (kernel @ inputs.reshape(len(inputs), -1)).reshape(-1, *inputs.shape[1:])


def side_sums(weights: dict[str, Any], place: Array, side: Array) -> Array:
    """(count, width, report): the first layer's share from what is known before any coefficient is.

    That is `Layout.place`, and the (count, feature, report) `side_features`.
    """
    placed, kernel = jnp.split(weights["side"]["kernel"].T, [place.shape[1]])
    shared = place @ placed + (weights["side"]["bias"] + weights["first"]["bias"]) * ONE
    return reduce(jnp.add, side.swapaxes(0, 1)[:, :, None] * kernel[:, None, :, None], shared[..., None])


def predict(weights: dict[str, Any], context: Context) -> tuple[Array, Array, Array]:
    """`ContextNetwork` in whole numbers, for a context with its features first, whose `side` is its `side_sums`.

    It gives the (size class, ...) shares, the largest being 2^15, and the mean's parts in sixteenths of a step.
    """
    first, second, last = (weights[name] for name in LAYERS[1:])
    sums = _product(first["kernel"], context.features) + context.side
    for layer in (second, last):
        bias = jnp.expand_dims(layer["bias"] * ONE, range(1, sums.ndim))
        sums = _product(layer["kernel"], jnp.clip(sums >> WEIGHT_BITS, 0, MAX_ACTIVATION)) + bias
    logits, factors = sums[:SIZES] >> (WEIGHT_BITS + 2), sums[SIZES:] >> WEIGHT_BITS
    below = jnp.minimum(logits.max(axis=0) - logits, 15 * 16)
    shares = ((32 - (below & 15)) << 10) >> (below >> 4)  # 2^(15 - below / 16), linear between powers of two
    real, imag = ((part + 512) >> 10 for part in mean_of(context, factors))
    return shares, real, imag
