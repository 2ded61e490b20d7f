"""`train-prvnet`: train PRVNet, then score it beside PCA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from chanlab_common.cli import run_command
from csifb.prvnet.options import Training


@dataclass(frozen=True)
class Options:
    """Train PRVNet, and score it beside PCA over a clean and a noisy link. Run it again to resume a killed run."""

    training: Training
    scenario: Literal["indoor", "outdoor"] = "indoor"
    """Which channels to simulate, or which DATA_H*.mat to read."""
    data: Path | None = None
    """A folder of DATA_H*.mat, or one .mat or .npy to split. By default, channels are simulated."""
    test_data: Path | None = None
    """Score on this file's channels instead of the test split."""
    antennas: int | None = None
    """Antennas to simulate (default 32), or in each row of a flat file."""
    taps: int = 32
    """Delay taps to simulate."""
    samples: tuple[int, int, int] = (100_000, 2048, 10_000)
    """Training, validation and test channels to simulate."""
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out."""


def _train(options: Options) -> None:
    from csifb.prvnet.run import train_and_evaluate

    train_and_evaluate(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments)
