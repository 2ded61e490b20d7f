"""Each command as users run it, at the usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from chanlab_commands.terminal import say
from csifb.channel_files.writing import write_channels
from csifb.channels import Panel
from csifb.channels.tr38901 import simulate_nr
from tsforecast.columns import TARGETS
from tsforecast.logs.simulated import simulate_logs

BIN = Path(__file__).parents[1] / "bin"
COMMANDS = (
    "train_prvnet.py --help",
    "forecast_cqi.py --help",
    "generate_csi.py --samples 10 few.mat",
    "generate_csi.py --samples 20000 many.mat",
    "csi_codec.py encode --model paths --bits 256 few.mat few.csi",
    "csi_codec.py decode --model paths few.csi few.npy",
    "csi_codec.py encode --model paths --bits 256 many.mat many.csi",
    "csi_codec.py decode --model paths many.csi many.npy",
    "csi_codec.py encode --model etype2 few.mat etype2.csi",
    "csi_codec.py encode --model beams --bits 111 few.mat beams.csi",
    "train_prvnet.py --steps 20 --samples 1000 100 100 --out prvnet",
    "csi_codec.py encode --model prvnet many.mat codewords.npy",
    "forecast_cqi.py --out cqi",
    "forecast_cqi.py --model cqi --data short.csv --out applied",
    "forecast_cqi.py --model pretrained --data short.csv --out pretrained",
)
SCALE = (
    *(
        command.format(count)
        for count in (150_000, 1_500_000)
        for command in (
            "generate_csi.py --samples {0} {0}.npy",
            "train_prvnet.py --data {0}.npy --steps 500 --out prvnet-{0}",
            "csi_codec.py encode --model prvnet-{0} {0}.npy codewords.npy",
        )
    ),
    *(f"forecast_cqi.py --data {rows}.csv --epochs 1 --out cqi-{rows}" for rows in (200_000, 2_000_000)),
    *(
        command.format(antennas)
        for antennas in (32, 128)
        for command in (
            "generate_csi.py --samples 5000 --antennas {0} array-{0}.npy",
            "train_prvnet.py --data array-{0}.npy --ratio 1/16 --steps 500 --out array-{0}",
            "csi_codec.py encode --model paths --bits 256 array-{0}.npy array.csi",
        )
    ),
)
NR_SCALE = (
    *(
        command.format(count)
        for count in (100_000, 1_000_000)
        for command in (
            "csi_codec.py encode --model beams --bits 56 tiled-{0}.npz {0}.csi",
            "csi_codec.py decode --model beams {0}.csi precoders.npz",
            "csi_codec.py encode --model etype2 --combination 1 tiled-{0}.npz etype2.csi",
        )
    ),
    "train_codec.py --data tiled-1000000.npz --out million",
    *(
        command.format(panel)
        for panel in ("8x2x2", "16x4x2")
        for command in (
            "generate_csi.py --scenario uma --samples 2000 --panel {0} {0}.npz",
            "csi_codec.py encode --model beams --bits 111 {0}.npz {0}.csi",
            "csi_codec.py decode --model beams {0}.csi precoders.npz",
            "train_codec.py --data {0}.npz --out site-{0}",
        )
    ),
    *(
        command.format(phones)
        for phones in (100, 1000)
        for command in (
            "forecast_cqi.py --model pretrained --data phones-{0}.csv --out applied-{0}",
            "forecast_cqi.py --data phones-{0}.csv --epochs 1 --out trained-{0}",
        )
    ),
)
"""The tiled files repeat 1,000 UMa channels of a 4x1x2 panel, as Sionna would take an hour to draw a million."""
HEADINGS = ["GB", "First run (s)", "Second (s)"]
PHONE_ROWS = 500


def command_rows() -> Iterator[list[str]]:
    return _rows(COMMANDS, 2, {"short.csv": partial(_write_log, 500, 1)})


def scale_rows() -> Iterator[list[str]]:
    return _rows(SCALE, 1, {f"{rows}.csv": partial(_write_log, rows, 1) for rows in (200_000, 2_000_000)})


def nr_scale_rows() -> Iterator[list[str]]:
    logs = {f"phones-{phones}.csv": partial(_write_log, PHONE_ROWS, phones) for phones in (100, 1000)}
    channels = {f"tiled-{count}.npz": partial(_write_tiled, count) for count in (100_000, 1_000_000)}
    return _rows(NR_SCALE, 1, logs | channels)


def _rows(commands: tuple[str, ...], runs: int, inputs: dict[str, Callable[[Path], None]]) -> Iterator[list[str]]:
    """Each command's peak memory, and its seconds in each run. Its first run has an empty compilation cache."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for name, write in inputs.items():
            write(Path(folder, name))
        for command in commands:
            with tempfile.TemporaryDirectory() as cache:
                timings = [_run(command, Path(folder).resolve(), cache) for _ in range(runs)]
            say(f"{command}: {timings[0][0]:.1f} s, {timings[0][1]:.1f} GB")
            yield [command, f"{timings[0][1]:.1f}", *(f"{seconds:.1f}" for seconds, _ in timings)]


def _write_log(rows: int, phones: int, path: Path) -> None:
    """So many rows of each phone, in order of time."""
    values = np.concatenate([log.values[:, : len(TARGETS)] for log in simulate_logs(0)])
    table = pd.DataFrame(np.resize(values, (phones * rows, len(TARGETS))), columns=TARGETS)
    table["timestamp"] = np.tile(pd.date_range("2026-01-01", periods=rows, freq="s"), phones)
    table["ue_id"] = np.arange(phones).repeat(rows)
    table.sort_values("timestamp", kind="stable").to_csv(path, index=False)


def _write_tiled(count: int, path: Path) -> None:
    channels = simulate_nr("uma", 1000, panel=Panel(4, 1, 2), rx=2, subcarriers=13, subcarrier_spacing=720e3)
    write_channels(path, channels[np.arange(count) % len(channels)])


def _run(command: str, folder: Path, cache: str) -> tuple[float, float]:
    """Seconds, and peak GB of the process's own memory: pages that only mirror a file do not count."""
    script, *arguments = command.split()
    arguments += [] if "--help" in arguments else ["--overwrite"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, BIN / script, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    ) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            memory = watched.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak / 1e9
