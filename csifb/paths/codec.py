"""The path codec, as real numbers and as bits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chanlab_common.errors import InputError, require
from csifb.bits.budget import check_bits
from csifb.channels import Channels, Grid, Precoders
from csifb.channels.arrays import values_of, with_grid
from csifb.channels.grid import BENCHMARK_TONES
from csifb.codec import Codec, chained, check_shape, entropy_coded
from csifb.paths import pursuit
from csifb.paths.angle_delay_syntax import AngleDelaySyntax
from csifb.paths.batches import Fit, in_blocks
from csifb.paths.frames import best_frame, mixed, unmixed
from csifb.paths.frequency_syntax import FrequencySyntax
from csifb.paths.layers import from_layers, layer_grid, to_layers
from csifb.paths.planes import Paths, Planes, centre, channel_of, gain_count, periods
from csifb.paths.quantiser import dequantise, quantise, surcharge
from csifb.paths.report import MAX_PATHS, Report, Syntax

MIN_TAPS, TAPS_A_PATH = 64, 4
"""How many of a response's strongest taps the fit looks at."""


def path_codec(grid: Grid, *, size: int | None = None, bits: int | None = None, rank: int | None = None) -> Codec:
    """The path codec for `Channels` on a grid: codewords of `size` real numbers, or reports of exactly `bits` bits.

    It decodes an angle-delay channel at the benchmark's scale, and a response at unit mean power. With `rank`, it
    reports that many layers of precoders instead, takes `Precoders` too, and decodes to them. Codewords work under
    `jit`, `vmap` and `grad`; the gradient holds the paths' angles and delays fixed.
    """
    if rank is None:
        return _between(partial(_snapshots, grid), _bare_codec(grid, size, bits), partial(Channels, grid=grid))
    require(1 <= rank <= grid.panel.ports, f"`rank` must be from 1 to the {grid.panel.ports} ports, not {rank}")
    inner = _bare_codec(layer_grid(grid, rank), size, bits)
    return _between(partial(_layers, grid, rank), inner, partial(from_layers, grid=grid))


def real_codec(size: int, antennas: int = 32, taps: int = 32, tones: int = BENCHMARK_TONES) -> Codec:
    """`path_codec` with `size`, on bare (sample, angle, delay) arrays."""
    return _bare_codec(Grid.angle_delay(antennas, taps, tones), size, None)


def bit_codec(bits: int, antennas: int = 32, taps: int = 32, tones: int = BENCHMARK_TONES) -> Codec:
    """`path_codec` with `bits`, on bare (sample, angle, delay) arrays."""
    return _bare_codec(Grid.angle_delay(antennas, taps, tones), None, bits)


def _between(take: Callable[[Any], Any], codec: Codec, give: Callable[[Any], Any]) -> Codec:
    quantiser = codec.quantiser and _between(take, codec.quantiser, give)
    return replace(codec, encode=chained(take, codec.encode), decode=chained(codec.decode, give), quantiser=quantiser)


def _on_grid(grid: Grid, channels: Any) -> Channels | Precoders:
    channels = with_grid(channels, grid)
    same = all(getattr(channels.grid, name) == getattr(grid, name) for name in ("panel", "domain", "mirrored"))
    require(same, f"the codec takes {grid}, not {channels.grid}")
    return channels.replace(grid=grid)


def _snapshots(grid: Grid, channels: Any) -> Any:
    require(not isinstance(channels, Precoders), "to report precoders, the path codec needs their `rank`")
    return _on_grid(grid, channels).values


def _layers(grid: Grid, rank: int, channels: Any) -> Any:
    axes = 3 if isinstance(channels, Precoders) else len(grid.shape)
    return in_blocks(partial(to_layers, rank=rank), grid, axes, _on_grid(grid, channels))


def _bare_codec(grid: Grid, size: int | None, bits: int | None) -> Codec:
    def halves(encode: Callable[..., Any], decode: Callable[..., Any], axes: int) -> Codec:
        return Codec(partial(in_blocks, encode, grid, len(grid.shape)), partial(in_blocks, decode, grid, axes))

    if size is not None and bits is None:
        require(size >= (width := _width(grid)), f"a path takes {width} real numbers, and the codeword has {size}")
        return halves(partial(_to_codewords, grid, size), partial(_from_codewords, grid, size), 1)
    if bits is None or size is not None:
        raise InputError("the path codec needs one of `size` and `bits`")
    syntax = (FrequencySyntax if grid.domain == "frequency" else AngleDelaySyntax)(grid, bits)
    check_bits(bits, syntax.least_bits)
    quantiser = halves(partial(_to_reports, syntax), partial(_from_reports, syntax), 0)
    return entropy_coded(quantiser, syntax.write, syntax.parse, bits, len(grid.shape))


def _width(grid: Grid) -> int:
    """The real numbers of one path."""
    return 2 * gain_count(grid) + len(periods(grid))


def _limit(grid: Grid, size: int) -> int:
    return min(size // _width(grid), MAX_PATHS)


def _centred(grid: Grid, limit: int, channels: Any, xp: Any) -> tuple[Any, Any]:
    check_shape(channels, *grid.shape)
    return centre(values_of(channels), grid, max(MIN_TAPS, TAPS_A_PATH * limit), xp)


def _to_codewords(grid: Grid, size: int, channels: Any, xp: Any) -> Any:
    limit = _limit(grid, size)
    paths = Fit(pursuit.fit, limit, grid)(*_centred(grid, limit, channels, xp), xp)
    codewords = xp.concatenate([paths.gain, paths.position], axis=-1) * paths.used[..., None]
    return xp.pad(codewords.reshape(len(channels), -1), ((0, 0), (0, size - limit * _width(grid))))


def _from_codewords(grid: Grid, size: int, codewords: Any, xp: Any) -> Any:
    require(codewords.shape[-1] == size, f"a codeword of this codec has {size} numbers, not {codewords.shape[-1]}")
    require(xp is not np or np.isfinite(codewords).all(), "the codewords hold NaN or infinity")
    limit, parts = _limit(grid, size), 2 * gain_count(grid)
    fields = codewords[:, : limit * _width(grid)].reshape(len(codewords), limit, -1).astype(np.float32)
    return channel_of(Paths(fields[..., :parts], fields[..., parts:], limit), grid, xp)


def _to_reports(syntax: Syntax, channels: Any, xp: Any) -> Report:
    centred, taps = _centred(syntax.grid, syntax.limit, channels, xp)
    frame = best_frame(centred, xp)
    return Fit(_fit_report, syntax, syntax.grid)(mixed(centred, frame, xp), taps, xp)._replace(frame=frame)


def _fit_report(planes: Planes, syntax: Syntax) -> Report:
    return quantise(planes, pursuit.search(planes, syntax.limit, partial(surcharge, syntax=syntax)).paths, syntax)


def _from_reports(syntax: Syntax, reports: Report, xp: Any) -> Any:
    paths = dequantise(reports, syntax, xp)
    return channel_of(paths._replace(gain=unmixed(paths.gain, reports.frame, xp)), syntax.grid, xp)
