"""Feeding arrays to jitted functions in batches of one shape."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np

Progress = Callable[[int, int], None]
"""Called with the work done and the total."""


def no_progress(done: int, total: int) -> None:
    """The default `Progress`, which shows nothing."""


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


def map_chunks(
    function: Callable[..., Any],
    *batches: Any,
    size: int,
    exact: bool = False,
    progress: Progress = no_progress,
) -> Any:
    """Apply a batched function to at most `size` rows at a time, and join its results as NumPy arrays.

    `batches` are arrays, or pytrees of them, with the same number of rows. The last chunk is padded to the
    others' shape, so a jitted function compiles once; few rows get a smaller chunk unless `exact`. Chunks run on
    threads, which fills a CPU's cores better than splitting each small operation does.
    """
    rows = len(jax.tree.leaves(batches)[0])
    size = size if exact else min(size, 1 << (rows - 1).bit_length())

    def run(start: int) -> Any:
        real = min(size, rows - start)
        chunk = jax.tree.map(lambda array: array[start : start + real], batches)
        if real < size:
            chunk = jax.tree.map(lambda part: part[np.minimum(np.arange(size), real - 1)], chunk)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:real], function(*chunk))

    leaves, structure = jax.tree.flatten(run(0))
    joined = [np.empty((rows, *leaf.shape[1:]), leaf.dtype) for leaf in leaves]

    def store(start: int) -> None:
        for whole, part in zip(joined, jax.tree.leaves(run(start)) if start else leaves, strict=True):
            whole[start : start + size] = part

    starts = range(0, rows, size)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start, _ in zip(starts, pool.map(store, starts), strict=True):
            progress(min(start + size, rows), rows)
    return jax.tree.unflatten(structure, joined)
