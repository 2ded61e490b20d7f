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
from csifb.beams.rings import lookup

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
    previous = carried(previous, mode)
    side = side_sums(weights, side_features(layout, bits, lookup(CARRIES, mode), previous))
    return Step(jnp.arange(len(previous), dtype=jnp.int32), layout.known, side, previous, layout.anchor & (mode == 0))


def expected(
    weights: dict[str, Any], step: Step, cells: Array, sums: Array, interval: Interval, bits: Array
) -> tuple[Array, ...]:
    """The next coefficient's size shares, the two parts of its mean, and the twist of its rings.

    The twist is a hash of the coefficients so far. It gives each of the encoder's paths another set of points to try,
    which is the gain of a trellis.
    """
    near, dtype = lookup(cells, step.known), weights["first"]["kernel"].dtype
    context = context_of(near, sums, bits - interval.shifted, step.side, step.previous, dtype)
    shares, real, imag = predict(weights, context)
    twist = (sums[..., 2] + step.row) * 397 & (rings.TURN - 1)
    return shares, *(jnp.where(step.real, 0, part) for part in (real, imag, twist))


def is_sent(interval: Interval, shares: Array, bits: Array) -> Array:
    """Whether a zero would fit. If not, the coefficient is its mean, and takes no bits."""
    return interval.narrowed(interval.unit(shares.sum(axis=-1, dtype=jnp.int32)) * shares[..., 0]).fits(bits)


def header_shares(tables: Array, field: Array, mode: Array) -> Array:
    """A header field's shares. A report with memory has no frame, and so one symbol in each of its fields."""
    return jnp.where((field > 0) & (mode > 0), jnp.arange(tables.shape[1]) == 0, tables[field])


def read(
    weights: dict[str, Any], layout: Layout, tables: Array, bits: Array, report: Array, previous: Array
) -> Symbols:
    """The symbols of any string of `bits` zeros and ones, which zeros may follow.

    `tables` are the (4, symbol) shares of the header's fields, and `previous` the last report's cells.
    """
    windows = windows_of(report)

    def read_field(field: Array, state: tuple[Reader, Array]) -> tuple[Reader, Array]:
        reader, symbol = state[0].weighted(windows, header_shares(tables, field, state[1][0]))
        return reader, state[1].at[field].set(symbol)

    def read_cell(state: tuple[Reader, Array, Array], step: Step) -> tuple[tuple[Reader, Array, Array], None]:
        reader, cells, sums = state
        shares, real, imag, twist = expected(weights, step, cells, sums, reader.interval, bits)
        shares = jnp.where(is_sent(reader.interval, shares, bits), shares, np.arange(rings.SIZES) == 0)
        reader, size = reader.weighted(windows, shares)
        phases = rings.phase_count(size, step.real)
        reader, index = reader.uniform(windows, lookup(rings.RINGS, size) * phases)
        ring = lookup(rings.FIRST_RING, size) + lax.div(index, phases)
        change = rings.point(ring, lax.rem(index, phases), phases, twist)
        cell = cell_of(real + change[0], imag + change[1], size)
        return (reader, lax.dynamic_update_index_in_dim(cells, cell, step.row, 0), sums + tally(cell)), None

    reader, header = lax.fori_loop(0, 4, read_field, (Reader.start(windows), jnp.zeros(4, jnp.int32)))
    start = reader, jnp.zeros(len(previous) + 1, jnp.int32), jnp.zeros(3, jnp.int32)
    (_, cells, _), _ = lax.scan(read_cell, start, steps_of(weights, layout, bits, header[0], previous))
    return Symbols(header, cells[:-1])
