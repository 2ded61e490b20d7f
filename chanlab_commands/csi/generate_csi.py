"""`generate-csi`: write simulated channels."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from chanlab_commands.cli import run_command
from chanlab_common.errors import require


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    antennas: int | None = None
    """indoor and outdoor: antennas in the line (default 32)."""
    taps: int | None = None
    """indoor and outdoor: delay taps to keep (default 32)."""
    tones: int | None = None
    """indoor and outdoor: subcarriers across the 20 MHz band (default 257)."""


@dataclass(frozen=True, kw_only=True)
class Nr:
    panel: str | None = None
    """The base station's columns x rows x polarisations (default 8x2x2)."""
    rx: int | None = None
    """The phone's antennas (default 4)."""
    subcarriers: int | None = None
    """Samples across the band (default 52, one a resource block)."""
    subcarrier_spacing: float | None = None
    """Between those, in Hz (default 180e3)."""
    subbands: int | None = None
    """Precoders across the band (default 13)."""
    carrier_hz: float | None = None
    """The carrier (default 4e9)."""
    snapshots: int | None = None
    """Snapshots of each user (default 1)."""
    snapshot_interval: float | None = None
    """Between those, in seconds (default 0.005)."""
    speed_kmh: float | None = None
    """The users' speed (default 3)."""
    delay_spread: float | None = None
    """For CDL, in seconds (default 300e-9)."""
    estimation_snr_db: float | None = None
    """Add estimation noise. The same seed without it gives the clean channels."""


@dataclass(frozen=True, kw_only=True)
class Options(Nr, Benchmark):
    """Write simulated channels: the COST 2100 benchmark's, or TR 38.901's, which need the sionna extra."""

    out: Positional[Path]
    """An .npz that describes itself. For indoor and outdoor, a .mat has the benchmark's format, and a .npy is
    (sample, angle, delay)."""
    scenario: Literal["indoor", "outdoor", "uma", "umi", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"] = "indoor"
    samples: int = 1000
    seed: int = 0
    overwrite: bool = False
    """Replace the output if it exists."""


def generate(options: Options) -> None:
    import csifb
    from chanlab_commands.terminal import progress_bar, say
    from chanlab_common.storage.files import check_output
    from csifb.channel_files.writing import check_channel_output

    check_output(options.out, options.overwrite)
    benchmark = options.scenario in ("indoor", "outdoor")
    given, foreign = (
        {field.name: value for field in fields(group) if (value := getattr(options, field.name)) is not None}
        for group in ((Benchmark, Nr) if benchmark else (Nr, Benchmark))
    )
    require(not foreign, f"{', '.join(f'`{name}`' for name in foreign)} does not apply to {options.scenario}")
    sizes = [given.get(name, 32) for name in ("antennas", "taps")] if benchmark else [_nr_values(options)]
    check_channel_output(options.out, options.samples * math.prod(sizes))
    with progress_bar("simulating") as progress:
        channels = csifb.simulate(options.scenario, options.samples, options.seed, **given, progress=progress)
    csifb.write_channels(options.out, channels)
    say(f"Wrote {len(channels):,} simulated {options.scenario} channels of {channels.grid} to {options.out}")


def _nr_values(options: Nr) -> int:
    from csifb.channels import Panel

    ports = Panel.parse(options.panel or "8x2x2").ports
    return ports * (options.rx or 4) * (options.subcarriers or 52) * (options.snapshots or 1)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, generate, arguments, training=False)
