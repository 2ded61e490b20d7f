"""From paths to a `Report` that fits its budget, and back.

One step D serves all gains, on a polar grid. A path's angles and delay are as fine as its gains are large.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.budget import finest_step
from csifb.channels.atoms import synthesise
from csifb.paths.planes import Paths, Planes
from csifb.paths.pursuit import Surcharge
from csifb.paths.refine import solve_gains
from csifb.paths.report import LEVELS, RING_EDGES, Report, Syntax

REFIT_RIDGE = 0.12
NEXT_PATH_SHARE = 0.65
"""The bits of one more path, as a share of the mean of the stronger ones."""


def surcharge(paths: Paths, syntax: Syntax) -> Surcharge:
    """What to expect from sending these paths in the budget. The error is infinite if they cannot fit."""
    paths, report, fits = _plan(paths, syntax)
    size, magnitude, parts = syntax.step_size(report.step), _magnitudes(paths.gain), paths.gain.shape[1]
    radial = magnitude - size * _rings(magnitude / size, report.level)
    spacing = _cell_widths(syntax) / syntax.radices(report.level)[:, parts:].astype(np.float32)
    # A rounding has variance spacing^2 / 12, and moving an atom by x bins leaves (pi x)^2 / 3 of its energy.
    error = radial**2 + (report.level > 0) * size**2 / 12
    error += magnitude**2 * np.pi**2 / 36 * jnp.sum(spacing**2, axis=1, keepdims=True)

    # One more path takes its bits from every number of the others, and each bit lost makes an error 4 times as large.
    count = jnp.maximum(paths.n_paths, 1).astype(np.float32)
    lost = NEXT_PATH_SHARE * syntax.bits / count**2 / (parts + paths.position.shape[1])
    growth = (1 + 1 / count) * jnp.exp2(jnp.minimum(2 * lost, 3))
    return Surcharge(jnp.where(fits, jnp.sum(error, where=paths.used[:, None]), np.inf), growth)


def quantise(planes: Planes, paths: Paths, syntax: Syntax) -> Report:
    """Round the positions, refit the gains to them, and round those. Sends nothing if that would do better."""
    paths, report, fits = _plan(paths, syntax)
    gains, radices = report.level.shape[1], syntax.radices(report.level)
    _, phases, places = jnp.split(radices, [gains, 2 * gains], axis=1)
    place = jnp.clip(((_in_cells(paths, syntax) - report.cell) * places).astype(np.int32), 0, places - 1)
    atoms = planes.factors(_positions(report.cell, place, places, syntax))

    # The refit is drawn to the first gains, since each must stay at the level that the budget was set for.
    rest = planes.values - synthesise(paths.gain, *atoms)
    gain = paths.gain + solve_gains(rest, paths, *atoms, REFIT_RIDGE).paths.gain
    ring = (
        _rings(_magnitudes(gain) / syntax.step_size(report.step), report.level) - jnp.asarray(RING_EDGES)[report.level]
    )
    phase = jnp.round(jnp.arctan2(gain[:, 1::2], gain[:, ::2]) * phases / (2 * np.pi)) % phases
    fine = jnp.concatenate([ring, phase, place], axis=1).astype(np.int32)
    report = report._replace(fine=fine)

    error = planes.values - synthesise(dequantise(report, syntax).gain, *atoms)
    helps = jnp.sum(error**2) < jnp.sum(planes.values**2)
    return jax.tree.map(lambda field: jnp.where(fits & helps, field, 0), report)


def dequantise(report: Report, syntax: Syntax, xp: Any = jnp) -> Paths:
    """The paths of reports with any leading axes."""
    gains, radices = report.level.shape[-1], syntax.radices(report.level, xp).astype(np.float32)
    ring, phase, place = xp.split(report.fine.astype(np.float32), [gains, 2 * gains], axis=-1)
    magnitude = (xp.asarray(RING_EDGES, np.float32)[report.level] + ring) * syntax.step_size(report.step)[
        ..., None, None
    ]
    phase *= 2 * np.pi / radices[..., gains : 2 * gains]
    gain = xp.stack([magnitude * xp.cos(phase), magnitude * xp.sin(phase)], axis=-1).reshape(*ring.shape[:-1], -1)
    paths = Paths(gain, _positions(report.cell, place, radices[..., 2 * gains :], syntax), report.n_paths)
    return paths._replace(gain=gain * paths.used[..., None])


def _magnitudes(gain: Array) -> Array:
    return jnp.sqrt(gain[:, ::2] ** 2 + gain[:, 1::2] ** 2)


def _rings(steps: Array, level: Array) -> Array:
    """The whole magnitudes nearest to these that their levels hold."""
    edges = jnp.asarray(RING_EDGES, np.float32)
    return jnp.clip(jnp.round(steps), edges[level], edges[level + 1] - 1)


def _cell_widths(syntax: Syntax) -> np.ndarray:
    counts, spans, _ = syntax.cells
    return (spans / counts).astype(np.float32)


def _in_cells(paths: Paths, syntax: Syntax) -> Array:
    """(path, axis) positions, in cells. An axis of one bin has one cell, of no width."""
    widths = _cell_widths(syntax)
    return (paths.position - np.float32(syntax.cells[2])) / np.where(widths > 0, widths, np.inf)


def _positions(cell: Any, place: Any, places: Any, syntax: Syntax) -> Any:
    cell, place, places = (whole.astype(np.float32) for whole in (cell, place, places))
    return (cell + (place + 0.5) / places) * _cell_widths(syntax) + np.float32(syntax.cells[2])


def _plan(paths: Paths, syntax: Syntax) -> tuple[Paths, Report, Array]:
    """The paths in the order of sending, their report but for its fine symbols, and whether it fits.

    The report has the finest step that fits, found by bisection.
    """
    cell = jnp.clip(_in_cells(paths, syntax).astype(np.int32), 0, np.int32(syntax.cells[0] - 1))
    order = syntax.order(cell, paths.used)
    paths, cell = Paths(paths.gain[order], paths.position[order], paths.n_paths), cell[order]
    magnitude = _magnitudes(paths.gain)
    placed = Report(paths.n_paths, None, cell[jnp.argmax(magnitude[:, 0]), -1], 0, cell, None, None)
    spare_bits = syntax.spare_bits(placed)
    thresholds = np.array([syntax.zero_below, *RING_EDGES[2:LEVELS] - 0.5], np.float32)

    def at(step: Array) -> tuple[Report, Array]:
        rings = magnitude / syntax.step_size(step)
        report = placed._replace(step=step, level=jnp.sum(rings[..., None] >= thresholds, axis=-1, dtype=np.int32))
        fine_bits = jnp.sum(jnp.log2(syntax.radices(report.level)), where=paths.used[:, None])
        return report, (syntax.level_bits(report) + fine_bits <= spare_bits) & (rings.max() + 0.5 < RING_EDGES[-1])

    return paths, *at(finest_step(lambda step: at(step)[1], syntax.steps))
