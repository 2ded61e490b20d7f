"""Training, validation and test channels: simulated, or from the user's files."""

import zlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from chanlab_common.batches import Progress, map_blocks, map_chunks, no_progress
from chanlab_common.compilation import quick_jit
from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import fingerprint
from csifb.channel_files.array_files import MAX_FILE_VALUES, choose_array, read_variables
from csifb.channel_files.reading import open_channels
from csifb.channels import Channels, Grid, Precoders
from csifb.channels.arrays import samples_in, values_of
from csifb.channels.grid import BENCHMARK_TONES, MAX_SIDE
from csifb.cost2100 import SCENARIOS, draw_channel
from csifb.methods import Stages, no_stages
from csifb.metrics import RHO_TONES
from csifb.options import FileOptions

MIN_SAMPLES, BLOCK_VALUES = 20, 2**18


class Splits(NamedTuple):
    """Three sets of `Channels` or `Precoders`, or of bare (sample, angle, delay) channels at the benchmark's scale."""

    train: Any
    validation: Any
    test: Any
    source: str
    test_tones: np.ndarray | None = None
    """The test channels before truncation, (sample, angle, tone), where the files give them."""

    def fingerprint(self) -> str:
        """A hash of the channels that a method may learn from."""
        return fingerprint(values_of(self.train), values_of(self.validation))

    def on_grid(self, grid: Grid) -> "Splits":
        train, validation, test = (Channels(values_of(part), grid) for part in self[:3])
        return self._replace(train=train, validation=validation, test=test)


def check_simulation(scenario: str, samples: int, antennas: int, taps: int, tones: int = BENCHMARK_TONES) -> None:
    require(scenario in SCENARIOS, f"unknown scenario {scenario!r}; choose from {', '.join(SCENARIOS)}")
    require(samples > 0, f"the number of samples must be positive, not {samples}")
    require(2 <= antennas <= MAX_SIDE, f"antennas must be from 2 to {MAX_SIDE}, not {antennas}")
    Grid.angle_delay(antennas, taps, tones)
    require(samples * antennas * taps <= MAX_FILE_VALUES, f"{samples:,} channels are over {MAX_FILE_VALUES:,} numbers")


def simulate(
    scenario: str,
    samples: int,
    seed: int = 0,
    *,
    stream: str = "file",
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    progress: Progress = no_progress,
) -> np.ndarray:
    """COST 2100 channels. Sample i depends on the seed, the stream's name and i alone.

    Streams never share a draw, so a generated file is fair test data for a model trained with any seed.
    """
    check_simulation(scenario, samples, antennas, taps, tones)
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(stream.encode()))
    draw = partial(_draw, key, scenario=scenario, antennas=antennas, taps=taps, tones=tones)
    # Chunks of about 20,000 paths stay in the cache. Every count shares one size, and so one compilation.
    size = min(max(8, 400 // SCENARIOS[scenario].scatterers), 2**22 // (antennas * taps))
    return map_chunks(draw, np.arange(samples, dtype=np.uint32), size=size, exact=True, progress=progress)


@partial(quick_jit, static_argnames=("scenario", "antennas", "taps", "tones"))
def _draw(key: Array, indices: Array, *, scenario: str, antennas: int, taps: int, tones: int) -> Array:
    return jax.vmap(lambda index: draw_channel(jax.random.fold_in(key, index), scenario, antennas, taps, tones))(
        indices
    )


def simulated_splits(
    scenario: str,
    samples: tuple[int, int, int],
    seed: int = 0,
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    stages: Stages = no_stages,
) -> Splits:
    """This many bare training, validation and test channels, each from a stream of its own."""

    def part(stream: str, count: int) -> np.ndarray:
        with stages(f"simulating {stream} channels") as progress:
            sizes: dict[str, Any] = {"antennas": antennas, "taps": taps, "tones": tones}
            return simulate(scenario, count, seed, stream=stream, **sizes, progress=progress)

    train, validation, test = map(part, ("training", "validation", "test"), samples)
    return Splits(train, validation, test, f"simulated COST 2100 {scenario}")


def read_splits(
    path: Path,
    scenario: str = "indoor",
    seed: int = 0,
    options: FileOptions | None = None,
    shuffled: bool = False,
    stages: Stages = no_stages,
) -> Splits:
    """A folder of the benchmark's `DATA_H*.mat`, or one file split 80/10/10, at the benchmark's scale.

    The parts are runs of the file, since neighbours along a route are near-copies, unless it is `shuffled`. Training
    and validation channels are then mixed among themselves, so that their first rows stand for them all. All-zero
    channels have no NMSE, so they are dropped from those two.
    """
    if path.is_dir():
        splits = _read_benchmark(path, scenario, options)
    else:
        file = open_channels(path, options)
        require(len(file) >= MIN_SAMPLES, f"{path} holds {len(file)} channels; training needs {MIN_SAMPLES}")
        random, held = np.random.default_rng(seed), len(file) // 10
        if shuffled:
            order, how = random.permutation(len(file)), "at random"
        else:
            train, validation, test = np.split(np.arange(len(file)), [-2 * held, -held])
            order, how = np.r_[test, random.permutation(validation), random.permutation(train)], "in order"
        with stages("reading channels") as progress:
            channels = file.read(order, progress, rescale=True)
        parts = channels[2 * held :], channels[held : 2 * held], channels[:held]
        splits = Splits(*parts, f"{path}, split 80/10/10 {how}")
    require(all(part.values.any() for part in splits[:3]), f"{path}: the channels of a split are all zero")
    return splits._replace(train=without_zeros(splits.train), validation=without_zeros(splits.validation))


def without_zeros(channels: Channels | Precoders) -> Channels | Precoders:
    present = np.asarray(channels.values).any(axis=tuple(range(1, len(channels.shape))))
    require(present.any(), "the channels are all zero")
    size = samples_in(BLOCK_VALUES, channels)
    return channels if present.all() else map_blocks(channels.__getitem__, np.flatnonzero(present), size=size)


def benchmark_scenarios(folder: Path) -> list[str]:
    """The scenarios whose training file the folder holds."""
    return [name for name in SCENARIOS if (folder / f"DATA_Htrain{name.removesuffix('door')}.mat").exists()]


def _read_benchmark(folder: Path, scenario: str, options: FileOptions | None) -> Splits:
    suffix = scenario.removesuffix("door")
    paths = [folder / f"DATA_H{part}{suffix}.mat" for part in ("train", "val", "test")]
    missing = ", ".join(path.name for path in paths if not path.is_file())
    require(not missing, f"{folder} lacks {missing}, which `scenario` {scenario} needs")
    train, validation, test = (open_channels(path, options).read(rescale=True) for path in paths)
    require(train.grid == validation.grid == test.grid, f"{folder}: the files differ in shape")
    tones, tones_path = None, folder / f"DATA_HtestF{suffix}_all.mat"
    if tones_path.exists():
        with reading(tones_path, "file of test tones"):
            variables = read_variables(tones_path)
            stored = variables[choose_array(variables, ("HF_all",))]
            tones = np.asarray(stored, np.complex64).reshape(*test.shape[:2], RHO_TONES)
            require(np.isfinite(tones).all(), "it holds NaN or infinity")
    return Splits(train, validation, test, f"{folder} ({scenario})", tones)
