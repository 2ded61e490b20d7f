"""The path codec over batches: as real numbers, and as bits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress
from chanlab_common.errors import require
from csifb.atoms import BENCHMARK_TONES
from csifb.codec import Codec, check_shape
from csifb.coding import check_bits, in_blocks
from csifb.domains import normalise
from csifb.paths import pursuit
from csifb.paths.quantiser import dequantise, quantisation_error, quantise
from csifb.paths.refine import Paths, centred_planes
from csifb.paths.syntax import MAX_PATHS, Layout, Report, parse_reports, write_reports

MIN_BITS = 40
CHUNK = 32


def real_codec(
    size: int,
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    progress: Progress = no_progress,
) -> Codec:
    """Codewords of `size` reals: each path's gain (real, imaginary), angle and delay, then zeros."""
    require(size >= 4, f"a path takes 4 real numbers, and the codeword has {size}")
    layout = Layout(antennas, taps, tones)
    _check_tones(layout)
    limit = min(size // 4, MAX_PATHS)

    def encode(channels: np.ndarray) -> np.ndarray:
        codewords = _fit_block(channels, layout, limit, None, partial(_as_reals, layout=layout))[
            :, : 4 * limit
        ]
        return np.pad(codewords, ((0, 0), (0, size - codewords.shape[1])))

    def decode(codewords: np.ndarray) -> np.ndarray:
        return map_chunks(partial(_from_reals, layout=layout), codewords[:, : 4 * limit], size=CHUNK)

    return Codec(*(partial(in_blocks, function, progress) for function in (encode, decode)))


def bit_codec(
    bits: int,
    antennas: int = 32,
    taps: int = 32,
    tones: int = BENCHMARK_TONES,
    progress: Progress = no_progress,
) -> Codec:
    """Reports of exactly `bits` bits, as (sample, bit) arrays of 0 and 1."""
    check_bits(bits, MIN_BITS)
    layout = Layout(antennas, taps, tones)
    _check_tones(layout)

    def encode(channels: np.ndarray) -> np.ndarray:
        return write_reports(fit_reports(channels, layout, bits), layout, bits)

    def decode(rows: np.ndarray) -> np.ndarray:
        return map_chunks(
            partial(_from_reports, layout=layout), parse_reports(rows, layout, bits), size=CHUNK
        )

    return Codec(*(partial(in_blocks, function, progress) for function in (encode, decode)))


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
    size = 1 if len(channels) == 1 else CHUNK
    planes, search = map_chunks(partial(_start, tones=layout.tones), channels, size=size, exact=True)
    best = jax.tree.map(np.copy, pursuit.resize(search.best, limit, np))
    active = np.arange(len(channels))
    for capacity in pursuit.capacities(limit):
        grow = partial(_grow, capacity=capacity, limit=limit, layout=layout, spare_bits=spare_bits)
        search = map_chunks(grow, planes[active], search, size=size, exact=True)
        for whole, part in zip(best, pursuit.resize(search.best, limit, np), strict=True):
            whole[active] = part
        going = np.flatnonzero(~search.done)
        active, search = active[going], jax.tree.map(partial(np.take, indices=going, axis=0), search)
        if not len(active):
            break
    needed = pursuit.capacities(max(1, int(best.count.max())))[-1]
    return map_chunks(finish, planes, pursuit.resize(best, needed, np), size=size, exact=True)


def _check_tones(layout: Layout) -> None:
    require(
        layout.taps <= layout.tones <= 2**16 - 1,
        f"--tones must be from the {layout.taps} taps to 65535, not {layout.tones}",
    )


@partial(jax.jit, static_argnames="tones")
def _start(channels: Array, tones: int) -> tuple[Array, pursuit.Search]:
    planes = jax.vmap(partial(centred_planes, tones=tones))(normalise(channels))
    return planes, jax.vmap(pursuit.start)(planes)


@partial(jax.jit, static_argnames=("capacity", "layout"))
def _grow(
    planes: Array, search: pursuit.Search, capacity: int, limit: int, layout: Layout, spare_bits: Array | None
) -> pursuit.Search:
    surcharge = (
        None if spare_bits is None else partial(quantisation_error, layout=layout, spare_bits=spare_bits)
    )
    return jax.vmap(
        partial(pursuit.grow, capacity=capacity, limit=limit, tones=layout.tones, surcharge=surcharge)
    )(planes, search)


@partial(jax.jit, static_argnames="layout")
def _as_reals(planes: Array, paths: Paths, layout: Layout) -> Array:
    paths = jax.vmap(partial(pursuit.polish, tones=layout.tones))(planes, paths)
    return jnp.concatenate([paths.gain, paths.angle[..., None], paths.delay[..., None]], axis=-1).reshape(
        len(planes), -1
    )


@partial(jax.jit, static_argnames="layout")
def _as_reports(planes: Array, paths: Paths, layout: Layout, spare_bits: Array) -> Report:
    return jax.vmap(
        lambda one, chosen: quantise(one, pursuit.polish(one, chosen, layout.tones), layout, spare_bits)
    )(planes, paths)


@partial(jax.jit, static_argnames="layout")
def _from_reals(codewords: Array, layout: Layout) -> Array:
    def render(fields: Array) -> Array:
        return pursuit.channel_of(
            Paths(fields[:, :2], fields[:, 2], fields[:, 3], jnp.int32(len(fields))), *layout
        )

    return jax.vmap(render)(codewords.reshape(len(codewords), -1, 4))


@partial(jax.jit, static_argnames="layout")
def _from_reports(reports: Report, layout: Layout) -> Array:
    return jax.vmap(lambda report: pursuit.channel_of(dequantise(report, layout), *layout))(reports)
