"""`train-codec`: fit `beams` to a site."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from chanlab_commands.cli import run_command
from csifb.options import FileOptions


@dataclass(frozen=True, kw_only=True)
class Options(FileOptions):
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


def _train(options: Options) -> None:
    from chanlab_commands.csi.train_codec_run import run

    run(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments)
