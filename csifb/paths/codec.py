"""The path codec over batches: as real numbers, and as bits."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress
from chanlab_common.compilation import quick_jit
from chanlab_common.errors import require
from csifb.bits.budget import blockwise_codec, check_bits
from csifb.channels.grid import BENCHMARK_TONES
from csifb.codec import Codec, check_shape
from csifb.domains import normalise
from csifb.paths import pursuit
from csifb.paths.quantiser import dequantise, quantisation_error, quantise
from csifb.paths.refine import Paths, centred_planes
from csifb.paths.syntax import MAX_PATHS, Layout, Report, parse_reports, write_reports

MIN_BITS = 40
CHUNK_PATHS, DECODE_CHUNK = 1024, 128
"""The paths in one jitted call of the fit, and the reports in one of the decoder."""


def real_codec(
    size: int,
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    progress: Progress = no_progress,
) -> Codec:
    """Codewords of `size` reals: each path's gain (real, imaginary), angle and delay, then zeros."""
    require(size >= 4, f"a path takes 4 real numbers, and the codeword has {size}")
    layout = _checked_layout(antennas, taps, tones)
    limit = min(size // 4, MAX_PATHS)

    def encode(channels: np.ndarray) -> np.ndarray:
        codewords = _fit_block(channels, layout, limit, None, partial(_as_reals, layout=layout))[:, : 4 * limit]
        return np.pad(codewords, ((0, 0), (0, size - codewords.shape[1])))

    def decode(codewords: np.ndarray) -> np.ndarray:
        return map_chunks(partial(_from_reals, layout=layout), codewords[:, : 4 * limit], size=DECODE_CHUNK)

    return blockwise_codec(encode, decode, progress)


def bit_codec(
    bits: int,
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    progress: Progress = no_progress,
) -> Codec:
    """Reports of exactly `bits` bits, as (sample, bit) arrays of 0 and 1."""
    check_bits(bits, MIN_BITS)
    layout = _checked_layout(antennas, taps, tones)

    def encode(channels: np.ndarray) -> np.ndarray:
        return write_reports(fit_reports(channels, layout, bits), layout, bits)

    def decode(rows: np.ndarray) -> np.ndarray:
        return map_chunks(partial(_from_reports, layout=layout), parse_reports(rows, layout, bits), size=DECODE_CHUNK)

    return blockwise_codec(encode, decode, progress)


def fit_reports(channels: np.ndarray, layout: Layout, bits: int) -> Report:
    """Each channel's best quantised paths within the budget."""
    spare_bits = layout.spare_bits(bits)
    return _fit_block(
        channels,
        layout,
        layout.limit(bits),
        spare_bits,
        partial(_as_reports, layout=layout, spare_bits=spare_bits),
    )


def _fit_block(
    channels: np.ndarray, layout: Layout, limit: int, spare_bits: float | None, finish: Callable[..., Any]
) -> Any:
    """`pursuit.fit_paths` for many channels, except that each leaves the batch as soon as its search is done."""
    check_shape(channels, layout.antennas, layout.taps)

    def in_chunks(function: Callable[..., Any], capacity: int, *batches: Any) -> Any:
        size = 1 if len(channels) == 1 else max(8, CHUNK_PATHS // capacity)
        return map_chunks(function, *batches, size=size, exact=True)

    planes, search = in_chunks(partial(_start, tones=layout.tones), 8, channels)
    best = pursuit.resize(search.best, pursuit.capacity_for(limit), np)
    active, remaining = np.arange(len(channels)), planes
    for before, count in pairwise([0, *pursuit.schedule(limit)]):
        capacity = pursuit.capacity_for(count)
        grow = partial(_grow, added=count - before, layout=layout, spare_bits=spare_bits)
        search = in_chunks(grow, capacity, remaining, pursuit.widen(search, capacity, np))
        for whole, part in zip(best, pursuit.resize(search.best, pursuit.capacity_for(limit), np), strict=True):
            whole[active] = part
        if search.done.all():
            break
        if search.done.any():
            active, remaining, search = jax.tree.map(itemgetter(~search.done), (active, remaining, search))

    # Each channel finishes at its own size: the few with many paths would otherwise slow the rest.
    needed = np.array([pursuit.capacity_for(max(count, min(limit, 12))) for count in best.n_paths.tolist()])
    groups = {capacity: np.flatnonzero(needed == capacity) for capacity in np.unique(needed).tolist()}
    finished = [
        in_chunks(finish, capacity, *jax.tree.map(itemgetter(group), (planes, pursuit.resize(best, capacity, np))))
        for capacity, group in groups.items()
    ]
    return jax.tree.map(partial(_join, np.argsort(np.concatenate(list(groups.values())))), *finished)


def _join(order: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    """The groups' rows in the channels' order, padded with zeros to the last group's width."""
    padded = [np.pad(part, [(0, 0), *((0, n) for n in np.subtract(parts[-1].shape, part.shape)[1:])]) for part in parts]
    return np.concatenate(padded)[order]


def _checked_layout(antennas: int, taps: int, tones: int) -> Layout:
    require(taps <= tones <= 2**16 - 1, f"--tones must be from the {taps} taps to 65535, not {tones}")
    return Layout(antennas, taps, tones)


@partial(quick_jit, static_argnames="tones")
def _start(channels: Array, tones: int) -> tuple[Array, pursuit.Search]:
    planes = jax.vmap(partial(centred_planes, tones=tones))(normalise(channels))
    return planes, jax.vmap(pursuit.start)(planes)


@partial(quick_jit, static_argnames="layout")
def _grow(
    planes: Array, search: pursuit.Search, added: int, layout: Layout, spare_bits: Array | None
) -> pursuit.Search:
    surcharge = None if spare_bits is None else partial(quantisation_error, layout=layout, spare_bits=spare_bits)
    return jax.vmap(partial(pursuit.grow, added=added, tones=layout.tones, surcharge=surcharge))(planes, search)


@partial(quick_jit, static_argnames="layout")
def _as_reals(planes: Array, paths: Paths, layout: Layout) -> Array:
    paths = jax.vmap(partial(pursuit.polish, tones=layout.tones))(planes, paths)
    return jnp.concatenate([paths.gain, paths.angle[..., None], paths.delay[..., None]], axis=-1).reshape(
        len(planes), -1
    )


@partial(quick_jit, static_argnames="layout")
def _as_reports(planes: Array, paths: Paths, layout: Layout, spare_bits: Array) -> Report:
    return jax.vmap(lambda one, chosen: quantise(one, pursuit.polish(one, chosen, layout.tones), layout, spare_bits))(
        planes, paths
    )


@partial(quick_jit, static_argnames="layout")
def _from_reals(codewords: Array, layout: Layout) -> Array:
    def render(fields: Array) -> Array:
        return pursuit.channel_of(Paths(fields[:, :2], fields[:, 2], fields[:, 3], jnp.int32(len(fields))), *layout)

    return jax.vmap(render)(codewords.reshape(len(codewords), -1, 4))


@partial(quick_jit, static_argnames="layout")
def _from_reports(reports: Report, layout: Layout) -> Array:
    return jax.vmap(lambda report: pursuit.channel_of(dequantise(report, layout), *layout))(reports)
