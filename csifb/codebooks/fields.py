"""Whole numbers as fields of bits, for a batch of reports at once."""

from math import comb

import numpy as np
from numpy.typing import ArrayLike

from chanlab_common.errors import require


def width(values: ArrayLike) -> np.ndarray:
    """The bits of a field that can take this many values: ceil(log2 values)."""
    return np.frexp(np.subtract(values, 1))[1]


def write_fields(fields: list[tuple[np.ndarray, ArrayLike]], bits: int) -> np.ndarray:
    """(report, bits) zeros and ones: each (report, ...) array of numbers at its widths, high bit first, then zeros."""
    digits, present = [], []
    for numbers, widths in fields:
        shifts = np.arange(np.max(widths, initial=0))[::-1]
        digits.append((numbers[..., None] >> shifts & 1).reshape(len(numbers), -1))
        present.append((np.broadcast_to(widths, numbers.shape)[..., None] > shifts).reshape(len(numbers), -1))
    sent = np.hstack(present)
    rows = np.zeros((len(sent), bits), np.uint8)
    rows[np.arange(bits) < sent.sum(axis=1, keepdims=True)] = np.hstack(digits)[sent]
    return rows


class FieldReader:
    """Takes fields from the front of (report, bit) rows."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.position = rows, np.zeros((len(rows), 1), int)

    def read(self, values: ArrayLike, *shape: int) -> np.ndarray:
        """The next (report, *shape) numbers, each one of `values`, which may differ among them."""
        sizes = np.broadcast_to(values, (len(self.rows), *shape))
        widths = width(sizes).reshape(len(sizes), -1)
        ends = self.position + np.cumsum(widths, axis=1)
        self.position, numbers = ends[:, -1:], np.zeros(widths.shape, int)
        for shift in range(widths.max()):
            digit = np.take_along_axis(self.rows, ends - 1 - shift, axis=1) * (shift < widths)
            numbers |= digit.astype(int) << shift
        check_valid(numbers.reshape(sizes.shape) < sizes)
        return numbers.reshape(sizes.shape)


def check_valid(conditions: np.ndarray) -> None:
    require(conditions.all(), "a report is not valid: it is damaged, or of another configuration")


def subset_index(chosen: np.ndarray, among: int) -> np.ndarray:
    """The combinatorial index of rising (..., count) subsets of 0..among-1: sum of C(among - 1 - n_i, count - i)."""
    count = chosen.shape[-1]
    return _binomials(count, among)[count - np.arange(count), among - 1 - chosen].sum(axis=-1)


def subset_at(index: np.ndarray, count: int, among: int) -> np.ndarray:
    """The inverse of `subset_index`."""
    chosen = np.zeros((*index.shape, count), int)
    for place, binomials in enumerate(_binomials(count, among)[:0:-1]):
        distance = np.searchsorted(binomials, index, side="right") - 1
        index, chosen[..., place] = index - binomials[distance], among - 1 - distance
    return chosen


def _binomials(count: int, among: int) -> np.ndarray:
    return np.array([[comb(total, taken) for total in range(among)] for taken in range(count + 1)])
