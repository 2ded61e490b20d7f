"""Views put a method that knows only complex matrices, as the benchmark's networks do, on any grid.

A matrix has beams down its rows and delay taps along its columns. It stands for a window of a response's taps, whose
place the report pays for, or for one layer's precoders.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from chanlab_common.batches import Progress, map_blocks, no_progress
from chanlab_common.errors import require
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.channels.arrays import samples_in, values_of, with_grid
from csifb.channels.grid import MAX_SIDE
from csifb.codec import Codec, chained, check_shape, over_rows
from csifb.domains import mirror, normalise
from csifb.link import from_pointer, to_pointer
from csifb.metrics import error_up_to_scale
from csifb.precoding import precoders_of, unit_vectors
from csifb.tracing import array_module, is_traced

DEFAULT_TAPS, BLOCK_VALUES = 32, 2**21
STRONG_SHARE = 0.3
DIGIT, DIGIT_GAIN = 16, 3.0
"""A real codeword holds its window's place as pointers, one a digit, 8 deviations of a 23 dB link from a mistake."""


@dataclass(frozen=True)
class View:
    """With a `rank`, a snapshot is one matrix a layer. Without, it is one matrix: `taps` taps of the whole channel."""

    grid: Grid
    rank: int | None = None
    taps: int | None = None
    foreign: bool = False
    """The method learned from matrices that this view did not make, so several windows are tried on it."""
    unmirror: bool = True
    """A mirrored angle axis is put in the benchmark's order."""

    def __post_init__(self) -> None:
        grid = self.grid
        if self.rank is not None:
            require(self.taps is None, "precoders keep every subband, so `taps` does not apply")
            most = min(grid.rx, grid.panel.ports)
            sizes = f"{grid.rx} rx x {grid.panel.ports} tx"
            require(1 <= self.rank <= most, f"channels of {sizes} antennas allow `rank` 1 to {most}, not {self.rank}")
        elif grid.domain == "angle-delay":
            require(self.taps in (None, grid.taps), f"the channels have {grid.taps} taps, and `taps` says {self.taps}")
        else:
            most = min(grid.subcarriers, MAX_SIDE)
            require(self.taps is None or 1 <= self.taps <= most, f"`taps` must be from 1 to {most}, not {self.taps}")

    @property
    def mirrors(self) -> bool:
        return self.unmirror and self.grid.mirrored

    @property
    def layers(self) -> int:
        return self.rank or 1

    @property
    def shape(self) -> tuple[int, int]:
        """One matrix's."""
        grid = self.grid
        if self.rank:
            return grid.panel.ports, grid.subbands
        return grid.rx * grid.panel.ports, grid.taps or self.taps or min(DEFAULT_TAPS, grid.subcarriers)

    @property
    def place_bits(self) -> int:
        """What it costs to say where the window lies."""
        windowed = self.rank is None and self.grid.domain == "frequency"
        return (self.grid.subcarriers - 1).bit_length() if windowed else 0

    @property
    def place_reals(self) -> int:
        return 2 * -(-self.place_bits // 4)


def matrices_of(view: View, channels: Channels | Precoders, progress: Progress = no_progress) -> np.ndarray:
    """(matrix, row, column): every snapshot's matrices in turn, for a method to learn from."""
    if view.grid.domain == "angle-delay" and not (view.rank or view.mirrors) and _is_normalised(channels.values):
        return channels.values  # a training set is too large to copy for nothing

    def block(part: Channels | Precoders) -> np.ndarray:
        whole = _whole(view, part)
        return _window(view, whole, _places(view, whole)[0])

    return map_blocks(block, channels, size=samples_in(BLOCK_VALUES, channels), progress=progress).reshape(
        -1, *view.shape
    )


def in_layers(codec: Codec, layers: int) -> Codec:
    """A codec of (sample, row, column) as one of (sample, layer, row, column), with each sample's codewords joined."""
    return Codec(
        Partial(_Layers(layers, True), codec.encode), Partial(_Layers(layers, False), codec.decode), bits=codec.bits
    )


def on_grid(codec: Codec, view: View) -> Codec:
    """A codec of (sample, layer, row, column) matrices as one of channels. Reports grow by the window's place."""
    in_bits = codec.bits is not None
    encode, decode = (Partial(_Half(view, in_bits, half), codec) for half in (_encode, _decode))
    return Codec(encode, decode, bits=codec.bits and codec.bits + view.place_bits)


def taking_arrays(codec: Codec, grid: Grid) -> Codec:
    """A codec of `Channels` that also takes their bare array."""
    return replace(codec, encode=chained(partial(with_grid, grid=grid), codec.encode))


@dataclass(frozen=True)
class _Layers:
    count: int
    encoding: bool

    def __call__(self, function: Any, batch: Any) -> Any:
        if self.encoding:
            reports = function(batch.reshape(-1, *batch.shape[2:]))
            return reports if self.count == 1 else reports.reshape(len(batch), -1)
        matrices = values_of(function(batch if self.count == 1 else batch.reshape(len(batch) * self.count, -1)))
        return matrices.reshape(len(batch), self.count, *matrices.shape[1:])


@dataclass(frozen=True)
class _Half:
    """It flattens a batch's leading axes, and unless it is traced, works in blocks."""

    view: View
    in_bits: bool
    function: Any

    def __call__(self, codec: Codec, batch: Any) -> Any:
        grid, apply = self.view.grid, partial(self.function, codec, self.view, self.in_bits)
        if self.function is _encode:
            batch = with_grid(batch, grid)
            require(self.view.rank or isinstance(batch, Channels), "this codec rebuilds channels, not precoders")
            same = batch.grid.domain == grid.domain and batch.grid.panel == grid.panel
            require(same and batch.grid.mirrored == grid.mirrored, f"the codec takes {grid}, not {batch.grid}")
            check_shape(batch, *(self.view.shape if isinstance(batch, Precoders) else grid.shape))
            batch, axes = batch.replace(grid=grid), 3 if isinstance(batch, Precoders) else len(grid.shape)
        else:  # with no place to read, a method's reports may have any shape
            plain = grid.domain == "angle-delay" and batch.ndim > 2 and not is_traced(batch)
            axes = batch.ndim - 1 if plain else 1
        size = max(1, BLOCK_VALUES // int(np.prod(grid.shape)))
        return over_rows(apply if is_traced(codec, batch) else partial(map_blocks, apply, size=size), batch, axes)


def _encode(codec: Codec, view: View, in_bits: bool, channels: Channels | Precoders) -> Any:
    xp, whole = array_module(codec, channels), _whole(view, channels)
    places = _places(view, whole)
    tried = [codec.encode(_window(view, whole, place)) for place in places]
    reports, place = tried[0], places[0]
    if len(places) > 1:
        rebuilt = (_unwindow(view, codec.decode(each), at) for each, at in zip(tried, places, strict=True))
        best = xp.argmin(xp.stack([error_up_to_scale(whole, each)[:, 0] for each in rebuilt]), axis=0)
        reports, place = (xp.stack(each)[best, np.arange(len(whole))] for each in (tried, places))
    if not view.place_bits:
        return reports
    reports = reports.reshape(len(reports), -1)
    if in_bits:
        return np.hstack([place[:, None] >> np.arange(view.place_bits)[::-1] & 1, reports]).astype(np.uint8)
    digits = place[:, None] // DIGIT ** np.arange(view.place_reals // 2) % DIGIT
    length = DIGIT_GAIN * xp.sqrt(xp.mean(reports**2, axis=1, keepdims=True) + 1e-30)
    return xp.hstack([reports, to_pointer(digits, DIGIT, length).reshape(len(reports), -1).astype(reports.dtype)])


def _decode(codec: Codec, view: View, in_bits: bool, reports: Any) -> Channels | Precoders:
    grid, place = view.grid, None
    if view.place_bits and in_bits:
        place, reports = (
            reports[:, : view.place_bits] @ (1 << np.arange(view.place_bits)[::-1]),
            reports[:, view.place_bits :],
        )
    elif view.place_bits:
        pointers, reports = reports[:, -view.place_reals :], reports[:, : -view.place_reals]
        digits = from_pointer(jax.lax.stop_gradient(pointers).reshape(len(reports), -1, 2), DIGIT)
        place = digits @ DIGIT ** np.arange(view.place_reals // 2)
    whole = _unwindow(view, codec.decode(reports), place)
    if view.rank:
        vectors = _from_beams(whole, grid.panel)[..., 0, :, :].conj()
        return Precoders(unit_vectors(vectors), grid)
    if grid.domain == "frequency":
        return Channels(_from_beams(whole, grid.panel)[:, 0], grid)
    return Channels(mirror(whole[:, 0]) if view.mirrors else whole[:, 0], grid)


def _whole(view: View, channels: Channels | Precoders) -> Any:
    """(..., layer, row, tap), with every tap."""
    grid = view.grid
    if view.rank:
        return _in_phase(precoders_of(channels, view.rank).values.conj(), grid.panel)
    if grid.domain == "frequency":
        return to_beams(normalise(channels, 3), grid.panel)[..., None, :, :]
    return (mirror(channels.values) if view.mirrors else channels.values)[..., None, :, :]


def _in_phase(vectors: Any, panel: Panel) -> Any:
    """The matrices of (..., tx, subband) precoders, whose free phases are chosen to make them sparse and alike.

    Each subband is turned toward the band's dominant direction, and the whole so that its largest entry is positive.
    """
    xp = array_module(vectors)
    gram = vectors.conj().mT @ vectors
    weights = xp.take_along_axis(gram, xp.argmax(xp.abs(gram).sum(axis=-2), axis=-1)[..., None, None], axis=-1)
    for _ in range(3):
        weights = _phase(gram @ weights)
    matrices = to_beams((vectors * weights.mT)[..., None, :, :], panel)
    flat = matrices.reshape(*matrices.shape[:-2], 1, -1)
    largest = xp.take_along_axis(flat, xp.argmax(xp.abs(flat), axis=-1, keepdims=True), axis=-1)
    return matrices * _phase(largest).conj()


def _phase(values: Any) -> Any:
    return unit_vectors(values[..., None, None] + (values == 0)[..., None, None])[..., 0, 0]


def to_beams(response: Any, panel: Panel) -> Any:
    """(..., rx, tx, tone) to (..., beam, tap), by unitary inverse DFTs. The beams of a column lie together."""
    xp, (*leading, rx, _, tones) = array_module(response), response.shape
    split = response.reshape(*leading, rx * panel.polarisations, panel.columns, panel.rows, tones)
    beams = xp.fft.fftshift(xp.fft.ifftn(split, axes=(-3, -2, -1), norm="ortho"), axes=-3)
    return xp.swapaxes(beams, -4, -3).reshape(*leading, -1, tones)


def _from_beams(matrices: Any, panel: Panel) -> Any:
    xp, (*leading, _, tones) = array_module(matrices), matrices.shape
    beams = xp.swapaxes(matrices.reshape(*leading, panel.columns, -1, panel.rows, tones), -4, -3)
    split = xp.fft.fftn(xp.fft.ifftshift(beams, axes=-3), axes=(-3, -2, -1), norm="ortho")
    return split.reshape(*leading, -1, panel.ports, tones)


def _places(view: View, whole: Any) -> list[Any]:
    """The first taps of the windows to try.

    The first strong arrival goes an eighth of the way in, unless that loses twice as much as the best window does.
    """
    if not view.place_bits:
        return [None]
    xp, taps, tones = array_module(whole), view.shape[1], whole.shape[-1]
    power = (whole.real**2 + whole.imag**2).sum(axis=(-3, -2))
    sums = xp.cumsum(xp.concatenate([0 * power[..., :1], power, power[..., :taps]], axis=-1), axis=-1)
    lost = power.sum(axis=-1, keepdims=True) - (sums[..., taps : taps + tones] - sums[..., :tones])
    # Where the window holds every tap, a shorter one finds the start.
    span = min(taps, -(-tones // 2))
    fullest = xp.argmax(sums[..., span : span + tones] - sums[..., :tones], axis=-1)
    inside = xp.take_along_axis(power, (fullest[..., None] + np.arange(span)) % tones, axis=-1)
    arrival = fullest + xp.argmax(inside >= STRONG_SHARE * inside.max(axis=-1, keepdims=True), axis=-1)
    if view.foreign:
        return [0 * arrival, *((arrival - lead) % tones for lead in sorted({0, 1, 2, taps // 8, 3 * taps // 8}))]
    aligned = (arrival - taps // 8) % tones
    excess = xp.take_along_axis(lost, aligned[..., None], axis=-1)[..., 0] - 2 * lost.min(axis=-1)
    return [xp.where(excess <= 1e-3 * power.sum(axis=-1), aligned, xp.argmin(lost, axis=-1))]


def _window(view: View, whole: Any, place: Any) -> Any:
    if place is not None:
        taps = (place[..., None, None, None] + np.arange(view.shape[1])) % whole.shape[-1]
        whole = array_module(whole, place).take_along_axis(whole, taps, axis=-1)
    return normalise(whole).astype(np.complex64)


def _unwindow(view: View, matrices: Any, place: Any) -> Any:
    if place is None:
        return matrices
    xp, tones, taps = array_module(matrices, place), view.grid.subcarriers, view.shape[1]
    index = (np.arange(tones) - place[..., None, None, None]) % tones
    return xp.where(index < taps, xp.take_along_axis(matrices, xp.minimum(index, taps - 1), axis=-1), 0)


def _is_normalised(values: np.ndarray) -> bool:
    peaks = map_blocks(lambda part: np.abs(part).max(axis=(1, 2)), values, size=samples_in(BLOCK_VALUES, values))
    return values.dtype == np.complex64 and bool(np.all((np.abs(peaks - 0.5) < 1e-5) | (peaks == 0)))
