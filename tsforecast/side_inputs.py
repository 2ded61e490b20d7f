"""Features of one window of standard rows, for the regressions and for the networks that release 0.2 stored."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tsforecast.columns import FIELDS
from tsforecast.pooled.features import USUAL
from tsforecast.windows import WINDOW

SIGNALS = FIELDS.index("speed")
"""The fields before this one are radio measurements."""
RECENT = 8
MEMORIES = (3, 8, 32)

_CENTRE, _SPREAD = np.array(list(USUAL.values()), np.float32).T
_AGE = np.arange(WINDOW)[::-1]
_AVERAGES = np.exp(-_AGE / np.array(MEMORIES)[:, None]).astype(np.float32)
_AVERAGES /= _AVERAGES.sum(axis=1, keepdims=True)


def side_inputs(window: Array, filled: Array) -> Array:
    """A vector of values near unit size, from a (WINDOW, field) window and its `carry_forward` form.

    An absent field gives zeros, with a flag that says so.
    """
    absent = jnp.isnan(filled[-1])
    signal = jnp.nan_to_num((filled[:, :SIGNALS] - _CENTRE) / _SPREAD)
    offset, step = signal - signal[-1], jnp.diff(signal, axis=0)
    changed = step != 0
    # One phone refreshes its indicators together, so any change tells when the next is due.
    changed = jnp.concatenate([changed, changed[:, :4].any(axis=1, keepdims=True)], axis=1)
    since_change = jnp.min(jnp.where(changed, _AGE[1:, None], WINDOW - 1), axis=0)
    before_change = jnp.sum(jnp.where(_AGE[1:, None] == since_change[:SIGNALS], step, 0), axis=0)

    ticks = jnp.clip(jnp.nan_to_num(window[1:, -1], nan=1) / jnp.maximum(usual_step(window), 1e-3), 0, 3)
    ticks_since_change = jnp.sum(jnp.where(_AGE[1:, None] < since_change, ticks[:, None], 0), axis=0)
    traffic = jnp.nan_to_num(jnp.log1p(filled[:, SIGNALS : SIGNALS + 3]) / 4)
    handover = jnp.abs(jnp.diff(filled[:, FIELDS.index("cell")])) > 0

    parts = [
        absent,
        jnp.isnan(window[-1]),
        signal[-1],
        jnp.arcsinh(2 * offset[-1 - RECENT : -1]),
        jnp.arcsinh(2 * _AVERAGES @ offset),
        jnp.arcsinh(2 * before_change),
        jnp.arcsinh(jnp.stack([offset.min(axis=0), offset.max(axis=0)])),
        jnp.sqrt(_AVERAGES[:, 1:] @ step**2 + 1e-6),
        _AVERAGES[1:] @ (offset == 0),
        changed[-RECENT:],
        _AVERAGES[1:, 1:] @ changed,
        jnp.log1p(since_change),
        jnp.log1p(ticks_since_change),
        ticks_since_change[np.array([0, -1]), None].round() == np.arange(8),
        ticks[-2 * RECENT :] - 1,
        traffic[-4:],
        _AVERAGES @ traffic,
        handover[-4:],
        _AVERAGES[:, 1:] @ handover * 4,
    ]
    return jnp.concatenate([part.ravel().astype(jnp.float32) for part in parts])


def usual_step(window: Array) -> Array:
    """The median seconds between a (WINDOW, field) window's rows; 1 where the log has no times."""
    steps = jnp.abs(jnp.nan_to_num(window[1:, -1], nan=1))
    # Counting is much quicker than sorting on a CPU.
    at_or_above_median = jnp.sum(steps <= steps[:, None], axis=1) > len(steps) // 2
    return jnp.min(jnp.where(at_or_above_median, steps, jnp.inf))


def carry_forward(window: Array) -> Array:
    """Fill each missing reading of a (row, field) window with the one before; at the start, with the first.

    A field with no reading stays NaN.
    """
    present = jnp.isfinite(window)
    latest = jax.lax.cummax(jnp.where(present, jnp.arange(len(window))[:, None], -1.0)).astype(jnp.int32)
    return jnp.take_along_axis(window, jnp.where(latest < 0, jnp.argmax(present, axis=0), latest), axis=0)
