"""What the CSI tables share: one scenario's three sets of channels, simulated or from the user's files."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.study import Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.storage.model_files import fingerprint
from csifb.channels import Precoders
from csifb.codec import Codec
from csifb.datasets import Splits, read_splits
from csifb.methods import Fitted

TRAIN, VALIDATION, TEST = range(3)
TIMED_SAMPLES = 64


@dataclass
class ChannelBench(ABC):
    """Each set is made or read when first needed. A single file of channels is the scenario "data"."""

    study: Study
    store: Store
    scenario: str

    @property
    @abstractmethod
    def samples(self) -> tuple[int, int, int]:
        """Training, validation and test channels to simulate. The last also limits the test channels of files."""

    @property
    @abstractmethod
    def simulation(self) -> tuple[str, Any]:
        """The simulated channels in words, and the sizes that they depend on."""

    @abstractmethod
    def simulated(self, part: int) -> Any:
        """The set `TRAIN`, `VALIDATION` or `TEST`."""

    @cached_property
    def files(self) -> Splits | None:
        study, tested = self.study, self.samples[TEST]
        if study.data is None:
            return None
        splits = read_splits(Path(study.data), self.scenario, study.seed, study.file_options(), stages=progress_bar)
        tones = None if splits.test_tones is None else splits.test_tones[:tested]
        return splits._replace(test=splits.test[:tested], test_tones=tones)

    @cached_property
    def train(self) -> Any:
        return self.files.train if self.files else self.simulated(TRAIN)

    @cached_property
    def validation(self) -> Any:
        return self.files.validation if self.files else self.simulated(VALIDATION)

    @cached_property
    def test(self) -> Any:
        return self.files.test if self.files else self.simulated(TEST)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.files[:3])) if self.files else self.samples

    @property
    def description(self) -> str:
        source = f"{self.files.source}, {self.test.grid}" if self.files else self.simulation[0]
        return "{}: {:,} training, {:,} validation and {:,} test channels.".format(source, *self.counts)

    def milliseconds(self, codec: Codec) -> dict[str, float]:
        """The time to encode and to decode a snapshot, once compiled."""
        if not self.study.times:
            return {}
        channels = self.test[:TIMED_SAMPLES]
        for _ in range(2):
            began = time.perf_counter()
            reports = codec.encode(channels)
            encoded = time.perf_counter()
            codec.decode(reports)
            times = {"encode_ms": encoded - began, "decode_ms": time.perf_counter() - encoded}
        axes = 3 if isinstance(channels, Precoders) else len(channels.grid.shape)
        return {name: 1e3 * seconds / math.prod(channels.shape[:-axes]) for name, seconds in times.items()}

    @property
    def cost_note(self) -> str:
        timed = f" Times are for one report, in a batch of {TIMED_SAMPLES}." * self.study.times
        return (
            "macs counts the multiply-accumulates of matrix products and convolutions, in encoder and decoder. "
            "encoder_macs counts the encoder's, without finding the eigenvectors." + timed
        )

    @cached_property
    def data_key(self) -> Any:
        if not self.files:
            return [self.scenario, self.counts, self.simulation[1], self.study.seed]
        tones = self.files.test_tones
        tested = fingerprint(self.test.values, () if tones is None else tones)
        return [self.counts, self.test.grid.as_json(), self.files.fingerprint(), tested]


def sizes_of(fitted: Fitted, bits: int | None = None) -> dict[str, int | None]:
    """The columns of parameters and operations."""
    encoder = fitted.encoder_macs(bits) if fitted.encoder_macs else None
    return {"parameters": fitted.parameters, "macs": fitted.macs, "encoder_macs": encoder}
