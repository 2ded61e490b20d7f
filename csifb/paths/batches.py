"""The path codec over batches: whole under a JAX transformation, and otherwise a block at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import map_blocks
from chanlab_common.compilation import quick_jit
from csifb.channels import Grid
from csifb.codec import over_rows
from csifb.paths.planes import Planes
from csifb.tracing import is_traced

BLOCK_ROWS, BLOCK_VALUES = 32, 2**19
"""The most snapshots, and complex values, that a thread works on at a time."""


def in_blocks(function: Callable[..., Any], grid: Grid, axes: int, batch: Any) -> Any:
    """`function(rows, xp)` over the axes before a batch's last `axes`. `xp` is NumPy, unless the batch is traced."""
    if is_traced(batch):
        return over_rows(partial(function, xp=jnp), batch, axes)
    blocks = partial(map_blocks, partial(function, xp=np), size=_block_rows(grid))
    return over_rows(blocks, jax.tree.map(np.asarray, batch), axes)


def _block_rows(grid: Grid) -> int:
    # With few ports, the paths' factors outweigh the channel.
    values = math.prod(grid.shape) * max(1, 32 // grid.panel.ports)
    return max(1, min(BLOCK_ROWS, BLOCK_VALUES // values))


@dataclass(frozen=True)
class Fit:
    """`function(planes, setting)` of each of a block of centred channels.

    A CPU takes them one by one, so that each stops when it is done. That also keeps LAPACK unbatched: jaxlib's batched
    calls wait on the thread pool that they run in, so concurrent ones can deadlock.
    """

    function: Callable[[Planes, Any], Any]
    setting: Any
    grid: Grid

    def __call__(self, centred: Any, taps: Any, xp: Any) -> Any:
        if xp is jnp or jax.default_backend() != "cpu":
            return _all_rows(self, centred, taps)
        block = [np.zeros((_block_rows(self.grid), *rows.shape[1:]), rows.dtype) for rows in (centred, taps)]
        block[0][: len(taps)], block[1][: len(taps)] = centred, taps
        return jax.tree.map(lambda leaf: np.asarray(leaf)[: len(taps)], _first_rows(self, len(taps), *block))


@partial(jax.jit, static_argnums=0)
def _one_row(fit: Fit, centred: Array, taps: Array) -> Any:
    return fit.function(Planes.of(centred, taps, fit.grid), fit.setting)


@partial(jax.jit, static_argnums=0)
def _all_rows(fit: Fit, centred: Array, taps: Array) -> Any:
    together = None if jax.default_backend() == "cpu" else len(taps)
    return jax.lax.map(lambda row: _one_row(fit, *row), (centred, taps), batch_size=together)


@partial(quick_jit, static_argnums=0)
def _first_rows(fit: Fit, count: Array, centred: Array, taps: Array) -> Any:
    """`count` is no part of a shape, so one compiled program serves any number of channels."""

    def fill(index: Array, results: Any) -> Any:
        found = _one_row(fit, centred[index], taps[index])
        return jax.tree.map(lambda rows, row: rows.at[index].set(row), results, found)

    shapes = _one_row.eval_shape(fit, centred[0], taps[0])
    return jax.lax.fori_loop(
        0, count, fill, jax.tree.map(lambda row: jnp.zeros((len(taps), *row.shape), row.dtype), shapes)
    )
