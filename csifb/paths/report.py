"""What the two kinds of path report share: their whole numbers, and how finely those tell paths apart.

All is whole numbers, so a report parses the same on any machine. docs/path-format.md specifies it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.arithmetic import NO_SYMBOL, TABLE_TOTAL, pack, uniform_share
from csifb.channels import Grid
from csifb.paths.planes import gain_count, periods

MAX_PATHS, LEVELS = 256, 29
RING_EDGES = np.array([0, 1, 2, 3, *(isqrt(2**power) for power in range(4, LEVELS + 1))], np.int32)
"""Level c holds the gains whose magnitude, in steps, rounds to at least RING_EDGES[c]: about half an octave."""
TWICE_MIDDLE = RING_EDGES[:-1] + RING_EDGES[1:] - 1
RINGS, PHASES = np.diff(RING_EDGES), np.maximum(1, (22 * TWICE_MIDDLE + 3) // 7)
"""How many magnitudes and phases each level tells apart: both are one step apart."""


class Report(NamedTuple):
    """A quantised set of paths. Fields that a kind of report does not send are 0 once parsed."""

    n_paths: Any
    step: Any
    anchor: Any
    """The delay cell of the strongest path."""
    frame: Any
    """See `csifb.paths.frames`."""
    cell: Any
    """(path, axis): each coarse position."""
    level: Any
    """(path, gain): each coarse magnitude."""
    fine: Any
    """(path, symbol): each gain's ring, each gain's phase, and each axis' place in its cell."""


@dataclass(frozen=True)
class Syntax(ABC):
    """A kind of report, for one grid and length: its cells and steps, what its symbols cost, and their bits."""

    grid: Grid
    bits: int

    steps: ClassVar[int]
    """How many sizes of step there are, a power of two."""

    @property
    @abstractmethod
    def least_bits(self) -> int:
        """The length of the shortest report that is of any use."""

    @property
    @abstractmethod
    def limit(self) -> int:
        """The most paths."""

    @property
    @abstractmethod
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each axis: the number of cells, the bins that they span, and where the first one starts."""

    @property
    @abstractmethod
    def zero_below(self) -> float:
        """The magnitude, in steps, under which a gain is sent as zero."""

    @abstractmethod
    def step_size(self, step: Any) -> Any:
        """For a channel that peaks at 1/2."""

    @abstractmethod
    def order(self, cell: Array, used: Array) -> Array:
        """The order in which one report's paths are sent, with the padding last."""

    @abstractmethod
    def spare_bits(self, report: Report) -> Array:
        """What is left of one report after the symbols that do not depend on the step."""

    @abstractmethod
    def level_bits(self, report: Report) -> Array:
        """The ideal length of one report's levels."""

    @abstractmethod
    def write(self, reports: Report) -> np.ndarray:
        """A batch of reports as (report, bit)."""

    @abstractmethod
    def parse(self, rows: np.ndarray) -> Report:
        """The inverse of `write`. Raises `InputError` on bits that are no report."""

    @cached_property
    def _cell_ratio(self) -> np.ndarray:
        """Each cell's width in lowest terms, so that products stay within 32 bits."""
        counts, spans, _ = self.cells
        return ([spans, counts] // np.gcd(spans, counts)).astype(np.int32)

    def radices(self, level: Any, xp: Any = jnp) -> Any:
        """(..., gain) levels to the (..., symbol) number of values of each fine symbol.

        With m about the norm of a path's gains in steps, its places are 0.55 / m bins apart, so that each adds the
        same error as the real or imaginary part of a gain.
        """
        return xp.asarray(self._lone_radices)[level[..., 0]] if level.shape[-1] == 1 else self._radices(level, xp)

    @cached_property
    def _lone_radices(self) -> np.ndarray:
        return self._radices(np.arange(LEVELS)[:, None], np).astype(np.int32)

    def _radices(self, level: Any, xp: Any) -> Any:
        twice = xp.asarray(TWICE_MIDDLE)[level]
        if level.shape[-1] > 1:
            top = twice.max(axis=-1, keepdims=True)
            squares = xp.sum((8 * twice // xp.maximum(top, 1)) ** 2, axis=-1, keepdims=True, dtype=np.int32)
            twice = top * xp.sqrt(squares + 0.5).astype(np.int32) // 8
        spans, counts = self._cell_ratio
        places = xp.maximum(1, (20 * twice * spans + 11 * counts) // (22 * counts))
        return xp.concatenate([xp.asarray(RINGS)[level], xp.asarray(PHASES)[level], places], axis=-1)

    def packed(self, reports: Report, head: list[np.ndarray], coarse: np.ndarray) -> np.ndarray:
        """Reports as bits: the count, the `head` shares, and for each path its `coarse` shares and fine symbols."""
        counts = reports.n_paths[:, None]
        body = np.concatenate([coarse, uniform_share(reports.fine, self.radices(reports.level, np))], axis=2)
        body[np.arange(body.shape[1]) >= counts] = NO_SYMBOL
        shares = np.hstack([uniform_share(counts, self.limit + 1), *head, body.reshape(len(body), -1, 3)])
        return pack(shares[:, (shares[..., 2] > 1).any(axis=0)], self.bits)

    def empty_paths(self, reports: int) -> list[np.ndarray]:
        """Zeros for the cells, levels and fine symbols of a batch."""
        gains, axes = gain_count(self.grid), len(periods(self.grid))
        return [np.zeros((reports, self.limit, width), np.int32) for width in (axes, gains, 2 * gains + axes)]


def tabled_bits(table: np.ndarray, context: Array, symbol: Array, count: Array) -> Array:
    """The ideal length of the first `count` rows of symbols."""
    lengths = jnp.asarray(np.log2(TABLE_TOTAL / table), np.float32)[context, symbol]
    return jnp.sum(lengths.T, where=count > np.arange(len(symbol)))
