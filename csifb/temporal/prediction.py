"""Predict a channel from its past snapshots alone, with no training and no word of the speed or the noise.

A channel is a sum of paths, each turning at its own Doppler frequency. A *cell*, one beam at one delay, holds few of
them, so a short autoregression follows it. Each strong cell gets its own, and one more serves all that is left.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from chanlab_common.batches import Progress, map_blocks, no_progress
from chanlab_common.errors import require
from chanlab_common.memory import empty
from csifb.channels import Channels, Grid
from csifb.codec import over_rows
from csifb.temporal.prediction_cells import from_cells, to_cells
from csifb.temporal.prediction_filters import fit_filters, run_on
from csifb.tracing import array_module, is_traced, scale_of

HISTORY, MAX_AHEAD, MAX_ENTRIES = 15, 32, 2**20
"""The snapshots that are remembered, the furthest that is predicted, and the most complex numbers in a snapshot."""
STRONG_SHARE, MIN_STRONG = 1 / 8, 64
MEMORY, MARGIN = 0.8, 0.02
"""What a running mean keeps at each step, and the share by which predicting must beat holding to replace it."""
SLACK = 1e-3
"""Where both steer all but perfectly, as on a single path, the prediction wins: it has the phase too."""
RIDGE, OWN_RIDGE = 1e-4, 1e-5
"""Of the mean cell's power, and of a cell's own. Noise regularises a fit by itself; these are for rounding."""
BLOCK_ENTRIES = 2**14
TINY = 1e-30


class PredictorState(NamedTuple):
    """What is remembered of some streams. Its size is fixed, and each array but `count` begins with their axes."""

    count: Any
    """The snapshots seen, up to `HISTORY`."""
    snapshots: tuple[Any, ...]
    """Newest first."""
    cells: tuple[Any, ...]
    """The same, as (cell, series)."""
    strength: Any
    """Each cell's running mean size."""
    pending: tuple[Any, ...]
    """For each of the next `ahead` snapshots, a pair of guesses: the filters', and the held snapshot."""
    errors: Any
    """The running errors of the two."""


def predict(channels: Channels, ahead: int = 1, progress: Progress = no_progress) -> Channels:
    """(..., time, rx, tx, subcarrier) channels, whose snapshot t stands for t + `ahead` and uses none after t.

    The first is held as it is, as is any after predictions have done no better than holding. Only the direction is
    meant: what cannot be foreseen is left out, so a prediction may be much weaker than the channel.
    """
    require(isinstance(channels, Channels), "`ahead` needs responses over time: eigenvectors have no phase to follow")
    if ahead == 0:
        return channels
    _check(channels.grid, ahead)
    require(channels.values.ndim > 3, f"prediction needs a time axis, not shape {channels.shape}")

    def follow(streams: Channels) -> Channels:
        xp, state = array_module(streams), init(streams.grid, ahead, (len(streams),))
        snapshots = streams.replace(values=xp.moveaxis(streams.values, 1, 0))
        if is_traced(streams):
            return streams.replace(values=xp.moveaxis(jax.lax.scan(step, state, snapshots)[1].values, 0, 1))
        predicted = empty(streams.shape, np.complex64)
        for time in range(len(snapshots)):
            state, predicted[:, time] = step(state, snapshots[time])
        return streams.replace(values=predicted)

    size = max(1, BLOCK_ENTRIES // math.prod(channels.grid.shape))
    blocks = follow if is_traced(channels) else partial(map_blocks, follow, size=size, progress=progress)
    return over_rows(blocks, channels, 4)


def init(grid: Grid, ahead: int = 1, streams: tuple[int, ...] = ()) -> PredictorState:
    """The state before any snapshot, for streams along these leading axes, or for one."""
    _check(grid, ahead)
    snapshot = np.zeros((*streams, *grid.shape), np.complex64)
    cells, pair = to_cells(snapshot, grid, np), np.stack([snapshot] * 2, axis=-4)
    strength, errors = np.zeros(cells.shape[:-1], np.float32), np.zeros((*streams, 2), np.float32)
    return PredictorState(np.int32(0), (snapshot,) * HISTORY, (cells,) * HISTORY, strength, (pair,) * ahead, errors)


def step(state: PredictorState, snapshots: Channels) -> tuple[PredictorState, Channels]:
    """Take each stream's next (..., rx, tx, subcarrier) snapshot, and predict the one `ahead` after it."""
    xp, grid, due = array_module(state, snapshots), snapshots.grid, state.pending[0]
    wanted = state.snapshots[0].shape
    require(snapshots.shape == wanted, f"this state is for snapshots of shape {wanted}, not {snapshots.shape}")
    newest = xp.array(snapshots.values, np.complex64)  # A copy, as the caller may fill the same buffer again.
    require(xp is not np or np.isfinite(newest).all(), "the channels hold NaN or infinity")
    cells, missed = to_cells(newest, grid, xp), _missed(due, newest[..., None, :, :, :], xp)
    state = state._replace(
        count=xp.minimum(state.count + 1, HISTORY),
        snapshots=(newest, *state.snapshots[:-1]),
        cells=(cells, *state.cells[:-1]),
        strength=MEMORY * state.strength + xp.einsum("...s->...", xp.abs(cells)),
        errors=MEMORY * state.errors + missed * due.any(axis=(-4, -3, -2, -1))[..., None],
    )
    # A trace of the held snapshot remains, for when a far prediction has died away.
    guess, has_past = _extrapolate(state, grid, xp) + 1e-6 * newest, state.count > 1
    pending = (*state.pending[1:], xp.stack([guess, newest], axis=-4) * has_past)
    # The filters are trusted until their record is no better than that of holding.
    trust = xp.clip((1 - state.errors[..., 0] / (state.errors[..., 1] + SLACK)) / MARGIN, 0, 1) * has_past
    predicted = trust[..., None, None, None] * guess + (1 - trust[..., None, None, None]) * newest
    return state._replace(pending=pending), Channels(predicted, grid)


def _extrapolate(state: PredictorState, grid: Grid, xp: Any) -> Any:
    """What the filters alone predict."""
    shape, (cells, series) = state.snapshots[0].shape, state.cells[0].shape[-2:]
    strong = xp.argsort(-state.strength, axis=-1)[..., : max(MIN_STRONG, int(cells * STRONG_SHARE))]
    places = strong + cells * np.arange(math.prod(shape[:-3])).reshape(*shape[:-3], 1)
    scale = xp.maximum(state.strength.max(axis=-1), TINY)[..., None, None]
    whole = xp.stack(state.snapshots, axis=-2) * (1 / scale[..., None, None])
    own = xp.stack([each.reshape(-1, series).take(places, axis=0) for each in state.cells], axis=-2) * (
        1 / scale[..., None]
    )
    # Small products, summed, leave BLAS's own threads asleep.
    total = (whole.conj() @ whole.mT).sum(axis=(-4, -3))
    grams = xp.moveaxis(own.conj() @ own.mT, -3, -1).copy()  # The copy puts the cells last in memory too.
    # The cells keep the snapshot's energy, so the weak ones' products are what the strong ones leave of the total.
    grams = xp.concatenate([grams, (total - grams.sum(axis=-1))[..., None] / cells], axis=-1)
    power, level = (xp.einsum("...iic->...c", each).real / state.count for each in (grams, total[..., None] / cells))
    ridge = (RIDGE * level + OWN_RIDGE * xp.abs(power) + TINY).astype("f")
    weights = run_on(fit_filters(grams, state.count, series, ridge, xp), len(state.pending), xp).mT
    shared, lags = weights[..., -1:, :], weights.shape[-1]
    change = ((weights[..., :-1, :] - shared)[..., None, :] @ own[..., :lags, :])[..., 0, :]
    changes = from_cells(_scatter(change, places, state.cells[0].shape, xp), grid, xp)
    return ((shared[..., None, None, :, :] @ whole[..., :lags, :])[..., 0, :] + changes) * scale[..., None]


def _scatter(values: Any, places: Any, shape: tuple[int, ...], xp: Any) -> Any:
    spread = xp.zeros((math.prod(shape[:-1]), shape[-1]), values.dtype)
    if xp is np:
        spread[places] = values
    return (spread if xp is np else spread.at[places].set(values)).reshape(shape)


def _missed(guess: Any, response: Any, xp: Any) -> Any:
    """The share of a snapshot's energy that steering by the guess would miss. Like SGCS, it is blind to phase."""
    guess, response = (each * (1 / xp.maximum(scale_of(each, (-3, -2, -1)), TINY)) for each in (guess, response))
    pairs = (guess, response), (guess, guess), (response, response)
    inner, guessed, power = (xp.abs(xp.vecdot(*pair, axis=-2)) for pair in pairs)
    return 1 - (inner**2 / (guessed + TINY)).sum(axis=(-2, -1)) / (power.sum(axis=(-2, -1)) + TINY)


def _check(grid: Grid, ahead: int) -> None:
    require(grid.domain == "frequency", "`ahead` needs responses over time, and angle-delay channels have no time axis")
    require(ahead in range(1, MAX_AHEAD + 1), f"prediction looks 1 to {MAX_AHEAD} snapshots `ahead`, not {ahead}")
    entries = math.prod(grid.shape)
    require(entries <= MAX_ENTRIES, f"prediction takes snapshots of up to {MAX_ENTRIES:,} numbers, not {entries:,}")
