"""From paths to a `Report` that fits its budget, and back.

One step D serves all gains, on a polar grid. A path's angle and delay are as fine as its gain is large.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.budget import finest_step
from csifb.paths.pursuit import residual_of
from csifb.paths.refine import DELAY_MARGIN, Paths, solve_gains
from csifb.paths.syntax import (
    CELLS,
    CLASSES,
    RING_EDGES,
    SECTORS,
    STEPS,
    Layout,
    Report,
    fine_bits,
    level_symbols,
    place_symbols,
    tabled_bits,
)

REFIT_RIDGE = 0.05


def step_size(step: Array) -> Array:
    """D = 2^(-step / 8), at the benchmark's scale."""
    return jnp.exp2(-step / 8)


def quantisation_error(paths: Paths, layout: Layout, spare_bits: Array) -> Array:
    """The squared error to expect from sending these paths in the budget; infinite if they cannot fit."""
    paths, report, fits = _plan(paths, layout, spare_bits)
    size, magnitude = step_size(report.step), jnp.linalg.norm(paths.gain, axis=1)
    spacing = _cell_widths(layout) / jnp.asarray(layout.radices)[report.level, 2:]
    # Moving an atom by x bins leaves (pi x)^2 / 3 of its energy; a rounding has variance spacing^2 / 12.
    error = (
        size**2 / 6 + jnp.maximum(size - magnitude, 0) ** 2 + magnitude**2 * np.pi**2 / 36 * jnp.sum(spacing**2, axis=1)
    )
    return jnp.where(fits, jnp.sum(error, where=paths.used), jnp.inf)


def quantise(planes: Array, paths: Paths, layout: Layout, spare_bits: Array) -> Report:
    """Round the positions, refit the gains to them, and round those. Sends nothing if that would do better."""
    paths, report, fits = _plan(paths, layout, spare_bits)
    rings, phases, *places = jnp.asarray(layout.radices)[report.level].T
    place_counts = jnp.stack(places, axis=1)
    inside = _in_cells(paths, layout) - jnp.stack([report.sector, report.cell], axis=1)
    fine_places = jnp.clip((inside * place_counts).astype(jnp.int32), 0, place_counts - 1)
    rounded = dequantise(report._replace(fine=jnp.pad(fine_places, ((0, 0), (2, 0)))), layout)

    energy = jnp.sum(planes**2) + 1e-30
    size = step_size(report.step)
    # The refit is drawn to the first gains, since each must stay in the class that the budget was set for.
    rest = residual_of(planes, rounded._replace(gain=paths.gain), layout.tones)
    gain = paths.gain + solve_gains(rest, rounded, jnp.float32(REFIT_RIDGE), layout.tones).paths.gain
    ring = jnp.round(jnp.linalg.norm(gain, axis=1) / size) - jnp.asarray(RING_EDGES)[report.level]
    phase = jnp.round(jnp.arctan2(gain[:, 1], gain[:, 0]) * phases / (2 * np.pi)) % phases
    fine_gains = jnp.stack([jnp.clip(ring, 0, rings - 1), phase], axis=1).astype(jnp.int32)
    report = report._replace(fine=jnp.concatenate([fine_gains, fine_places], axis=1))

    helps = jnp.sum(residual_of(planes, dequantise(report, layout), layout.tones) ** 2) < energy
    return jax.tree.map(lambda field: jnp.where(fits & helps, field, 0), report)


def dequantise(report: Report, layout: Layout) -> Paths:
    radices = jnp.asarray(layout.radices)[report.level]
    magnitude = (jnp.asarray(RING_EDGES)[report.level] + report.fine[:, 0]) * step_size(report.step)
    phase = 2 * np.pi * report.fine[:, 1] / radices[:, 1]
    gain = magnitude[:, None] * jnp.stack([jnp.cos(phase), jnp.sin(phase)], axis=1)
    cells = jnp.stack([report.sector, report.cell], axis=1) + (report.fine[:, 2:] + 0.5) / radices[:, 2:]
    angle, delay = (cells * _cell_widths(layout)).T
    paths = Paths(gain, angle, delay - DELAY_MARGIN, report.n_paths)
    return paths._replace(gain=gain * paths.used[:, None])


def _cell_widths(layout: Layout) -> np.ndarray:
    """A sector's width in bins, and a cell's in taps."""
    return np.array([layout.antennas / SECTORS, (layout.taps + 2 * DELAY_MARGIN) / CELLS], np.float32)


def _in_cells(paths: Paths, layout: Layout) -> Array:
    """(path, 2) positions, in sectors and cells."""
    return jnp.stack([paths.angle, paths.delay + DELAY_MARGIN], axis=1) / _cell_widths(layout)


def _plan(paths: Paths, layout: Layout, spare_bits: Array) -> tuple[Paths, Report, Array]:
    """The paths in order of angle, their report but for its fine symbols, and whether it fits.

    The report has the finest step that fits, found by bisection.
    """
    order = jnp.argsort(jnp.where(paths.used, paths.angle, jnp.inf))
    paths = Paths(paths.gain[order], paths.angle[order], paths.delay[order], paths.n_paths)
    magnitude = jnp.linalg.norm(paths.gain, axis=1)
    sector, cell = jnp.clip(_in_cells(paths, layout).astype(jnp.int32), 0, np.array([SECTORS, CELLS]) - 1).T
    placed = Report(paths.n_paths, None, cell[jnp.argmax(magnitude)], sector, cell, None, None)
    spare_bits -= tabled_bits(place_symbols(placed), paths.n_paths)

    def at(step: Array) -> tuple[Report, Array]:
        rings = magnitude / step_size(step) + 0.5
        level = jnp.sum(rings[:, None] >= RING_EDGES[1:CLASSES].astype(np.float32), axis=1)
        report = placed._replace(step=step, level=level)
        bits = tabled_bits(level_symbols(report), paths.n_paths) + fine_bits(report, layout)
        return report, (bits <= spare_bits) & (rings.max() < RING_EDGES[-1])

    return paths, *at(finest_step(lambda step: at(step)[1], STEPS))
