"""The channels and budgets of the tables on 5G panels."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from chanlab_commands.tables.study import NR_SCENARIOS, Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import require
from chanlab_common.storage.model_files import fingerprint
from csifb.channels import Panel, Precoders
from csifb.datasets import Splits, read_splits

FIRST_SEED = 2**20
"""Far from the seeds on which a shipped model was trained."""


class Budget(NamedTuple):
    samples: tuple[int, int, int]
    """Training, validation and test channels to simulate. The last also limits the test channels of files."""
    payloads: int
    options: dict[str, dict[str, Any]]
    seconds: dict[str, float]
    """By method, to forecast a table's time."""


def _budget(samples: tuple[int, int, int], payloads: int, prvnet: int, baseline: int, minutes: float) -> Budget:
    options = {"prvnet": {"steps": prvnet}, "csinet": {"steps": baseline}, "crnet": {"steps": baseline}}
    seconds = {name: 20 + each["steps"] / 100 for name, each in options.items()}
    seconds |= {"transformer": 20 * minutes, "beams-site": 60}
    return Budget(samples, payloads, {**options, "transformer": {"minutes": minutes}}, seconds)


BUDGETS = {
    "quick": _budget((1000, 128, 128), 2, 300, 200, 0.5),
    "default": _budget((8000, 500, 480), 4, 2000, 1500, 5),
    "full": _budget((100_000, 2000, 4800), 4, 20_000, 50_000, 60),
}


@dataclass
class NrBench:
    """One scenario's channels, made or read when first needed, with the folder of cells."""

    study: Study
    root: Path
    scenario: str

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.study.budget]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.splits[:3])) if self.study.data else self.budget.samples

    @property
    def most_layers(self) -> int:
        test = self.splits.test if self.study.data else None
        return 4 if test is None else test.shape[-3] if isinstance(test, Precoders) else test.grid.rx

    @property
    def description(self) -> str:
        simulated = f"simulated TR 38.901 {self.scenario}, {self.study.panel or '8x2x2'} panel, 4 rx"
        source = f"{self.splits.source}, {self.splits.test.grid}" if self.study.data else simulated
        return "{}: {:,} training, {:,} validation and {:,} test channels.".format(source, *self.counts)

    @cached_property
    def splits(self) -> Splits:
        study = self.study
        if study.data:
            splits = read_splits(Path(study.data), seed=study.seed, options=study.file_options(), stages=progress_bar)
            return splits._replace(test=splits.test[: self.budget.samples[2]])
        from csifb.channels.tr38901 import simulate_nr

        def part(number: int, count: int) -> Any:
            sizes: dict[str, Any] = {"panel": Panel.parse(study.panel or "8x2x2"), "subbands": study.subbands or 13}
            with progress_bar(f"simulating {self.scenario}") as progress:
                return simulate_nr(
                    self.scenario, count, FIRST_SEED + 3 * study.seed + number, **sizes, progress=progress
                )

        train, validation, test = map(part, range(3), self.budget.samples)
        return Splits(train, validation, test, self.scenario)

    @cached_property
    def data_key(self) -> Any:
        if self.study.data:
            return [self.splits.test.grid.as_json(), self.splits.fingerprint(), fingerprint(self.splits.test.values)]
        return [self.scenario, self.counts, self.study.seed, self.study.panel, self.study.subbands]


def nr_benches(study: Study, root: Path) -> list[NrBench]:
    """One for each scenario. A file of channels is the scenario "data"."""
    require(not (study.ratios or study.kept_taps), "this table counts bits, so `ratios` and `kept_taps` do not apply")
    require(set(study.scenarios) <= set(NR_SCENARIOS), f"this table's `scenarios` are {', '.join(NR_SCENARIOS)}")
    scenarios = ("data",) if study.data else study.scenarios or (("uma",) if study.quick else ("uma", "umi", "cdl-c"))
    return [NrBench(study, root, scenario) for scenario in dict.fromkeys(scenarios)]
