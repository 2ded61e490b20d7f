"""The path codec over batches: as real numbers, and as bits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import map_blocks
from chanlab_common.compilation import quick_jit
from chanlab_common.errors import require
from csifb.bits.budget import check_bits
from csifb.channels import Channels, Grid
from csifb.channels.arrays import values_of
from csifb.channels.grid import BENCHMARK_TONES
from csifb.codec import Codec, check_shape, entropy_coded, is_traced, over_rows
from csifb.paths import frames, pursuit
from csifb.paths.angle_delay_syntax import AngleDelaySyntax
from csifb.paths.frequency_syntax import FrequencySyntax
from csifb.paths.planes import Paths, Planes, centre, channel_of, gain_count, periods, tap_count
from csifb.paths.quantiser import dequantise, quantisation_error, quantise
from csifb.paths.report import MAX_PATHS, Report, Syntax

MIN_BITS = 40
MIN_TAPS, TAPS_A_PATH = 64, 4
"""How many of a response's strongest taps the fit looks at."""
BLOCK_ROWS, BLOCK_VALUES = 64, 2**19
"""The most snapshots, and complex values, that a thread works on at a time."""


def path_codec(grid: Grid, *, size: int | None = None, bits: int | None = None) -> Codec:
    """The path codec for `Channels` on a grid: codewords of `size` real numbers, or reports of exactly `bits` bits.

    It decodes an angle-delay channel at the benchmark's scale, and a response at unit mean power. Codewords work under
    `jit`, `vmap` and `grad`; the gradient holds the paths' angles and delays fixed.
    """
    return _codec(grid, size, bits, partial(Channels, grid=grid))


def real_codec(size: int, antennas: int = 32, taps: int = 32, tones: int = BENCHMARK_TONES) -> Codec:
    """`path_codec` with `size`, on bare (sample, angle, delay) arrays."""
    return _codec(Grid.angle_delay(antennas, taps, tones), size, None, values_of)


def bit_codec(bits: int, antennas: int = 32, taps: int = 32, tones: int = BENCHMARK_TONES) -> Codec:
    """`path_codec` with `bits`, on bare (sample, angle, delay) arrays."""
    return _codec(Grid.angle_delay(antennas, taps, tones), None, bits, values_of)


def _codec(grid: Grid, size: int | None, bits: int | None, wrap: Callable[[Any], Any]) -> Codec:
    require((size is None) != (bits is None), "the path codec needs one of `size` and `bits`")
    if size is not None:
        require(size >= (width := _width(grid)), f"a path takes {width} real numbers, and the codeword has {size}")
        encode, decode = partial(_to_codewords, grid, size), partial(_from_codewords, grid, size)
        return Codec(partial(_encode, encode, grid), partial(_decode, decode, grid, wrap, 1))
    check_bits(bits, MIN_BITS)
    syntax = (FrequencySyntax if grid.domain == "frequency" else AngleDelaySyntax)(grid, bits)
    encode, decode = partial(_to_reports, syntax), partial(_from_reports, syntax)
    quantiser = Codec(partial(_encode, encode, grid), partial(_decode, decode, grid, wrap, 0))
    return entropy_coded(quantiser, syntax.write, syntax.parse, bits, len(grid.shape))


def _encode(function: Callable[[Any, Any], Any], grid: Grid, channels: Any) -> Any:
    check_shape(channels, *grid.shape)
    return _in_blocks(function, grid, values_of(channels), len(grid.shape))


def _decode(function: Callable[[Any, Any], Any], grid: Grid, wrap: Callable[[Any], Any], axes: int, sent: Any) -> Any:
    return wrap(_in_blocks(function, grid, sent, axes))


def _in_blocks(function: Callable[[Any, Any], Any], grid: Grid, batch: Any, axes: int) -> Any:
    """`function(rows, xp)` over any leading axes: whole if traced, and otherwise in NumPy, a block at a time."""
    if is_traced(batch):
        return over_rows(partial(function, xp=jnp), batch, axes)
    blocks = partial(map_blocks, partial(function, xp=np), size=_block_rows(grid))
    return over_rows(blocks, jax.tree.map(np.asarray, batch), axes)


def _block_rows(grid: Grid) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_VALUES // math.prod(grid.shape)))


def _width(grid: Grid) -> int:
    """The real numbers of one path."""
    return 2 * gain_count(grid) + len(periods(grid))


def _limit(grid: Grid, size: int) -> int:
    return min(size // _width(grid), MAX_PATHS)


def _to_codewords(grid: Grid, size: int, channels: Any, xp: Any) -> Any:
    limit = _limit(grid, size)
    paths = _fit_rows(_fit_reals, limit, grid, *centre(channels, grid, max(MIN_TAPS, TAPS_A_PATH * limit), xp), xp)
    codewords = xp.concatenate([paths.gain, paths.position], axis=-1) * paths.used[..., None]
    return xp.pad(codewords.reshape(len(channels), -1), ((0, 0), (0, size - limit * _width(grid))))


def _from_codewords(grid: Grid, size: int, codewords: Any, xp: Any) -> Any:
    require(codewords.shape[-1] == size, f"a codeword of this codec has {size} numbers, not {codewords.shape[-1]}")
    limit, parts = _limit(grid, size), 2 * gain_count(grid)
    fields = codewords[:, : limit * _width(grid)].reshape(len(codewords), limit, -1).astype(np.float32)
    return channel_of(Paths(fields[..., :parts], fields[..., parts:], limit), grid, xp)


def _to_reports(syntax: Syntax, channels: Any, xp: Any) -> Report:
    grid, choices = syntax.grid, frames.frames(gain_count(syntax.grid))
    centred, taps = centre(channels, grid, max(MIN_TAPS, TAPS_A_PATH * syntax.limit), xp)
    if len(choices) == 1:
        return _fit_rows(_fit_report, syntax, grid, centred, taps, xp)
    frame = frames.best_frame(centred, xp)
    mixed = frames.mix(centred, xp.asarray(choices)[frame], xp)
    return _fit_rows(_fit_report, syntax, grid, mixed, taps, xp)._replace(frame=frame)


def _from_reports(syntax: Syntax, reports: Report, xp: Any) -> Any:
    paths = dequantise(reports, syntax, xp)
    gain = paths.gain[..., ::2, None] + 1j * paths.gain[..., 1::2, None]
    gain = frames.mix(gain, xp.asarray(frames.frames(gain.shape[-2]))[reports.frame].conj().mT, xp)
    gain = xp.concatenate([gain.real, gain.imag], axis=-1).reshape(paths.gain.shape)
    return channel_of(paths._replace(gain=gain), syntax.grid, xp)


def _fit_reals(planes: Planes, limit: int) -> Paths:
    return pursuit.fit(planes, limit)


def _fit_report(planes: Planes, syntax: Syntax) -> Report:
    return quantise(planes, pursuit.search(planes, syntax.limit, partial(quantisation_error, syntax=syntax)).best, syntax)


def _fit_rows(fit: Callable[..., Any], setting: Any, grid: Grid, centred: Any, taps: Any, xp: Any) -> Any:
    """`fit(planes, setting)` of each row. On a CPU, one compiled program serves any number of rows, one by one."""
    if xp is jnp:
        return _map_rows(fit, setting, grid, centred, taps)
    rows = [_one_row(fit, setting, grid, *row) for row in zip(centred, taps, strict=True)]
    return jax.tree.map(lambda *leaves: np.array(leaves), *rows)


@partial(quick_jit, static_argnums=(0, 1, 2))
def _one_row(fit, setting, grid, centred, taps):
    return fit(Planes.of(centred, taps, grid), setting)


def _map_rows(fit, setting, grid, centred, taps):
    return jax.lax.map(lambda row: fit(Planes.of(*row, grid), setting), (centred, taps))
