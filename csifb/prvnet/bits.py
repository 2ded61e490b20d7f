"""PRVNet in bits: the codeword rounded to the finest step that fits, then entropy coded.

Each number's table is chosen by the sizes of numbers before it, so no statistics are stored with the model.
docs/formats.md specifies the report.
"""

from functools import cache, partial
from math import ceil, log2

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress
from csifb.bits.arithmetic import (
    SLACK_BITS,
    TABLE_TOTAL,
    Unpacker,
    cumulative,
    frequencies,
    pack,
    tabled_share,
    uniform_share,
)
from csifb.bits.budget import blockwise_codec, check_bits, finest_step
from csifb.codec import Codec
from csifb.prvnet import alignment
from csifb.prvnet.network import Architecture, Model
from csifb.prvnet.store import prvnet_codec

STEPS, LENGTHS = 256, 17
"""The steps to choose from, and the bit lengths that a magnitude can have."""
CONTEXTS = 6 * (LENGTHS - 1) + 1
ROUND_UP_FROM = 0.6
"""A dead zone: at low rates, a zero saves more bits than its error costs."""


def bit_codec(model: Model, bits: int, progress: Progress = no_progress) -> Codec:
    """Reports of exactly `bits` bits, as (sample, bit) arrays of 0 and 1."""
    shape, analogue = model.architecture, prvnet_codec(model)
    all_zeros = _coded_size(shape) * log2(TABLE_TOTAL / length_table()[0, 0])
    check_bits(bits, ceil(_header_bits(shape) + all_zeros) + 16)

    def encode(channels: np.ndarray) -> np.ndarray:
        quantise = jax.vmap(partial(_quantise, shape=shape, bits=bits))
        return _write(map_chunks(quantise, analogue.encode(channels), size=128), shape, bits)

    def decode(rows: np.ndarray) -> np.ndarray:
        steps, shifts, levels = _parse(rows, shape)
        codewords = levels * step_size(steps)[:, None]
        if shape.aligned:
            codewords = np.hstack([codewords, alignment.to_pointer(jnp.asarray(shifts), shape.taps, jnp.ones(()))])
        return analogue.decode(codewords.astype(np.float32))

    return blockwise_codec(encode, decode, progress)


def step_size(step: np.ndarray | Array) -> np.ndarray | Array:
    return 2.0 ** (6 - step / 16)


@cache
def length_table() -> np.ndarray:
    """Frequencies of a magnitude's bit length n: geometric on both sides of a sixth of the context."""
    weights = [[_weight(6 * length - context, context) for length in range(LENGTHS)] for context in range(CONTEXTS)]
    return frequencies(np.array(weights))


def _weight(excess: int, context: int) -> int:
    """Each sixth of a bit above the context costs a factor 3/4, and each below it 7/8. Silence stays silent."""
    weight = 2**32 * 3**excess // 4**excess if excess > 0 else 2**32 * 7**-excess // 8**-excess
    return weight // 8 if excess > 0 and context == 0 else weight


def _neighbours(shape: Architecture) -> np.ndarray:
    """(number, 6): the earlier numbers whose lengths add up to each one's context; -1 stands for a zero.

    They are its pair at the position before, the pair before it at its own position, and its real part twice.
    One that does not exist is replaced by the nearest kind that does.
    """
    index = np.arange(_coded_size(shape))
    pair, stride = index - index % 2, 2 * shape.depth
    across = np.where(pair >= stride, pair - stride, pair - 2)
    along = np.where(pair % stride > 0, pair - 2, across)
    partner = np.where(index % 2, [pair, pair], [across, across + 1])
    return np.maximum(np.stack([across, across + 1, along, along + 1, *partner], axis=1), -1)


def _coded_size(shape: Architecture) -> int:
    """An aligned model's pointer is sent as the whole number that it stands for."""
    return shape.size - 2 * shape.aligned


def _shifts(shape: Architecture) -> int:
    return shape.taps if shape.aligned else 1


def _header_bits(shape: Architecture) -> float:
    return log2(STEPS * _shifts(shape))


@partial(jax.jit, static_argnames="shape")
def _quantise(codeword: Array, shape: Architecture, bits: int) -> tuple[Array, ...]:
    """The step, shift, signed levels, their bit lengths and their contexts, at the finest step that fits."""
    values = codeword[: _coded_size(shape)]
    costs = jnp.asarray(np.log2(TABLE_TOTAL / length_table()), jnp.float32)

    def at(step: Array) -> tuple[tuple[Array, Array, Array], Array]:
        magnitude = (jnp.abs(values) / step_size(step) + 1 - ROUND_UP_FROM).astype(jnp.int32)
        length = 32 - jax.lax.clz(magnitude)
        context = jnp.append(length, 0)[_neighbours(shape)].sum(axis=1)
        total = _header_bits(shape) + jnp.sum(costs[context, length] + length)
        return (jnp.where(values < 0, -magnitude, magnitude), length, context), (total <= bits - SLACK_BITS) & (
            length.max() < LENGTHS
        )

    step = finest_step(lambda step: at(step)[1], STEPS)
    symbols, fits = at(step)
    shift = alignment.from_pointer(codeword[-2:], shape.taps) % _shifts(shape)
    return step, shift, *(jnp.where(fits, field, 0) for field in symbols)


def _write(quantised: tuple[np.ndarray, ...], shape: Architecture, bits: int) -> np.ndarray:
    steps, shifts, levels, lengths, contexts = quantised
    # The sign takes the place of the magnitude's leading 1.
    rest = np.abs(levels) - (levels > 0) * ((1 << lengths) >> 1)
    body = np.stack([tabled_share(length_table(), contexts, lengths), uniform_share(rest, 1 << lengths)], axis=2)
    head = [uniform_share(steps[:, None], STEPS), uniform_share(shifts[:, None], _shifts(shape))]
    return pack(np.hstack([*head, body.reshape(len(levels), -1, 3)]), bits)


def _parse(rows: np.ndarray, shape: Architecture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each report's step, shift and signed levels."""
    reader, starts = Unpacker(rows), cumulative(length_table())
    steps, shifts = reader.uniform(STEPS), reader.uniform(_shifts(shape))
    lengths, levels = np.zeros((2, _coded_size(shape) + 1, len(rows)), np.int64)
    for index, earlier in enumerate(_neighbours(shape)):
        lengths[index] = reader.tabled(starts[lengths[earlier].sum(axis=0)])
        rest, leading = reader.uniform(1 << lengths[index]), (1 << lengths[index]) >> 1
        levels[index] = np.where(rest >= leading, -rest, rest + leading)
    return steps, shifts, levels[:-1].T
