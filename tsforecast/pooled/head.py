"""What the network's outputs mean, and the loss that teaches them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tsforecast.distribution import Distribution
from tsforecast.pooled.features import Features

COMPONENTS = 5
OUTPUTS = 2 + 3 * COMPONENTS
"""The mean change, the odds of none, and each logistic's odds, centre and width."""
RESOLUTION = 0.01
"""In `Features.unit`: no component is narrower, and no reading is taken as more exact."""
_SPREAD_OUT = np.linspace(-1.5, 1.5, COMPONENTS, dtype=np.float32)


def mean_change(outputs: Array, inputs: Features) -> Array:
    """Halfway between the first of (..., OUTPUTS) and the distribution's mean; 0 if the target has never moved."""
    last, _, weight, centre, width, _, low, high = belief(outputs, inputs)
    under, over = (
        width * jax.nn.softplus(side * (centre - (end - last)[..., None]) / width)
        for side, end in ((-1, low), (1, high))
    )
    return (outputs[..., 0] * inputs.unit + jnp.vecdot(weight, centre + under - over)) / 2 * inputs.varies


def belief(outputs: Array, inputs: Features) -> Distribution:
    """The reading's distribution, from (..., OUTPUTS)."""
    unit, chances = inputs.unit[..., None], jax.nn.softmax(outputs[..., 1 : 2 + COMPONENTS])
    centre, width = jnp.split(outputs[..., 2 + COMPONENTS :], 2, axis=-1)
    return Distribution(
        last=inputs.window[..., -1],
        stay=chances[..., 0],
        weight=chances[..., 1:],
        centre=unit * (centre + _SPREAD_OUT + outputs[..., :1]),
        width=unit * (RESOLUTION + jnp.exp(jnp.minimum(width, 5) - 1)),
        whole=inputs.whole,
        low=inputs.low,
        high=inputs.high,
    )


def losses(outputs: Array, inputs: Features, change: Array) -> tuple[Array, Array]:
    """For each (sample,) change that followed: the mean's squared error, and -log P(that change)."""
    mean, distribution = outputs[:, 0] * inputs.unit, belief(outputs, inputs)
    half, reading = jnp.maximum(inputs.whole / 2, RESOLUTION * inputs.unit), distribution.last + change
    # An end of the legal range collects all that lies beyond it.
    upper, lower = (
        jnp.where(
            at_end[:, None], 30 * side, ((change + side * half)[:, None] - distribution.centre) / distribution.width
        )
        for side, at_end in ((1, reading >= inputs.high), (-1, reading <= inputs.low))
    )
    # sigmoid(u) - sigmoid(l), in a form that keeps its precision far out in the tails.
    within = (
        jax.nn.log_sigmoid(upper) + jax.nn.log_sigmoid(-lower) + jnp.log(-jnp.expm1(-jnp.abs(upper - lower) - 1e-9))
    )
    chances = jnp.concatenate([jnp.where(change == 0, 0, -1e9)[:, None], within], axis=1)
    surprise = -jax.nn.logsumexp(jax.nn.log_softmax(outputs[:, 1 : 2 + COMPONENTS]) + chances, axis=1)
    # Past 10 nats an outlier counts by its logarithm.
    return (mean - change) ** 2, jnp.minimum(surprise, 10) + jnp.log1p(jnp.maximum(surprise - 10, 0))
