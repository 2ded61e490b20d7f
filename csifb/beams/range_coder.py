"""A range coder in 32-bit whole numbers, whose steps run inside a compiled loop.

`csifb.bits.arithmetic` needs 64 bits, and works on the host; here each probability depends on the symbol before.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

WINDOW = 30
"""The interval's width is kept from 2^29 up to 2^30, by shifting in the report's next bits."""


class Interval(NamedTuple):
    """The reports that are still possible: `width` units of 2^-(30 + shifted), read as binary fractions."""

    width: Array
    shifted: Array

    @classmethod
    def whole(cls, shape: tuple[int, ...] = ()) -> "Interval":
        return cls(jnp.full(shape, 2**WINDOW - 1, jnp.int32), jnp.zeros(shape, jnp.int32))

    def unit(self, total: Array) -> Array:
        """The width of a share of one in `total`."""
        return lax.div(*jnp.broadcast_arrays(self.width, total))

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
        interval = Interval.whole()
        return cls(interval, jnp.minimum(windows[0], interval.width - 1))

    def weighted(self, windows: Array, weights: Array) -> tuple["Reader", Array]:
        """Read a symbol whose shares are in proportion to whole `weights`. Zero weights may pad the end."""
        stops = running_sums(weights)
        unit = self.interval.unit(stops[-1])
        symbol = jnp.sum((stops * unit <= self.value) & (stops < stops[-1]), dtype=jnp.int32)
        return self._take(windows, unit * (stops - weights)[symbol], unit * weights[symbol]), symbol

    def uniform(self, windows: Array, total: Array) -> tuple["Reader", Array]:
        """Read one of `total` equally likely symbols."""
        unit = self.interval.unit(total)
        symbol = jnp.minimum(lax.div(self.value, unit), total - 1)
        return self._take(windows, unit * symbol, unit), symbol

    def _take(self, windows: Array, offset: Array, width: Array) -> "Reader":
        interval = self.interval.narrowed(width)
        shift = interval.shifted - self.interval.shifted
        fresh = windows[jnp.minimum(self.interval.shifted + WINDOW, len(windows) - 1)] >> (WINDOW - shift)
        # Only a string that no encoder wrote can point past the last share.
        return Reader(interval, (jnp.minimum(self.value - offset, width - 1) << shift) + fresh)


def running_sums(weights: Array) -> Array:
    """`cumsum`, as one small reduction, which is quicker in a loop."""
    index = np.arange(weights.shape[-1])
    return jnp.sum(weights[..., None, :] * (index <= index[:, None]), axis=-1, dtype=jnp.int32)


def windows_of(report: Array) -> Array:
    """For each bit of a report, and one more, the 30-bit number that starts there. Zeros follow the report."""
    padded = jnp.pad(report.astype(jnp.int32), (0, WINDOW))
    places = np.arange(WINDOW, dtype=np.int32)
    return jnp.sum(padded[np.arange(len(report) + 1)[:, None] + places] << places[::-1], axis=1, dtype=jnp.int32)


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
