"""A change from the last reading, as probabilities on a fixed ladder of sizes.

Indicators move in whole steps and mostly stand still. A ladder can say so; three smooth quantile outputs cannot.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

_RISES = np.array([*range(1, 13), 14, 16, 19, 23, 30, 45], np.float32)
LADDER = np.concatenate([-_RISES[::-1], [0], _RISES], dtype=np.float32)
"""The changes that get a probability, in a unit that suits the target."""


def on_ladder(change: ArrayLike) -> Array:
    """(..., rung) weights that share each change between the two rungs round it, keeping its mean."""
    place = jnp.interp(change, LADDER, np.arange(len(LADDER), dtype=np.float32))
    return jnp.maximum(0, 1 - jnp.abs(place[..., None] - np.arange(len(LADDER))))


def quantile(probability: Array, level: ArrayLike) -> Array:
    """The lowest rung at which (..., rung) probabilities add up to `level`."""
    below = jnp.sum(jnp.cumsum(probability, axis=-1)[..., :-1] < level, axis=-1)
    return jnp.asarray(LADDER)[below]
