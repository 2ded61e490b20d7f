"""Reading and writing files of channels."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import InputError, reading, require
from chanlab_common.memory import empty
from chanlab_common.storage.files import atomic_path
from csifb.channel_files.array_files import MAX_FILE_VALUES, choose_array, read_variables
from csifb.domains import to_angle_delay

MAX_SIDE = 1024
MAX_SUBCARRIERS = 2**16 - 1
BENCHMARK_SIDE = 32
MAT_V5_BYTES = 2**31 - 2**10


@dataclass(frozen=True)
class ChannelFile:
    """A file's channels, converted slice by slice, so that a file larger than memory can be streamed.

    `file[a:b]` is complex64 (sample, angle, delay) at the benchmark's scale.
    """

    path: Path
    stored: Any
    antennas: int
    taps: int
    offset: complex
    subcarriers: int | None = None
    """Set if the file holds (antenna, subcarrier) responses, of which `taps` delay taps are kept."""
    rescale: bool = True
    """False keeps the file's scale, as a decoder's estimates must."""

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.antennas, self.taps

    def read(self, order: np.ndarray | None = None, progress: Progress = no_progress) -> np.ndarray:
        """`file[:][order]`, in one pass over the file. A large result is backed by disk."""
        channels = empty(self.shape, np.complex64)
        places = np.arange(len(self)) if order is None else np.argsort(order)
        rows = max(1, 2**19 // (self.antennas * (self.subcarriers or self.taps)))
        for start in range(0, len(self), rows):
            channels[places[start : start + rows]] = self[start : start + rows]
            progress(min(start + rows, len(self)), len(self))
        return channels

    def __getitem__(self, rows: slice) -> np.ndarray:
        with reading(self.path, "channel file"):
            values = np.asarray(self.stored[rows])
            finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
            require(finite.all(), f"sample {(rows.start or 0) + finite.argmin()} holds NaN or infinity")
        values = values.astype(np.result_type(values, np.float32), copy=False) - self.offset
        if not np.iscomplexobj(values):
            planes_last = values.ndim == 4 and values.shape[1] != 2
            planes = np.moveaxis(values, -1, 1) if planes_last else values.reshape(len(values), 2, -1)
            values = planes[:, 0] + 1j * planes[:, 1]
        channels = values.reshape(len(values), self.antennas, -1)
        if self.subcarriers:
            channels = np.asarray(to_angle_delay(_rescaled(channels), self.taps, xp=np))
        return _rescaled(channels) if self.rescale else channels.astype(np.complex64, copy=False)


def _rescaled(channels: np.ndarray) -> np.ndarray:
    """Scaled before the cast, since a path loss can lie outside float32's range."""
    peak = np.abs(channels).max(axis=(1, 2), keepdims=True)
    return (channels / np.where(peak > 0, 2 * peak, 1)).astype(np.complex64, copy=False)


def open_channels(path: Path | str, antennas: int | None = None, kept_taps: int | None = None) -> ChannelFile:
    """Open a `.mat` (v5 or v7.3), `.npy` or `.npz` file of channels.

    The array is complex (sample, angle, delay), or real with two planes: (sample, 2, angle, delay) or
    (sample, angle, delay, 2). Either may be flat, one row a sample; unless it is 32 x 32, `antennas` must then
    say how to fold it. Any scale is read, with or without the benchmark's offset of 0.5.

    With `kept_taps`, the last two axes are (antenna, subcarrier), and are taken to this many delay taps.
    """
    path = Path(path)
    with reading(path, "channel file"):
        variables = read_variables(path)
        stored = choose_array(variables, "HT")
        if "antennas" in variables:
            require(math.prod(variables["antennas"].shape) == 1, "its variable antennas must be one number")
            antennas = int(np.ravel(variables["antennas"])[0])
        antennas, columns = _sample_shape(stored, antennas)
        taps, subcarriers = (columns, None) if kept_taps is None else (kept_taps, columns)
        require(1 <= taps <= columns, f"cannot keep {taps} taps of {columns} subcarriers; set --taps")
        require(
            max(antennas, taps) <= MAX_SIDE, f"channels of {antennas} x {taps} are over the limit of {MAX_SIDE} a side"
        )
        require(columns <= MAX_SUBCARRIERS, f"{columns} subcarriers are over the limit of {MAX_SUBCARRIERS}")
        head = np.asarray(stored[: max(1, 2**18 // (antennas * columns))])
        file = ChannelFile(path, stored, antennas, taps, _offset(head), subcarriers)
    if subcarriers:
        _check_truncation(replace(file, taps=subcarriers)[: len(head)], taps, path)
    return file


def _check_truncation(whole: np.ndarray, taps: int, path: Path) -> None:
    """Refuse to drop most of the channel: every figure would then describe what happened to be left."""
    power = np.sum(np.abs(whole) ** 2, axis=1)
    power = power[power.any(axis=1)]
    kept = np.mean(power[:, :taps].sum(axis=1) / power.sum(axis=1)) if len(power) else 1
    require(
        kept > 0.5,
        f"{path}: its first {taps} delay taps hold only {kept:.0%} of the energy; keep more with --taps, or check that "
        "the last axis is subcarriers, with a delay as exp(-j 2 pi f tau)",
    )


def read_channels(path: Path | str, antennas: int | None = None, kept_taps: int | None = None) -> np.ndarray:
    """All of a file's channels: complex64 (sample, angle, delay) at the benchmark's scale."""
    return open_channels(path, antennas, kept_taps).read()


def check_channel_output(path: Path, values: int) -> None:
    """Refuse a name, or a count of complex values, that `write_channels` cannot write."""
    require(path.suffix.lower() in (".mat", ".npy"), f"{path}: channels are written as .mat or .npy")
    require(2 * values <= MAX_FILE_VALUES, f"{path} would hold over {MAX_FILE_VALUES:,} numbers")
    require(path.suffix.lower() == ".npy" or 8 * values < MAT_V5_BYTES, f"{path}: .mat holds 2 GiB; use .npy")


def write_channels(path: Path | str, channels: np.ndarray) -> None:
    """Write complex (sample, angle, delay) channels: `.npy` as they are, `.mat` in the benchmark's format."""
    path, channels = Path(path), np.asarray(channels, np.complex64)
    check_channel_output(path, channels.size)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, channels)
        else:
            rows = np.stack([channels.real, channels.imag], axis=1).reshape(len(channels), -1)
            rows += 0.5
            square = channels.shape[1:] == (BENCHMARK_SIDE, BENCHMARK_SIDE)
            scipy.io.savemat(file, {"HT": rows} if square else {"HT": rows, "antennas": channels.shape[1]})


def _sample_shape(stored: Any, antennas: int | None) -> tuple[int, int]:
    is_complex, shape = stored.dtype.kind == "c", tuple(stored.shape[1:])
    if is_complex and len(shape) > 2:  # simulators keep an axis for the one user antenna, the one symbol, ...
        shape = tuple(length for length in shape if length > 1) if sum(n > 1 for n in shape) == 2 else shape
    match shape:
        case (width,) if is_complex or width % 2 == 0:
            entries = width if is_complex else width // 2
            if antennas is None and entries != BENCHMARK_SIDE**2:
                raise InputError(
                    f"its shape {stored.shape} is not (sample, angle, delay), nor flat 32 x 32 channels; "
                    "for flat channels of another size, give --antennas"
                )
            rows = BENCHMARK_SIDE if antennas is None else antennas
            require(rows > 0 and entries % rows == 0, f"rows of {width} numbers do not fit {rows} antennas")
            columns = entries // rows
        case (rows, columns) if is_complex:
            pass
        case (2, rows, columns) | (rows, columns, 2) if not is_complex:
            pass
        case _:
            raise InputError(
                f"{'complex' if is_complex else 'real'} shape {stored.shape} is not channels: expected complex "
                "(sample, angle, delay), real (sample, 2, angle, delay), or either with one row a sample"
            )
    return rows, columns


def _offset(values: np.ndarray) -> complex:
    """0.5 on each part if the values sit round it, as the benchmark's do. A channel's own median is near 0."""
    parts = np.stack([values.real, values.imag]) if np.iscomplexobj(values) else values
    parts = parts[np.isfinite(parts)].astype(np.float64)
    if parts.size and abs(np.median(parts) - 0.5) < 0.05 and np.abs(parts - 0.5).max() < 1:
        return 0.5 + 0.5j if np.iscomplexobj(values) else 0.5
    one_sided = parts.size > 64 and not np.iscomplexobj(values) and np.mean(parts > 0) > 0.95
    require(not one_sided, "its values are nearly all positive, yet not round 0.5; remove their offset")
    return 0
