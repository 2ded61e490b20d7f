"""`generate-csi`: write simulated COST 2100 channels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional

from chanlab_commands.cli import run_command


@dataclass(frozen=True)
class Options:
    """Write simulated COST 2100 channels. They share no draw with any training run's."""

    out: Positional[Path]
    """A .mat file in the benchmark's format, or a complex .npy of (sample, angle, delay)."""
    scenario: Literal["indoor", "outdoor"] = "indoor"
    samples: int = 1000
    antennas: int = 32
    taps: int = 32
    tones: int = 257
    """The number of subcarriers across the 20 MHz band."""
    seed: int = 0
    overwrite: bool = False
    """Replace the output if it exists."""


def generate(options: Options) -> None:
    from chanlab_commands.terminal import progress_bar, say
    from chanlab_common.storage.files import check_output
    from csifb.channel_files import check_channel_output, write_channels
    from csifb.datasets import simulate

    check_output(options.out, options.overwrite)
    check_channel_output(options.out, options.samples * options.antennas * options.taps)
    sizes: dict[str, Any] = {"antennas": options.antennas, "taps": options.taps, "tones": options.tones}
    with progress_bar("simulating") as progress:
        channels = simulate(options.scenario, options.samples, options.seed, **sizes, progress=progress)
    write_channels(options.out, channels)
    say(f"Wrote {len(channels):,} simulated {options.scenario} channels to {options.out}")


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, generate, arguments, training=False)
