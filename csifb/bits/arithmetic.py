"""A range coder for short reports of fixed length, in whole numbers alone, over a whole batch at once.

Library coders emit whole 32-bit words, which is a quarter of a small report. This one wastes under a thousandth
of a bit, so a report fits whenever its ideal length does. docs/formats.md specifies it.
"""

import numpy as np

from chanlab_common.errors import require

WINDOW_BITS = 48
"""The interval's width is kept from 2^47 to 2^48, by shifting in the report's next bits."""
TABLE_TOTAL = 2**14
"""The sum of the frequencies in each row of a table."""
SLACK_BITS = 0.05
"""What an encoder leaves unused, to cover the rounding of a float32 sum of code lengths."""

NO_SYMBOL = np.array([0, 1, 1])
"""The share that changes nothing, for a report with fewer symbols than others in its batch."""


def tabled_share(table: np.ndarray, context: np.ndarray, symbol: np.ndarray) -> np.ndarray:
    """(..., 3): each symbol's start, frequency and total in its row of a table."""
    return np.stack(np.broadcast_arrays(cumulative(table)[context, symbol], table[context, symbol], TABLE_TOTAL), -1)


def uniform_share(symbol: np.ndarray, total: np.ndarray | int) -> np.ndarray:
    """(..., 3): the same for one of `total` equally likely symbols."""
    return np.stack(np.broadcast_arrays(symbol, 1, total), axis=-1)


def pack(shares: np.ndarray, bits: int) -> np.ndarray:
    """(report, symbol, 3) shares to (report, bit) reports: the first `bits`-bit number in each one's interval."""
    reports = np.arange(len(shares))
    width, position = np.full(len(shares), 1 << WINDOW_BITS), np.zeros(len(shares), np.int64)
    # The interval's lower end, as base-256 digits that may overflow until the carries are passed on.
    digits = np.zeros((bits // 8 + 9, len(shares)), np.int64)
    for start, frequency, total in shares.transpose(1, 2, 0):
        unit = width // total
        digits[(position >> 3) + 6, reports] += (unit * start) << (8 - (position & 7))
        width, shift = _renormalise(unit * frequency)
        position += shift
        if (position + (width < 1 << WINDOW_BITS) > bits).any():
            raise OverflowError(f"the symbols do not fit in {bits} bits")

    # Adding ones in every place after the last bit rounds up.
    digits += np.packbits(np.arange(8 * len(digits)) >= bits)[:, None]
    for place in range(len(digits) - 1, 0, -1):
        digits[place - 1] += digits[place] >> 8
    return np.unpackbits(digits.T.astype(np.uint8), axis=1, count=bits)


class Unpacker:
    """Reads one symbol of every report at a time, in the order in which they were packed."""

    def __init__(self, rows: np.ndarray) -> None:
        octets = np.pad(np.packbits(rows, axis=1), ((0, 0), (0, 16)))
        self._words = np.lib.stride_tricks.sliding_window_view(octets, 8, axis=1)
        self._reports, self._bits = np.arange(len(rows)), rows.shape[1]
        self._width, self._position = np.full(len(rows), 1 << WINDOW_BITS), np.zeros(len(rows), np.int64)
        self._value = self._next_bits(WINDOW_BITS)

    def uniform(self, total: np.ndarray | int, present: np.ndarray | bool = True) -> np.ndarray:
        """One of `total` equally likely symbols; 0, and nothing read, where the report has none."""
        unit = self._width // np.where(present, total, 1)
        symbol = self._value // unit
        require((symbol < total).all(), "a report is not valid")
        self._narrow(unit * symbol, unit)
        return symbol

    def tabled(self, starts: np.ndarray, present: np.ndarray | bool = True) -> np.ndarray:
        """The same for (report, symbol + 1) rows of `cumulative` frequencies."""
        unit = self._width // np.where(present, TABLE_TOTAL, 1)
        slot = self._value // unit
        require((slot < TABLE_TOTAL).all(), "a report is not valid")
        symbol = np.argmax(starts[:, 1:] > slot[:, None], axis=1)
        start, stop = starts[self._reports, symbol], starts[self._reports, symbol + 1]
        self._narrow(unit * start, unit * np.where(present, stop - start, 1))
        return symbol

    def _narrow(self, offset: np.ndarray, width: np.ndarray) -> None:
        self._width, shift = _renormalise(width)
        self._value = ((self._value - offset) << shift) + self._next_bits(shift)
        require((self._position <= self._bits + WINDOW_BITS).all(), "a report is not valid")

    def _next_bits(self, count: np.ndarray | int) -> np.ndarray:
        word = self._words[self._reports, self._position >> 3].view(">i8")[:, 0]
        taken = (word >> (64 - (self._position & 7) - count)) & ((1 << count) - 1)
        self._position = self._position + count
        return taken


def _renormalise(width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The width doubled until it is above 2^47, and how often. frexp gives a bit length, exact below 2^53."""
    shift = WINDOW_BITS - np.frexp(width - 1)[1].astype(np.int64)
    return width << shift, shift


def frequencies(weights: np.ndarray) -> np.ndarray:
    """Whole (row, symbol) weights scaled so that each row sums to `TABLE_TOTAL` and no symbol is impossible."""
    scaled = 1 + weights * (TABLE_TOTAL - weights.shape[1]) // weights.sum(axis=1, keepdims=True)
    scaled[np.arange(len(scaled)), scaled.argmax(axis=1)] += TABLE_TOTAL - scaled.sum(axis=1)
    return scaled


def cumulative(table: np.ndarray) -> np.ndarray:
    """(row, symbol + 1): where each symbol's share starts."""
    return np.pad(table.cumsum(axis=1), ((0, 0), (1, 0)))
