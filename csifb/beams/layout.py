"""The order in which coefficients are coded, and the neighbours that each one's context is made from.

A coefficient's coordinates are (layer, polarisation, column beam, row beam, delay), with the strongest beam and delay
at zero. Everything here follows from the sizes, in whole numbers, so one prior serves every panel and rank.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from csifb.channels.grid import Panel

ONE = 256
"""The context model's inputs and outputs are whole numbers of 1/256."""

# A move adds these to the coordinates, cyclically but for the layer. None sets a coordinate to zero.
Move = tuple[int | None, ...]


def _move(layer: int = 0, pol: int = 0, column: int | None = 0, row: int | None = 0, delay: int | None = 0) -> Move:
    return layer, pol, column, row, delay


_OTHER_DELAYS = [_move(delay=-1), _move(delay=1), _move(delay=None)]
_OTHER_BEAMS = [_move(column=-1), _move(column=1), _move(column=None)]
_PEAKS = [_move(column=None), _move(delay=None), _move(column=None, delay=None)]
LINKS = (
    *((link, [*_OTHER_DELAYS, _move(pol=1)]) for link in _OTHER_BEAMS),
    *((link, [*_OTHER_BEAMS, _move(pol=1)]) for link in _OTHER_DELAYS),
    (_move(row=None), [*_PEAKS, _move(pol=1, column=None, delay=None)]),
    (_move(pol=1), [*_PEAKS, _move(column=-1)]),
    (_move(layer=-1), [*_PEAKS, _move(column=-1)]),
)
"""The neighbours that predict a coefficient, each with four moves to pairs that show how the two are correlated."""
_CROSS = [(-1, 0), (1, 0), (0, -1), (0, 1)]
GROUPS = (
    [_move(delay=delay) for delay in (-3, -2, 2, 3)],
    [_move(delay=delay) for delay in (-5, -4, 4, 5)],
    [_move(column=column) for column in (-3, -2, 2, 3)],
    [_move(column=column, delay=delay) for column in (-1, 1) for delay in (-1, 1)],
    [_move(pol=1, column=column, delay=delay) for column, delay in _CROSS],
    [_move(layer=-1, column=column, delay=delay) for column, delay in _CROSS],
    [_move(layer=-1, pol=1), _move(layer=-2), _move(layer=-2, pol=1), _move(layer=1)],
)
"""Further neighbours, of which only each group's energy is used."""


class Layout(NamedTuple):
    """Tables with a row for each coded coefficient, in order. An unknown neighbour's index is the count of rows."""

    positions: Any
    """(count,): the index in the flattened (layer, port, subband) coefficients."""
    known: Any
    """(count, neighbour): the rows of the neighbours that come earlier."""
    around: Any
    """(count, neighbour): the rows of all the neighbours."""
    place: Any
    """(count, feature): what the context model is told of the coordinates and sizes."""
    anchor: Any
    """(count,): whether it is its layer's first, whose phase is free."""


def coded_count(panel: Panel, subbands: int, rank: int, bits: int) -> int:
    """How many coefficients a report covers: 128, 192, 256, 384 and so on, as the budget and the panel grow."""
    wanted = (80 + 3 * bits // 2) * math.isqrt(2 * max(panel.ports, 32)) // 8
    rung = next(rung for power in range(6, 20) for rung in (2 << power, 3 << power) if rung >= wanted)
    return min(rung, 4096, rank * panel.ports * subbands)


def weakness(panel: Panel, subbands: int, rank: int) -> np.ndarray:
    """(layer, port, subband) whole numbers, about in inverse proportion to a coefficient's usual energy."""
    layer, pol, column, row, delay = _coordinates(panel, subbands, rank)
    wide = max(panel.columns, 8)
    beam = (wide + 8 * abs(column)) ** 2 * (2 + 3 * abs(row)) ** 2 * (4 + (pol != layer % panel.polarisations))
    return (beam * np.where(delay == 0, 2, 3 + 2 * abs(delay))).reshape(rank, panel.ports, subbands)


@lru_cache(maxsize=64)
def layout_of(panel: Panel, subbands: int, rank: int, count: int) -> Layout:
    positions = np.argsort(weakness(panel, subbands, rank), axis=None, kind="stable")[:count].astype(np.int32)
    shape, rows = _shape(panel, subbands, rank), np.arange(count, dtype=np.int32)
    row_of = np.full(math.prod(shape), count, np.int32)
    row_of[positions] = rows
    start = np.stack(np.unravel_index(positions, shape))

    def moved(at: np.ndarray, move: Move) -> np.ndarray:
        steps = zip(at[1:], move[1:], shape[1:], strict=True)
        return np.stack([at[0] + move[0], *(0 * x if by is None else (x + by) % size for x, by, size in steps)])

    def row_at(at: np.ndarray) -> np.ndarray:
        found = row_of[np.ravel_multi_index(tuple(at), shape, mode="clip")]
        return np.where((at[0] >= 0) & (at[0] < rank) & (found != rows), found, count)

    links = np.stack([row_at(moved(start, link)) for link, _ in LINKS])
    here = np.array([[row_at(moved(start, sides[k])) for _, sides in LINKS] for k in range(4)])
    there = np.array([[row_at(moved(moved(start, sides[k]), link)) for link, sides in LINKS] for k in range(4)])
    groups = np.array([[row_at(moved(start, group[k])) for group in GROUPS] for k in range(4)])

    def neighbours(before: np.ndarray | int) -> np.ndarray:
        pairs = np.where((np.maximum(here, there) < before) & (links < before), [here, there], count)
        table = np.concatenate([links, pairs.reshape(-1, count), groups.reshape(-1, count)])
        return np.ascontiguousarray(np.where(table < before, table, count).T, np.int32)

    anchor = np.isin(rows, np.unique(start[0], return_index=True)[1])
    place = _place(panel, subbands, rank, positions, np.concatenate([links < rows, anchor[None]]))
    return Layout(positions, neighbours(rows), neighbours(count), place, anchor)


def _place(panel: Panel, subbands: int, rank: int, positions: np.ndarray, flags: np.ndarray) -> np.ndarray:
    layer, pol, column, row, delay = (axis[positions] for axis in _coordinates(panel, subbands, rank))
    kinds = [np.clip(axis, -most, most) == np.arange(-most, most + 1)[:, None] for axis, most in
             ((column, 4), (row, 1), (delay, 4))]  # fmt: skip
    marks = np.concatenate([*kinds, layer == np.arange(4)[:, None], [pol != layer % panel.polarisations], flags])
    rows, sizes = np.arange(len(positions)), np.array([*panel, subbands, rank]) - 1
    counts = [rows[::-1], abs(column), abs(row), abs(delay), rows, *sizes]
    logarithms = [_bit_length((1 + np.broadcast_to(count, len(positions))) ** 4) - 1 for count in counts]
    return np.ascontiguousarray(np.concatenate([marks * ONE, np.array(logarithms) * ONE // 16]).T, np.int32)


def _bit_length(numbers: np.ndarray) -> np.ndarray:
    return (numbers[:, None] >> np.arange(63) > 0).sum(axis=1)


def _shape(panel: Panel, subbands: int, rank: int) -> tuple[int, ...]:
    return rank, panel.polarisations, panel.columns, panel.rows, subbands


def _coordinates(panel: Panel, subbands: int, rank: int) -> list[np.ndarray]:
    """Those of every coefficient, flattened, with the upper half of each beam and delay axis as negative."""
    shape = _shape(panel, subbands, rank)
    layer, pol, *cyclic = np.indices(shape, np.int64).reshape(5, -1)
    return [layer, pol, *((x + size // 2) % size - size // 2 for x, size in zip(cyclic, shape[2:], strict=True))]
