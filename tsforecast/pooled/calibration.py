"""An interval that covers 90 % of any log, from the misses whose outcomes are already known.

This is adaptive conformal inference. The interval leaves out a tail of 0.05 exp(-stretch) at each end, and

    stretch += gain (miss - aim)

after each outcome. The aim is near 0.1, but shifts while the log as a whole has missed far too often or too seldom.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tsforecast.pooled.features import jump_sizes
from tsforecast.pooled.tracker import Tracker

MISS_RATE, NARROWED_MISS_RATE = 0.1, 0.08
"""The second holds inside the network's own quantiles. Whole readings tie with those, so that they cover about 95 %,
and each further miss there is of a reading that changed."""
GAIN = 0.2
"""For one row ahead. Further ahead, misses come late and in runs, so it falls as the root of the rows."""
STRETCHES = (-2.0, 8.0)
SURPLUS_MEMORY, TOLERATED_SURPLUS = 400, 2
STALE_FROM, STALE_GROWTH, STALE_LIMIT = 4.0, 0.45, 1.645


class Calibration(NamedTuple):
    stretch: Array
    """(horizon,)."""
    surplus: Array
    """(horizon,): recent misses, less the number that there should have been."""
    tails: Array
    """(row, horizon): the tail of each of the last forecasts."""


class Outcomes(NamedTuple):
    """For each (row, horizon), the earlier forecast that this row settles."""

    origin: Array
    """Its place among the last forecasts, followed by those of these rows."""
    tail: Array
    """The largest tail with which it covers the reading; NaN where there is nothing to settle."""
    stale: Array
    ahead: Array
    """The rows from it to the reading."""


def begin(depth: int, horizons: int) -> Calibration:
    return Calibration._make(np.zeros(shape, np.float32) for shape in (horizons, horizons, (depth, horizons)))


def recalibrate(start: Calibration, outcomes: Outcomes) -> tuple[Calibration, Array]:
    """Take the outcomes in turn. Gives the (row, horizon) tail for the forecast made at each row."""
    depth, (rows, horizons) = len(start.tails), outcomes.tail.shape

    def settle(state: Calibration, item: tuple[Array, Outcomes]) -> tuple[Calibration, None]:
        row, outcome = item
        known, miss = ~jnp.isnan(outcome.tail), outcome.tail < state.tails[outcome.origin, np.arange(horizons)]
        rate = jnp.where(state.stretch < 0, NARROWED_MISS_RATE, MISS_RATE)
        surplus = state.surplus + known * (miss - rate - state.surplus / SURPLUS_MEMORY)
        excess = surplus - jnp.clip(surplus, -TOLERATED_SURPLUS, TOLERATED_SURPLUS)
        aim = jnp.clip(rate - excess / 30, 0.02, 0.3)
        # Any interval covers a stale reading, so that is no reason to narrow it.
        counted = known & (miss | ~outcome.stale)
        stretch = jnp.clip(state.stretch + counted * GAIN * jax.lax.rsqrt(outcome.ahead) * (miss - aim), *STRETCHES)
        return Calibration(stretch, surplus, state.tails.at[depth + row].set(MISS_RATE / 2 * jnp.exp(-stretch))), None

    roomy = start._replace(tails=jnp.pad(start.tails, ((0, rows), (0, 0))))
    end, _ = jax.lax.scan(settle, roomy, (jnp.arange(rows), outcomes))
    return end._replace(tails=end.tails[rows:]), end.tails[depth:]


def stale_margin(tracker: Tracker) -> Array:
    """The least half-width: 0 until a reading has stood for 4 usual waits, and then more for each doubling of its age.

    It ends as wide as a normal's 90 % interval for persistence's error while the reading still moved. Stale readings
    seldom change, so all of this width costs pinball loss.
    """
    moves, age = tracker.counts[1:3, 0]
    wait = jnp.where(moves > 0, tracker.jumps[1, 0], 1)
    error = jump_sizes(tracker)[0] * jax.lax.rsqrt(wait)
    return error * jnp.clip(STALE_GROWTH * jnp.log2(age / wait / STALE_FROM), 0, STALE_LIMIT)
