"""A differentiable stand-in for the coder, with which a context model can be trained or swapped under `jit` and `grad`.

The encoder picks one point c of the rings round the mean m. Let it pick at random instead, by

    q(c | x) in proportion to p(c) 2^(-|x - m - c|^2 / slope),

which is the best such choice for the model's p. The rate is then KL(q || p), as in a variational autoencoder, and
rate + distortion / slope is the negative evidence lower bound.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.beams.rings import RINGS, SIZE_OF_RING, SIZES
from csifb.beams.search import Price

SLOPE = Price().slope


class Cost(NamedTuple):
    rate: Array
    """In bits."""
    distortion: Array
    """The squared error, in steps."""


def relaxed_cost(logits: Array, mean: Array, target: Array, slope: float = SLOPE) -> Cost:
    """Each complex `target`'s cost, given a model's (..., size class) `logits`, in bits, and its complex `mean`.

    Values are in steps. The rings' twists are random, so each ring counts as a whole circle.
    """
    chex.assert_shape(logits, (*target.shape, SIZES))
    change, radius = target - mean, np.arange(len(SIZE_OF_RING), dtype=np.float32)
    distance = jnp.sqrt(change.real**2 + change.imag**2 + 1e-12)[..., None]
    log_prior = (jax.nn.log_softmax(logits * np.log(2)) - np.log(RINGS))[..., SIZE_OF_RING]

    def log_evidence(sharpness: Array) -> Array:
        on_ring = jnp.log(jax.scipy.special.i0e(2 * sharpness * distance * radius))
        return jax.nn.logsumexp(log_prior - sharpness * (distance - radius) ** 2 + on_ring, axis=-1)

    sharpness = jnp.asarray(np.log(2) / slope, jnp.float32)
    evidence, derivative = jax.jvp(log_evidence, (sharpness,), (jnp.ones_like(sharpness),))
    return Cost(-evidence / np.log(2) + derivative / slope, -derivative)


def size_bits(logits: Array, size: Array) -> Array:
    """The bits that the size classes which were sent take under these `logits`."""
    return -jnp.take_along_axis(jax.nn.log_softmax(logits * np.log(2)), size[..., None], axis=-1)[..., 0] / np.log(2)
