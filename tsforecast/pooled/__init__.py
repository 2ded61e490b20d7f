"""The default forecaster: one network for all logs, which predicts the change from the last reading."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from tsforecast.columns import COLUMNS, FIELDS, TARGETS
from tsforecast.distribution import LADDER, lower_bound, quantile
from tsforecast.features import side_inputs
from tsforecast.forecast import Forecast
from tsforecast.images import stack_images
from tsforecast.losses import QUANTILES
from tsforecast.networks.cnns import CNNS
from tsforecast.networks.layers import dropout
from tsforecast.windows import WINDOW, carry_forward, is_usable

IMAGE_FEATURES = 8


@dataclass(frozen=True)
class Design:
    """What a model forecasts, and its sizes."""

    target: str
    horizon: int
    transforms: tuple[str, ...]
    cnn: str
    members: int = 4
    width: int = 128

    @property
    def field(self) -> int:
        return FIELDS.index(self.target)


class Calibration(NamedTuple):
    """What turns the network's outputs into forecasts. All come from rows before the test rows."""

    seen: Any
    """(field,): whether training saw the field. Any other is ignored."""
    scale: Any
    """(indicator,): the RMS change of each, which is the unit of the network's estimates of them."""
    unit: Any
    """The target's change from one rung of the ladder to the next: 1 for whole readings."""
    prior: Any
    """(rung,): how often the target changed by each."""
    baseline: Any
    """(quantile,): the quantiles of the target's change, which are persistence's interval."""
    trust: Any
    """The network's weight against persistence, 0 to 1."""
    margin: Any
    """What the interval gains on each side, to cover 90 %."""


class Belief(NamedTuple):
    """The last reading (NaN if the window is not usable), the mean change, and the change's (rung,) probabilities."""

    last: Any
    change: Any
    probability: Any


@struct.dataclass
class Model:
    """A pytree of weights and calibration, with its static design."""

    variables: dict[str, Any]
    calibration: Calibration
    design: Design = struct.field(pytree_node=False)


class Network(nn.Module):
    """An image CNN under several small networks.

    Gives (member, sample, output): each indicator's change, then the target's log odds against the prior.
    """

    design: Design

    @nn.compact
    def __call__(self, images: Array | None, side: Array, training: bool) -> Array:
        members, width = self.design.members, self.design.width
        if images is not None:
            side = jnp.concatenate([side, CNNS[self.design.cnn](IMAGE_FEATURES)(images, training)], axis=1)

        def each_member(name: str, inputs: Array, features: int, init: Any) -> Array:
            kernel = self.param(name, init, (members, inputs.shape[-1], features))
            return inputs @ kernel + self.param(f"{name}_bias", nn.initializers.zeros, (members, 1, features))

        def thinned(hidden: Array) -> Array:
            return dropout(self.make_rng("dropout"), hidden, 1 / 8) if training else hidden

        hidden = nn.silu(nn.Dense(members * width)(side)).reshape(len(side), members, width).swapaxes(0, 1)
        hidden = thinned(hidden)
        lecun = nn.initializers.lecun_normal(batch_axis=0)
        hidden += thinned(
            each_member("value", hidden, width, lecun) * nn.silu(each_member("gate", hidden, width, lecun))
        )
        return each_member("output", hidden, len(TARGETS) + len(LADDER), nn.initializers.zeros)


def network_inputs(design: Design, windows: Array) -> tuple[Array | None, Array, Array]:
    """The images, side inputs and last readings of (sample, WINDOW, field) windows."""
    filled = jax.vmap(carry_forward)(windows)
    images = None
    if design.transforms:
        spread = COLUMNS[design.target].spread
        images = jax.vmap(lambda series: stack_images(series, design.transforms, spread))(filled[..., design.field])
    return images, jax.vmap(side_inputs)(windows, filled), filled[:, -1]


@jax.jit
def believe(model: Model, windows: Array) -> Belief:
    """The ensemble's belief about (sample, WINDOW, field) windows, before calibration."""
    design, calibration = model.design, model.calibration
    usable = jax.vmap(is_usable, (0, None))(windows, design.field)
    images, side, last = network_inputs(design, jnp.where(calibration.seen, windows, jnp.nan))
    outputs: Any = Network(design).apply(model.variables, images, side, training=False)
    probability = nn.softmax(outputs[..., len(TARGETS) :] + jnp.log(calibration.prior)).mean(axis=0)
    direct = outputs[..., design.field].mean(axis=0) * calibration.scale[design.field]
    change = (direct + probability @ LADDER * calibration.unit) / 2
    return Belief(jnp.where(usable, last[:, design.field], jnp.nan), change, probability)


@partial(jax.jit, static_argnames="target")
def conclude(belief: Belief, calibration: Calibration, target: str) -> Forecast:
    """The calibrated mean and quantiles. They are in order, and within the target's legal range."""
    probability = calibration.trust * belief.probability + (1 - calibration.trust) * calibration.prior
    mean = calibration.trust * belief.change
    median = quantile(probability, 0.5) * calibration.unit
    lower, upper = (
        lower_bound(odds, QUANTILES[0]) * calibration.unit for odds in (probability, probability[..., ::-1])
    )
    lower, upper = jnp.minimum(lower - calibration.margin, median), jnp.maximum(calibration.margin - upper, median)
    changes = jnp.stack([mean, jnp.minimum(lower, mean), median, jnp.maximum(upper, mean), jnp.zeros_like(mean)])
    return Forecast(*jnp.clip(belief.last + changes, COLUMNS[target].low, COLUMNS[target].high))


@jax.jit
def forecast(model: Model, windows: ArrayLike) -> Forecast:
    """Forecasts from (..., WINDOW, field) windows of raw rows; NaN where a window is not `is_usable`."""
    windows = jnp.asarray(windows)
    if windows.shape[-2:] != (WINDOW, len(FIELDS)):
        raise ValueError(f"expected windows of {WINDOW} rows of {len(FIELDS)} fields, not {windows.shape}")
    result = conclude(believe(model, windows.reshape(-1, *windows.shape[-2:])), model.calibration, model.design.target)
    return jax.tree.map(lambda field: field.reshape(windows.shape[:-2]), result)
