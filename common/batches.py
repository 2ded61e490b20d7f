"""Feeding arrays to jitted functions in batches of one shape."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from chanlab_common.errors import require
from chanlab_common.memory import empty

Progress = Callable[[int, int], None]
"""Called with the work done and the total."""


def no_progress(done: int, total: int) -> None:
    """The default `Progress`, which shows nothing."""


def workers() -> int:
    """How many threads to give independent work: the cores that this process may use, up to 8."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def steps_per_epoch(examples: int, batch_size: int) -> int:
    return -(-examples // batch_size)


def shuffled_indices(examples: int, batch_size: int, seed: int) -> Callable[[int], np.ndarray]:
    """A function from a step to its examples, so that a resumed run sees the batches that it would have.

    Each epoch is a fresh permutation. Its last batch is filled from the epoch's start, to keep one shape.
    """
    per_epoch = steps_per_epoch(examples, batch_size)

    @lru_cache(maxsize=1)
    def epoch_order(epoch: int) -> np.ndarray:
        return np.resize(np.random.default_rng([seed, epoch]).permutation(examples), (per_epoch, batch_size))

    return lambda step: epoch_order(step // per_epoch)[step % per_epoch]


def shuffled_batches(examples: np.ndarray, batch_size: int, seed: int = 0) -> Callable[[int], np.ndarray]:
    """A function from a step to its rows of an array; see `shuffled_indices`."""
    indices = shuffled_indices(len(examples), batch_size, seed)
    return lambda step: examples[indices(step)]


def map_chunks(
    function: Callable[..., Any], *batches: Any, size: int, exact: bool = False, progress: Progress = no_progress
) -> Any:
    """`map_blocks` for a jitted function: the last chunk is padded to the others' shape, so it compiles once.

    Few rows get a smaller chunk, unless `exact`.
    """
    rows = len(jax.tree.leaves(batches)[0])
    size = size if exact else min(size, 1 << (rows - 1).bit_length())

    def padded(*chunk: Any) -> Any:
        real = len(jax.tree.leaves(chunk)[0])
        if real < size:
            chunk = jax.tree.map(lambda part: part[np.minimum(np.arange(size), real - 1)], chunk)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:real], function(*chunk))

    return map_blocks(padded, *batches, size=size, progress=progress)


def map_blocks(function: Callable[..., Any], *batches: Any, size: int, progress: Progress = no_progress) -> Any:
    """Apply a function to at most `size` rows at a time, and join the NumPy arrays that it returns.

    `batches` are arrays, or pytrees of them, with the same number of rows. Blocks run on threads, which fills a
    CPU's cores better than splitting each small operation does.
    """
    rows = len(jax.tree.leaves(batches)[0])
    require(rows, "there are no samples")

    def run(start: int) -> Any:
        return function(*jax.tree.map(lambda array: array[start : start + size], batches))

    if rows <= size:
        result = jax.tree.map(np.array, run(0))
        progress(rows, rows)
        return result
    starts = range(0, rows, size)
    with ExitStack() as cleanup:
        cleanup.enter_context(threadpool_limits(1, "blas"))  # BLAS's own threads would fight ours for the cores
        pool = ThreadPoolExecutor(workers())
        cleanup.callback(pool.shutdown, cancel_futures=True)  # Ctrl-C must not wait for the queue
        for start, result in zip(starts, pool.map(run, starts), strict=True):
            if start == 0:
                joined = jax.tree.map(lambda leaf: empty((rows, *leaf.shape[1:]), leaf.dtype), result)
            for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
                whole[start : start + size] = part
            progress(min(start + size, rows), rows)
    return joined
