"""Quick 2-D convolutions behind `nn.Conv`. They are matrix products, which XLA runs far nearer a CPU's peak.

They work with the first and last axes of Flax's layout swapped: (channel, height, width, sample). With the samples
last, every copy moves long runs of memory and every product has one long side, however few the channels.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from chanlab_common.compilation import as_defined
from chanlab_common.convolution.banded import MOST_WASTE, banded
from chanlab_common.convolution.shifted import Span, shifted
from chanlab_common.convolution.spectral import spectral
from chanlab_common.convolution.winograd import TAPS, TILE, winograd
from chanlab_common.devices import is_spread

WINOGRAD_FROM_CHANNELS, SPECTRAL_FROM_CHANNELS = 8, 32
"""A transform costs in proportion to the channels and saves in proportion to their square."""


def quick_convolution(images: Array, kernel: Array, strides: Sequence[int], padding: Any, **options: Any) -> Array:
    """`lax.conv_general_dilated` as `nn.Conv(conv_general_dilated=quick_convolution)` calls it.

    The quick kernels take the usual case on one CPU device, and have reverse-mode derivatives only. XLA's own
    convolution takes the rest, and everything under `as_defined(True)`.
    """
    plain = {*options["lhs_dilation"], *options["rhs_dilation"], options["feature_group_count"]} == {1}
    if plain and isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(images.shape[1:-1], kernel.shape[:-2], strides, padding)
    usual = plain and images.ndim == 4 and all(before == after >= 0 for before, after in padding)
    # A GPU has quick convolutions, and ours would gather a batch that is split over devices.
    if not usual or as_defined.value or jax.default_backend() != "cpu" or is_spread(images):
        return jax.lax.conv_general_dilated(images, kernel, strides, padding, **options)
    rows, columns = (Span(images.shape[1 + at], kernel.shape[at], padding[at][0], strides[at]) for at in (0, 1))
    return _convolve(images.swapaxes(0, 3), kernel, rows, columns).swapaxes(0, 3)


class Conv(nn.Conv):
    """`nn.Conv` of (channel, height, width, sample) maps.

    A network that stays in this layout between its convolutions trains about twice as fast on a CPU.
    """

    conv_general_dilated: Callable[..., Array] = quick_convolution

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        if not self.use_bias:
            return super().__call__(maps.swapaxes(0, 3)).swapaxes(0, 3)
        # Flax would add the bias in its own layout, and XLA would then move the next layer's sums there too.
        nn.share_scope(self, unbiased := self.copy(use_bias=False))
        maps = unbiased(maps)
        return maps + self.param("bias", self.bias_init, (self.features,), self.param_dtype).reshape(-1, 1, 1, 1)


@partial(jax.jit, static_argnums=(2, 3))
def _convolve(maps: Array, kernel: Array, rows: Span, columns: Span) -> Array:
    spans = rows, columns
    # A transform's inner loops run over the samples.
    width = min(kernel.shape[2:]) if rows.stride == columns.stride == 1 and maps.shape[-1] >= 8 else 0
    tiles = all((span.taps, span.padding, span.length % TILE) == (TAPS, 1, 0) for span in spans)
    if tiles and width >= WINOGRAD_FROM_CHANNELS:
        return winograd(maps, kernel)
    if rows.padding == columns.padding == 0 and width >= SPECTRAL_FROM_CHANNELS:
        return spectral(maps, kernel)
    short, long = sorted(spans, key=lambda span: span.taps)
    if width and short.is_pointwise and 1 < long.taps <= long.length <= MOST_WASTE * long.taps:
        return banded(maps, kernel, rows, columns)
    return shifted(maps, kernel, rows, columns)
