"""The symbols of a path report: what they are, their lengths, and how they are written and parsed.

All is whole numbers, so a report parses the same on any machine. docs/formats.md specifies it.
"""

import json
from functools import cache
from importlib.resources import files
from math import isqrt, log2
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.arithmetic import SLACK_BITS, TABLE_TOTAL, Unpacker, cumulative, from_bits, pack, to_bits

STEPS, SECTORS, CELLS, CLASSES = 128, 32, 36, 28
MAX_PATHS, BITS_A_PATH = 256, 15

RING_EDGES = np.array([1, 2, 3, *(isqrt(2**power) for power in range(4, CLASSES + 2))])
"""Class c holds the gains whose magnitude, in steps, rounds to at least RING_EDGES[c]: about half an octave."""
GAP_EDGES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48])
TABLE_SHAPES = {
    "top": (STEPS // 4, CLASSES),
    "anchor": (1, CELLS),
    "gap": (len(GAP_EDGES) + 1, SECTORS),
    "offset": (4, CELLS),
    "level": (3 * CLASSES, CLASSES),
}


class Layout(NamedTuple):
    """The channel's size, and the tone count of its delay kernel."""

    antennas: int
    taps: int
    tones: int

    def limit(self, bits: int) -> int:
        """The most paths in a report of this length."""
        return max(1, min(bits // BITS_A_PATH, MAX_PATHS, self.antennas * self.taps // 2))

    def spare_bits(self, bits: int) -> float:
        """What is left of a report after its count and its step."""
        return bits - SLACK_BITS - log2((self.limit(bits) + 1) * STEPS)

    @property
    def radices(self) -> np.ndarray:
        """(class, 4): how many rings, phases, angles in a sector and delays in a cell each class tells apart.

        With m the class's middle magnitude in steps, phases are one step apart and positions 0.55 / m bins
        apart, so that each of the four adds the same error.
        """
        twice_middle = RING_EDGES[:-1] + RING_EDGES[1:] - 1
        angles = (10 * twice_middle * self.antennas + 11 * SECTORS // 2) // (11 * SECTORS)
        delays = (10 * twice_middle * (self.taps + 4) + 11 * CELLS // 2) // (11 * CELLS)
        return np.maximum(1, np.stack([np.diff(RING_EDGES), (22 * twice_middle + 3) // 7, angles, delays], axis=1))


class Report(NamedTuple):
    """A quantised set of paths, in order of sector. The last four fields have a path axis."""

    n_paths: Any
    step: Any
    anchor: Any
    sector: Any
    cell: Any
    level: Any
    """Each gain's class."""
    fine: Any
    """(path, 4): ring, phase, angle and delay, each below its entry in `Layout.radices`."""


@cache
def code_tables() -> dict[str, np.ndarray]:
    """The frequencies of format version 1, by (context, symbol)."""
    stored = json.loads(files("csifb.paths").joinpath("tables.json").read_text(encoding="utf-8"))
    return {name: np.array(rows) for name, rows in stored.items()}


def place_symbols(report: Report, xp: Any = jnp) -> dict[str, tuple[Any, Any]]:
    """The (context, symbol) pairs that say where paths are. They do not depend on the step."""
    count, anchor = report.n_paths[..., None], report.anchor[..., None]
    index = xp.arange(report.sector.shape[-1])
    last_sector = xp.where(index > 0, xp.roll(report.sector, 1, axis=-1), 0)
    gap = (report.sector - last_sector) % SECTORS
    near = (index > 0) & (gap <= 1)
    origin = xp.where(near, xp.roll(report.cell, 1, axis=-1), anchor)
    room = _room(last_sector, xp.maximum(count - index, 0))
    return {
        "anchor": (xp.zeros_like(anchor), anchor),
        "gap": (xp.sum(room[..., None] >= GAP_EDGES, axis=-1), gap),
        "offset": (_offset_context(anchor, near), (report.cell - origin) % CELLS),
    }


def level_symbols(report: Report, xp: Any = jnp) -> dict[str, tuple[Any, Any]]:
    """The (context, symbol) pairs that say how strong paths are. Padding has class 0."""
    top = report.level.max(axis=-1, keepdims=True)
    context = xp.broadcast_to(_level_context(top, report.n_paths[..., None]), report.level.shape)
    return {"top": (report.step[..., None] // 4, top), "level": (context, report.level)}


def _room(last_sector: Any, paths_left: Any) -> Any:
    """Four times the gap that evenly spread paths would leave."""
    return 4 * (SECTORS - last_sector) // (paths_left + 1)


def _offset_context(anchor: Any, near: Any) -> Any:
    return 2 * (anchor > 5) + near


def _level_context(top: Any, count: Any) -> Any:
    return 3 * top + (count > 8) + (count > 24)


def tabled_bits(symbols: dict[str, tuple[Array, Array]], count: Array) -> Array:
    """The ideal length of one report's tabled symbols."""
    total = jnp.zeros(())
    for name, (context, symbol) in symbols.items():
        lengths = jnp.asarray(np.log2(TABLE_TOTAL / code_tables()[name]), jnp.float32)
        total += jnp.sum(lengths[context, symbol], where=jnp.arange(len(symbol)) < count)
    return total


def fine_bits(report: Report, layout: Layout) -> Array:
    """The length of one report's fine symbols."""
    fine = jnp.asarray(np.log2(layout.radices).sum(axis=1), jnp.float32)[report.level]
    return jnp.sum(fine, where=jnp.arange(len(fine)) < report.n_paths)


def write_reports(reports: Report, layout: Layout, bits: int) -> np.ndarray:
    """A batch of reports as (report, bit)."""
    symbols = place_symbols(reports, np) | level_symbols(reports, np)

    def tabled(name: str) -> np.ndarray:
        table, at = code_tables()[name], symbols[name]
        return np.stack(np.broadcast_arrays(cumulative(table)[at], table[at], TABLE_TOTAL), axis=-1)

    def uniform(symbol: np.ndarray, total: Any) -> np.ndarray:
        return np.stack(np.broadcast_arrays(symbol, 1, total), axis=-1)

    counts = reports.n_paths
    head = [
        uniform(counts[:, None], layout.limit(bits) + 1),
        uniform(reports.step[:, None], STEPS),
        tabled("top"),
        tabled("anchor"),
    ]
    coarse = np.stack([tabled("gap"), tabled("offset"), tabled("level")], axis=2)
    radices = layout.radices[reports.level]
    # The fine symbols go in pairs, which saves steps of the coder.
    pairs = uniform(
        reports.fine[..., ::2] * radices[..., 1::2] + reports.fine[..., 1::2], radices[..., ::2] * radices[..., 1::2]
    )
    body = np.concatenate([coarse, pairs], axis=2)
    rows = np.concatenate([*head, body.reshape(len(body), -1, 3)], axis=1)
    lengths = np.where(counts > 0, len(head) + body.shape[2] * counts, 1)
    return to_bits(
        [pack(zip(*row[:length].T.tolist(), strict=True), bits) for row, length in zip(rows, lengths, strict=True)],
        bits,
    )


def parse_reports(rows: np.ndarray, layout: Layout, bits: int) -> Report:
    """The inverse of `write_reports`. Raises `InputError` on bits that are no report."""
    starts = {name: cumulative(table).tolist() for name, table in code_tables().items()}
    gap_starts = [starts["gap"][context] for context in np.searchsorted(GAP_EDGES, range(2 * SECTORS + 1), "right")]
    radices, limit = layout.radices.tolist(), layout.limit(bits)
    heads, bodies = np.zeros((len(rows), 3), np.int32), np.zeros((len(rows), limit * 7), np.int32)
    for number, packed in enumerate(from_bits(rows)):
        reader = Unpacker(packed, bits)
        if not (count := reader.uniform(limit + 1)):
            continue
        step = reader.uniform(STEPS)
        level_starts = starts["level"][_level_context(reader.tabled(starts["top"][step // 4]), count)]
        anchor = reader.tabled(starts["anchor"][0])
        sector, cell, paths = 0, 0, []
        for index in range(count):
            gap = reader.tabled(gap_starts[_room(sector, count - index)])
            sector, near = (sector + gap) % SECTORS, index > 0 and gap <= 1
            cell = ((cell if near else anchor) + reader.tabled(starts["offset"][_offset_context(anchor, near)])) % CELLS
            level = reader.tabled(level_starts)
            rings, phases, angles, delays = radices[level]
            gain, place = reader.uniform(rings * phases), reader.uniform(angles * delays)
            paths += (sector, cell, level, gain // phases, gain % phases, place // delays, place % delays)
        heads[number], bodies[number, : len(paths)] = (count, step, anchor), paths
    fields = bodies.reshape(len(rows), limit, 7)
    return Report(
        heads[:, 0], heads[:, 1], heads[:, 2], fields[..., 0], fields[..., 1], fields[..., 2], fields[..., 3:]
    )
