"""From a forecast of CQI to the index to transmit with.

Choosing index k earns its spectral efficiency if the CQI that comes is at least k, and otherwise fails and earns
nothing. Index 0 sends nothing. `at_least` is always (..., 16): P(CQI >= k) for k = 0 to 15.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tsforecast.distribution import Distribution

INDICES = np.arange(16)
_ORDERS_AND_RATES = {
    "64qam": ([2] * 6 + [4] * 3 + [6] * 6, [78, 120, 193, 308, 449, 602, 378, 490, 616, 466, 567, 666, 772, 873, 948]),
    "256qam": (
        [2] * 3 + [4] * 3 + [6] * 5 + [8] * 4,
        [78, 193, 449, 378, 490, 616, 466, 567, 666, 772, 873, 711, 797, 885, 948],
    ),
}
EFFICIENCIES = {
    name: np.array([0, *np.multiply(orders, rates) / 1024], np.float32)
    for name, (orders, rates) in _ORDERS_AND_RATES.items()
}
"""bit/s/Hz of each CQI index: bits a symbol times the code rate, from TS 38.214's tables 5.2.2.1-2 and -3."""
EFFICIENCY = EFFICIENCIES["64qam"]
PRICE_SCALE, PRICE_SHIFT, PRICE_STEP, MAX_LOG_PRICE = 0.55, 3.0, 0.25, 8.0
"""A log starts at the price PRICE_SCALE / failure rate - PRICE_SHIFT. Fitted to the traces' training rows."""


def chances(distribution: Distribution) -> Array:
    """`at_least` of a CQI forecast, with its leading axes."""
    indices = INDICES.reshape(-1, *[1] * jnp.ndim(distribution.last))
    return jnp.moveaxis(distribution.at_least(indices), 0, -1)


def safe_index(at_least: ArrayLike, failure_rate: ArrayLike) -> Array:
    """max {k: P(CQI < k) <= failure_rate}: no single row risks more, so the rows together fail less often."""
    chex.assert_axis_dimension(jnp.asarray(at_least), -1, len(INDICES))
    return jnp.max(jnp.where(1 - jnp.asarray(at_least) <= jnp.asarray(failure_rate)[..., None], INDICES, 0), axis=-1)


def best_index(at_least: ArrayLike, price: ArrayLike = 0.0, efficiency: ArrayLike = EFFICIENCY) -> Array:
    """argmax_k efficiency_k P(CQI >= k) - price P(CQI < k), where a failure costs `price` bit/s/Hz.

    At no price, this is the best expected rate. No other rule earns more at the same mean failure rate.
    """
    at_least = jnp.asarray(at_least)
    chex.assert_axis_dimension(at_least, -1, len(INDICES))
    return jnp.argmax(jnp.nan_to_num(efficiency * at_least - jnp.asarray(price)[..., None] * (1 - at_least)), axis=-1)


def backed_off(last: ArrayLike, back_off: ArrayLike) -> Array:
    """The last CQI less a back-off, rounded, as an index."""
    return jnp.clip(jnp.floor(jnp.asarray(last) - back_off + 0.5), 0, INDICES[-1]).astype(int)


def outcome(index: ArrayLike, actual: ArrayLike, efficiency: ArrayLike = EFFICIENCY) -> tuple[Array, Array]:
    """The bit/s/Hz that each choice earns, and whether it fails."""
    failed = jnp.asarray(actual) < index
    return jnp.where(failed, 0, jnp.asarray(efficiency)[index]), failed


class Trials(NamedTuple):
    """Choices to make, in time order within each log. Every field is (point,), but `at_least`."""

    at_least: Any
    last: Any
    """The last CQI known when each choice is made."""
    actual: Any
    first: Any
    """The point is its log's first."""


@partial(jax.jit, static_argnames="delay")
def steered_indices(
    trials: Trials, failure_rate: ArrayLike, delay: int = 1, efficiency: ArrayLike = EFFICIENCY
) -> Array:
    """`best_index`, at a price that each log's own failures steer towards a mean `failure_rate`.

    A choice's outcome is known `delay` points later. The loop holds log(1 + price).
    """
    start = jnp.log1p(jnp.maximum(PRICE_SCALE / jnp.asarray(failure_rate) - PRICE_SHIFT, 0))

    def choose(level: Array, trial: Trials) -> Array:
        return best_index(trial.at_least, jnp.expm1(level), efficiency)

    return _loop(choose, trials, start, PRICE_STEP, failure_rate, delay, (0, MAX_LOG_PRICE))


@partial(jax.jit, static_argnames="delay")
def outer_loop_indices(
    trials: Trials, failure_rate: ArrayLike, start: ArrayLike, step: ArrayLike, least: ArrayLike, delay: int = 1
) -> Array:
    """Outer-loop link adaptation: the last CQI, less a back-off that each log's own failures steer.

    The back-off begins at `start`, and never falls below `least`.
    """
    return _loop(
        lambda level, trial: backed_off(trial.last, level), trials, start, step, failure_rate, delay, (least, 15)
    )


def _loop(
    choose: Callable[[Array, Trials], Array],
    trials: Trials,
    start: ArrayLike,
    step: ArrayLike,
    failure_rate: ArrayLike,
    delay: int,
    limits: tuple[ArrayLike, ArrayLike],
) -> Array:
    """level += step (failed - failure_rate), so the level stands still where failures come at that rate."""

    def advance(state: tuple[Array, Array], trial: Trials) -> tuple[tuple[Array, Array], Array]:
        level, pending = jnp.where(trial.first, start, state[0]), jnp.where(trial.first, 0, state[1])
        level = jnp.clip(level + step * pending[0], *limits)
        index = choose(level, trial)
        return (level, jnp.append(pending[1:], (trial.actual < index) - failure_rate)), index.astype(jnp.int8)

    return jax.lax.scan(advance, (jnp.zeros(()) + start, jnp.zeros(delay)), trials)[1]
