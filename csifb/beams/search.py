"""The encoder's choice of symbols: a tree search that keeps the best few paths, each with its own context.

A path's cost is its squared error so far, plus the error that it can expect with the bits that it has left. Every
path runs the range coder's own arithmetic, so the one that wins fits the budget exactly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from csifb.beams import rings
from csifb.beams.context import cell_of, tally
from csifb.beams.layout import Layout
from csifb.beams.range_coder import Interval, span
from csifb.beams.rings import STEP, indices, lookup, total
from csifb.beams.syntax import Step, expected, header_shares, steps_of

FEW_PATHS = 8
"""So few are compared and picked pair by pair, which suits a `single_kernel`. For more, that grows too fast."""


class Price(NamedTuple):
    """With `need` bits wanted by the coefficients to come, and `left` in hand, one bit is worth a squared error of

    slope * exp(stiffness * (need - left) / (need + cushion)), in squared steps.
    """

    slope: float = 0.135
    stiffness: float = 3.0
    cushion: float = 10.0


class Goal(NamedTuple):
    """What the search is to code."""

    header: Any
    """(4,), as in `Symbols`."""
    target: Any
    """(count,): the complex coefficients, in steps."""
    need: Any
    """(count,): about the share of the bits that those after each one need."""
    beams: Any = None
    """(layer, beam, subband): the unit vectors in the frame, which the search does not use."""
    error: Any = None
    """The same for `Aligned.error`."""


class Found(NamedTuple):
    cells: Any
    left: Any
    """(count,): the whole bits in hand before each coefficient."""
    offsets: Any
    shifted: Any
    """For `csifb.beams.range_coder.write`."""


class _Paths(NamedTuple):
    """Each array ends in the axes (path, report)."""

    cells: Array
    sums: Array
    interval: Interval
    error: Array


def search(
    weights: dict[str, Any], layout: Layout, tables: Array, bits: Array, price: Price, goal: Goal, previous: Array,
    paths: int,
) -> Found:  # fmt: skip
    """The best reports that a search with this many `paths` finds. The other arguments are as in `syntax.read`."""

    def write_field(interval: Interval, field: Array) -> tuple[Interval, Array]:
        shares = header_shares(tables, field, goal.header[0])
        (start, share), unit = span(shares, goal.header[field]), interval.unit(total(shares))
        return interval.narrowed(unit * share), jnp.stack([unit * start, interval.shifted])

    def extend(old: _Paths, inputs: tuple[Step, Array, Array, Array]) -> tuple[_Paths, Array]:
        step, want_real, want_imag, need = inputs
        step, before = step._replace(side=step.side[:, None]), old.interval
        shares, real, imag, twist = expected(weights, step, old.cells, old.sums, before, bits)
        ring, phase = rings.nearby(want_real - real, want_imag - imag, twist, step.real)
        size = lookup(rings.SIZE_OF_RING, ring)
        phases = rings.phase_count(size, step.real)
        change = rings.point(ring, phase, phases, twist)
        real, imag = real + change[0], imag + change[1]
        error = old.error + ((want_real - real) ** 2 + (want_imag - imag) ** 2) / STEP**2

        (start, share), unit = span(shares[:, None], size), before.unit(total(shares))
        between = before.narrowed(unit * jnp.maximum(share, 1))
        fine = between.unit(lookup(rings.RINGS, size) * phases)
        after = between.narrowed(fine)
        index = (ring - lookup(rings.FIRST_RING, size)) * phases + phase

        reach = (need + price.cushion) / price.stiffness
        repeated = step.real & (indices(4, twist) == 2)
        error = jnp.where(after.fits(bits) & (share > 0) & ~repeated, error, jnp.inf)
        cost = error + price.slope * reach * jnp.exp((need - bits + after.spent()) / reach)
        best = _least(cost.reshape(4 * paths, -1), paths)
        fields = [cell_of(real, imag, size), *after, error, unit * start, fine * index, between.shifted]
        cell, width, shifted, error, *record = (lookup(field.ravel(), _flat(best)) for field in fields)
        parent = lax.rem(best, np.int32(paths))
        cells, sums, spent = (_picked(part, parent) for part in (old.cells, old.sums, before.shifted))
        cells = lax.dynamic_update_index_in_dim(cells, cell, step.row, 0)
        return _Paths(cells, sums + tally(cell), Interval(width, shifted), error), jnp.stack([parent, spent, *record])

    def retrace(path: Array, record: Array) -> tuple[Array, Array]:
        own = _picked(record, path)
        return own[0], own[1:, 0]

    lanes = paths, previous.shape[1]
    interval, header = lax.scan(write_field, Interval.whole(lanes[1:]), jnp.arange(4))
    start = _Paths(
        jnp.zeros((len(previous) + 1, *lanes), jnp.int32),
        jnp.zeros((3, *lanes), jnp.int32),
        jax.tree.map(lambda part: jnp.broadcast_to(part, lanes), interval),
        jnp.broadcast_to(np.where(np.arange(paths) == 0, 0, np.inf).astype(np.float32)[:, None], lanes),
    )
    steps = steps_of(weights, layout, bits, goal.header[0], previous)
    need = goal.need * (bits - interval.spent())
    end, records = lax.scan(extend, start, (steps, goal.target.real * STEP, goal.target.imag * STEP, need))
    winner = _least(end.error, 1)
    shifted, coarse, fine, between = lax.scan(retrace, winner, records, reverse=True)[1].swapaxes(0, 1)
    offsets, scales = jnp.concatenate([header[:, 0], coarse, fine]), jnp.concatenate([header[:, 1], shifted, between])
    return Found(_picked(end.cells, winner)[:-1, 0], bits - shifted, offsets, scales)


def _least(costs: Array, count: int) -> Array:
    """The rows of each column's `count` least costs."""
    if count > FEW_PATHS:
        return lax.top_k(-costs.T, count)[1].T
    # The root changes no order. It stops XLA from computing the costs anew for each comparison.
    costs, rows = jnp.sqrt(costs), indices(len(costs), costs[0])
    rank = total((costs[:, None] < costs) | ((costs[:, None] == costs) & (rows[:, None] < rows)))
    return total(rows[:, None] * (rank[:, None] == rows[:count]))


def _picked(values: Array, paths: Array) -> Array:
    """(..., pick, report) from (..., path, report) values, by (pick, report) paths."""
    if values.shape[-2] > FEW_PATHS:
        return lookup(values.reshape(*values.shape[:-2], -1), (..., _flat(paths)))
    paths, *cases = jnp.broadcast_arrays(paths, *jnp.split(values, values.shape[-2], axis=-2))
    return lax.select_n(paths, *cases)


def _flat(rows: Array) -> Array:
    """The places, in a flattened (row, report) array, of each report's `rows`."""
    return rows * rows.shape[1] + np.arange(rows.shape[1], dtype=np.int32)
