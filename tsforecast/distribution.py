"""The whole distribution of a forecast."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

BISECTIONS = 26
TAIL_WIDTHS = 16
"""A logistic has 1e-7 of its mass further than this from its centre."""


class Distribution(NamedTuple):
    """The reading stays at `last` with chance `stay`, or else changes by a draw from a mixture of logistics:

        F(x) = stay [x >= last] + sum_k weight_k sigmoid((x - last - centre_k) / width_k)

    The draw is rounded where readings are `whole`, and held within `low` and `high`. All is in the target's unit.
    `weight`, `centre` and `width` are (..., component), and the other fields (...). Each method broadcasts its
    argument against those leading axes, and gives NaN where `last` is NaN.
    """

    last: Any
    stay: Any
    weight: Any
    centre: Any
    width: Any
    whole: Any
    low: Any
    high: Any

    def cdf(self, value: ArrayLike) -> Array:
        """P(reading <= value)."""
        edge = jnp.where(self.whole, jnp.floor(value) + 0.5, value)
        return self._within(self._below(edge - self.last, edge >= self.last), edge < self.low, edge >= self.high)

    def at_least(self, value: ArrayLike) -> Array:
        """P(reading >= value)."""
        edge = jnp.where(self.whole, jnp.ceil(value) - 0.5, value)
        return 1 - self._within(self._below(edge - self.last, edge > self.last), edge <= self.low, edge > self.high)

    def quantile(self, level: ArrayLike) -> Array:
        """The least value at which `cdf` reaches `level`."""

        def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            short = self._below(middle, middle >= 0) < level
            return jnp.where(short, middle, ends[0]), jnp.where(short, ends[1], middle)

        # Ends of equal size make the first middle 0, so that "no change" is found exactly.
        reach = jnp.max(jnp.abs(self.centre) + TAIL_WIDTHS * self.width, axis=-1) + jnp.zeros_like(level, jnp.float32)
        value = self.last + jax.lax.fori_loop(0, BISECTIONS, halve, (-reach, reach))[1]
        return jnp.clip(jnp.where(self.whole, jnp.round(value), value), self.low, self.high)

    def _below(self, change: Array, past_last: Array) -> Array:
        moves = jax.nn.sigmoid((change[..., None] - self.centre) / self.width)
        # Not sum(weight * moves): on a CPU, jaxlib 0.10 fuses that with the addition and gets it wrong for many points.
        return self.stay * past_last + jnp.vecdot(self.weight, moves)

    def _within(self, chance: Array, under: Array, over: Array) -> Array:
        return jnp.where(jnp.isnan(chance), jnp.nan, jnp.clip(chance + over - under, 0, 1))


def unknown(shape: tuple[int, ...], components: int) -> Distribution:
    """The distribution where there is no forecast."""
    each, parts = np.full(shape, np.nan, np.float32), np.full((*shape, components), np.nan, np.float32)
    return Distribution(each, each, parts, parts, parts, np.zeros(shape, bool), each, each)
