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
from csifb.codec import is_traced, over_rows
from csifb.paths.planes import Planes

BLOCK_ROWS, BLOCK_VALUES = 64, 2**19
"""The most snapshots, and complex values, that a thread works on at a time."""


def in_blocks(function: Callable[..., Any], grid: Grid, axes: int, batch: Any) -> Any:
    """`function(rows, xp)` over the axes before a batch's last `axes`. `xp` is NumPy, unless the batch is traced."""
    if is_traced(batch):
        return over_rows(partial(function, xp=jnp), batch, axes)
    rows = max(1, min(BLOCK_ROWS, BLOCK_VALUES // math.prod(grid.shape)))
    return over_rows(partial(map_blocks, partial(function, xp=np), size=rows), jax.tree.map(np.asarray, batch), axes)


@dataclass(frozen=True)
class Fit:
    """`function(planes, setting)` of centred channels. On a CPU, one compiled program serves any number of them."""

    function: Callable[[Planes, Any], Any]
    setting: Any
    grid: Grid

    def __call__(self, centred: Any, taps: Any, xp: Any) -> Any:
        if xp is np and jax.default_backend() == "cpu":
            rows = [_compiled_row(self, *row) for row in zip(centred, taps, strict=True)]
            return jax.tree.map(lambda *leaves: np.array(leaves), *rows)
        return _compiled_batch(self, centred, taps)

    def row(self, centred: Array, taps: Array) -> Any:
        return self.function(Planes.of(centred, taps, self.grid), self.setting)

    def batch(self, centred: Array, taps: Array) -> Any:
        """A CPU takes the channels one by one, so that each stops when it is done, and LAPACK is never batched."""
        together = None if jax.default_backend() == "cpu" else len(centred)
        return jax.lax.map(lambda row: self.row(*row), (centred, taps), batch_size=together)


_compiled_row, _compiled_batch = quick_jit(Fit.row, static_argnums=0), jax.jit(Fit.batch, static_argnums=0)
