"""The shape that every CSI method has."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from chanlab_common.batches import map_blocks, map_chunks
from chanlab_common.errors import require
from csifb.channels.arrays import values_of
from csifb.tracing import is_traced

BLOCK = 1024
"""The reports that are entropy coded at a time, so that working memory does not grow with a file."""


@partial(jax.tree_util.register_dataclass, data_fields=["encode", "decode", "quantiser"], meta_fields=["bits"])
@dataclass(frozen=True)
class Codec:
    """A method, as two functions. It is a pytree, whose leaves are the arguments bound by `jax.tree_util.Partial`.

    `encode` maps `Channels` of any scale to reports, (sample, time, size): all that the decoder gets. `decode` maps
    those to `Channels`, up to one positive scale a snapshot, or to `Precoders`. Angle-delay channels have no time axis.
    A method may instead work on bare (sample, angle, delay) matrices; `csifb.views` puts it on any grid.
    """

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    quantiser: "Codec | None" = None
    """Behind reports in bits, the pure codec whose whole numbers they hold."""
    bits: int | None = field(default=None, kw_only=True)
    """Set if each report is this many zeros and ones."""

    def __post_init__(self) -> None:
        for name in ("encode", "decode"):
            if callable(function := getattr(self, name)) and not isinstance(function, Partial):
                object.__setattr__(self, name, Partial(function))


class StreamCodec(NamedTuple):
    """A codec with memory, as pure steps. Each end holds a state, and the decoder's follows from the reports alone.

    `init(streams)` is the state of either end before any report. `encode(state, snapshots)` gives the next state and
    one report a stream. `decode(state, reports, arrived)` gives the next state and `Precoders`.
    """

    init: Callable[..., Any]
    encode: Callable[..., Any]
    decode: Callable[..., Any]


def chunked(function: Callable[..., Any], *weights: Any, size: int, axes: int) -> Partial:
    """`function(*weights, batch)` for a jitted function of one batch axis, as a half of a `Codec`.

    The result takes any leading axes before the last `axes`, or none. On real arrays it works `size` rows at a time,
    and returns NumPy arrays; under `jit`, `vmap` or `grad` it is the function itself.
    """
    return Partial(_Chunked(function, size, axes), weights)


@dataclass(frozen=True)
class _Chunked:
    function: Callable[..., Any]
    size: int
    axes: int

    def __call__(self, weights: tuple[Any, ...], batch: Any) -> Any:
        bound = partial(self.function, *weights)
        return over_rows(
            bound if is_traced(weights, batch) else partial(map_chunks, bound, size=self.size), batch, self.axes
        )


def chained(*functions: Callable[[Any], Any]) -> Partial:
    """The functions applied in turn, as a half of a `Codec`."""
    return Partial(_in_turn, tuple(each if isinstance(each, Partial) else Partial(each) for each in functions))


def _in_turn(functions: tuple[Callable[[Any], Any], ...], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def over_rows(function: Callable[[Any], Any], batch: Any, axes: int) -> Any:
    """Apply a function of one batch axis to a pytree whose first array has any axes before its last `axes`."""
    shape = jax.tree.leaves(batch)[0].shape
    require(len(shape) >= axes, f"expected {axes} axes or more, not shape {shape}")
    leading = shape[: len(shape) - axes]
    rows = jax.tree.map(lambda leaf: leaf.reshape(math.prod(leading), *leaf.shape[len(leading) :]), batch)
    return jax.tree.map(lambda leaf: leaf.reshape((*leading, *leaf.shape[1:])), function(rows))


def entropy_coded(
    quantiser: Codec, write: Callable[[Any], np.ndarray], parse: Callable[[np.ndarray], Any], bits: int, axes: int
) -> Codec:
    """A codec in bits: a pure `quantiser` to a pytree of whole numbers, then an entropy coder on the host.

    `write` maps a batch of that pytree to (report, bit) zeros and ones, and `parse` is its inverse. A snapshot has
    `axes` axes.
    """

    def encode(channels: Any) -> np.ndarray:
        block = partial(map_blocks, lambda rows: write(quantiser.encode(rows)), size=BLOCK)
        return over_rows(block, channels, axes)

    def decode(reports: np.ndarray) -> Any:
        require(reports.shape[-1] == bits, f"a report of this codec has {bits} bits, not {reports.shape[-1]}")
        block = partial(map_blocks, lambda rows: quantiser.decode(parse(rows)), size=BLOCK)
        return over_rows(block, np.asarray(reports), 1)

    return Codec(encode, decode, quantiser, bits=bits)


def check_shape(channels: Any, *shape: int) -> None:
    """Refuse snapshots of another shape and, unless they are traced, any that are not finite."""
    values, wanted = values_of(channels), " x ".join(map(str, shape))
    require(values.shape[-len(shape) :] == shape, f"expected channels of {wanted}, not shape {values.shape}")
    require(is_traced(values) or np.isfinite(values).all(), "the channels hold NaN or infinity")
