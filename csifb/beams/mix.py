"""The recipe of the shipped prior: simulated scenarios, cut into many panels, bands, ranks and budgets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chanlab_common.batches import Progress, no_progress, workers
from csifb.beams.coder import CHUNK, MAX_RANK, coder_of
from csifb.beams.examples import Lesson, joined, lesson_of
from csifb.beams.layout import coded_count
from csifb.beams.learning import learn, untrained
from csifb.beams.prior import Prior
from csifb.channels import Channels, Panel
from csifb.channels.tr38901 import simulate_nr
from csifb.precoding import precoders_of


class Source(NamedTuple):
    scenario: str
    samples: int
    seed: int
    share: float
    """Of the lessons."""
    panel: Panel = Panel(8, 2, 2)
    speed_kmh: float | None = None
    """If set, 16 snapshots at two rx antennas; otherwise one, at four."""


LARGE = Panel(16, 4, 2)
SOURCES = (
    Source("uma", 16_000, 1001, 36),
    Source("umi", 6000, 1003, 12),
    Source("uma", 1500, 1021, 9, LARGE),
    Source("umi", 1000, 1022, 6, LARGE),
    *(Source(f"cdl-{letter}", 400, 1023 + index, 1.5) for index, letter in enumerate("abcd")),
    Source("uma", 400, 1010, 14, speed_kmh=3),
    Source("umi", 200, 1027, 4, speed_kmh=1),
    Source("uma", 200, 1028, 4, speed_kmh=7),
    Source("uma", 400, 1011, 3, speed_kmh=15),
    Source("uma", 400, 1012, 3, speed_kmh=30),
)
COUNTS = (52, 104, 128, 192, 256, 384, 416, 512, 768, 1536)
"""Each count of coded coefficients is compiled apart, so lessons keep to these."""
COEFFICIENTS = 20_000
"""About as many are coded in a lesson."""


class Round(NamedTuple):
    lessons: int
    steps: int
    learning_rate: float


ROUNDS = (
    Round(8, 500, 4e-3),
    Round(24, 1500, 4e-3),
    Round(80, 6000, 4e-3),
    Round(200, 12_000, 3e-3),
)
"""The encoder's choices depend on the prior, so each round encodes afresh with the last round's."""


def simulated(source: Source, progress: Progress = no_progress) -> Channels:
    draw = partial(simulate_nr, source.scenario, source.samples, source.seed, panel=source.panel, progress=progress)
    return draw() if source.speed_kmh is None else draw(rx=2, snapshots=16, speed_kmh=source.speed_kmh)


def train_prior(
    data: dict[Source, Channels], seed: int = 0, progress: Progress = no_progress, rounds: tuple[Round, ...] = ROUNDS,
    without: Panel | None = None,
) -> Prior:  # fmt: skip
    """A prior from scratch, on the `simulated` channels of some sources. No lesson has the panel `without`."""
    prior, rng, done = untrained(seed), np.random.default_rng(seed), 0
    sources, shares = list(data.values()), np.array([source.share for source in data])
    for number, (count, steps, learning_rate) in enumerate(rounds):
        drawn = rng.choice(len(sources), count, p=shares / shares.sum())
        with ThreadPoolExecutor(workers()) as pool:
            jobs = [sources[index] for index in drawn], rng.spawn(count)
            lessons = joined(list(pool.map(partial(_lesson, prior, without), *jobs)))
        prior = learn(prior, lessons, steps, learning_rate, seed + number)
        progress(done := done + count, sum(each.lessons for each in rounds))
    return prior


def corner(channels: Channels, panel: Panel, subcarriers: int, subbands: int) -> Channels:
    """The channels of a smaller panel, cut from one corner, on the first `subcarriers`."""
    whole, leading = channels.grid.panel, channels.shape[:-2]
    values = channels.values.reshape(*leading, whole.polarisations, whole.columns, whole.rows, -1)
    values = values[..., : panel.polarisations, : panel.columns, : panel.rows, :subcarriers]
    grid = replace(channels.grid, panel=panel, subcarriers=subcarriers, subbands=subbands)
    return Channels(values.reshape(*leading, panel.ports, subcarriers), grid)


def _lesson(prior: Prior, without: Panel | None, channels: Channels, rng: np.random.Generator) -> Lesson:
    """One setting, drawn at random: often the source's own panel and band."""
    grid, time, count = channels.grid, min(channels.shape[1], int(rng.choice([4, 8, 12]))), 0
    altered = rng.random() < (0.8 if grid.panel == LARGE else 0.3) or grid.panel == without
    while count not in COUNTS:
        panel, tones, subbands = grid.panel, grid.subcarriers, grid.subbands
        if altered:
            columns = min(int(rng.choice([2, 3, 4, 4, 6, 8, 8, 12, 16])), panel.columns)
            panel = Panel(columns, min(int(rng.choice([1, 2, 4])), panel.rows), 1 + int(rng.random() < 0.8))
            tones, subbands = [(52, 13), (52, 13), (52, 26), (52, 52), (52, 7), (38, 19), (24, 6), (16, 4), (4, 1)][
                rng.integers(9)
            ]
        rank = min(int(rng.choice([1, 1, 1, 1, 2, 2, 3, 4] if time == 1 else [1, 1, 1, 2])), grid.rx, MAX_RANK)
        bits = int(np.geomspace(20, 2200 if rng.random() < 0.15 else 240 * rank**0.6, 99)[rng.integers(99)])
        usable = panel != without and panel.ports >= max(rank, 4) and (time == 1 or bits < 400)
        count = coded_count(panel, subbands, rank, bits) if usable else 0
    rows = rng.choice(len(channels), CHUNK * max(1, COEFFICIENTS // (count * CHUNK * (2 * time - 1))))
    part = corner(channels[rows, :time], panel, tones, subbands)
    return lesson_of(coder_of(prior, part.grid, bits, rank), precoders_of(part, rank).values, rng)
