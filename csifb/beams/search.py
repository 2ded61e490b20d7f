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
from csifb.beams.range_coder import Interval
from csifb.beams.rings import STEP, lookup
from csifb.beams.syntax import Step, expected, header_shares, is_sent, steps_of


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
    cells: Array
    sums: Array
    interval: Interval
    error: Array


def search(
    weights: dict[str, Any], layout: Layout, tables: Array, bits: Array, price: Price, goal: Goal, previous: Array,
    paths: int,
) -> Found:  # fmt: skip
    """The best report that a search with this many `paths` finds. The other arguments are as in `syntax.read`."""

    def write_field(interval: Interval, field: Array) -> tuple[Interval, Array]:
        shares, symbol = header_shares(tables, field, goal.header[0]), goal.header[field]
        unit = interval.unit(shares.sum(dtype=jnp.int32))
        offset = unit * jnp.sum(shares * (jnp.arange(len(shares)) < symbol), dtype=jnp.int32)
        return interval.narrowed(unit * shares[symbol]), jnp.stack([offset, interval.shifted])

    def extend(old: _Paths, inputs: tuple[Step, Array, Array, Array]) -> tuple[_Paths, Array]:
        step, want_real, want_imag, need = inputs
        shares, real, imag, twist = expected(weights, step, old.cells, old.sums, old.interval, bits)
        shares = jnp.where(is_sent(old.interval, shares, bits)[:, None], shares, np.arange(rings.SIZES) == 0)
        ring, phase = rings.nearby(want_real - real, want_imag - imag, twist, step.real)
        size = lookup(rings.SIZE_OF_RING, ring)
        phases = rings.phase_count(size, step.real)
        change = rings.point(ring, phase, phases, twist[:, None])
        real, imag = real[:, None] + change[0], imag[:, None] + change[1]
        error = old.error[:, None] + ((want_real - real) ** 2 + (want_imag - imag) ** 2) / STEP**2

        before = Interval(*(part[:, None] for part in old.interval))
        share, start = (
            jnp.sum(shares[:, None] * picked(np.arange(rings.SIZES), size[..., None]), axis=-1, dtype=jnp.int32)
            for picked in (jnp.equal, jnp.less)
        )
        unit = before.unit(shares.sum(axis=-1, keepdims=True, dtype=jnp.int32))
        between = before.narrowed(unit * jnp.maximum(share, 1))
        fine = between.unit(lookup(rings.RINGS, size) * phases)
        after = between.narrowed(fine)
        index = (ring - lookup(rings.FIRST_RING, size)) * phases + phase

        reach = (need + price.cushion) / price.stiffness
        cost = error + price.slope * reach * jnp.exp((need - bits + after.spent()) / reach)
        repeated = step.real & (np.arange(4) == 2)
        allowed = after.fits(bits) & (share > 0) & ~repeated
        best = lax.top_k(jnp.where(allowed, -cost, -jnp.inf).ravel(), paths)[1]
        fields = [cell_of(real, imag, size), *after, unit * start, fine * index, between.shifted]
        cell, width, shifted, *record = (lookup(field.ravel(), best) for field in fields)
        parent = best >> 2
        cells, sums = (part.at[parent].get(mode="promise_in_bounds") for part in (old.cells, old.sums))
        cells = lax.dynamic_update_index_in_dim(cells, cell, step.row, 1)
        error = lookup(jnp.where(allowed, error, jnp.inf).ravel(), best)
        new = _Paths(cells, sums + tally(cell), Interval(width, shifted), error)
        return new, jnp.stack([parent, lookup(old.interval.shifted, parent), *record])

    def retrace(path: Array, record: Array) -> tuple[Array, Array]:
        return record[0, path], record[1:, path]

    weights = {name: layer | {"kernel": layer["kernel"].astype(jnp.float32)} for name, layer in weights.items()}
    interval, header = lax.scan(write_field, Interval.whole(), jnp.arange(4))
    start = _Paths(
        jnp.zeros((paths, len(previous) + 1), jnp.int32),
        jnp.zeros((paths, 3), jnp.int32),
        jax.tree.map(lambda part: jnp.full(paths, part), interval),
        jnp.where(jnp.arange(paths) == 0, 0, jnp.inf).astype(jnp.float32),
    )
    steps = steps_of(weights, layout, bits, goal.header[0], previous)
    need = goal.need * (bits - interval.spent())
    end, records = lax.scan(extend, start, (steps, goal.target.real * STEP, goal.target.imag * STEP, need))
    winner = jnp.argmin(end.error).astype(jnp.int32)
    shifted, coarse, fine, between = lax.scan(retrace, winner, records, reverse=True)[1].T
    offsets, scales = jnp.concatenate([header[:, 0], coarse, fine]), jnp.concatenate([header[:, 1], shifted, between])
    return Found(end.cells[winner, :-1], bits - shifted, offsets, scales)
