"""Each command as users run it, at the usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from chanlab_commands.terminal import say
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


HEADINGS = ["GB", "First run (s)", "Second (s)"]


def command_rows() -> Iterator[list[str]]:
    return _rows(COMMANDS, 2)


def scale_rows() -> Iterator[list[str]]:
    return _rows(SCALE, 1)


def _rows(commands: tuple[str, ...], runs: int) -> Iterator[list[str]]:
    """Each command's seconds in each run, and its peak memory. The first run starts with an empty cache."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        _write_logs(
            Path(folder), {"short": 500} | ({"200000": 200_000, "2000000": 2_000_000} if commands is SCALE else {})
        )
        for command in commands:
            timings = [_run(command, Path(folder).resolve()) for _ in range(runs)]
            say(f"{command}: {timings[0][0]:.1f} s, {timings[0][1]:.1f} GB")
            yield [command, f"{timings[0][1]:.1f}", *(f"{seconds:.1f}" for seconds, _ in timings)]


def _write_logs(folder: Path, lengths: dict[str, int]) -> None:
    values = np.concatenate([log.values[:, : len(TARGETS)] for log in simulate_logs(0)])
    for name, length in lengths.items():
        table = pd.DataFrame(np.resize(values, (length, len(TARGETS))), columns=TARGETS)
        table.assign(timestamp=pd.date_range("2026-01-01", periods=length, freq="s")).to_csv(
            folder / f"{name}.csv", index=False
        )


def _run(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and peak GB of the process's own memory: pages that only mirror a file do not count."""
    script, *arguments = command.split()
    arguments += [] if "--help" in arguments else ["--overwrite"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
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
