"""The report of a response on any panel and band: paths in order of delay, under tables that adapt as it is read.

It pays for the timing offset once, and then for each gap in delay by its size. The scale is not sent.
"""

from functools import cache
from itertools import pairwise
from math import ceil, log2, prod
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.arithmetic import SLACK_BITS, Unpacker, cumulative, frequencies, tabled_share, uniform_share
from csifb.paths.frames import frame_count
from csifb.paths.planes import gain_count, periods
from csifb.paths.report import LEVELS, MAX_PATHS, RING_EDGES, TWICE_MIDDLE, Report, Syntax, tabled_bits

BUCKET_EDGES = np.array([0, 1, 2, *(2**power + 1 for power in range(1, 18))])
"""A distance in cells is sent as its bucket, and its place in that."""
FIRST_BUCKETS = {2: (1, 2), 3: (1, 0, 2)}
"""The bucket expected on each axis before any is known, by the number of axes. Elevations differ little."""
ZERO_BELOW = 0.6
"""Over 1/2, since a zero is cheap."""


class FrequencySyntax(Syntax):
    steps = 512

    @property
    def zero_below(self) -> float:
        return ZERO_BELOW if gain_count(self.grid) > 1 else 0.0

    @property
    def least_bits(self) -> int:
        return ceil(np.log2(self.cells[0]).sum()) + 12 + 3 * gain_count(self.grid) // 2

    @property
    def limit(self) -> int:
        return max(1, min(self.bits // (12 + 2 * gain_count(self.grid)), MAX_PATHS, prod(periods(self.grid))))

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        spans = np.array(periods(self.grid))
        spans *= spans > 1  # one bin has no position
        return np.maximum(1, 2 * spans), spans, np.zeros_like(spans)

    def step_size(self, step: Any) -> Any:
        return 2 ** (2 - step.astype(np.float32) / 32)

    def order(self, cell: Array, used: Array) -> Array:
        """Delays wrap, so the first path is the one after the longest gap."""
        count, index, cells = jnp.maximum(used.sum(), 1), np.arange(len(used)), self.cells[0][-1]
        order = jnp.argsort(jnp.where(used, cell[:, -1], cells))
        delay = cell[order, -1]
        first = jnp.argmax(jnp.where(used, (delay - delay[(index - 1) % count]) % cells, -1))
        return order[jnp.where(used, (index + first) % count, index)]

    def spare_bits(self, report: Report) -> Array:
        # The slack grows with the length, as does the rounding of a float32 sum.
        spare: Any = self.bits * (1 - 1e-4) - SLACK_BITS - log2((self.limit + 1) * frame_count(self.grid))
        for cells, context, bucket, _ in self._place_symbols(report.cell):
            spare -= tabled_bits(bucket_table(cells) / np.diff(bucket_edges(cells)), context, bucket, report.n_paths)
        return spare

    def level_bits(self, report: Report) -> Array:
        return tabled_bits(self._level_table, _level_contexts(report.level), report.level, report.n_paths)

    def write(self, reports: Report) -> np.ndarray:
        places = []
        for cells, context, bucket, rest in self._place_symbols(reports.cell, np):
            places += [tabled_share(bucket_table(cells), context, bucket)]
            places += [uniform_share(rest, np.diff(bucket_edges(cells))[bucket])]
        levels = tabled_share(self._level_table, _level_contexts(reports.level, np), reports.level)
        frame = uniform_share(reports.frame[:, None], frame_count(self.grid))
        return self.packed(reports, [frame], np.concatenate([np.stack(places, axis=2), levels], axis=2))

    def parse(self, rows: np.ndarray) -> Report:
        reader, counts = Unpacker(rows), self.cells[0].tolist()
        count, frame = reader.uniform(self.limit + 1), reader.uniform(frame_count(self.grid))
        level_starts = cumulative(self._level_table)
        bucket_starts = [cumulative(bucket_table(cells)) for cells in counts]
        cell, level, fine = self.empty_paths(len(rows))
        bucket_sums, level_sums = cell[:, 0] + FIRST_BUCKETS[len(counts)], np.zeros_like(level[:, 0])
        for index in range(np.max(count)):
            present = index < count
            for axis, cells in enumerate(counts):
                bucket = reader.tabled(bucket_starts[axis], _bucket_context(bucket_sums[:, axis], index, np), present)
                distance = BUCKET_EDGES[bucket] + reader.uniform(np.diff(bucket_edges(cells))[bucket], present)
                bucket_sums[:, axis] += bucket * (index > 0)
                move = distance if axis == len(counts) - 1 else (distance + 1) // 2 * (2 * (distance % 2) - 1)
                cell[:, index, axis] = (move + cell[:, max(index - 1, 0), axis]) % cells
            for gain in range(level.shape[-1]):
                context = _level_context(level[:, index], level_sums, np.array(index), np)[:, gain]
                level[:, index, gain] = reader.tabled(level_starts, context, present)
            level_sums += level[:, index]
            fine[:, index] = reader.uniforms(self.radices(level[:, index], np), present)
        return Report._make([*np.atleast_1d(count, 0 * count, 0 * count, frame), cell, level, fine])

    @property
    def _level_table(self) -> np.ndarray:
        return level_table(self.zero_below > 0)

    def _place_symbols(self, cell: Any, xp: Any = jnp) -> list[tuple[int, Any, Any, Any]]:
        """For each axis: its number of cells, and each path's context, bucket, and place in the bucket."""
        index, symbols = np.arange(cell.shape[-2]), []
        moves = cell - xp.where(index[:, None] > 0, xp.roll(cell, 1, axis=-2), 0)
        for axis, (cells, first) in enumerate(zip(self.cells[0].tolist(), FIRST_BUCKETS[cell.shape[-1]], strict=True)):
            distance = moves[..., axis] % cells
            if axis < cell.shape[-1] - 1:  # An angle moves either way: 0, 1, -1, 2, ...
                distance = xp.where(distance > 0, xp.minimum(2 * distance - 1, 2 * (cells - distance)), 0)
            bucket = xp.sum(distance[..., None] >= bucket_edges(cells)[1:], axis=-1)
            context = _bucket_context(first + _sum_before(bucket * (index > 0), -1, xp), index, xp)
            symbols.append((cells, context, bucket, distance - xp.asarray(BUCKET_EDGES)[bucket]))
        return symbols


def _sum_before(values: Any, axis: int, xp: Any) -> Any:
    return xp.cumsum(values, axis=axis) - values


def _bucket_context(earlier: Any, index: Any, xp: Any) -> Any:
    """0 for the first path; then 1 more than the rounded mean of the `index` buckets whose sum is `earlier`."""
    return xp.where(index > 0, 1 + (2 * earlier + index) // (2 * np.maximum(index, 1)), 0)


def _level_contexts(level: Any, xp: Any = jnp) -> Any:
    return _level_context(level, _sum_before(level, -2, xp), np.arange(level.shape[-2])[:, None], xp)


def _level_context(level: Any, earlier: Any, index: np.ndarray, xp: Any) -> Any:
    """The contexts of path `index`'s (..., gain) levels, given each gain's sum of levels over the earlier paths.

    A level is expected to be as in the earlier paths, and then as far above that as this path's earlier gains were.
    The context is 1 more than that in quarters of a level, or 0 for the report's first gain.
    """
    gain = np.arange(level.shape[-1])
    mean = 16 * xp.sum(earlier, axis=-1, keepdims=True) // len(gain)
    usual = mean // np.maximum(index, 1) + (16 * earlier - mean) // (index + 3)
    expected = usual + _sum_before(16 * level - usual, -1, xp) // np.maximum(gain + 2 * (index > 0), 1)
    return xp.where(index + gain > 0, 1 + xp.clip(expected // 4, 0, 4 * (LEVELS - 1)), 0)


def bucket_edges(cells: int) -> np.ndarray:
    return np.append(BUCKET_EDGES[cells > BUCKET_EDGES], cells)


@cache
def bucket_table(cells: int) -> np.ndarray:
    """(context, bucket) frequencies: uniform over cells for the first path, then falling off as a power."""
    edges = bucket_edges(cells).tolist()
    rows = [_shares(edges, low + high) for low, high in pairwise(BUCKET_EDGES.tolist())]
    return frequencies(np.array([np.diff(edges), *rows]))


@cache
def level_table(with_zero: bool) -> np.ndarray:
    """(context, level) frequencies, for Gaussian gains whose variance is known only roughly."""
    # Both are squared magnitudes, in 64ths of a squared step.
    edges = [0, 23 * with_zero, *(16 * (2 * ring - 1) ** 2 for ring in RING_EDGES[2:].tolist())]
    middles = np.convolve(np.repeat(TWICE_MIDDLE, 4), np.ones(4, int), "valid").tolist()
    first = [2**20 // (abs(level - 3) + 4) ** 2 * (with_zero or level > 0) for level in range(LEVELS)]
    return frequencies(np.array([first, *(_shares(edges, 3 * middle**2 // 2 + 40) for middle in middles)]))


def _shares(edges: list[int], scale: int) -> list[int]:
    """Whole weights between edges, under P(X > x) = (1 + x / scale)^-2: an exponential law of uncertain mean."""
    above = [2**40 * scale**2 // (scale + edge) ** 2 for edge in edges]
    return [low - high for low, high in pairwise(above)]
