"""The report of a response on any panel and band: paths in order of delay, under tables that adapt as it is read.

It pays for the timing offset once, and then for each gap in delay by its size. The scale is not sent.
"""

from functools import cache
from itertools import pairwise
from math import log2
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.arithmetic import (
    NO_SYMBOL,
    SLACK_BITS,
    Unpacker,
    cumulative,
    frequencies,
    pack,
    tabled_share,
    uniform_share,
)
from csifb.paths.frames import frame_count
from csifb.paths.planes import gain_count, periods
from csifb.paths.report import LEVELS, MAX_PATHS, RING_EDGES, TWICE_MIDDLE, Report, Syntax, tabled_bits

BUCKET_EDGES = np.array([0, 1, 2, *(2**power + 1 for power in range(1, 18))])
"""A distance in cells is sent as its bucket, and its place in that."""
ZERO = 0.7


class FrequencySyntax(Syntax):
    steps = 1024

    @property
    def zero_below(self) -> float:
        return ZERO if gain_count(self.grid) > 1 else 0.0

    @property
    def limit(self) -> int:
        most = min(MAX_PATHS, int(np.prod(periods(self.grid))))
        return max(1, min(self.bits // (10 + min(gain_count(self.grid), 16)), most))

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        spans = np.array(periods(self.grid))
        spans *= spans > 1
        return np.maximum(1, 2 * spans), spans, np.zeros_like(spans)

    def step_size(self, step: Any) -> Any:
        return 2 ** (2 - step.astype(np.float32) / 64)

    def order(self, cell: Array, used: Array) -> Array:
        """Delays wrap, so the first path is the one after the longest gap."""
        count, index, cells = jnp.maximum(used.sum(), 1), np.arange(len(used)), self.cells[0][-1]
        order = jnp.argsort(jnp.where(used, cell[:, -1], cells))
        delay = cell[order, -1]
        first = jnp.argmax(jnp.where(used, (delay - delay[(index - 1) % count]) % cells, -1))
        return order[jnp.where(used, (index + first) % count, index)]

    def spare_bits(self, report: Report) -> Array:
        # The slack grows with the length, as does the rounding of a float32 sum.
        spare = self.bits * (1 - 1e-4) - SLACK_BITS - log2((self.limit + 1) * frame_count(self.grid))
        for cells, context, bucket, _ in self._place_symbols(report.cell):
            spare -= tabled_bits(bucket_table(cells) / np.diff(bucket_edges(cells)), context, bucket, report.n_paths)
        return spare

    def level_bits(self, report: Report) -> Array:
        return tabled_bits(level_table(self.zero_level), _level_contexts(report.level), report.level, report.n_paths)

    @property
    def zero_level(self):
        return gain_count(self.grid) > 1

    def write(self, reports: Report) -> np.ndarray:
        counts, places = reports.n_paths[:, None], []
        for cells, context, bucket, rest in self._place_symbols(reports.cell, np):
            places += [tabled_share(bucket_table(cells), context, bucket)]
            places += [uniform_share(rest, np.diff(bucket_edges(cells))[bucket])]
        levels = tabled_share(level_table(self.zero_level), _level_contexts(reports.level, np), reports.level)
        body = np.concatenate([np.stack(places, axis=2), levels, self.fine_shares(reports)], axis=2)
        body[np.arange(body.shape[1]) >= counts] = NO_SYMBOL
        head = [uniform_share(counts, self.limit + 1), uniform_share(reports.frame[:, None], frame_count(self.grid))]
        return pack(np.hstack([*head, body[:, : counts.max()].reshape(len(body), -1, 3)]), self.bits)

    def parse(self, rows: np.ndarray) -> Report:
        reader, counts = Unpacker(rows), self.cells[0].tolist()
        count, frame = reader.uniform(self.limit + 1), reader.uniform(frame_count(self.grid))
        level_starts = cumulative(level_table(self.zero_level))
        bucket_starts = [cumulative(bucket_table(cells)) for cells in counts]
        cell, level, fine = self.empty_paths(len(rows))
        bucket_sums, level_sums = np.zeros_like(cell[:, 0]), np.zeros_like(level[:, 0])
        for index in range(count.max()):
            present = index < count
            for axis, cells in enumerate(counts):
                bucket = reader.tabled(bucket_starts[axis][_bucket_context(bucket_sums[:, axis], index, np)], present)
                distance = BUCKET_EDGES[bucket] + reader.uniform(np.diff(bucket_edges(cells))[bucket], present)
                bucket_sums[:, axis] += bucket * (index > 0)
                move = distance if axis == len(counts) - 1 else (distance + 1) // 2 * (2 * (distance % 2) - 1)
                cell[:, index, axis] = (move + cell[:, max(index - 1, 0), axis]) % cells
            for gain in range(level.shape[-1]):
                context = _level_context(level[:, index], level_sums, np.array(index), np)[:, gain]
                level[:, index, gain] = reader.tabled(level_starts[context], present)
            level_sums += level[:, index]
            fine[:, index] = self.read_fine(reader, level[:, index], present)
        return Report(count, np.zeros_like(count), np.zeros_like(count), frame, cell, level, fine)

    def _place_symbols(self, cell: Any, xp: Any = jnp) -> list[tuple[int, Any, Any, Any]]:
        """For each axis: its number of cells, and each path's context, bucket, and place in the bucket."""
        index, symbols = np.arange(cell.shape[-2]), []
        moves = cell - xp.where(index[:, None] > 0, xp.roll(cell, 1, axis=-2), 0)
        for axis, cells in enumerate(self.cells[0].tolist()):
            distance = moves[..., axis] % cells
            if axis < cell.shape[-1] - 1:  # An angle moves either way: 0, 1, -1, 2, ...
                distance = xp.where(distance > 0, xp.minimum(2 * distance - 1, 2 * (cells - distance)), 0)
            bucket = xp.sum(distance[..., None] >= bucket_edges(cells)[1:], axis=-1)
            context = _bucket_context(_sum_before(bucket * (index > 0), -1, xp), index, xp)
            symbols.append((cells, context, bucket, distance - xp.asarray(BUCKET_EDGES)[bucket]))
        return symbols


def _sum_before(values: Any, axis: int, xp: Any) -> Any:
    return xp.cumsum(values, axis=axis) - values


def _bucket_context(earlier: Any, index: Any, xp: Any) -> Any:
    """0 for the first path; then 1 more than the rounded mean of the earlier buckets and of one bucket 2."""
    return xp.where(index > 0, 1 + (2 * (earlier + 2) + index) // (2 * xp.maximum(index, 1)), 0)


def _level_contexts(level: Any, xp: Any = jnp) -> Any:
    return _level_context(level, _sum_before(level, -2, xp), np.arange(level.shape[-2])[:, None], xp)


def _level_context(level: Any, earlier: Any, index: np.ndarray, xp: Any) -> Any:
    """The contexts of path `index`'s (..., gain) levels, given each gain's sum of levels over the earlier paths.

    A level is expected to be as in the earlier paths, and then as far above that as this path's earlier gains were.
    """
    gain = np.arange(level.shape[-1])
    mean = 16 * xp.sum(earlier, axis=-1, keepdims=True) // len(gain)
    usual = mean // np.maximum(index, 1) + (16 * earlier - mean) // (index + 2)
    expected = usual + _sum_before(16 * level - usual, -1, xp) // np.maximum(gain + 2 * (index > 0), 1)
    trust = np.where(index > 0, 1 + (gain > 1), np.minimum(gain, 1))
    return trust * 4 * LEVELS + xp.clip(expected // 4, 0, 4 * LEVELS - 5)


def bucket_edges(cells: int) -> np.ndarray:
    return np.append(BUCKET_EDGES[cells > BUCKET_EDGES], cells)


@cache
def bucket_table(cells: int) -> np.ndarray:
    """(context, bucket) frequencies: uniform over cells for the first path, then falling off as a power."""
    edges = bucket_edges(cells).tolist()
    rows = [_lomax(edges, 2 * (low + high), 2) for low, high in pairwise(BUCKET_EDGES.tolist())]
    return frequencies(np.array([np.diff(edges), *rows]))


@cache
def level_table(with_zero: bool) -> np.ndarray:
    """(context, level) frequencies, for Gaussian gains whose variance is known only roughly."""
    edges = [0, 32 * with_zero, *(16 * (2 * ring - 1) ** 2 for ring in RING_EDGES[2:].tolist())]
    rows = [[with_zero, *(2**20 // (level + 2) ** 2 for level in range(1, LEVELS))]] * 4 * LEVELS
    middles = np.convolve(np.repeat(TWICE_MIDDLE, 4), np.ones(4, int))[3:].tolist()
    for power in (2, 4):
        rows += [_lomax(edges, power * (middle**2 + 24), power) for middle in middles]
    return frequencies(np.array(rows))


def _lomax(edges: list[int], scale: int, power: int) -> list[int]:
    """Whole weights between edges, under the law P(X > x) = (1 + x / scale)^-power."""
    above = [2**40 * scale**power // (scale + edge) ** power for edge in edges]
    return [low - high for low, high in pairwise(above)]
