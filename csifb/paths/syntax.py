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

from csifb.bits.arithmetic import (
    NO_SYMBOL,
    SLACK_BITS,
    TABLE_TOTAL,
    Unpacker,
    cumulative,
    pack,
    tabled_share,
    uniform_share,
)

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
    return {
        "anchor": (xp.zeros_like(anchor), anchor),
        "gap": (_gap_context(last_sector, count - index, xp), gap),
        "offset": (_offset_context(anchor, near), (report.cell - origin) % CELLS),
    }


def level_symbols(report: Report, xp: Any = jnp) -> dict[str, tuple[Any, Any]]:
    """The (context, symbol) pairs that say how strong paths are. Padding has class 0."""
    top = report.level.max(axis=-1, keepdims=True)
    context = xp.broadcast_to(_level_context(top, report.n_paths[..., None]), report.level.shape)
    return {"top": (report.step[..., None] // 4, top), "level": (context, report.level)}


def _gap_context(last_sector: Any, paths_left: Any, xp: Any) -> Any:
    """Ranks four times the gap that evenly spread paths would leave."""
    room = 4 * (SECTORS - last_sector) // (xp.maximum(paths_left, 0) + 1)
    return xp.sum(room[..., None] >= GAP_EDGES, axis=-1)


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
    shares = {name: tabled_share(code_tables()[name], *pair) for name, pair in symbols.items()}
    counts = reports.n_paths[:, None]
    head = np.hstack([uniform_share(reports.step[:, None], STEPS), shares["top"], shares["anchor"]])
    coarse = np.stack([shares["gap"], shares["offset"], shares["level"]], axis=2)
    body = np.concatenate([coarse, uniform_share(reports.fine, layout.radices[reports.level])], axis=2)
    head[counts[:, 0] == 0] = body[np.arange(body.shape[1]) >= counts] = NO_SYMBOL
    body = body[:, : counts.max()].reshape(len(body), -1, 3)
    return pack(np.hstack([uniform_share(counts, layout.limit(bits) + 1), head, body]), bits)


def parse_reports(rows: np.ndarray, layout: Layout, bits: int) -> Report:
    """The inverse of `write_reports`. Raises `InputError` on bits that are no report."""
    starts = {name: cumulative(table) for name, table in code_tables().items()}
    reader, radices = Unpacker(rows), layout.radices
    count = reader.uniform(layout.limit(bits) + 1)
    step = reader.uniform(STEPS, count > 0)
    top = reader.tabled(starts["top"][step // 4], count > 0)
    anchor = reader.tabled(starts["anchor"][np.zeros_like(count)], count > 0)
    level_starts = starts["level"][_level_context(top, count)]
    sector = cell = np.zeros_like(count)
    fields = np.zeros((len(rows), layout.limit(bits), 7), np.int32)
    for index in range(count.max()):
        present = index < count
        gap = reader.tabled(starts["gap"][_gap_context(sector, count - index, np)], present)
        sector, near = (sector + gap) % SECTORS, (index > 0) & (gap <= 1)
        offset = reader.tabled(starts["offset"][_offset_context(anchor, near)], present)
        cell = (np.where(near, cell, anchor) + offset) % CELLS
        level = reader.tabled(level_starts, present)
        fine = [reader.uniform(radix, present) for radix in radices[level].T]
        fields[:, index] = np.stack([sector, cell, level, *fine], axis=1)
    return Report(count, step, anchor, fields[..., 0], fields[..., 1], fields[..., 2], fields[..., 3:])
