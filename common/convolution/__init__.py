"""2-D convolution as matrix products, which XLA runs near a CPU's peak; its own convolutions reach a third of it.

Maps are (channel, height, width, sample). With the samples last, every copy moves long runs of memory and every
product has one long side, however few the channels. Kernels are (height, width, in, out), as in Flax.
"""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.convolution.products import apart, product
from chanlab_common.convolution.spectral import spectral
from chanlab_common.convolution.winograd import TAPS, TILE, winograd
from chanlab_common.devices import is_spread

WINOGRAD_FROM_CHANNELS, SPECTRAL_FROM_CHANNELS = 8, 32
"""A transform costs in proportion to the channels and saves in proportion to their square."""


class Span(NamedTuple):
    """A kernel's reach along one axis of `length` entries, with `padding` zeros at both ends."""

    length: int
    taps: int
    padding: int = 0
    stride: int = 1

    @property
    def outputs(self) -> int:
        return (self.length + 2 * self.padding - self.taps) // self.stride + 1


class Conv(nn.Module):
    """Flax's `Conv`, with the same parameters, for (channel, height, width, sample) maps."""

    features: int
    kernel_size: tuple[int, int]
    stride: int = 1
    use_bias: bool = True
    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (*self.kernel_size, len(maps), self.features))
        maps = convolve(maps, kernel, self.stride)
        if self.use_bias:
            maps += self.param("bias", nn.initializers.zeros, (self.features,))[:, None, None, None]
        return maps


@partial(jax.jit, static_argnames=("stride", "padded"))
def convolve(maps: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """y[o, h, w] = sum over (a, b, i) of kernel[a, b, i, o] x[i, stride h + a - p, stride w + b - q].

    (p, q) is half the kernel's size if `padded`, and otherwise zero. Reverse-mode differentiation only.
    """
    rows, columns = (
        Span(length, taps, taps // 2 * padded, stride)
        for length, taps in zip(maps.shape[1:3], kernel.shape[:2], strict=True)
    )
    # A GPU has quick convolutions. The products below would gather a batch that is split over devices.
    if jax.default_backend() != "cpu" or is_spread(maps):
        padding = [(span.padding,) * 2 for span in (rows, columns)]
        return jax.lax.conv_general_dilated(
            maps, kernel, (stride, stride), padding, dimension_numbers=("CHWN", "HWIO", "CHWN")
        )
    # A transform's inner loops run over the samples.
    width = min(kernel.shape[2:]) if stride == 1 and maps.shape[-1] >= 8 else 0
    tiles = padded and rows.taps == columns.taps == TAPS and rows.length % TILE == columns.length % TILE == 0
    if tiles and width >= WINOGRAD_FROM_CHANNELS:
        return winograd(maps, kernel)
    if not padded and width >= SPECTRAL_FROM_CHANNELS:
        return spectral(maps, kernel)
    return _shifted(maps, kernel, rows, columns)


def _shifted(maps: Array, kernel: Array, rows: Span, columns: Span) -> Array:
    """Stack shifted inputs, multiply once, and add up shifted outputs.

    Each axis's taps can go to either side. The split that copies least is taken.
    """
    height, width, inputs, outputs = kernel.shape
    copies = {
        (False, False): height * width * inputs + outputs,
        (False, True): height * inputs + width * outputs,
        (True, True): inputs + height * width * outputs,
    }
    late_rows, late_columns = min(copies, key=copies.__getitem__) if rows.stride == 1 else (False, False)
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


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _spread(maps: Array, rows: Span, columns: Span) -> Array:
    """(tap, channel, height, width, sample): what each tap of a kernel sees."""
    if rows.taps == columns.taps == rows.stride == 1:
        return maps[None]
    padded = jnp.pad(maps, [(0, 0), (rows.padding,) * 2, (columns.padding,) * 2, (0, 0)])
    reach = [(span.outputs - 1) * span.stride + 1 for span in (rows, columns)]

    def window(corner: Array) -> Array:
        sizes = (len(maps), *reach, maps.shape[-1])
        return jax.lax.dynamic_slice(padded, (0, *corner, 0), sizes, allow_negative_indices=False)

    corners = jnp.array(list(np.ndindex(rows.taps, columns.taps)))
    return apart(lambda: jax.vmap(window)(corners)[:, :, :: rows.stride, :: columns.stride])


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _collect(stacked: Array, rows: Span, columns: Span) -> Array:
    """The transpose of `_spread`: each tap's share is put back where it came from, and all are added."""

    def place(span: Span, tap: int) -> tuple[int, int, int]:
        start = tap - span.padding
        return start, span.length - start - (span.outputs - 1) * span.stride - 1, span.stride - 1

    zero, still = jnp.zeros((), stacked.dtype), (0, 0, 0)
    placed = [
        jax.lax.pad(share, zero, [still, place(rows, row), place(columns, column), still])
        for share, (row, column) in zip(stacked, np.ndindex(rows.taps, columns.taps), strict=True)
    ]
    return sum(placed[1:], placed[0])


# The transposes that JAX derives are scatters and sums of pads, up to ten times slower.
_spread.defvjp(lambda x, *spans: (_spread(x, *spans), None), lambda r, c, _, dy: (_collect(dy, r, c),))
_collect.defvjp(lambda x, *spans: (_collect(x, *spans), None), lambda r, c, _, dy: (_spread(dy, r, c),))
