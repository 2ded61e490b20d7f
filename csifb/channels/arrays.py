"""Channels and precoders: pytrees of one array and its grid."""

import math
from typing import Any, Self

import jax
import numpy as np
from flax import struct

from chanlab_common.errors import require
from csifb.channels.grid import Grid


class _OnGrid(struct.PyTreeNode):
    """Indexing picks samples, and `np.asarray` gives the array."""

    values: Any
    grid: Grid = struct.field(pytree_node=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, samples: Any) -> Self:
        return jax.tree.map(lambda values: values[samples], self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


class Channels(_OnGrid):
    """Complex (sample, time, rx, tx, subcarrier) responses, or on an angle-delay grid, (sample, angle, delay).

    The last axes are `grid.shape`. Pure functions take any leading axes, or none, so they work under `vmap`.
    """


class Precoders(_OnGrid):
    """Complex (sample, time, layer, tx, subband) unit vectors, each with no phase of its own."""


def values_of(channels: Any) -> Any:
    """The array of `Channels` or `Precoders`. A bare array is its own."""
    return channels.values if isinstance(channels, _OnGrid) else channels


def samples_in(values: int, channels: Any) -> int:
    """How many samples of these channels, which may be a file, hold about so many values. It is at least one."""
    return max(1, values // math.prod(channels.shape[1:]))


def with_grid(channels: Any, grid: Grid | None = None) -> Channels | Precoders:
    """A bare array as `Channels` on this grid, or by default, as the benchmark's (..., angle, delay)."""
    if isinstance(channels, Channels | Precoders):
        return channels
    require(grid or channels.ndim <= 3, f"an array of shape {channels.shape} needs a grid; see `csifb.as_channels`")
    return Channels(channels, grid or Grid.angle_delay(*channels.shape[-2:]))
