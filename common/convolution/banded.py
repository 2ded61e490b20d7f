"""A long kernel of one row or column as one banded matrix: more products than its definition, but no copies."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.convolution.products import adjoints, apart, product
from chanlab_common.convolution.shifted import Span

MOST_WASTE = 4
"""It pays while the axis is at most this many kernels long."""


def banded(maps: Array, kernel: Array, rows: Span, columns: Span) -> Array:
    """The correlation of (channel, height, width, sample) maps, where one of the spans leaves its axis as it is."""
    if rows.taps == 1:
        return _turned(banded(_turned(maps), kernel.swapaxes(0, 1), columns, rows))
    tap = np.arange(rows.length) + rows.padding - rows.stride * np.arange(rows.outputs)[:, None]
    matrix = jnp.einsum("yxt,tio->oyix", (tap[..., None] == np.arange(rows.taps)).astype(kernel.dtype), kernel[:, 0])
    inputs = len(maps) * rows.length
    return product(matrix.reshape(-1, inputs), maps.reshape(inputs, -1)).reshape(-1, rows.outputs, *maps.shape[2:])


def _turn(maps: Array) -> Array:
    return apart(lambda: maps.swapaxes(1, 2))


_turned, _ = adjoints(_turn, _turn)
