"""The options of the training commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from csifb.options import FileOptions


@dataclass(frozen=True, kw_only=True)
class RunOptions(FileOptions):
    scenario: Literal["indoor", "outdoor"] = "indoor"
    """Which channels to simulate, or which DATA_H*.mat to read."""
    data: Path | None = None
    """A folder of DATA_H*.mat, or one .npz, .npy or .mat to split. By default, channels are simulated."""
    test_data: Path | None = None
    """Score on this file's channels instead of the test split."""
    split: Literal["blocks", "random"] = "blocks"
    """Train on one file's first 80 %, validate on the next 10 % and test on the last. A random split suits only
    channels that are independent draws."""
    taps: int | None = None
    """Delay taps to simulate, or in the network's window on a response (default 32)."""
    bits: int | None = None
    """Train for reports of this many bits, through the quantiser."""
    rank: int | None = None
    """Report this many layers of eigenvectors, trained for SGCS; 0 is the channel itself. By default 1 for --bits with
    two polarisations or several rx antennas, and otherwise 0."""
    samples: tuple[int, int, int] = (100_000, 2048, 10_000)
    """Training, validation and test channels to simulate."""
    pca: bool = True
    """--no-pca leaves the PCA baseline out of the scores."""
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out, once the new one is whole."""


@dataclass(frozen=True, kw_only=True)
class SiteOptions(FileOptions):
    """Calibrate and fine-tune `beams` on one site's channels, and score it beside Type II and the shipped prior."""

    data: Path
    """Channels or precoders, as .npz, .npy or .mat. The first 80 % train, the next 10 % validate and the last test."""
    start: Annotated[str, tyro.conf.arg(name="from")] = "beams"
    """The prior to start from: "beams", which is the shipped one, or an earlier run's folder."""
    effort: float = 1.0
    """Training takes this many times as long. At 1, a couple of minutes on two cores, for a file of any size."""
    seed: int = 0
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out, once the new one is whole."""
