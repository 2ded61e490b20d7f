"""What the training of every CSI network is told. Free of JAX, so that --help is quick."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from chanlab_common.errors import InputError, require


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
    ratio: str = "1/4"
    """The compression ratio: the codeword's real numbers over the channel's."""
    steps: int | None = None
    """The number of updates. By default, the recipe's."""
    epochs: float | None = None
    """The number of passes over the training set, instead of --steps."""
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0

    def check(self) -> None:
        parse_ratio(self.ratio)
        self.require_not_negative("seed")
        self.require_positive("steps", "epochs", "batch_size", "learning_rate")
        require(self.steps is None or self.epochs is None, "give --steps or --epochs, not both")

    def require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{_flag(name)} must be positive, not {value}")

    def require_not_negative(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            valid = value in (None, "auto") or 0 <= value < 2**32
            require(valid, f"{_flag(name)} must be zero or positive (and below 2^32), not {value}")

    def missing(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """The recipe's settings that are not given here. Steps and epochs count as one."""
        given = {name for name, value in vars(self).items() if value is not None}
        if given & {"steps", "epochs"}:
            given |= {"steps", "epochs"}
        return {name: value for name, value in recipe.items() if name not in given}

    def updates(self, per_epoch: int) -> int:
        """The steps that were asked for, or that the epochs come to; 0 if neither is given."""
        return self.steps or math.ceil((self.epochs or 0) * per_epoch)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    scenario: Literal["indoor", "outdoor"] = "indoor"
    """Which channels to simulate, or which DATA_H*.mat to read."""
    data: Path | None = None
    """A folder of DATA_H*.mat, or one .mat, .npy or .npz to split. By default, channels are simulated."""
    test_data: Path | None = None
    """Score on this file's channels instead of the test split."""
    antennas: int | None = None
    """Antennas to simulate (default 32), or in each row of a flat file."""
    taps: int = 32
    """Delay taps to simulate, or to keep with --spatial-frequency."""
    spatial_frequency: bool = False
    """The files hold (antenna, subcarrier) responses, not (angle, delay) channels."""
    samples: tuple[int, int, int] = (100_000, 2048, 10_000)
    """Training, validation and test channels to simulate."""
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out."""


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
