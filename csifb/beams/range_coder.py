"""A range coder in 32-bit whole numbers, whose steps run inside a compiled loop.

`csifb.bits.arithmetic` needs 64 bits, and works on the host; here each probability depends on the symbol before.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from csifb.beams.rings import indices, lookup, total

WINDOW = 30
"""The interval's width is kept from 2^29 up to 2^30, by shifting in the report's next bits."""


class Interval(NamedTuple):
    """The reports that are still possible: `width` units of 2^-(30 + shifted), read as binary fractions."""

    width: Array
    shifted: Array

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Interval":
        return cls(jnp.full(shape, 2**WINDOW - 1, jnp.int32), jnp.zeros(shape, jnp.int32))

    def unit(self, shares: Array) -> Array:
        """The width of a share of one in `shares`."""
        return lax.div(*jnp.broadcast_arrays(self.width, shares))

    def narrowed(self, width: Array) -> "Interval":
        shift = lax.clz(width) - (32 - WINDOW)
        return Interval(width << shift, self.shifted + shift)

    def fits(self, bits: Array) -> Array:
        """Whether it surely holds a report of this many bits."""
        return self.shifted < bits

    def spent(self) -> Array:
        """The bits used so far, within 0.01."""
        rest = 2 - self.width.astype(jnp.float32) / 2 ** (WINDOW - 1)
        return self.shifted + rest * (0.655 + 0.345 * rest)


class Reader(NamedTuple):
    """The decoder's interval, and the report's distance from its lower end."""

    interval: Interval
    value: Array

    @classmethod
    def start(cls, windows: Array) -> "Reader":
        interval = Interval.whole(windows.shape[1:])
        return cls(interval, jnp.minimum(windows[0], interval.width - 1))

    def weighted(self, windows: Array, weights: Array) -> tuple["Reader", Array]:
        """Read a symbol whose shares are in proportion to whole (symbol, report) `weights`. Zeros may pad the end."""
        index = indices(len(weights), weights[0])
        stops = total(weights[:, None] * (index[:, None] <= index))  # as one small reduction, quicker than `cumsum`
        unit = self.interval.unit(stops[-1])
        symbol = total((stops * unit <= self.value) & (stops < stops[-1]))
        start, share = span(weights, symbol)
        return self._take(windows, unit * start, unit * share), symbol

    def uniform(self, windows: Array, count: Array) -> tuple["Reader", Array]:
        """Read one of `count` equally likely symbols."""
        unit = self.interval.unit(count)
        symbol = jnp.minimum(lax.div(self.value, unit), count - 1)
        return self._take(windows, unit * symbol, unit), symbol

    def _take(self, windows: Array, offset: Array, width: Array) -> "Reader":
        interval = self.interval.narrowed(width)
        shift = interval.shifted - self.interval.shifted
        place = jnp.minimum(self.interval.shifted + WINDOW, len(windows) - 1)
        fresh = lookup(windows.ravel(), place * len(place) + np.arange(len(place), dtype=np.int32)) >> (WINDOW - shift)
        # Only a string that no encoder wrote can point past the last share.
        return Reader(interval, (jnp.minimum(self.value - offset, width - 1) << shift) + fresh)


def span(weights: Array, symbol: Array) -> tuple[Array, Array]:
    """The sum of the (symbol, ...) weights before each symbol's, and its own."""
    index = indices(len(weights), symbol)
    return total(weights * (index < symbol)), total(weights * (index == symbol))


def windows_of(reports: Array) -> Array:
    """For each bit of (bit, report) reports, and one more, the 30-bit number that starts there. Zeros follow them."""
    padded = jnp.pad(reports.astype(jnp.int32), ((0, WINDOW), (0, 0)))
    places = indices(WINDOW, reports)
    return total(lookup(padded, places[..., 0] + np.arange(len(reports) + 1, dtype=np.int32)) << places[::-1])


def write(offsets: np.ndarray, shifted: np.ndarray, bits: int) -> np.ndarray:
    """(report, bit) zeros and ones, from the (report, symbol) rises of each interval's lower end, and their scales.

    A report is the first `bits`-bit number that is not below the lower end.
    """
    lows = [2**WINDOW - 1] * len(offsets)
    where = np.nonzero(offsets)
    for report, offset, scale in zip(where[0].tolist(), offsets[where].tolist(), shifted[where].tolist(), strict=True):
        lows[report] += offset << (bits - scale)
    octets = b"".join((low >> WINDOW << -bits % 8).to_bytes(-(-bits // 8)) for low in lows)
    return np.unpackbits(np.frombuffer(octets, np.uint8).reshape(len(lows), -1), axis=1, count=bits)
