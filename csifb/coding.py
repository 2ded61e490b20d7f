"""What the codecs share: budgets, and work in blocks."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import Progress
from chanlab_common.errors import require

MAX_BITS = 2**16 - 1
BLOCK = 1024


def check_bits(bits: int, least: int) -> None:
    require(bits >= least, f"{bits} bits are too few for any report; this model needs at least {least}")
    require(bits <= MAX_BITS, f"{bits} bits are over the limit of {MAX_BITS} a report")


def finest_step(fits: Callable[[Array], Array], steps: int) -> Array:
    """The highest index below `steps`, a power of two, that `fits`, by bisection. 0 is returned untested."""

    def bisect(halving: Array, step: Array) -> Array:
        finer = step + (steps // 2 >> halving)
        return jnp.where(fits(finer), finer, step)

    return jax.lax.fori_loop(0, steps.bit_length() - 1, bisect, jnp.int32(0))


def in_blocks(function: Callable[[np.ndarray], np.ndarray], progress: Progress, rows: Any) -> np.ndarray:
    """Apply a function to `BLOCK` rows at a time, so that its working memory does not grow with the file."""
    require(len(rows), "there are no samples")
    for start in range(0, len(rows), BLOCK):
        block = function(np.asarray(rows[start : start + BLOCK]))
        if start == 0:
            results = np.empty((len(rows), *block.shape[1:]), block.dtype)
        results[start : start + BLOCK] = block
        progress(start + len(block), len(rows))
    return results
