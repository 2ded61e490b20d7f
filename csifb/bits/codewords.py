"""Any real codeword in bits: rounded to the finest step that fits the budget, then entropy coded.

A rounded number is sent as its bit length, from a table that the earlier numbers' lengths choose, and then its other
bits as they are. All that decides a table is whole numbers. docs/formats.md specifies the report.
"""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.bits.arithmetic import (
    SLACK_BITS,
    TABLE_TOTAL,
    Unpacker,
    cumulative,
    pack,
    tabled_share,
    uniform_share,
)
from csifb.bits.budget import check_bits, finest_step
from csifb.codec import Codec, chained, chunked, entropy_coded
from csifb.link import from_pointer, to_pointer

STEPS, LENGTHS = 256, 17
"""The steps that exist, and the bit lengths that a magnitude can have."""
ROUND_UP_FROM = 0.6
"""A dead zone: at low rates, a zero saves more bits than its error costs."""
CHUNK = 128


class EntropyModel(NamedTuple):
    """Number i, less `centre[i]`, is a whole multiple of `unit` 2^(6 - s / 16), for a step s of `steps`.

    Its length's frequencies are the row (bias[i] + slope[i] s + sum of weights[i] lengths[neighbours[i]]) >> 8 of
    `table`, or the nearest. A neighbour of -1 has length 0.
    """

    neighbours: Any
    weights: Any
    bias: Any
    slope: Any
    table: Any
    steps: Any
    centre: Any
    unit: Any

    def step_size(self, step: Any) -> Any:
        return self.unit * 2.0 ** (6 - step / 16)

    def contexts(self, step: Any, lengths: Any, number: Any = slice(None)) -> Any:
        """The rows of one number or of all, given (...,) steps and (..., M + 1) lengths that end in a zero."""
        earlier = (self.weights[number] * lengths[..., self.neighbours[number]]).sum(axis=-1)
        step = step[..., None] if isinstance(number, slice) else step
        return ((self.bias[number] + self.slope[number] * step + earlier) >> 8).clip(0, len(self.table) - 1)


class Symbols(NamedTuple):
    """A place in the model's steps, the whole number behind a pointer, and (..., M) signed multiples."""

    step: Any
    pointer: Any
    levels: Any


def quantised(codec: Codec, model: EntropyModel, bits: int, axes: int = 2, pointer: int = 1) -> Codec:
    """A codec of real codewords as one of exactly `bits` bits. Its snapshots have `axes` axes.

    With a `pointer` above 1, the codewords end in two more numbers, a `link.to_pointer` of that many places.
    """
    zeros = model.contexts(model.steps[0], np.zeros(len(model.bias) + 1, int))
    least = np.log2(len(model.steps) * pointer) + np.log2(TABLE_TOTAL / model.table[zeros, 0]).sum()
    check_bits(bits, ceil(least) + 16)
    quantiser = Codec(
        chained(codec.encode, chunked(partial(quantise, pointer), model, bits, size=CHUNK, axes=1)),
        chained(jax.tree_util.Partial(partial(_dequantise, pointer), model), codec.decode),
    )
    return entropy_coded(quantiser, partial(_write, model, pointer, bits), partial(_parse, model, pointer), bits, axes)


def relaxed(codewords: Array, bits: float) -> Array:
    """(..., M) codewords as they would arrive in about `bits` bits, with a gradient, for quantisation-aware training.

    The step D solves sum log2(1 + 8 z^2 / D^2) / 2 = bits. The gradient passes straight through the rounding, and
    through D, so a sparser codeword is rewarded with a finer step.
    """

    def excess(log_step: Array, values: Array) -> Array:
        return jnp.log2(1 + 8 * (values * jnp.exp2(-log_step)) ** 2).sum(axis=-1, keepdims=True) / 2 - bits

    def bisect(halving: Array, log_step: Array) -> Array:
        return log_step + jnp.sign(excess(log_step, fixed)) * 4 * jnp.exp2(-halving)

    fixed = jax.lax.stop_gradient(codewords)
    log_step = jax.lax.fori_loop(0, 10, bisect, jnp.log2(jnp.abs(fixed).max(axis=-1, keepdims=True) + 1e-9) - 7)
    slope = jax.jvp(partial(excess, values=fixed), (log_step,), (jnp.ones_like(log_step),))[1]
    step = jnp.exp2(log_step - (excess(log_step, codewords) - excess(log_step, fixed)) / jnp.minimum(slope, -1e-3))
    multiples = codewords / step
    return codewords + step * jax.lax.stop_gradient(rounded(multiples) - multiples)


def rounded(multiples: Any) -> Any:
    xp = jnp if isinstance(multiples, jax.Array) else np
    return xp.sign(multiples) * xp.floor(abs(multiples) + (1 - ROUND_UP_FROM))


def bit_lengths(levels: np.ndarray) -> np.ndarray:
    return np.frexp(np.abs(levels))[1]


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, None, None, 0))
def quantise(pointer: int, model: EntropyModel, bits: int, codeword: Array) -> Symbols:
    """The symbols of (sample, M) codewords at the finest step that fits. If none does, they are zeros."""
    values, costs = codeword[: len(model.bias)] - model.centre, jnp.log2(TABLE_TOTAL / model.table)

    def at(place: Array) -> tuple[Array, Array]:
        step = model.steps[place]
        levels = rounded(values / model.step_size(step)).clip(-(2**20), 2**20).astype(jnp.int32)
        lengths = 32 - jax.lax.clz(jnp.abs(levels))
        total = jnp.sum(costs[model.contexts(step, jnp.append(lengths, 0)), lengths] + lengths)
        return levels, (total + np.log2(len(model.steps) * pointer) <= bits - SLACK_BITS) & (lengths.max() < LENGTHS)

    place = finest_step(lambda place: at(place)[1], len(model.steps))
    levels, fits = at(place)
    return Symbols(place, from_pointer(codeword[-2:], pointer), jnp.where(fits, levels, 0))


def _dequantise(pointer: int, model: EntropyModel, symbols: Symbols) -> Any:
    xp = jnp if isinstance(symbols.step, jax.Array) else np
    values = model.centre + symbols.levels * model.step_size(xp.asarray(model.steps)[symbols.step])[..., None]
    if pointer > 1:
        values = xp.concatenate([values, to_pointer(symbols.pointer, pointer, 1.0)], axis=-1)
    return values.astype(np.float32)


def _write(model: EntropyModel, pointer: int, bits: int, symbols: Symbols) -> np.ndarray:
    levels, lengths = symbols.levels, bit_lengths(symbols.levels)
    contexts = model.contexts(model.steps[symbols.step], np.pad(lengths, ((0, 0), (0, 1))))
    # The sign takes the place of the magnitude's leading 1.
    rest = np.abs(levels) - (levels > 0) * ((1 << lengths) >> 1)
    body = np.stack([tabled_share(model.table, contexts, lengths), uniform_share(rest, 1 << lengths)], axis=2)
    head = [uniform_share(symbols.step[:, None], len(model.steps)), uniform_share(symbols.pointer[:, None], pointer)]
    return pack(np.hstack([*head, body.reshape(len(levels), -1, 3)]).astype(np.int64), bits)


def _parse(model: EntropyModel, pointer: int, rows: np.ndarray) -> Symbols:
    reader, starts = Unpacker(rows), cumulative(model.table.astype(np.int64))
    places, pointed = np.atleast_1d(reader.uniform(len(model.steps)), reader.uniform(pointer))
    lengths, levels = np.zeros((2, len(rows), len(model.bias) + 1), np.int64)
    for number in range(len(model.bias)):
        length = lengths[:, number] = reader.tabled(starts, model.contexts(model.steps[places], lengths, number))
        rest, leading = reader.uniform(1 << length), (1 << length) >> 1
        levels[:, number] = np.where(rest >= leading, -rest, rest + leading)
    return Symbols(places, pointed, levels[:, :-1])
