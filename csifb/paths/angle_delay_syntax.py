"""The report of an angle-delay channel: paths in order of angle, under tables fitted to the benchmark's scenarios."""

import json
from functools import cache
from importlib.resources import files
from math import log2
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.arithmetic import NO_SYMBOL, SLACK_BITS, Unpacker, cumulative, tabled_share, uniform_share
from csifb.paths.planes import DELAY_MARGIN
from csifb.paths.report import MAX_PATHS, Report, Syntax, tabled_bits

SECTORS, CELLS, BITS_A_PATH = 32, 36, 15
GAP_EDGES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48])
GAP_RANKS = GAP_EDGES.searchsorted(np.arange(4 * SECTORS + 1), "right").astype(np.int32)


class AngleDelaySyntax(Syntax):
    steps, least_bits, zero_below = 128, 40, 0.0

    @property
    def limit(self) -> int:
        antennas, taps = self.grid.shape
        return max(1, min(self.bits // BITS_A_PATH, MAX_PATHS, antennas * taps // 2))

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        margins = np.array([0, DELAY_MARGIN])
        return np.array([SECTORS, CELLS]), self.grid.shape + 2 * margins, -margins

    def step_size(self, step: Any) -> Any:
        return 2 ** (step.astype(np.float32) / -8)

    def order(self, cell: Array, used: Array) -> Array:
        return jnp.argsort(jnp.where(used, cell[:, 0], SECTORS))

    def spare_bits(self, report: Report) -> Array:
        return self.bits - SLACK_BITS - log2((self.limit + 1) * self.steps) - _bits(place_symbols(report), report)

    def level_bits(self, report: Report) -> Array:
        return _bits(level_symbols(report), report)

    def write(self, reports: Report) -> np.ndarray:
        symbols = place_symbols(reports, np) | level_symbols(reports, np)
        shares = {name: tabled_share(code_tables()[name], *pair) for name, pair in symbols.items()}
        head = np.hstack([uniform_share(reports.step[:, None], self.steps), shares["top"], shares["anchor"]])
        head[reports.n_paths == 0] = NO_SYMBOL
        return self.packed(reports, [head], np.stack([shares["gap"], shares["offset"], shares["level"]], axis=2))

    def parse(self, rows: np.ndarray) -> Report:
        reader, starts = Unpacker(rows), _table_starts()
        count = reader.uniform(self.limit + 1)
        step = reader.uniform(self.steps, count > 0)
        top = reader.tabled(starts["top"], step // 4, count > 0)
        anchor = reader.tabled(starts["anchor"], 0 * count, count > 0)
        sector, cell, level_context = 0, 0, _level_context(top, count)
        cells, levels, fine = self.empty_paths(len(rows))
        for index in range(np.max(count)):
            present = index < count
            gap = reader.tabled(starts["gap"], _gap_context(sector, count - index, np), present)
            sector, near = (sector + gap) % SECTORS, (index > 0) & (gap <= 1)
            offset = reader.tabled(starts["offset"], _offset_context(anchor, near), present)
            cell = (anchor + near * (cell - anchor) + offset) % CELLS
            cells[:, index, 0], cells[:, index, 1] = sector, cell
            levels[:, index, 0] = 1 + reader.tabled(starts["level"], level_context, present)
            fine[:, index] = reader.uniforms(self.radices(levels[:, index], np), present)
        return Report._make([*np.atleast_1d(count, step, anchor, 0 * count), cells, levels, fine])


@cache
def code_tables() -> dict[str, np.ndarray]:
    """The frequencies, by (context, symbol)."""
    stored = json.loads(files("csifb.paths").joinpath("tables.json").read_text(encoding="utf-8"))
    return {name: np.array(rows) for name, rows in stored.items()}


@cache
def _table_starts() -> dict[str, np.ndarray]:
    return {name: cumulative(table) for name, table in code_tables().items()}


def place_symbols(report: Report, xp: Any = jnp) -> dict[str, tuple[Any, Any]]:
    """The (context, symbol) pairs that say where paths are. They do not depend on the step."""
    count, anchor = report.n_paths[..., None], report.anchor[..., None]
    sector, cell = report.cell[..., 0], report.cell[..., 1]
    index = np.arange(sector.shape[-1])
    last_sector = xp.where(index > 0, xp.roll(sector, 1, axis=-1), 0)
    gap = (sector - last_sector) % SECTORS
    near = (index > 0) & (gap <= 1)
    origin = xp.where(near, xp.roll(cell, 1, axis=-1), anchor)
    return {
        "anchor": (xp.zeros_like(anchor), anchor),
        "gap": (_gap_context(last_sector, count - index, xp), gap),
        "offset": (_offset_context(anchor, near), (cell - origin) % CELLS),
    }


def level_symbols(report: Report, xp: Any = jnp) -> dict[str, tuple[Any, Any]]:
    """The (context, symbol) pairs that say how strong paths are. No gain is zero, so symbol 0 is level 1."""
    symbol = xp.maximum(report.level[..., 0] - 1, 0)
    top = symbol.max(axis=-1, keepdims=True)
    context = xp.broadcast_to(_level_context(top, report.n_paths[..., None]), symbol.shape)
    return {"top": (report.step[..., None] // 4, top), "level": (context, symbol)}


def _gap_context(last_sector: Any, paths_left: Any, xp: Any) -> Any:
    """Ranks four times the gap that evenly spread paths would leave."""
    return xp.asarray(GAP_RANKS)[4 * (SECTORS - last_sector) // (paths_left * (paths_left > 0) + 1)]


def _offset_context(anchor: Any, near: Any) -> Any:
    return 2 * (anchor > 5) + near


def _level_context(top: Any, count: Any) -> Any:
    return 3 * top + (count > 8) + (count > 24)


def _bits(symbols: dict[str, tuple[Array, Array]], report: Report) -> Any:
    return sum(tabled_bits(code_tables()[name], *pair, report.n_paths) for name, pair in symbols.items())
