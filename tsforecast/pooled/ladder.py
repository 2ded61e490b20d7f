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
NUDGE = 0.1


def on_ladder(change: ArrayLike) -> Array:
    """(..., rung) weights that share each change between the two rungs round it, keeping its mean."""
    place = jnp.interp(change, LADDER, np.arange(len(LADDER), dtype=np.float32))
    return jnp.maximum(0, 1 - jnp.abs(place[..., None] - np.arange(len(LADDER))))


def lower_bound(probability: Array, tail: ArrayLike) -> Array:
    """The `tail` quantile, moved inwards by `NUDGE` times the share of its rung that lies in the tail.

    Whole-numbered ends would tie with whole-numbered readings, and coverage could only jump from far too little
    to too much. The nudge ranks the ties, so that a conformal margin can reach 90 %. Mirror it for the upper end.
    """
    share_in_tail = jnp.clip((tail - jnp.cumsum(probability, axis=-1)) / (probability + 1e-12) + 1, 0, 1)
    return quantile(probability, tail) + NUDGE * jnp.sum(share_in_tail, axis=-1, where=share_in_tail < 1)


def quantile(probability: Array, level: ArrayLike) -> Array:
    """The lowest rung at which (..., rung) probabilities add up to `level`."""
    below = jnp.sum(jnp.cumsum(probability, axis=-1)[..., :-1] < level, axis=-1)
    return jnp.asarray(LADDER)[below]
