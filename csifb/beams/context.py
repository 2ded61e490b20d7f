"""What is known when a coefficient is coded, as whole numbers of 1/256.

A decoded coefficient is one int32 "cell": 13 bits each of real and imaginary part, and 4 of size class.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from csifb.beams.layout import LINKS, ONE, Layout
from csifb.beams.rings import LIMIT, STEP, lookup, total

TERMS = 3 * len(LINKS) + 1
"""The mean is a weighted sum of this many terms; see `mean_of`."""
FEATURES, SIDE_FEATURES = 48, 54


class Context(NamedTuple):
    """The inputs of a context model. No feature changes if every coefficient is turned by one phase."""

    features: Any
    """(..., feature): from the neighbours, the energy so far and the bits left."""
    side: Any
    """(..., feature): from the coordinates, the sizes, the budget and the previous report."""
    real: Any
    imag: Any
    """(..., link): the linked neighbours, in sixteenths of a step."""
    along: Any
    across: Any
    """(..., link): the real and imaginary parts of each link's correlation."""
    previous: Any
    """(...): the previous report's cell."""


def cell_of(real: Array, imag: Array, size: Array | int = 0) -> Array:
    return (jnp.clip(real, -LIMIT, LIMIT) << 19) | ((jnp.clip(imag, -LIMIT, LIMIT) & 8191) << 6) | size


def parts(cells: Any) -> tuple[Any, Any]:
    """The real and imaginary parts, in sixteenths of a step."""
    return cells >> 19, (cells << 13) >> 19


def complex_of(cells: Any) -> Any:
    """In steps."""
    real, imag = parts(cells)
    return (real.astype("float32") + 1j * imag.astype("float32")) / STEP


def energy_of(cells: Array) -> Array:
    real, imag = parts(cells)
    return real * real + imag * imag


def level(count: Array) -> Array:
    """log2(count) / 4 in 1/256, with the logarithm linear between powers of two."""
    zeros = lax.clz(count)
    return ((30 - zeros) << 6) + lax.shift_right_logical(count << zeros, jnp.int32(25))


def energy_level(energy: Array) -> Array:
    return level(energy + 32) - 5 * 64


def side_features(layout: Layout, bits: Array, carry: Array, previous: Array) -> Array:
    """(count, feature, ...): those that follow `Layout.place`, given the previous report's (count, ...) cells.

    These are already scaled by `carry` / 256. Both are 0 without a previous report.
    """
    energy = energy_of(with_unknown(previous))
    near = lookup(energy, layout.around[:, : len(LINKS)].T)
    sums = [energy[:-1], near[0] + near[1], near[3] + near[4], near[7], total(energy >> 8)]
    columns = [*map(energy_level, sums), level(bits) - 6 * 64, carry, jnp.minimum(carry, 1) * ONE]
    return jnp.stack(jnp.broadcast_arrays(*columns), axis=1)


def with_unknown(cells: Array) -> Array:
    """(count + 1, ...) cells, of which the last is the zero that stands for an unknown neighbour."""
    return jnp.concatenate([cells, jnp.zeros_like(cells[:1])])


def tally(cells: Array) -> Array:
    """(3, ...): what each cell adds to the running sums of energy, of size class, and of a hash."""
    real, imag = parts(cells)
    return jnp.stack([energy_of(cells) >> 8, cells & 15, (real + 37 * imag) & 1023])


def context_of(near: Array, sums: Array, left: Array, side: Any, previous: Array) -> Context:
    """The context, features first, from the (neighbour, ...) cells `near` coefficients and the `sums` of `tally`.

    A link's correlation is sum(a b*) / sum(|b|^2), over four decoded pairs (a, b) that lie as the coefficient and the
    linked neighbour do.
    """
    count = len(LINKS)
    links, here, there, groups = jnp.split(near, [count, 5 * count, 9 * count])
    (x, y), (a, b), (c, d) = parts(links), parts(here), parts(there)
    reference = _pooled(energy_of(there))
    along, across = (_ratio(_pooled(product), reference + 256) for product in (a * c + b * d, b * c - a * d))
    energies = [energy_of(links), reference, _pooled(energy_of(groups)), sums[:1]]
    counts = jnp.stack([total(links & 15), sums[1], jnp.maximum(left, 0)]) + 1
    features = [*map(energy_level, energies), level(counts), along, jnp.abs(across)]
    features.append(jnp.clip(12 - left, 0, 12)[None] * 64)
    return Context(jnp.concatenate(features), side, x, y, along, across, previous)


def move_features(context: Context, source: int, destination: int) -> Context:
    """The context with its features and links on another axis. With them first, reports fill a CPU's vectors."""
    return Context._make([*(jnp.moveaxis(each, source, destination) for each in context[:-1]), context.previous])


def mean_of(context: Context, factors: Array) -> tuple[Array, Array]:
    """The parts of (1 + d) p + sum over the links of (a + b Re r + j c Im r) x, in 1/16384 of a step.

    The context has its features first. `factors` are (TERMS, ...), in 1/1024: every a, every b, every c, and d. Each x
    is a linked neighbour, r its correlation, and p the previous report's value. Whole factors give whole parts.
    """
    whole, x, y = jnp.issubdtype(factors.dtype, jnp.integer), context.real, context.imag
    plain, by_along, by_across = jnp.split(factors[:-1], 3)
    products = by_along * context.along, by_across * context.across
    along, across = (part >> 8 if whole else part / ONE for part in products)
    along = along + plain
    real, imag = (
        reduce(jnp.add, terms) + (1024 + factors[-1]) * old
        for terms, old in zip((along * x - across * y, along * y + across * x), parts(context.previous), strict=True)
    )
    return real, imag


def contexts_of(layout: Layout, cells: Array, left: Array, side: Array, previous: Array) -> Context:
    """The context in which each of one report's `cells` was coded, with `left` bits to go and its `side_features`."""
    sums = jnp.cumsum(tally(cells), axis=1, dtype=jnp.int32) - tally(cells)
    side = jnp.concatenate([layout.place, side], axis=1).T
    return move_features(context_of(lookup(with_unknown(cells), layout.known.T), sums, left, side, previous), 0, -1)


def _pooled(values: Array) -> Array:
    first, second, third, fourth = jnp.split(values, 4)
    return first + second + third + fourth


def _ratio(top: Array, bottom: Array) -> Array:
    """top / bottom in 1/256, from -2 to 2, with no division: 1 / m is near (3 - m) / 2 for m from 1 to 2."""
    shift = 23 - lax.clz(bottom)
    return jnp.clip(jnp.clip(top >> shift, -1024, 1024) * (768 - (bottom >> shift)) >> 9, -2 * ONE, 2 * ONE)
