"""Running statistics of one log, updated row by row. They are all that the network knows of the log's past."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LAGS, RECENT, STEPS = 64, 8, 31
LEVEL_MEMORIES = (2, 4, 8, 16, 32, 128, 512)
"""In rows, as are all memories but `JUMP_MEMORY`. Until a memory has filled, its average is the plain mean."""
JUMP_MEMORY, SMOOTHER_MEMORY, LAG_MEMORIES, HAZARD_MEMORY = 24, 64, (6, 48, 48), 48
AVERAGES = {
    **{"power_4": 4, "power_16": 16, "power_128": 128, "moving_16": 16, "moving_128": 128, "variance": 64},
    **dict.fromkeys(("step_leads", "offset_leads", "steps_agree", "offsets_agree", "move_leads", "moves_agree"), 192),
}
"""Each column's running averages, and their memories. The last six are products with the target."""
HAZARD_AGES = 12
IDLE_SHARE = 0.2
SHORT, LONG = LEVEL_MEMORIES.index(8), LEVEL_MEMORIES.index(32)


class Tracker(NamedTuple):
    """Column 0 is the target. A missing reading is carried forward. In histories, the newest comes first."""

    rows: Array
    """How many have come."""
    value: Array
    """(column,): the last reading."""
    counts: Array
    """(4, column): readings, changes, rows since the last change, and rows since the last reading."""
    changes: Array
    """(RECENT, column)."""
    offsets: Array
    """(memory, column): each running mean, less the last reading."""
    averages: Array
    """(average, column): the `AVERAGES`."""
    jumps: Array
    """(4, column): over the rows that changed, the mean square change and the mean wait; then the last of each."""
    history: Array
    """(LAGS + 1,): the target's readings."""
    steps: Array
    """(STEPS,): the seconds between rows."""
    smoother_errors: Array
    """(memory,): the mean square error of each running mean as a forecast of the target."""
    lag_errors: Array
    """(3, LAGS): how far the target is from its value so many rows before, lately and for longer; and its change."""
    hazard: Array
    """(2, 2 HAZARD_AGES): visits to each `phase`, and the share after which the target changed."""
    extremes: Array
    """(3,): the target's least and greatest reading, and the greatest distance of any from a whole number."""
    idle: Array
    """Whether the target is near its least, as a rate is between two bursts of traffic."""
    bursts: Array
    """(4, 3): the rows, seconds and sum of the present run of idle or busy rows; of the last busy run; of the usual
    busy run; and of the last idle run."""


def begin(columns: int) -> Tracker:
    """Before a log's first row."""
    shapes = [(), (columns,), *((rows, columns) for rows in (4, RECENT, len(LEVEL_MEMORIES), len(AVERAGES), 4))]
    shapes += [(LAGS + 1,), (STEPS,), (len(LEVEL_MEMORIES),), (3, LAGS), (2, 2 * HAZARD_AGES), (3,), (), (4, 3)]
    return Tracker._make(np.zeros(shape, np.float32) for shape in shapes)


def phase(tracker: Tracker) -> Array:
    """One-hot: the target's age, and whether the last row changed another radio reading. Phones refresh on a clock."""
    others_moved = jnp.any(tracker.changes[0, 2:5] != 0)
    place = jnp.minimum(tracker.counts[2, 0], HAZARD_AGES - 1) + HAZARD_AGES * others_moved
    return place == np.arange(2 * HAZARD_AGES)


def observe(before: Tracker, readings: Array, elapsed: Array) -> Tracker:
    """Take one row: (column,) readings, NaN where missing, and the seconds since the row before."""
    present, (seen, moves, age, missing) = jnp.isfinite(readings), before.counts
    value = jnp.where(present, readings, before.value)
    change = jnp.where(seen > 0, value - before.value, 0)
    moved, first = change != 0, seen[0] == 0

    def towards(average: Array, term: Array, memory: object, count: Array, counted: Array) -> Array:
        return average + counted * (term - average) / jnp.clip(count, 1, np.array(memory, np.float32).reshape(-1, 1))

    errors = before.offsets - change
    offsets = towards(errors, 0 * errors, LEVEL_MEMORIES, seen + 1, present)
    terms = [*[change**2] * 3, moved, moved, offsets[LONG] ** 2]
    terms += [change[0] * before.changes[0], change[0] * before.offsets[SHORT], change[0] * change]
    terms += [offsets[LONG, 0] * offsets[LONG], moved[0] & (before.changes[0] != 0), moved[0] & moved]
    jump = jnp.stack([change**2, age + 1, change, age + 1])

    history = jnp.where(first, value[0], jnp.append(value[0], before.history[:-1]))
    apart = (value[0] - history[1:]) ** 2
    lag_terms = jnp.stack([apart, apart, (change[0] - (before.history[:-1] - before.history[1:])) ** 2 * ~first])
    here = phase(before) & present[0]
    visits = before.hazard[0] + here

    least = jnp.where(first, value[0], jnp.minimum(before.extremes[0], value[0]))
    most = jnp.where(first, value[0], jnp.maximum(before.extremes[1], value[0]))
    idle = value[0] - least < IDLE_SHARE * (value[0] + offsets[SHORT, 0] - least)
    step, turned = jnp.abs(jnp.nan_to_num(elapsed, nan=1)), idle != before.idle
    run, ended = before.bursts[0], before.bursts[1:]
    rates = turned * jnp.stack([idle, idle * jnp.where(ended[1, 0] > 0, 0.25, 1), ~idle])
    run_on = run * ~turned + jnp.stack([1, step, value[0] - least])
    return Tracker(
        rows=before.rows + 1,
        value=value,
        counts=jnp.stack([seen + present, moves + moved, (age + (seen > 0)) * ~moved, (missing + 1) * ~present]),
        changes=jnp.concatenate([change[None], before.changes[:-1]]),
        offsets=offsets,
        averages=towards(before.averages, jnp.stack(terms), [*AVERAGES.values()], seen, present),
        jumps=towards(before.jumps, jump, (JUMP_MEMORY, JUMP_MEMORY, 1, 1), moves + 1, moved),
        history=history,
        steps=jnp.append(step, before.steps[:-1]),
        smoother_errors=towards(before.smoother_errors, errors[:, 0] ** 2, SMOOTHER_MEMORY, seen[0], present[0])[0],
        lag_errors=towards(before.lag_errors, lag_terms, LAG_MEMORIES, seen[0] - np.arange(LAGS), present[0]),
        hazard=jnp.stack([visits, towards(before.hazard[1], moved[0], HAZARD_MEMORY, visits, here)[0]]),
        extremes=jnp.stack([least, most, jnp.maximum(before.extremes[2], jnp.abs(value[0] - jnp.round(value[0])))]),
        idle=idle.astype(value.dtype),
        bursts=jnp.concatenate([run_on[None], ended + rates[:, None] * (run - ended)]),
    )


def follow(start: Tracker, readings: Array, elapsed: Array) -> tuple[Tracker, Tracker]:
    """`observe` (row, column) readings in turn. Gives the last tracker, and those after every row."""
    return jax.lax.scan(lambda before, row: (observe(before, *row),) * 2, start, (readings, elapsed))
