"""Fitting a prior to one site's channels."""

from itertools import count
from typing import Any

import numpy as np

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import require
from csifb.beams.calibration import calibrated, fixed_basis
from csifb.beams.codec import beams_codec
from csifb.beams.coder import CHUNK, MAX_RANK, coder_of
from csifb.beams.examples import Lesson, joined, lesson_of
from csifb.beams.learning import learn
from csifb.beams.prior import DIRECTIONS, Prior
from csifb.channels import Precoders
from csifb.channels.arrays import samples_in, with_grid
from csifb.precoding import precoders_of, sgcs

BUDGETS = ((1, 36), (1, 64), (1, 112), (1, 170), (2, 112), (2, 200), (4, 280), (1, 280))
"""The ranks and bits that a site's prior is trained at; the first three also choose among its calibrations."""
MIN_SAMPLES, MAX_SNAPSHOTS, MAX_VALUES, MAX_TIME = 20, 8192, 2**25, 16
BLOCK_VALUES = 2**22
COEFFICIENTS, STEPS, ROUNDS, LEARNING_RATE = 2**17, 1500, 3, 1.5e-3
"""For each round: the coefficients coded at each budget, and the updates."""
TIE = 0.002
"""A calibration ties the prior to one panel, so it must gain this much SGCS."""


def site_precoders(channels: Any, most: int = MAX_SNAPSHOTS, rows: range | None = None) -> Precoders:
    """(sample, time, layer, port, subband) precoders of about `most` snapshots, spread over these `rows`.

    `channels` are `Channels`, `Precoders` or an open file, of which only the part that is used is read. Samples with
    a snapshot of zeros are left out.
    """

    def block(start: int, size: int) -> np.ndarray:
        part = with_grid(channels[start : start + size])
        axes = 3 if isinstance(part, Precoders) else len(part.grid.shape)
        values = np.asarray(part.values).reshape(len(part), -1, *part.shape[-axes:])[:, :MAX_TIME]
        require(np.isfinite(values).all(), "the channels hold NaN or infinity")
        layers = part.shape[-3] if isinstance(part, Precoders) else part.grid.rx
        rank = min(layers, MAX_RANK, part.grid.panel.ports)
        return precoders_of(part.replace(values=values), rank).values.astype(np.complex64)

    first, rows = block(0, 1), range(len(channels)) if rows is None else rows
    samples = min(len(rows), max(MIN_SAMPLES, min(most // first.shape[1], MAX_VALUES // first.size)))
    size = max(1, min(64 // first.shape[1], samples_in(BLOCK_VALUES, channels)))
    starts = range(0, samples, size)
    vectors = np.concatenate([block(rows[at * len(rows) // samples], min(size, samples - at)) for at in starts])
    return Precoders(vectors[np.all(vectors.any(axis=(2, 3, 4)), axis=1)], with_grid(channels[:1]).grid)


def fit_site(
    channels: Any, start: Prior, seed: int = 0, progress: Progress = no_progress, validation: Any = None,
    effort: float = 1.0,
) -> Prior:  # fmt: skip
    """`start`, calibrated and fine-tuned for the site of these channels; see `site_precoders`.

    It tries the array as described, with each port's gain, phase and place found from the data, and with a fixed basis.
    The best on `validation`, by default the last tenth, is trained on. If nothing beats `start` there, that is the
    result. Time is in proportion to `effort`, and does not grow with the data.
    """
    require(0 < effort <= 100, f"the `effort` must be above 0 and at most 100, not {effort}")
    train = site_precoders(channels)
    require(len(train) >= MIN_SAMPLES, f"training needs {MIN_SAMPLES} channels that are not zero, not {len(train)}")
    held = -(-len(train) // 10)
    train, check = (train[:-held], train[-held:]) if validation is None else (train, site_precoders(validation))
    require(len(check), "the validation channels are all zero")
    grid, rng, done = train.grid, np.random.default_rng(seed), count(1)
    coder_of(start, grid, BUDGETS[0][1])  # refuses a panel that cannot be served, before any work
    budgets = [(min(rank, train.shape[2]), bits) for rank, bits in BUDGETS]

    def lesson(prior: Prior, rank: int, bits: int, time: int) -> Lesson:
        coder = coder_of(prior, grid, bits, rank)
        chunks = effort * COEFFICIENTS / (len(coder.layout.positions) * (2 * time - 1) * CHUNK)
        rows = np.resize(rng.permutation(len(train)), CHUNK * max(1, round(chunks)))
        first = rng.integers(train.shape[1] - time + 1)
        return lesson_of(coder, train.values[rows, first : first + time, :rank], rng)

    def trained(prior: Prior, budgets: list[tuple[int, int]], steps: float) -> Prior:
        lessons = [lesson(prior, *budget, time) for budget in budgets for time in sorted({1, min(train.shape[1], 8)})]
        updates = max(1, round(effort * steps))
        prior = learn(prior, joined(lessons), updates, LEARNING_RATE, int(rng.integers(2**31)))
        progress(next(done), len(starts) + ROUNDS)
        return prior

    def score(prior: Prior) -> float:
        truth = precoders_of(check[: 16 * CHUNK, 0], 1)
        codecs = (beams_codec(prior, grid, bits) for _, bits in budgets[1:3])
        return float(np.mean([sgcs(truth, codec.decode(codec.encode(truth))) for codec in codecs]))

    snapshots, anywhere = train.values[:, 0], np.ones((2, DIRECTIONS), np.int32)
    sites = filter(None, (calibrated(snapshots, grid.panel), fixed_basis(snapshots, grid.panel)))
    starts = [start, *(start._replace(site=site, directions=anywhere) for site in sites)]
    trials = [trained(prior, budgets[:3], STEPS / 2) for prior in starts]
    prior = trials[np.argmax([score(trial) - TIE * (index > 0) for index, trial in enumerate(trials)])]
    for _ in range(ROUNDS):
        prior = trained(prior, budgets, STEPS)
    return max(start, prior, key=score)
