"""What the CSI tables share: budgets, data, and the cell that fits and scores one method."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax

from chanlab_commands.csi.published import LINK_SNRS_DB, RATIOS
from chanlab_commands.tables.cells import Cell, holding
from chanlab_commands.tables.study import NR_SCENARIOS, Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import require
from chanlab_common.registry import identity
from chanlab_common.storage.model_files import fingerprint
from csifb.baselines.options import RECIPES
from csifb.baselines.sensing import GRIDS
from csifb.channels import Channels, Grid
from csifb.datasets import Splits, benchmark_scenarios, check_simulation, read_splits, simulated_splits
from csifb.evaluation import evaluate, is_benchmark
from csifb.methods import METHODS, Fitted, Job, find_method
from csifb.options import FileOptions, codeword_size
from csifb.views import View

SNRS_DB = (None, *LINK_SNRS_DB, 17.0, 11.0)
TIMED_SAMPLES = 64


class Budget(NamedTuple):
    samples: tuple[int, int, int]
    """Training, validation and test channels to simulate. The last also limits the test channels of files."""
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


@dataclass
class Bench:
    """One scenario's channels, made or read when first needed, with the folder of cells."""

    study: Study
    root: Path
    scenario: str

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
        if study.data:
            return self.splits.test.grid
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
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.splits[:3])) if self.study.data else self.budget.samples

    @property
    def is_benchmark(self) -> bool:
        """Whether the paper's figures describe these channels."""
        return is_benchmark(self.grid) and (self.study.data is None or Path(self.study.data).is_dir())

    @property
    def description(self) -> str:
        source = self.splits.source if self.study.data else f"simulated COST 2100 {self.scenario}"
        return "{}: {:,} training, {:,} validation and {:,} test channels.".format(source, *self.counts)

    @cached_property
    def splits(self) -> Splits:
        study, tested = self.study, self.budget.samples[2]
        if study.data is None:
            sizes = *self.shape, self.grid.subcarriers
            return simulated_splits(self.scenario, self.budget.samples, study.seed, *sizes, progress_bar).on_grid(
                self.grid
            )
        splits = read_splits(Path(study.data), self.scenario, study.seed, study.file_options(), stages=progress_bar)
        require(isinstance(splits.test, Channels), f"{study.data} holds precoders; nr-feedback scores those")
        tones = None if splits.test_tones is None else splits.test_tones[:tested]
        return splits._replace(test=splits.test[:tested], test_tones=tones)

    @cached_property
    def data_key(self) -> Any:
        if self.study.data is None:
            return [self.scenario, self.counts, self.shape, self.study.seed]
        _, _, test, _, tones = self.splits
        tested = fingerprint(test.values, () if tones is None else tones)
        return [self.counts, self.shape, self.grid.as_json(), self.splits.fingerprint(), tested]

    def method(self, name: str, ratio: str, seed: int | None = None, **options: Any) -> "Entry":
        options = options if "weights" in options else self.budget.options.get(name, {}) | options
        return Entry(self, name, ratio, self.study.seed if seed is None else seed, options)

    def scores(self, codec: Any, snrs_db: Any = (None,), precoding: bool = False) -> list[dict[str, float]]:
        test, key = self.splits.test, jax.random.key(self.study.seed)
        return [each._asdict() for each in evaluate(codec, test, key, snrs_db, self.splits.test_tones, precoding)]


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
        return {"method": identity(self.name, METHODS), "data": self.bench.data_key, **settings}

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
        splits = self.bench.splits
        with holding(self.bench.root, self.key) as folder:
            job = Job(splits.train, splits.validation, self.ratio, self.seed, self.options, folder)
            method = find_method(self.name)
            taps = None if method.works_on == "precoders" else self.bench.study.kept_taps
            job = job._replace(taps=taps, grid=self.bench.grid, stages=progress_bar)
            if "weights" in self.options:
                return method.stored(Path(self.options["weights"]), job._replace(options={}))
            return method(job)

    def cell(self, measure: Callable[[Bench, Fitted], dict[str, Any]], label: str = "") -> Cell:
        """The method's budget, and what `measure` finds."""

        def compute(folder: Path) -> dict[str, Any]:
            fitted = self.fit()
            return {"budget": fitted.budget, **measure(self.bench, fitted)}

        name = f"{label or self.name}, {self.bench.scenario} {self.ratio}, seed {self.seed}"
        return Cell(name, self.key | {"measure": measure.__name__}, compute, self.seconds)


def benches(study: Study, root: Path) -> list[Bench]:
    """One for each scenario. A single file of channels is the scenario "data"."""
    require(not set(study.scenarios) & set(NR_SCENARIOS), "this table's `scenarios` are indoor and outdoor")
    scenarios: Any = study.scenarios or (("indoor",) if study.quick else ("indoor", "outdoor"))
    if study.data is not None:
        path = Path(study.data)
        scenarios = (study.scenarios or benchmark_scenarios(path)) if path.is_dir() else ("data",)
        require(scenarios, f"{path} holds no DATA_Htrainin.mat or DATA_Htrainout.mat; name one file of channels")
    return [Bench(study, root, scenario) for scenario in dict.fromkeys(scenarios)]


def over_link(bench: Bench, fitted: Fitted) -> dict[str, Any]:
    """The NMSE at each of `SNRS_DB`."""
    return {"nmse_db": [each["nmse_db"] for each in bench.scores(fitted.codec, SNRS_DB)]}


def quality_and_cost(bench: Bench, fitted: Fitted) -> dict[str, Any]:
    """The scores without noise, the sizes, and the milliseconds a channel once compiled."""
    (figures,) = bench.scores(fitted.codec, precoding=True)
    channels = bench.splits.test[:TIMED_SAMPLES]
    for _ in range(2):
        began = time.perf_counter()
        reports = fitted.codec.encode(channels)
        encoded = time.perf_counter()
        fitted.codec.decode(reports)
        times = {"encode_ms": encoded - began, "decode_ms": time.perf_counter() - encoded}
    sizes = {"parameters": fitted.parameters, "macs": fitted.macs}
    return figures | sizes | {name: 1e3 * seconds / len(channels) for name, seconds in times.items()}
