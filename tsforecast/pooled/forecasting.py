"""Forecasts from a block of rows and a memory of those before. A file is long blocks, and a stream blocks of one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tsforecast.distribution import Distribution, unknown
from tsforecast.forecast import Forecast
from tsforecast.horizons import EARLY, MAX_ROWS, rows_of, seconds_of
from tsforecast.pooled import calibration, tracker
from tsforecast.pooled.calibration import Calibration, Outcomes, recalibrate, stale_margin
from tsforecast.pooled.features import KNOWN, Features, Quantity, features, quantity_of, readings_of
from tsforecast.pooled.head import COMPONENTS, belief, mean_change
from tsforecast.pooled.model import Blend, Design, Network
from tsforecast.pooled.tracker import Tracker
from tsforecast.windows import WINDOW, is_long_gap


class Aim(NamedTuple):
    """A design's target and (horizon,) rows or seconds, as arrays, so that designs share their compiled programs."""

    quantity: Quantity
    rows: Any
    seconds: Any


class Issued(NamedTuple):
    """(row, horizon) forecasts: the distribution, the stretch that any interval covers, and the staleness."""

    distribution: Distribution
    lower: Any
    upper: Any
    stale: Any


class Memory(NamedTuple):
    tracker: Tracker
    level: Array
    """(horizon,): the exponential smoothings; NaN before the first reading."""
    issued: Issued
    """The last forecasts, whose outcomes may be yet to come."""
    times: Any
    """(row,): the seconds from now to each of those, which are never positive."""
    calibration: Calibration


def aim_of(design: Design) -> Aim:
    rows, seconds = (np.array([*map(size, design.horizons)], np.float32) for size in (rows_of, seconds_of))
    return Aim(quantity_of(design.schema[design.target]), rows, seconds)


def begin(design: Design) -> Memory:
    """Before a log's first row."""
    horizons, depth = len(design.horizons), max(8, *(rows_of(each) or MAX_ROWS for each in design.horizons))
    blank = np.zeros((depth, horizons), np.float32)
    return Memory(
        tracker.begin(1 + len(KNOWN) + len(design.inputs)),
        blank[0] + np.nan,
        Issued(unknown(blank.shape, COMPONENTS), blank, blank, blank > 0),
        blank[:, 0],
        calibration.begin(depth, horizons),
    )


def describe(aim: Aim, start: Tracker, rows: Array) -> tuple[Tracker, Tracker, Features]:
    """After (row, column + 1) rows in `column_order`: the last tracker, all of them, and (row, horizon) features."""
    end, trackers = tracker.follow(start, readings_of(rows), rows[:, -1])
    steps = jnp.ceil((1 - 10 * EARLY) * aim.seconds / (trackers.steps.mean(axis=1, keepdims=True) + 1e-9))
    ahead = jnp.clip(aim.rows + steps, 1, MAX_ROWS)
    return end, trackers, jax.vmap(jax.vmap(features, (None, None, 0)), (0, None, 0))(trackers, aim.quantity, ahead)


def advance(
    network: Network, variables: Any, blend: Blend, aim: Aim, memory: Memory, rows: Array
) -> tuple[Memory, tuple[Forecast, Distribution]]:
    """The (row, horizon) forecasts made at each of these rows; NaN where the last WINDOW rows are not usable."""
    end, trackers, inputs = describe(aim, memory.tracker, rows)
    outputs = network.apply(variables, jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), inputs))
    outputs = outputs.reshape(*inputs.unit.shape, -1)
    change, distribution = mean_change(outputs, inputs), belief(outputs, inputs)
    usable = jax.vmap(_is_usable)(trackers)[:, None]
    last = jnp.where(usable, distribution.last, jnp.nan)

    level, levels = jax.lax.scan(lambda level, x: (_smooth(level, x, blend.rate),) * 2, memory.level, rows[:, 0])
    mean = jnp.clip(last + change + blend.share * (levels - last - change), inputs.low, inputs.high)
    margin = jax.vmap(stale_margin)(trackers)[:, None]
    lower, upper = (jnp.where(margin > 0, last + side * margin, mean) for side in (-1, 1))
    stale = jnp.broadcast_to(margin > 0, mean.shape)
    new = Issued(distribution._replace(last=last), jnp.minimum(lower, mean), jnp.maximum(upper, mean), stale)

    issued = jax.tree.map(lambda *parts: jnp.concatenate(parts), memory.issued, new)
    # Longer steps than any horizon are all alike, and would cost float32 its precision.
    times = jnp.append(memory.times, jnp.cumsum(jnp.clip(jnp.nan_to_num(rows[:, -1]), 0, 2 * aim.seconds.max())))
    readings = jnp.where(usable, rows[:, :1], jnp.nan)
    calibrated, tail = recalibrate(memory.calibration, _outcomes(aim, issued, times, readings))

    lower, median, upper = new.distribution.quantile(jnp.stack([tail, 0 * tail + 0.5, 1 - tail]))
    lower = jnp.maximum(jnp.minimum(lower, new.lower), inputs.low)
    upper = jnp.minimum(jnp.maximum(upper, new.upper), inputs.high)
    # XLA computes the mean anew for each of its uses, so an end that equals it can be a rounding past it.
    lower, mean, upper = jnp.sort(jnp.stack([lower, mean, upper]), axis=0)
    kept, ago = jax.tree.map(lambda leaf: leaf[len(rows) :], (issued, times - times[-1]))
    return Memory(end, level, kept, ago, calibrated), (Forecast(mean, lower, median, upper, last), new.distribution)


def _is_usable(state: Tracker) -> Array:
    seen, _, _, missing = state.counts[:, 0]
    return (state.rows >= WINDOW) & (seen > 0) & (missing < WINDOW) & ~spans_gap(state.steps)


def spans_gap(steps: Array) -> Array:
    """Whether the longest of an odd number of steps is a long gap by their median, which is to say by most of them."""
    return is_long_gap(steps.max(), steps).mean() > 0.5


def _smooth(level: Array, reading: Array, rate: Array) -> Array:
    moved = jnp.where(jnp.isnan(level), reading, level + rate * (reading - level))
    return jnp.where(jnp.isnan(reading), level, moved)


def _outcomes(aim: Aim, issued: Issued, times: Array, readings: Array) -> Outcomes:
    """Each of the last (row, 1) readings against the forecast that was made for it, as `Pool.all_points` pairs them."""
    now = np.arange(len(times) - len(readings), len(times))[:, None]
    in_time = jnp.sum(times <= (times[now] - (1 - EARLY) * aim.seconds)[..., None], axis=-1) - 1
    origin = jnp.where(aim.seconds > 0, in_time, now - aim.rows.astype(jnp.int32))
    then = jax.tree.map(lambda leaf: leaf[jnp.maximum(origin, 0), np.arange(len(aim.rows))], issued)
    tail = jnp.minimum(then.distribution.cdf(readings), then.distribution.at_least(readings))
    tail = jnp.where((then.lower <= readings) & (readings <= then.upper), 1, tail)
    return Outcomes(origin, jnp.where(origin < 0, jnp.nan, tail), then.stale, jnp.asarray(now - origin, tail.dtype))
