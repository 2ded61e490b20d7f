"""What the codecs in bits share: the limits of a budget, and the search for the step that fills it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from chanlab_common.errors import require

MAX_BITS = 2**16 - 1


def check_bits(bits: int, least: int) -> None:
    require(bits >= least, f"{bits} bits are too few for any report; this model needs at least {least}")
    require(bits <= MAX_BITS, f"{bits} bits are over the limit of {MAX_BITS} a report")


def finest_step(fits: Callable[[Array], Array], steps: int) -> Array:
    """The highest index below `steps`, a power of two, that `fits`, by bisection. 0 is returned untested."""

    def bisect(halving: Array, step: Array) -> Array:
        finer = step + (steps // 2 >> halving)
        return jnp.where(fits(finer), finer, step)

    return jax.lax.fori_loop(0, steps.bit_length() - 1, bisect, jnp.int32(0))
