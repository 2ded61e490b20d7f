"""Convolution as one matrix product between shifted copies, for (channel, height, width, sample) maps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.convolution.products import adjoints, apart, product


class Span(NamedTuple):
    """A kernel's reach along one axis of `length` entries, with `padding` zeros at both ends."""

    length: int
    taps: int
    padding: int = 0
    stride: int = 1

    @property
    def outputs(self) -> int:
        return (self.length + 2 * self.padding - self.taps) // self.stride + 1

    @property
    def is_pointwise(self) -> bool:
        return (self.taps, self.padding, self.stride) == (1, 0, 1)


def shifted(maps: Array, kernel: Array, rows: Span, columns: Span) -> Array:
    """Stack shifted inputs, multiply once, and add up shifted outputs.

    Each axis's taps can go to either side. The split that copies least is taken.
    """
    height, width, inputs, outputs = kernel.shape
    copies = {
        (False, False): height * width * inputs + outputs,
        (False, True): height * inputs + width * outputs,
        (True, True): inputs + height * width * outputs,
    }
    late_rows, late_columns = (
        min(copies, key=copies.__getitem__) if rows.stride == columns.stride == 1 else (False, False)
    )
    before, after, sizes = [], [], []
    for span, late in ((rows, late_rows), (columns, late_columns)):
        before.append(Span(span.length, 1) if late else span)
        after.append(Span(span.outputs, span.taps, span.taps - 1 - span.padding) if late else Span(span.outputs, 1))
        sizes += [after[-1].taps, before[-1].taps]
    matrix = kernel.reshape(*sizes, inputs, outputs)[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
    stacked = _spread(maps, *before)
    rows_in = len(stacked) * inputs
    products = product(matrix.reshape(-1, rows_in), stacked.reshape(rows_in, -1))
    return _collect(products.reshape(-1, outputs, *stacked.shape[2:]), *after)


def _stack_taps(maps: Array, rows: Span, columns: Span) -> Array:
    """(tap, channel, height, width, sample): what each tap of a kernel sees."""
    if rows.is_pointwise and columns.is_pointwise:
        return maps[None]
    padded = jnp.pad(maps, [(0, 0), (rows.padding,) * 2, (columns.padding,) * 2, (0, 0)])
    reach = [(span.outputs - 1) * span.stride + 1 for span in (rows, columns)]

    def window(corner: Array) -> Array:
        sizes = (len(maps), *reach, maps.shape[-1])
        return jax.lax.dynamic_slice(padded, (0, *corner, 0), sizes, allow_negative_indices=False)

    corners = jnp.array(list(np.ndindex(rows.taps, columns.taps)))
    return apart(lambda: jax.vmap(window)(corners)[:, :, :: rows.stride, :: columns.stride])


def _add_taps(stacked: Array, rows: Span, columns: Span) -> Array:
    """The transpose of `_stack_taps`: each tap's share is put back where it came from, and all are added."""

    def place(span: Span, tap: int) -> tuple[int, int, int]:
        start = tap - span.padding
        return start, span.length - start - (span.outputs - 1) * span.stride - 1, span.stride - 1

    zero, still = jnp.zeros((), stacked.dtype), (0, 0, 0)
    placed = [
        jax.lax.pad(share, zero, [still, place(rows, row), place(columns, column), still])
        for share, (row, column) in zip(stacked, np.ndindex(rows.taps, columns.taps), strict=True)
    ]
    return sum(placed[1:], placed[0])


_spread, _collect = adjoints(_stack_taps, _add_taps)
