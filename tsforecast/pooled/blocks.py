"""Logs as blocks of one shape, so that one compiled program serves them all."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jax
import numpy as np

BLOCK = 256
LONG_JOB = 100_000
"""Optimising a block's many small operations halves their time, which repays its cost from about this many rows."""
# These compile a block five times sooner, and later versions of XLA no longer have them.
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ <= (0, 10, 2) else {}


def blocks_of(rows: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each block, with the number of its rows that are not padding."""
    for start in range(0, len(rows), BLOCK):
        part = rows[start : start + BLOCK]
        yield np.pad(part, ((0, BLOCK - len(part)), (0, 0)), constant_values=np.nan), len(part)


def block_jit(function: Callable[..., Any], rows: int) -> Callable[..., Any]:
    """`jax.jit`, for a function of a block that will be given this many rows in all."""
    return _jitted(function, int(rows > LONG_JOB))


@cache
def _jitted(function: Callable[..., Any], level: int) -> Callable[..., Any]:
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": level, **_OLDER_EMITTERS})
