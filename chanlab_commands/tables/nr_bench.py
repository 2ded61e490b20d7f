"""The channels and budgets of the tables on 5G panels."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.channel_bench import TRAIN, ChannelBench
from chanlab_commands.tables.study import NR_SCENARIOS, Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.channels.tr38901 import simulate_nr
from csifb.precoding import precoders_of

FIRST_SEED = 2**20
"""Far from the seeds on which a shipped model was trained."""
BAND = {"subcarriers": 52, "subcarrier_spacing": 180e3, "snapshot_interval": 5e-3}
RX, BLOCK = 4, 2048
"""The phone's antennas, and the channels that one process simulates and stores at a time."""


class Budget(NamedTuple):
    samples: tuple[int, int, int]
    payloads: int
    options: dict[str, dict[str, Any]]
    """By method."""

    def seconds(self, name: str) -> float:
        """A method's training for one rank on two cores, to forecast a table's time."""
        options = self.options.get(name, {})
        if "minutes" in options:
            return 20 * options["minutes"]
        return (60 if name == "beams-site" else 10) + options.get("steps", 0) * options.get("batch_size", 32) / 3000


def _options(prvnet: dict[str, Any], baseline: dict[str, Any], **transformer: Any) -> dict[str, dict[str, Any]]:
    return {"prvnet": prvnet, "csinet": baseline, "crnet": baseline, "transformer": transformer}


WIDE = {"minutes": 60, "width": 128, "blocks": 4, "batch_size": 512}
BUDGETS = {
    "quick": Budget((1000, 128, 128), 2, _options({"steps": 300}, {"steps": 200}, minutes=0.5)),
    "default": Budget((8000, 500, 480), 4, _options({"steps": 2000}, {"steps": 1500}, minutes=5)),
    "long": Budget(
        (100_000, 1024, 480),
        4,
        _options({"steps": 6000, "batch_size": 512}, {"steps": 4000, "batch_size": 256}, **WIDE),
    ),
    "full": Budget(
        (100_000, 2000, 4800),
        4,
        _options({"steps": 40_000, "batch_size": 512}, {"steps": 50_000, "batch_size": 256}, **WIDE),
    ),
}


class NrBench(ChannelBench):
    """TR 38.901 channels, or a file's."""

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.study.budget]

    @property
    def samples(self) -> tuple[int, int, int]:
        return self.budget.samples

    @property
    def simulation(self) -> tuple[str, Any]:
        sizes = panel_sizes(self.study)
        return f"simulated TR 38.901 {self.scenario}, {sizes['panel']} panel, {RX} rx", sizes

    @property
    def most_layers(self) -> int:
        if not self.files:
            return min(RX, panel_sizes(self.study)["panel"].ports)
        return self.test.shape[-3] if isinstance(self.test, Precoders) else self.test.grid.rx

    def simulated(self, part: int) -> Channels:
        return Channels(self._stored(part, "channels", lambda channels: channels), Grid(**self._sizes))

    @cached_property
    def train_precoders(self) -> Channels | Precoders:
        """`train`, for methods that learn from eigenvectors alone. Simulated ones are found once for them all."""
        if self.files:
            return self.train
        find = partial(map_blocks, partial(precoders_of, rank=self.most_layers), size=256)
        return Precoders(self._stored(TRAIN, "precoders", find), Grid(**self._sizes))

    @property
    def _sizes(self) -> dict[str, Any]:
        """The fields of the simulated channels' `Grid`."""
        return panel_sizes(self.study) | {"rx": RX, **BAND}

    def _stored(self, part: int, kind: str, convert: Any) -> np.ndarray:
        count = self.samples[part]
        starts = range(0, count, BLOCK)

        def block(number: int) -> np.ndarray:
            seed = FIRST_SEED + 3 * self.study.seed + part + (number << 40)
            with progress_bar(f"simulating {self.scenario}, {number + 1} of {len(starts)}") as progress:
                size = min(BLOCK, count - starts[number])
                drawn = simulate_nr(self.scenario, size, seed, **self._sizes, progress=progress)
            return convert(drawn).values

        keys = [{"data": self.data_key, kind: [part, start]} for start in starts]
        return np.concatenate(self.store.arrays(keys, block))


def panel_sizes(study: Study) -> dict[str, Any]:
    """The base station that is simulated, as `simulate_nr` takes it."""
    return {"panel": Panel.parse(study.panel or "8x2x2"), "subbands": study.subbands or 13}


def check_counts_bits(study: Study) -> None:
    require(not (study.ratios or study.kept_taps), "this table counts bits, so `ratios` and `kept_taps` do not apply")


def nr_benches(study: Study, store: Store) -> list[NrBench]:
    """One for each scenario."""
    check_counts_bits(study)
    require(set(study.scenarios) <= set(NR_SCENARIOS), f"this table's `scenarios` are {', '.join(NR_SCENARIOS)}")
    scenarios = ("data",) if study.data else study.scenarios or (("uma",) if study.quick else ("uma", "umi", "cdl-c"))
    return [NrBench(study, store, scenario) for scenario in dict.fromkeys(scenarios)]
