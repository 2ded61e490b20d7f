"""The forecasters that release 0.2 stored: an ensemble over one window, with a fixed interval. Nothing trains them now.

Each gives probabilities on a ladder of changes. They forecast exactly as they did.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from tsforecast.columns import FIELDS, TARGETS
from tsforecast.distribution import Distribution
from tsforecast.forecast import Forecast
from tsforecast.images import stack_images
from tsforecast.logs.schema import STANDARD
from tsforecast.losses import QUANTILES
from tsforecast.networks.cnns import CNNS
from tsforecast.pooled.features import USUAL
from tsforecast.pooled.forecasting import spans_gap
from tsforecast.side_inputs import carry_forward, side_inputs
from tsforecast.windows import WINDOW

IMAGE_FEATURES, NUDGE = 8, 0.1
_RISES = np.array([*range(1, 13), 14, 16, 19, 23, 30, 45], np.float32)
LADDER = np.concatenate([-_RISES[::-1], [0], _RISES], dtype=np.float32)


@dataclass(frozen=True)
class Design:
    target: str
    horizon: int
    transforms: tuple[str, ...]
    cnn: str
    members: int
    width: int


@struct.dataclass
class Model:
    variables: dict[str, Any]
    calibration: dict[str, Any]
    """The fields "seen" in training; each indicator's "scale"; the ladder's "unit" and "prior"; the network's "trust"
    against that prior; the interval's "margin"; and persistence's quantiles, the unused "baseline"."""
    design: Design = struct.field(pytree_node=False)


class Memory(NamedTuple):
    """The rows before the newest, and how many rows have come."""

    rows: Any
    seen: Any


class Network(nn.Module):
    """Gives (member, sample, output): each indicator's change, then the target's log odds against the prior."""

    design: Design

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        design, filled = self.design, jax.vmap(carry_forward)(windows)
        side = jax.vmap(side_inputs)(windows, filled)
        if design.transforms:
            image_of = jax.vmap(lambda series: stack_images(series, design.transforms, USUAL[design.target][1]))
            images = image_of(filled[..., FIELDS.index(design.target)])
            side = jnp.concatenate([side, CNNS[design.cnn](IMAGE_FEATURES)(images, False)], axis=1)

        def each_member(name: str, inputs: Array, features: int) -> Array:
            kernel = self.param(name, nn.initializers.zeros, (design.members, design.width, features))
            return inputs @ kernel + self.param(f"{name}_bias", nn.initializers.zeros, (design.members, 1, features))

        hidden = nn.silu(nn.Dense(design.members * design.width)(side))
        hidden = hidden.reshape(len(side), design.members, design.width).swapaxes(0, 1)
        hidden += each_member("value", hidden, design.width) * nn.silu(each_member("gate", hidden, design.width))
        return each_member("output", hidden, len(TARGETS) + len(LADDER))


def blank(design: Design, key: Array) -> Model:
    """A model of the shapes that a stored one must have."""
    shapes = {"scale": len(TARGETS), "prior": len(LADDER), "baseline": 3, "unit": (), "trust": (), "margin": ()}
    calibration = {name: jnp.zeros(shape) for name, shape in shapes.items()} | {"seen": jnp.ones(len(FIELDS), bool)}
    return Model(dict(Network(design).init(key, np.zeros((1, WINDOW, len(FIELDS))))), calibration, design)


def begin() -> Memory:
    return Memory(np.full((WINDOW - 1, len(FIELDS)), np.nan, np.float32), np.zeros((), np.float32))


def advance(model: Model, memory: Memory, rows: Array) -> tuple[Memory, tuple[Forecast, Distribution]]:
    """As `forecasting.advance`, from (row, field) standard rows."""
    joined, places = jnp.concatenate([memory.rows, rows]), np.arange(len(rows))
    results = forecast(model, joined[places[:, None] + np.arange(WINDOW)], memory.seen + places >= WINDOW - 1)
    return Memory(joined[len(rows) :], memory.seen + len(rows)), jax.tree.map(lambda leaf: leaf[:, None], results)


def forecast(model: Model, windows: Array, whole: Array | bool = True) -> tuple[Forecast, Distribution]:
    """From (sample, WINDOW, field) windows, of which those that are not `whole` give NaN."""
    field, legal, fitted = FIELDS.index(model.design.target), STANDARD[model.design.target], model.calibration
    trust, unit, margin = fitted["trust"], fitted["unit"], fitted["margin"]
    usable = whole & ~jax.vmap(spans_gap)(jnp.abs(jnp.nan_to_num(windows[:, 1:, -1], nan=1)))
    last = jnp.where(usable, jax.vmap(carry_forward)(windows)[:, -1, field], jnp.nan)

    outputs: Any = Network(model.design).apply(model.variables, jnp.where(fitted["seen"], windows, jnp.nan))
    believed = nn.softmax(outputs[..., len(TARGETS) :] + jnp.log(fitted["prior"])).mean(axis=0)
    mean = trust * (outputs[..., field].mean(axis=0) * fitted["scale"][field] + believed @ LADDER * unit) / 2
    chances = trust * believed + (1 - trust) * fitted["prior"]
    median = _quantile(chances, 0.5) * unit
    lower = jnp.minimum(_lower_bound(chances) * unit - margin, median)
    upper = jnp.maximum(margin - _lower_bound(chances[..., ::-1]) * unit, median)
    changes = jnp.stack([mean, jnp.minimum(lower, mean), median, jnp.maximum(upper, mean), jnp.zeros_like(mean)])

    each, rungs = jnp.ones_like(last), jnp.ones_like(chances) * unit
    ends = each * legal.low, each * legal.high
    distribution = Distribution(last, 0 * each, chances, rungs * LADDER, rungs / 50, each * unit == 1, *ends)
    return Forecast(*jnp.clip(last + changes, legal.low, legal.high)), distribution


def _quantile(chances: Array, level: float) -> Array:
    return jnp.asarray(LADDER)[jnp.sum(jnp.cumsum(chances, axis=-1)[..., :-1] < level, axis=-1)]


def _lower_bound(chances: Array) -> Array:
    """The 5 % quantile, moved inwards by `NUDGE` times the share of its rung that lies in the tail."""
    in_tail = jnp.clip((QUANTILES[0] - jnp.cumsum(chances, axis=-1)) / (chances + 1e-12) + 1, 0, 1)
    return _quantile(chances, QUANTILES[0]) + NUDGE * jnp.sum(in_tail, axis=-1, where=in_tail < 1)
