"""PRVNet in bits with no stored statistics: each number's table is chosen by the sizes of its neighbours."""

from functools import cache

import numpy as np

from csifb.bits.arithmetic import frequencies
from csifb.bits.codewords import LENGTHS, STEPS, EntropyModel, quantised
from csifb.codec import Codec
from csifb.prvnet.network import Architecture, Model
from csifb.prvnet.store import prvnet_codec

CONTEXTS = 6 * (LENGTHS - 1) + 1


def bit_codec(model: Model, bits: int) -> Codec:
    """Reports of exactly `bits` bits, as (sample, bit) arrays of 0 and 1."""
    shape = model.architecture
    neighbours = _neighbours(shape).astype(np.int32)
    none, steps = np.zeros(len(neighbours), np.int32), np.arange(STEPS, dtype=np.int32)
    entropy = EntropyModel(neighbours, np.full_like(neighbours, 256), none, none, length_table(), steps, 0.0, 1.0)
    # An aligned model's pointer is sent as the whole number that it stands for.
    return quantised(prvnet_codec(model), entropy, bits, pointer=shape.taps if shape.aligned else 1)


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
    index = np.arange(shape.size - 2 * shape.aligned)
    pair, stride = index - index % 2, 2 * shape.depth
    across = np.where(pair >= stride, pair - stride, pair - 2)
    along = np.where(pair % stride > 0, pair - 2, across)
    partner = np.where(index % 2, [pair, pair], [across, across + 1])
    return np.maximum(np.stack([across, across + 1, along, along + 1, *partner], axis=1), -1)
