"""The shape that every CSI method has."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from chanlab_common.errors import InputError, require


class Codec(NamedTuple):
    """A method, as two functions over a batch.

    `encode` maps complex (sample, angle, delay) channels of any scale to (sample, size) reports: all that
    the decoder gets. `decode` maps those to estimates at the benchmark's scale, H / (2 max|H|).
    """

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def parse_ratio(ratio: str | float) -> Fraction:
    """A compression ratio, from text such as "1/16" or "0.0625"."""
    try:
        share = Fraction(ratio)
    except (ValueError, ZeroDivisionError, OverflowError) as error:
        raise InputError(f"the ratio {ratio!r} is not a fraction such as 1/16") from error
    require(0 < share < 1, f"the ratio {ratio} must lie between 0 and 1, as 1/16 does")
    return share


def codeword_size(ratio: str | float, antennas: int, taps: int) -> int:
    """M = ratio * 2 * antennas * taps."""
    size = parse_ratio(ratio) * 2 * antennas * taps
    require(
        size.denominator == 1 and size % 2 == 0,
        f"the ratio {ratio} of {2 * antennas * taps} real numbers is {float(size):g}, not an even whole number",
    )
    return int(size)


def check_shape(channels: Any, antennas: int, taps: int) -> None:
    """Refuse a batch that is not finite (sample, antennas, taps) channels."""
    require(
        channels.shape[1:] == (antennas, taps),
        f"expected channels of {antennas} x {taps}, not shape {channels.shape}",
    )
    require(abs(channels).max() < float("inf"), "the channels hold NaN or infinity")
