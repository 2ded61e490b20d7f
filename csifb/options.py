"""Options that several methods share. Free of JAX, so that a command's help is quick."""

import math
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

from chanlab_common.errors import InputError, require

DEFAULT_RATIO = "1/4"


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


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """What the training of every network is told."""

    ratio: str | None = None
    """The compression ratio: the codeword's real numbers over the channel's. By default 1/4, or what suits the bits."""
    steps: int | None = None
    """The number of updates. By default, the recipe's."""
    epochs: float | None = None
    """The number of passes over the training set, instead of a number of steps."""
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0

    def check(self) -> None:
        parse_ratio(self.ratio or DEFAULT_RATIO)
        self.require_not_negative("seed")
        self.require_positive("steps", "epochs", "batch_size", "learning_rate")
        require(self.steps is None or self.epochs is None, "give `steps` or `epochs`, not both")

    def require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"`{name}` must be positive, not {value}")

    def require_not_negative(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            valid = value in (None, "auto") or 0 <= value < 2**32
            require(valid, f"`{name}` must be zero or positive (and below 2^32), not {value}")

    def missing(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """The recipe's settings that are not given here. Steps and epochs count as one."""
        given = {name for name, value in vars(self).items() if value is not None}
        if given & {"steps", "epochs"}:
            given |= {"steps", "epochs"}
        return {name: value for name, value in (recipe | {"ratio": DEFAULT_RATIO}).items() if name not in given}

    def spent(self, steps: int, samples: int) -> str:
        """A training's length, in words."""
        return f"{steps:,} steps of {self.batch_size} ({steps * (self.batch_size or 0) / samples:,.1f} epochs)"

    def updates(self, per_epoch: int) -> int:
        """The steps that were asked for, or that the epochs come to; 0 if neither is given."""
        return self.steps or math.ceil((self.epochs or 0) * per_epoch)


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a file of channels may leave unsaid. An option that contradicts the file is refused."""

    axes: str | None = None
    """The array's axes in their order, from sample,time,rx,tx,subcarrier; from sample,time,layer,tx,subband for
    eigenvectors; or sample,angle,delay. part is an axis of real and imaginary parts, and _ one of length 1."""
    panel: str | None = None
    """The base station's columns x rows x polarisations, such as 8x2x2. By default, one line."""
    subbands: int | None = None
    """The number of precoders across the band (default 13)."""
    spatial_frequency: bool = False
    """The array is (sample, antenna, subcarrier), not (sample, angle, delay)."""
    antennas: int | None = None
    """The antennas in each row of a flat file, or to simulate (default 32)."""
    tones: int | None = None
    """The subcarriers behind a delay axis (default 257)."""
    mirrored: bool | None = None
    """The angle axis came from a forward DFT over the antennas, not an inverse one. By default, the values decide."""
    variable: str | None = None
    """The array's name, in a file that holds several."""
    offset: float | None = None
    """The value that stands for zero in the real and imaginary parts, if it is not 0 or the benchmark's 0.5."""

    def file_options(self) -> "FileOptions":
        """These fields alone, of a command's options."""
        return FileOptions(**{field.name: getattr(self, field.name) for field in fields(FileOptions)})


@dataclass(frozen=True)
class NoOptions:
    pass


@dataclass(frozen=True)
class Tuning:
    tuning_samples: int = 64
    """The validation channels on which a solver's settings are chosen."""


@dataclass(frozen=True)
class Combination:
    combination: int = 4
    """Enhanced Type II's paramCombination, from 1 to 8."""
    precoders_per_subband: int = 1
    """The standard's R: at 2, each pair of the grid's subbands is one subband of CQI."""


@dataclass(frozen=True)
class Memory:
    refresh: int | None = None
    """With several snapshots, every so many reports stand alone; 1 means that all do."""
