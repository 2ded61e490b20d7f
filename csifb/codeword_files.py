"""Real codewords in a `.npy`, whose note is the header that a `.csi` stream would have. See docs/formats.md."""

import math
from pathlib import Path

import numpy as np

from chanlab_common.errors import reading, require
from csifb.bits.bitstream import Header
from csifb.channel_files.array_files import read_npy, write_npy
from csifb.channels import Grid


def write_codewords(path: Path, header: Header, codewords: np.ndarray) -> None:
    """Write (sample, time, M) codewords, without the time axis if there is one snapshot."""
    one_each = math.prod(codewords.shape[1:-1]) == 1
    write_npy(path, codewords.reshape(len(codewords), -1) if one_each else codewords, header.as_json())


def read_codewords(path: Path, grid: Grid) -> tuple[Header, np.ndarray]:
    """A file's header and codewords. Without a note, they are taken to be on this grid, and name no method."""
    with reading(path, "file of codewords"):
        stored, note = read_npy(path)
        real = stored.ndim in (2, 3) and stored.size and stored.dtype.kind in "fiu"
        require(real, f"codewords are real (sample, M), not {stored.dtype} {stored.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            codewords = stored.astype(np.float32, copy=False)
        require(np.isfinite(codewords).all(), "it holds NaN or infinity")
        header = Header.from_json(note) if note else Header("", grid, b"", {})
        timed = header.grid.domain == "frequency"
        require(timed or stored.ndim == 2, f"codewords are real (sample, M), not {stored.shape}")
        return header, codewords.reshape(len(stored), *[-1] * timed, stored.shape[-1])


def check_paths(codewords: np.ndarray, grid: Grid) -> None:
    """Path codewords with no note name neither method nor size, but their values can show a mistake, even in noise."""
    if codewords.shape[-1] >= 4:
        angles, delays, (antennas, taps) = codewords[..., 2::4], codewords[..., 3::4], grid.shape
        signed = angles.min() < -angles.max() / 2
        require(not signed, "the paths' angles are negative; decode a PRVNet's codewords with its `model`")
        inside = angles.max() <= 1.2 * antennas and delays.max() <= 1.2 * taps + 2
        require(inside, f"the paths lie outside {antennas} x {taps}; give the channels' `antennas` and `taps`")
