"""A report's symbols, and the reader, all in 32-bit whole numbers. docs/beams-format.md specifies them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from csifb.beams import rings
from csifb.beams.context import cell_of, context_of, parts, side_features, tally
from csifb.beams.layout import Layout
from csifb.beams.network import predict, side_sums
from csifb.beams.range_coder import Interval, Reader, windows_of
from csifb.beams.rings import indices, lookup, total

CARRIES = np.array([0, 96, 128, 147, 169, 194, 223, 256, 294, 338, 388, 446], np.int32)
"""For each mode, the factor on the previous report's coefficients, in 1/256. A report of mode 0 stands alone."""


class Symbols(NamedTuple):
    """All that a report says."""

    header: Any
    """(4,): the mode, and the frame's polarisation, column and row. With a mode above 0 the frame is all zeros."""
    cells: Any
    """(count,): the decoded coefficients in coding order; see `csifb.beams.context`."""


class Step(NamedTuple):
    """What is known of a coefficient before the report's first is coded."""

    row: Array
    known: Array
    side: Array
    previous: Array
    real: Array


def carried(previous: Array, mode: Array) -> Array:
    """The previous report's cells at this one's scale."""
    real, imag = ((part * lookup(CARRIES, mode) + 128) >> 8 for part in parts(previous))
    return cell_of(real, imag)


def steps_of(weights: dict[str, Any], layout: Layout, bits: Array, mode: Array, previous: Array) -> Step:
    """Every step, given each report's mode and the (count, report) `previous` cells."""
    previous, rows = carried(previous, mode), jnp.arange(len(previous), dtype=jnp.int32)
    side = side_sums(weights, layout.place, side_features(layout, bits, lookup(CARRIES, mode), previous))
    return Step(rows, layout.known, side, previous, layout.anchor[:, None] & (mode == 0))


def expected(
    weights: dict[str, Any], step: Step, cells: Array, sums: Array, interval: Interval, bits: Array
) -> tuple[Array, ...]:
    """The next coefficient's size shares, the two parts of its mean, and the twist of its rings.

    If a zero would not fit in the bits left, the only size is zero, which takes none. The twist is a hash of the
    coefficients so far. It gives each of the encoder's paths another set of points to try: the gain of a trellis.
    """
    context = context_of(lookup(cells, step.known), sums, bits - interval.shifted, step.side, step.previous)
    shares, real, imag = predict(weights, context)
    is_sent = interval.narrowed(interval.unit(total(shares)) * shares[0]).fits(bits)
    shares = jnp.where(is_sent, shares, indices(rings.SIZES, is_sent) == 0)
    twist = (sums[2] + step.row) * 397 & (rings.TURN - 1)
    return shares, *(jnp.where(step.real, 0, part) for part in (real, imag, twist))


def header_shares(tables: Array, field: Array, mode: Array) -> Array:
    """(symbol, report). A report with memory has no frame, and so one symbol in each of its fields."""
    return jnp.where((field > 0) & (mode > 0), indices(tables.shape[1], mode) == 0, tables[field, :, None])


def read(
    weights: dict[str, Any], layout: Layout, tables: Array, bits: Array, reports: Array, previous: Array
) -> Symbols:
    """The symbols of any strings of `bits` zeros and ones, which zeros may follow. Reports lie along each last axis.

    `tables` are the (4, symbol) shares of the header's fields, and `previous` the last reports' cells.
    """
    windows = windows_of(reports)

    def read_field(field: Array, state: tuple[Reader, Array]) -> tuple[Reader, Array]:
        reader, symbol = state[0].weighted(windows, header_shares(tables, field, state[1][0]))
        return reader, lax.dynamic_update_index_in_dim(state[1], symbol, field, 0)

    def read_cell(state: tuple[Reader, Array, Array], step: Step) -> tuple[tuple[Reader, Array, Array], None]:
        reader, cells, sums = state
        shares, real, imag, twist = expected(weights, step, cells, sums, reader.interval, bits)
        reader, size = reader.weighted(windows, shares)
        phases = rings.phase_count(size, step.real)
        reader, index = reader.uniform(windows, lookup(rings.RINGS, size) * phases)
        ring = lookup(rings.FIRST_RING, size) + lax.div(index, phases)
        change = rings.point(ring, lax.rem(index, phases), phases, twist)
        cell = cell_of(real + change[0], imag + change[1], size)
        return (reader, lax.dynamic_update_index_in_dim(cells, cell, step.row, 0), sums + tally(cell)), None

    header, cells, sums = (jnp.zeros((rows, reports.shape[1]), jnp.int32) for rows in (4, len(previous) + 1, 3))
    reader, header = lax.fori_loop(0, 4, read_field, (Reader.start(windows), header))
    (_, cells, _), _ = lax.scan(read_cell, (reader, cells, sums), steps_of(weights, layout, bits, header[0], previous))
    return Symbols(header, cells[:-1])
