"""What the tables of PRVNet's paper share: budgets, channels, and the cell that fits and scores one method."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from chanlab_commands.csi.published import LINK_SNRS_DB, RATIOS
from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.channel_bench import ChannelBench, sizes_of
from chanlab_commands.tables.study import NR_SCENARIOS, Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import require
from chanlab_common.registry import identity
from chanlab_common.storage.model_files import fingerprint
from csifb.baselines.options import RECIPES
from csifb.baselines.sensing import GRIDS
from csifb.channels import Channels, Grid
from csifb.datasets import benchmark_scenarios, check_simulation, simulate
from csifb.evaluation import evaluate, is_benchmark
from csifb.methods import METHODS, Fitted, Job, find_method, source_of
from csifb.options import FileOptions, codeword_size
from csifb.views import View

SNRS_DB = (None, *LINK_SNRS_DB, 17.0, 11.0)


class Budget(NamedTuple):
    samples: tuple[int, int, int]
    ratios: tuple[str, ...]
    seeds: int
    bits: tuple[int, ...]
    options: dict[str, dict[str, Any]]
    """By method."""


def _options(prvnet: dict[str, Any], baseline: dict[str, Any], tuning_samples: int) -> dict[str, dict[str, Any]]:
    tuned = {name: {"tuning_samples": tuning_samples} for name in GRIDS}
    return {"prvnet": prvnet, "csinet": baseline, "crnet": baseline, **tuned}


BITS = (62, 112, 170, 246, 332, 512, 792)
"""The first five are the payloads of Type II's combinations 1, 3, 4, 7 and 8."""
BUDGETS = {
    "quick": Budget(
        (4000, 256, 200), ("1/4", "1/32"), 2, BITS[:5:2], _options({"steps": 500, "batch_size": 32}, {"steps": 200}, 16)
    ),
    "default": Budget(
        (32_000, 512, 1000), RATIOS, 3, BITS, _options({"steps": 4000, "batch_size": 32}, {"steps": 1200}, 48)
    ),
    "long": Budget(
        (100_000, 512, 1000),
        RATIOS,
        3,
        BITS,
        _options({"steps": 5000, "batch_size": 256}, {"steps": 20_000, "batch_size": 200}, 48),
    ),
    "full": Budget(
        (100_000, 30_000, 20_000),
        RATIOS,
        3,
        BITS,
        _options({"epochs": 1000, "batch_size": 128}, {"recipe": "paper"}, 1000),
    ),
}

TRAINING_SECONDS = {"prvnet": 2.5e-4, "csinet": 8e-4, "crnet": 1e-3}
SCORING_SECONDS = {"lasso": 0.005, "tval3": 0.007, "bm3d-amp": 0.02, "paths": 0.015}
"""For each channel, on two cores. They only forecast how long a table takes."""


class Bench(ChannelBench):
    """COST 2100 channels, or a file's."""

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.study.budget]

    @property
    def ratios(self) -> list[str]:
        for ratio in self.study.ratios or self.budget.ratios:
            codeword_size(ratio, *self.shape)
        return list(dict.fromkeys(str(Fraction(ratio)) for ratio in self.study.ratios or self.budget.ratios))

    @property
    def seeds(self) -> range:
        return range(self.study.seed, self.study.seed + self.budget.seeds)

    @cached_property
    def grid(self) -> Grid:
        study = self.study
        if self.files:
            require(isinstance(self.test, Channels), f"{study.data} holds precoders; nr-feedback scores those")
            return self.test.grid
        described = replace(study.file_options(), antennas=None) != FileOptions()
        require(not described, "the options that describe a file need `data`")
        antennas = 32 if study.antennas is None else study.antennas
        check_simulation(self.scenario, self.budget.samples[0], antennas, 32)
        return Grid.angle_delay(antennas)

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrices which ratios count."""
        return View(self.grid, None, self.study.kept_taps).shape

    @property
    def is_benchmark(self) -> bool:
        """Whether the paper's figures describe these channels."""
        return is_benchmark(self.grid) and (self.study.data is None or Path(self.study.data).is_dir())

    @property
    def samples(self) -> tuple[int, int, int]:
        return self.budget.samples

    @property
    def simulation(self) -> tuple[str, Any]:
        return f"simulated COST 2100 {self.scenario}", self.shape

    def simulated(self, part: int) -> Channels:
        stream, (antennas, taps) = ("training", "validation", "test")[part], self.shape

        def draw(number: int) -> np.ndarray:
            with progress_bar(f"simulating {stream} channels") as progress:
                sizes: dict[str, Any] = {"antennas": antennas, "taps": taps, "progress": progress}
                return simulate(self.scenario, self.samples[part], self.study.seed, stream=stream, **sizes)

        (values,) = self.store.arrays([{"data": self.data_key, "channels": part}], draw)
        return Channels(values, self.grid)

    def method(self, name: str, ratio: str, seed: int | None = None, **options: Any) -> "Entry":
        options = options if "weights" in options else self.budget.options.get(name, {}) | options
        return Entry(self, name, ratio, self.study.seed if seed is None else seed, options)

    def scores(self, codec: Any, snrs_db: Any = (None,), precoding: bool = False) -> list[dict[str, float]]:
        key, tones = jax.random.key(self.study.seed), self.files.test_tones if self.files else None
        return [each._asdict() for each in evaluate(codec, self.test, key, snrs_db, tones, precoding)]


class Entry(NamedTuple):
    """A method with all its settings, on one bench."""

    bench: Bench
    name: str
    ratio: str
    seed: int
    options: dict[str, Any]

    @property
    def key(self) -> dict[str, Any]:
        weights = (
            fingerprint(bytearray(Path(self.options["weights"]).read_bytes())) if "weights" in self.options else None
        )
        settings = {"ratio": self.ratio, "seed": self.seed, "options": self.options, "weights": weights}
        return {"method": identity(self.name, METHODS), "data": [self.bench.data_key, self.bench.shape], **settings}

    @property
    def seconds(self) -> float:
        options = RECIPES.get((self.options.get("recipe", ""), self.name), {}) | self.options
        train, _, test = self.bench.counts
        trained = options.get("steps", 0) * options.get("batch_size", 32) + options.get("epochs", 0) * train
        trained *= 2 if options.get("beta_max") == "auto" else 1
        scored = test + 8 * options.get("tuning_samples", 0)
        return 10 + trained * TRAINING_SECONDS.get(self.name, 0) + scored * SCORING_SECONDS.get(self.name, 0.001)

    def fit(self) -> Fitted:
        """The method, trained once for all tables."""
        with self.bench.store.holding(self.key) as folder:
            job = Job(self.bench.train, self.bench.validation, self.ratio, self.seed, self.options, folder)
            method = find_method(self.name)
            taps = None if method.works_on == "precoders" else self.bench.study.kept_taps
            job = job._replace(taps=taps, grid=self.bench.grid, stages=progress_bar)
            if "weights" in self.options:
                return source_of(Path(self.options["weights"])).open(job._replace(options={}))
            return method(job)

    def cell(self, measure: Callable[[Bench, Fitted], dict[str, Any]], label: str = "") -> Cell:
        """The method's budget, and what `measure` finds."""

        def compute(folder: Path) -> dict[str, Any]:
            fitted = self.fit()
            return {"budget": fitted.budget, **measure(self.bench, fitted)}

        name = f"{label or self.name}, {self.bench.scenario} {self.ratio}, seed {self.seed}"
        return Cell(name, self.key | {"measure": [measure.__name__, self.bench.study.times]}, compute, self.seconds)


def benches(study: Study, store: Store) -> list[Bench]:
    """One for each scenario."""
    require(not set(study.scenarios) & set(NR_SCENARIOS), "this table's `scenarios` are indoor and outdoor")
    scenarios: Any = study.scenarios or (("indoor",) if study.quick else ("indoor", "outdoor"))
    if study.data is not None:
        path = Path(study.data)
        scenarios = (study.scenarios or benchmark_scenarios(path)) if path.is_dir() else ("data",)
        require(scenarios, f"{path} holds no DATA_Htrainin.mat or DATA_Htrainout.mat; name one file of channels")
    return [Bench(study, store, scenario) for scenario in dict.fromkeys(scenarios)]


def over_link(bench: Bench, fitted: Fitted) -> dict[str, Any]:
    """The NMSE at each of `SNRS_DB`."""
    return {"nmse_db": [each["nmse_db"] for each in bench.scores(fitted.codec, SNRS_DB)]}


def quality_and_cost(bench: Bench, fitted: Fitted) -> dict[str, Any]:
    """The scores without noise, the sizes and the times."""
    (figures,) = bench.scores(fitted.codec, precoding=True)
    return figures | sizes_of(fitted) | bench.milliseconds(fitted.codec)
