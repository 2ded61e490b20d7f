"""A range coder for short reports of fixed length, in whole numbers alone, over a whole batch at once.

Library coders emit whole 32-bit words, which is a quarter of a small report. This one wastes under a thousandth
of a bit, so a report fits whenever its ideal length does. docs/formats.md specifies it.
"""

from typing import Any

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
    frequency = table[context, symbol]
    return _share(table.cumsum(axis=1)[context, symbol] - frequency, frequency, TABLE_TOTAL)


def uniform_share(symbol: np.ndarray, total: np.ndarray | int) -> np.ndarray:
    """(..., 3): the same for one of `total` equally likely symbols."""
    return _share(symbol, 1, total)


def _share(*fields: Any) -> np.ndarray:
    shares = np.empty((*np.broadcast(*fields).shape, 3), np.int64)
    shares[..., 0], shares[..., 1], shares[..., 2] = fields
    return shares


def pack(shares: np.ndarray, bits: int) -> np.ndarray:
    """(report, symbol, 3) shares to (report, bit) reports: the first `bits`-bit number in each one's interval."""
    count = len(shares)
    width, position = _plain(np.full(count, 1 << WINDOW_BITS)), _plain(np.zeros(count, np.int64))
    # The interval's lower end, as base-256 digits that may overflow until the carries are passed on. They start with
    # ones in every place after the last bit, which rounds up.
    digits = np.packbits(np.arange(bits // 8 * 8 + 72) >= bits).astype(np.int64)[:, None].repeat(count, axis=1)
    reports = _plain(np.arange(count))
    for start, frequency, total in _plain(shares.transpose(1, 2, 0)):
        unit = width // total
        digits[(position >> 3) + 6, reports] += (unit * start) << (8 - (position & 7))
        width, shift = _renormalise(unit * frequency)
        position = position + shift
        if not _all(position + (width < 1 << WINDOW_BITS) <= bits):
            raise OverflowError(f"the symbols do not fit in {bits} bits")

    places = _plain(digits)
    for place in range(len(places) - 1, 0, -1):
        places[place - 1] += places[place] >> 8
    return np.unpackbits(np.reshape(places, (-1, count)).T.astype(np.uint8), axis=1, count=bits)


class Unpacker:
    """Reads one symbol of every report at a time, in the order in which they were packed.

    It gives (report,) arrays or, for one report, Python's own numbers.
    """

    def __init__(self, rows: np.ndarray) -> None:
        count, self._bits = rows.shape
        octets = np.hstack([np.packbits(rows, axis=1), np.zeros((count, 16), np.uint8)])
        starts = np.arange(octets.shape[1] - 7)[:, None] + np.arange(8)
        self._words = octets.take(starts, axis=1).view(">i8")[..., 0]
        self._reports, self._position = _plain(np.arange(count)), _plain(np.zeros(count, np.int64))
        self._width, self._value = _plain(np.full(count, 1 << WINDOW_BITS)), self._next_bits(WINDOW_BITS)

    def uniform(self, total: Any, present: Any = True) -> Any:
        """One of `total` equally likely symbols; 0, and nothing read, where the report has none."""
        unit, symbol = self._slot(_plain(total), present)
        self._narrow(unit * symbol, unit)
        return symbol

    def uniforms(self, totals: np.ndarray, present: Any = True) -> np.ndarray:
        """Several in turn, as (report, symbol) like their `totals`."""
        symbols = np.zeros_like(totals.T)
        for index, total in enumerate(_plain(totals.T)):
            if not _all(total == 1):
                symbols[index] = self.uniform(total, present)
        return symbols.T

    def tabled(self, starts: np.ndarray, context: Any, present: Any = True) -> Any:
        """A symbol under each report's own row of (context, symbol + 1) `cumulative` frequencies."""
        (unit, slot), context = self._slot(TABLE_TOTAL, present), _plain(context)
        symbol = _plain((slot < starts[context, 1:].T).argmax(axis=0))
        start, stop = _plain(starts[context, symbol]), _plain(starts[context, symbol + 1])
        self._narrow(unit * start, unit * (1 + (stop - start - 1) * present))
        return symbol

    def _slot(self, total: Any, present: Any) -> tuple[Any, Any]:
        """The width of one share in `total`, and the share in which the report lies."""
        unit = self._width // (1 + (total - 1) * present)
        slot = self._value // unit
        require(_all(slot < total), "a report is not valid")
        return unit, slot

    def _narrow(self, offset: Any, width: Any) -> None:
        self._width, shift = _renormalise(width)
        self._value = ((self._value - offset) << shift) + self._next_bits(shift)
        require(_all(self._position <= self._bits + WINDOW_BITS), "a report is not valid")

    def _next_bits(self, count: Any) -> Any:
        word = _plain(self._words[self._reports, self._position >> 3])
        taken = (word >> (64 - (self._position & 7) - count)) & ((1 << count) - 1)
        self._position = self._position + count
        return taken


def _plain(values: Any) -> Any:
    """(..., report) values, as Python numbers if there is one report, where NumPy is mostly overhead."""
    if isinstance(values, int) or (values.ndim and values.shape[-1] > 1):
        return values
    return values.item() if values.ndim < 2 else values[..., 0].tolist()


def _all(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else flags.all()


def _renormalise(width: Any) -> tuple[Any, Any]:
    """The width doubled until it is above 2^47, and how often. frexp gives a bit length, exact below 2^53."""
    length = (width - 1).bit_length() if isinstance(width, int) else np.frexp(width - 1)[1].astype(np.int64)
    return width << (WINDOW_BITS - length), WINDOW_BITS - length


def frequencies(weights: np.ndarray) -> np.ndarray:
    """Whole (row, symbol) weights scaled so that each row sums to `TABLE_TOTAL` and no symbol is impossible."""
    scaled = 1 + weights * (TABLE_TOTAL - weights.shape[1]) // weights.sum(axis=1, keepdims=True)
    scaled[np.arange(len(scaled)), scaled.argmax(axis=1)] += TABLE_TOTAL - scaled.sum(axis=1)
    return scaled


def cumulative(table: np.ndarray) -> np.ndarray:
    """(row, symbol + 1): where each symbol's share starts."""
    return np.pad(table.cumsum(axis=1), ((0, 0), (1, 0)))
