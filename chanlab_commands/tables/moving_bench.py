"""The moving users of `nr-time`: their channels, what the phone knows of them, and each scheme's precoders."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from chanlab_commands.tables.nr_bench import FIRST_SEED, panel_sizes
from chanlab_commands.tables.study import Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from chanlab_common.storage.model_files import fingerprint
from csifb.channel_files.reading import open_channels
from csifb.channels import Channels, Precoders
from csifb.channels.tr38901 import simulate_nr, with_estimation_noise
from csifb.codebooks.etype2 import doppler_codec, etype2_codec
from csifb.codebooks.etype2_layout import layout_of
from csifb.codebooks.etype2_report import payload_bits
from csifb.precoding import precoders_of
from csifb.temporal.prediction import predict

USERS = {"quick": 16, "default": 96, "long": 480, "full": 2400}
SNAPSHOTS, MIN_SNAPSHOTS, MAX_SNAPSHOTS, ESTIMATION_SNR_DB = 16, 8, 64, 20.0

Link = tuple[float | None, Callable[[np.ndarray], Precoders]]
"""A scheme's bits a snapshot, and what the base station holds after each snapshot, given which reports arrived."""


@dataclass
class MovingBench:
    """One speed's channels, or a file's, made or read when first needed."""

    study: Study
    speed_kmh: float | None
    _known: dict[int, Precoders] = field(default_factory=dict)

    @property
    def rank(self) -> int:
        return self.study.ranks[0] if self.study.ranks else 1

    @property
    def scenario(self) -> str:
        return self.study.scenarios[0] if self.study.scenarios else "uma"

    @cached_property
    def channels(self) -> Channels:
        study, users = self.study, USERS[self.study.budget]
        if self.speed_kmh is None:
            found: Any = open_channels(Path(study.data or ""), study.file_options())[:users]
            timed = isinstance(found, Channels) and found.values.ndim == 5 and found.shape[1] >= MIN_SNAPSHOTS
            require(timed, f"{study.data}: this table needs responses with {MIN_SNAPSHOTS} snapshots or more")
            return found[:, :MAX_SNAPSHOTS]
        sizes = panel_sizes(study)
        sizes |= {"rx": max(2, self.rank), "snapshots": SNAPSHOTS, "speed_kmh": self.speed_kmh}
        with progress_bar(f"simulating {self.speed_kmh:g} km/h") as progress:
            return simulate_nr(self.scenario, users, FIRST_SEED + study.seed, **sizes, progress=progress)

    @cached_property
    def key(self) -> Any:
        study = self.study
        if self.speed_kmh is None:
            return [self.channels.grid.as_json(), fingerprint(self.channels.values), self.rank, study.seed]
        return [self.scenario, self.speed_kmh, USERS[study.budget], study.panel, study.subbands, self.rank, study.seed]

    def known(self, ahead: int) -> Precoders:
        """The phone's precoders for `ahead` snapshots later, from noisy estimates."""
        if ahead not in self._known:
            noisy = with_estimation_noise(self.channels.values, ESTIMATION_SNR_DB, self.study.seed)
            with progress_bar("predicting") as progress:
                predicted = predict(Channels(noisy, self.channels.grid), ahead, progress)
            self._known[ahead] = map_blocks(partial(precoders_of, rank=self.rank), predicted, size=4)
        return self._known[ahead]


def unquantised(bench: MovingBench, ahead: int, setting: None) -> Link:
    return None, lambda arrived: bench.known(ahead)


def etype2(bench: MovingBench, ahead: int, combination: int) -> Link:
    grid = bench.channels.grid
    codec = etype2_codec(grid, combination, bench.rank)
    decoded = codec.decode(codec.encode(bench.known(ahead)))

    def held(arrived: np.ndarray) -> Precoders:
        latest = np.maximum.accumulate(arrived * np.arange(arrived.shape[1]), axis=1)
        return decoded[np.arange(len(latest))[:, None], latest]

    return int(payload_bits(layout_of(grid, combination, bench.rank))), held


def doppler(bench: MovingBench, ahead: int, setting: tuple[int, int]) -> Link:
    """One report every few snapshots, of the predictions for all until the next. The last ends with the stream."""
    (intervals, combination), grid, times = setting, bench.channels.grid, bench.channels.shape[1]
    codec = doppler_codec(grid, combination, bench.rank, intervals=intervals)
    first = (times - ahead) % intervals
    plans = [bench.known(ahead + later).values[:, first : times - ahead : intervals] for later in range(intervals)]
    decoded = codec.decode(codec.encode(Precoders(np.stack(plans, axis=2), grid))).values
    decoded = np.pad(decoded.reshape(len(decoded), -1, *decoded.shape[3:]), [(0, 0), (first, ahead), *[(0, 0)] * 3])
    bits = payload_bits(layout_of(grid, combination, bench.rank, intervals=intervals)) / intervals
    return float(bits), lambda arrived: Precoders(decoded, grid)


def beams(bench: MovingBench, ahead: int, bits: int, **refresh: int) -> Link:
    from csifb.beams.store import load_prior
    from csifb.temporal.memory import memory_codec, receive

    prior, grid = load_prior(), bench.channels.grid
    reports = memory_codec(prior, grid, bits, bench.rank, **refresh).encode(bench.known(ahead))
    return bits, lambda arrived: receive(prior, grid, reports, arrived, bench.rank, **refresh).precoders


SCHEMES: dict[str, Callable[..., Link]] = {
    "unquantised": unquantised,
    "etype2": etype2,
    "doppler": doppler,
    "beams-alone": partial(beams, refresh=1),
    "beams": beams,
}
