"""A model: what it forecasts, from which fields, and its weights."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct
from jax import Array

from chanlab_common.complexity import count_macs
from tsforecast.horizons import Horizon
from tsforecast.images import stack_images
from tsforecast.logs.schema import STANDARD, Schema
from tsforecast.networks.residual import Residual
from tsforecast.pooled.features import KNOWN, OWN, PER_COLUMN, Features, flat
from tsforecast.pooled.head import OUTPUTS
from tsforecast.windows import WINDOW


@jax.tree_util.register_static
@dataclass(frozen=True)
class Network:
    """All that the compiled programs depend on. It is static under `jit`."""

    transforms: tuple[str, ...] = ()
    cnn: str = "compact"
    dropout: float = 0.0

    def apply(self, variables: Any, inputs: Features, training: bool = False, **options: Any) -> Any:
        """(sample, OUTPUTS). `options` go to Flax."""
        return self._module.apply(variables, *self._arguments(inputs), training, **options)

    def init(self, key: Array, extra_inputs: int = 0) -> dict[str, Any]:
        return dict(self._module.init(key, *self._arguments(_blank(1, extra_inputs)), False))

    def macs(self, variables: Any, extra_inputs: int = 0) -> int:
        """For one forecast."""
        return count_macs(lambda own: self.apply(variables, _blank(len(own), extra_inputs)._replace(own=own)), (OWN,))

    @property
    def _module(self) -> Residual:
        return Residual(OUTPUTS, cnn=self.cnn, dropout=self.dropout)

    def _arguments(self, inputs: Features) -> tuple[Array, Array | None, Array | None]:
        images = jax.vmap(lambda window, unit: stack_images(window, self.transforms, unit))
        return *flat(inputs), images(inputs.window, inputs.unit) if self.transforms else None


@dataclass(frozen=True)
class Design:
    schema: Schema = STANDARD
    """The fields of the rows that the model takes: the standard ones, then any other target and inputs."""
    target: str = "cqi"
    horizons: tuple[Horizon, ...] = (1,)
    transforms: tuple[str, ...] = ()
    cnn: str = "compact"
    inputs: tuple[str, ...] = ()
    """The user's own columns."""
    unseen: tuple[str, ...] = ()
    """Standard fields that the training logs lacked, and which are therefore ignored."""
    trained: bool = False
    """Whether the weights are not the shipped ones."""
    general: bool = False
    """Whether it takes any other target and horizons, as the shipped model does."""

    @property
    def network(self) -> Network:
        return Network(self.transforms, self.cnn)


class Blend(NamedTuple):
    """For each (horizon,): the rate of an exponential smoothing, and its share of the point forecast."""

    rate: Any
    share: Any


@struct.dataclass
class Model:
    """A pytree of weights, with its static design."""

    variables: Any
    """The network's; or a whole `windowed.Model`, as release 0.2 stored."""
    blend: Blend
    design: Design = struct.field(pytree_node=False)

    def redesigned(self, **changes: Any) -> Any:
        """The same weights under a changed design, with no smoothing blended in."""
        design = replace(self.design, **changes)
        return type(self)(self.variables, no_blend(len(design.horizons)), design)


def _blank(samples: int, extra_inputs: int) -> Features:
    shapes = [(OWN,), (len(KNOWN) + extra_inputs, PER_COLUMN), (WINDOW,), (), (), (), (), ()]
    return Features._make(np.ones((samples, *shape), np.float32) for shape in shapes)


def no_blend(horizons: int) -> Blend:
    return Blend(np.ones(horizons, np.float32), np.zeros(horizons, np.float32))
