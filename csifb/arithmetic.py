"""An arithmetic coder for short reports of fixed length, in whole numbers alone.

A report is one integer of `bits` bits. Library coders emit whole 32-bit words, which is a quarter of a small
report; this one wastes under a thousandth of a bit, so a report fits whenever its ideal length does.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from chanlab_common.errors import InputError

GUARD_BITS = 48
TABLE_TOTAL = 2**14
"""The sum of the frequencies in each row of a table."""
SLACK_BITS = 0.05
"""What an encoder leaves unused, to cover the rounding of a float32 sum of code lengths."""


def pack(symbols: Iterable[tuple[int, int, int]], bits: int) -> int:
    """The report for symbols given as (start, frequency, total): each narrows the interval to that share."""
    low, width = 0, 1 << (bits + GUARD_BITS)
    for first, frequency, total in symbols:
        unit = width // total
        low += unit * first
        width = unit * frequency
    report = -(-low >> GUARD_BITS)
    if report << GUARD_BITS >= low + width:
        raise OverflowError(f"the symbols do not fit in {bits} bits")
    return report


class Unpacker:
    """Reads a report's symbols in the order in which they were packed."""

    def __init__(self, report: int, bits: int) -> None:
        self._value, self._width = report << GUARD_BITS, 1 << (bits + GUARD_BITS)

    def uniform(self, total: int) -> int:
        """One of `total` equally likely symbols."""
        self._width //= total
        if self._value >= self._width * total:
            raise InputError("a report is not valid")
        symbol, self._value = divmod(self._value, self._width)
        return symbol

    def tabled(self, starts: Sequence[int]) -> int:
        """A symbol of a row of `cumulative` frequencies."""
        unit = self._width // TABLE_TOTAL
        if self._value >= unit * TABLE_TOTAL:
            raise InputError("a report is not valid")
        symbol = bisect_right(starts, self._value // unit) - 1
        self._value -= unit * starts[symbol]
        self._width = unit * (starts[symbol + 1] - starts[symbol])
        return symbol


def frequencies(weights: np.ndarray) -> np.ndarray:
    """Whole (row, symbol) weights scaled so that each row sums to `TABLE_TOTAL` and no symbol is impossible."""
    scaled = 1 + weights * (TABLE_TOTAL - weights.shape[1]) // weights.sum(axis=1, keepdims=True)
    scaled[np.arange(len(scaled)), scaled.argmax(axis=1)] += TABLE_TOTAL - scaled.sum(axis=1)
    return scaled


def cumulative(table: np.ndarray) -> np.ndarray:
    """(row, symbol + 1): where each symbol's share starts."""
    return np.pad(table.cumsum(axis=1), ((0, 0), (1, 0)))


def to_bits(reports: Sequence[int], bits: int) -> np.ndarray:
    """(report, bits) of 0 and 1, the most significant first."""
    size = -(-bits // 8)
    octets = np.frombuffer(b"".join(report.to_bytes(size) for report in reports), np.uint8)
    return np.unpackbits(octets.reshape(-1, size), axis=1)[:, -bits:]


def from_bits(rows: np.ndarray) -> list[int]:
    """The inverse of `to_bits`."""
    padding = -rows.shape[1] % 8
    return [int.from_bytes(row.tobytes()) >> padding for row in np.packbits(rows, axis=1)]
