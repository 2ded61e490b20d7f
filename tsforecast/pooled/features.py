"""The network's inputs, from a `Tracker`. Each column is measured by its own changes, so any unit serves."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tsforecast.logs.schema import STANDARD, Field, Schema
from tsforecast.pooled.tracker import AVERAGES, LAGS, LEVEL_MEMORIES, LONG, SHORT, Tracker, phase
from tsforecast.windows import WINDOW

USUAL = {
    **{"cqi": (10, 3), "snr": (8, 8), "rsrp": (-92, 10), "rsrq": (-12, 3), "rssi": (-80, 12)},
    **{"neighbour_rsrp": (-92, 10), "neighbour_rsrq": (-12, 3)},
}
"""Each radio reading's usual level and spread."""
KNOWN = STANDARD.names[:-1]
"""The columns after the target, whose meaning the shipped network knows. A user's own inputs follow them."""
OWN, PER_COLUMN = 210, 22
"""The sizes of `Features.own` and of a row of `Features.others`."""
_TINY = 1e-30


class Quantity(NamedTuple):
    """The target: whether it is CQI, SNR, RSRP, RSRQ, RSSI or a rate, and its legal range."""

    kind: Any
    low: Any
    high: Any


class Features(NamedTuple):
    """`own` (feature,) and `others` (column, feature) are near unit size; an absent column's are all zero."""

    own: Any
    others: Any
    window: Any
    """(WINDOW,): the target's readings, oldest first, for its image."""
    unit: Any
    """The size of change to expect, in which the network answers."""
    whole: Any
    low: Any
    high: Any
    varies: Any
    """Whether the target has ever changed."""


def quantity_of(field: Field) -> Quantity:
    """Its kind goes by its unit and range, which another name for a standard field shares."""
    kinds = [(kind.unit, kind.low, kind.high) == (field.unit, field.low, field.high) for kind in STANDARD.fields[:5]]
    kind = np.array([*kinds, "bit/s" in field.unit])
    return Quantity(kind, np.float32(field.low), np.float32(field.high))


def column_order(schema: Schema, target: str, inputs: tuple[str, ...] = ()) -> np.ndarray:
    """Where a schema's rows hold the tracker's columns, and then the elapsed time."""
    return np.array([schema.index(name) for name in (target, *KNOWN, *inputs, "elapsed")])


def readings_of(rows: Array) -> Array:
    """What the tracker follows of (..., column + 1) rows in `column_order`. Speed and traffic go by their logarithm."""
    columns = np.arange(rows.shape[-1] - 1)
    return jnp.where((columns > len(USUAL)) & (columns < len(KNOWN)), jnp.log1p(rows[..., :-1]), rows[..., :-1])


def jump_sizes(tracker: Tracker) -> Array:
    """(column,): the root mean square of the changes that there were. Without any, it is a guess."""
    guess = jnp.where(tracker.extremes[2] == 0, 1, 1e-4 * tracker.value**2)
    return jnp.sqrt(jnp.where(tracker.counts[1] > 0, tracker.jumps[0], guess) + _TINY)


@jax.jit  # `vmap` traces one flat program far sooner than it does each of these operations
def features(tracker: Tracker, quantity: Quantity, ahead: Array) -> Features:
    """The inputs for a forecast of this many rows ahead."""
    average = dict(zip(AVERAGES, tracker.averages, strict=True))
    seen, moves, age, missing = tracker.counts
    least, most, fraction = tracker.extremes
    last, whole = tracker.value[0], fraction == 0
    power = jump_sizes(tracker) ** 2
    scale = jnp.sqrt(power + average["variance"] / 16)
    unit = jnp.sqrt(power[0] + average["variance"][0] * ahead / (ahead + 15))
    low = jnp.where(jnp.isinf(quantity.low) & (least == 0), 0, quantity.low)  # as for a count or a rate

    columns = _column_features(tracker, average, scale)
    span = (last + tracker.offsets[SHORT + 1, 0] - least) / unit
    past, above = (tracker.history - last) / unit, (tracker.history[:16] - least) / unit
    sizes = [
        past[1:25],
        tracker.offsets[:, 0] / unit,
        jnp.clip(jnp.stack([least, most, low, quantity.high]) - last, -12 * unit, 12 * unit) / unit,
        jnp.stack([past[:16].min(), past[:16].max(), past.min(), past.max()]),
        *_analogues(tracker, ahead, unit),
    ]
    mean_step = tracker.steps.mean() + 1e-6
    runs = jnp.minimum(tracker.bursts / jnp.stack([1, mean_step, unit]), 1e4)
    sizes.append((runs[0, :2] + ahead - runs[1:, :2]).ravel() / 4)
    hold, last_hold = tracker.jumps[1, 0], tracker.jumps[3, 0]
    logarithms = [
        (above + 0.05 * span + 1e-3) / (span + 1e-3),
        (tracker.smoother_errors / unit**2 + 1e-3) / (tracker.smoother_errors[0] / unit**2 + 1e-3),
        (1 + runs.ravel()) / 4,
        (1 + jnp.stack([hold, last_hold, ahead, seen[0] / 64, jnp.minimum(moves[0], 64)])) / 3,
        (age[0] + ahead + 0.5) / (1 + jnp.stack([hold, last_hold])),
        jnp.stack([unit / scale[0], jnp.where(whole, jnp.minimum(unit, 20), 20) / 4]),
    ]
    visits, hazard = jnp.sum(tracker.hazard * phase(tracker), axis=1)
    since_change = jnp.sum(tracker.steps * (np.arange(len(tracker.steps)) < age[0])) / mean_step
    plain = [
        columns[0],
        quantity.kind,
        tracker.history[:16] != tracker.history[1:17],
        jnp.minimum(age[0], 7) == np.arange(8),
        jnp.minimum(ahead, 6) == np.arange(1, 7),
        jnp.any(tracker.changes[:, 2:5] != 0, axis=1),
        jnp.maximum(0, 1 - jnp.abs(runs[0, 1] - np.arange(1, 17))),
        jnp.minimum(tracker.steps[:16] / mean_step, 3) * 2 - 2,
        jnp.stack([whole, tracker.idle, 4 * hazard - 2, jnp.minimum(visits, 16) / 16, missing[0] > 0]),
        jnp.stack([jnp.log10(jnp.clip(mean_step, 0.01, 10)), jnp.clip(since_change - age[0], -2, 2)]),
        quantity.kind[0] * jnp.maximum(0, 1 - jnp.abs(last - np.arange(6, 16))),
    ]
    own = jnp.concatenate([_squash(jnp.hstack(sizes)), jnp.log(jnp.hstack(logarithms)), jnp.hstack(plain)])
    return Features(own, columns[1:], tracker.history[:WINDOW][::-1], unit, whole, low, quantity.high, moves[0] > 0)


def flat(inputs: Features) -> tuple[Array, Array | None]:
    """(sample, feature) arrays: what the shipped network knows, and the user's own inputs if there are any."""
    known, extra = (part.reshape(len(part), -1) for part in jnp.split(inputs.others, [len(KNOWN)], axis=1))
    return jnp.concatenate([inputs.own, known], axis=1), extra if extra.size else None


def _squash(values: Array) -> Array:
    """Linear near zero, and a square root far from it."""
    return 2 * values * jax.lax.rsqrt(1 + jnp.abs(2 * values))


def _column_features(tracker: Tracker, average: dict[str, Array], scale: Array) -> Array:
    """(column, feature): each column's level, recent changes and age, and how it has moved with the target."""
    seen, _, age, missing = tracker.counts
    centre, spread = np.array([(0, np.inf), *USUAL.values(), *[(2, 4)] * 3, *[(0, np.inf)] * len(scale)], np.float32)[
        : len(scale)
    ].T
    step, offset, slow = tracker.changes[0] / scale, tracker.offsets[SHORT] / scale, tracker.offsets[LONG] / scale
    both = scale * scale[0]
    leads, reverts, together, alike = (
        average[name] / both for name in ("step_leads", "offset_leads", "steps_agree", "offsets_agree")
    )
    sizes = [*(tracker.changes[:2] / scale), tracker.jumps[2] / scale, offset, slow]
    sizes += [tracker.offsets[LEVEL_MEMORIES.index(128)] / scale, 2 * leads * step, 2 * reverts * offset]
    sizes += [2 * together * step, alike * slow, 2 * leads]
    sizes += [jnp.sqrt(average[name]) / scale for name in ("power_4", "power_128")]
    moving = average["moving_128"]
    timing = (average["move_leads"] - moving * moving[0]) * (tracker.changes[0] != 0), average["moves_agree"]
    plain = [(tracker.value - centre) / spread, jnp.log1p(age) / 2, average["moving_16"], 1 - 2 * (missing > 0)]
    plain += [*(tracker.changes[:3] != 0), 8 * timing[0], 8 * (timing[1] - moving * moving[0])]
    found = jnp.concatenate([_squash(jnp.stack(sizes, axis=1)), jnp.stack(plain, axis=1)], axis=1)
    return jnp.where(((seen > 0) & (missing < WINDOW))[:, None], found, 0)


def _analogues(tracker: Tracker, ahead: Array, unit: Array) -> tuple[Array, Array]:
    """What followed earlier rows like this one, as a change; and how alike they were. It finds periods up to LAGS.

    Each lag votes with weight error^-4: by the two kinds of error in level for a level, and by that in change for
    a change.
    """
    lags = np.arange(1, LAGS + 1)
    past = tracker.history - tracker.history[0]
    then = past[-ahead.astype(jnp.int32) % lags]
    errors = tracker.lag_errors / unit**2 + 1e-2
    weights = errors**-4 * ((lags > 2) & (lags < tracker.counts[0, 0] - 8)) + 1e-20
    weights /= weights.sum(axis=1, keepdims=True)
    votes = jnp.stack([then, then, then - past[1:]]) / unit
    return jnp.sum(weights * votes, axis=1), jnp.sqrt(jnp.sum(weights * errors, axis=1))
