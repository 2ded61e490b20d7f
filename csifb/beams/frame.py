"""The canonical frame: a unitary transform that puts a precoder's strongest beam first.

It turns the two slants into vertical and horizontal polarisation, steers the panel at the strongest beam, and takes
DFTs over columns, rows and subbands. A frame is three numbers: whether the polarisations are swapped, and the column
and row directions. These functions take any leading axes, in NumPy or under `jit`.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from csifb.channels.grid import Panel
from csifb.tracing import array_module

OVERSAMPLING = 8, 16
"""The directions to a beam, along the columns and the rows."""


def frame_counts(panel: Panel) -> tuple[int, ...]:
    """How many values each of a frame's three numbers can take."""
    sides = zip(OVERSAMPLING, (panel.columns, panel.rows), strict=True)
    return panel.polarisations, *(min(factor * side, 1024) if side > 1 else 1 for factor, side in sides)


def slant_matrix(panel: Panel) -> np.ndarray:
    """(port, port): from an ideal panel's two slants to their sum and difference. It is its own inverse."""
    mix = np.array([[1, 1], [1, -1]]) / np.sqrt(2) if panel.polarisations == 2 else np.ones((1, 1))
    return np.kron(mix, np.eye(panel.columns * panel.rows)).astype(np.complex64)


def choose_frame(vectors: Any, panel: Panel) -> Any:
    """(..., 3): the frame of (..., layer, port, subband) vectors whose ports are an ideal panel's polarisations."""
    xp, (pols, columns, rows) = array_module(vectors), frame_counts(panel)
    *batch, layers, _, subbands = vectors.shape
    weighted = vectors * (0.8 ** np.arange(layers, dtype=np.float32))[:, None, None]
    by_row = xp.moveaxis(weighted.reshape(*batch, -1, panel.rows, subbands), -2, -3).reshape(*batch, panel.rows, -1)
    row = _spectrum(by_row, rows).argmax(axis=-1)
    line = xp.asarray(_dft(panel.rows, rows))[row, None, :] @ by_row
    power = _spectrum(line.reshape(*batch, layers, pols, panel.columns, subbands), columns)
    column = power.sum(axis=(-3, -2)).argmax(axis=-1)
    swap = xp.take_along_axis(power[..., 0, :, :], column[..., None, None], axis=-1)[..., 0].argmax(axis=-1)
    return xp.stack([swap, column, row], axis=-1).astype(np.int32)


def _spectrum(elements: Any, directions: int) -> Any:
    """The power of (..., element, draw) values in each direction."""
    steering = _dft(elements.shape[-2], directions)
    return ((steering @ (elements @ elements.conj().mT)) * steering.conj()).real.sum(axis=-1)


def frame_matrix(frame: Any, panel: Panel) -> Any:
    """(..., beam, port): the unitary matrix of a (..., 3) frame."""
    xp, counts = array_module(frame), frame_counts(panel)
    swap = (np.arange(counts[0])[:, None] ^ np.arange(counts[0])) == frame[..., 0, None, None]
    columns, rows = (
        _dft(side, side) * xp.asarray(_dft(side, count) * side**0.5)[frame[..., axis], None, :]
        for axis, side, count in ((1, panel.columns, counts[1]), (2, panel.rows, counts[2]))
    )
    product = columns[..., :, None, :, None] * rows[..., None, :, None, :]
    product = swap[..., :, None, None, :, None, None] * product[..., None, :, :, None, :, :]
    return product.reshape(*frame.shape[:-1], panel.ports, panel.ports)


def to_delays(beams: Any) -> Any:
    """The unitary DFT over the last axis, of subbands."""
    size = beams.shape[-1]
    if size <= _LARGEST_MATRIX:
        return _times(beams, _dft(size, size).T)
    return array_module(beams).fft.fft(beams, norm="ortho") * _centring(size, size)


def to_subbands(coefficients: Any) -> Any:
    """The inverse of `to_delays`."""
    size = coefficients.shape[-1]
    if size <= _LARGEST_MATRIX:
        return _times(coefficients, _dft(size, size).conj())
    return array_module(coefficients).fft.ifft(coefficients * _centring(size, size).conj(), norm="ortho")


_LARGEST_MATRIX = 64
"""Up to this many subbands, a product is quicker than an FFT."""


def _times(rows: Any, matrix: np.ndarray) -> Any:
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], -1)


@lru_cache(maxsize=64)
def _dft(size: int, count: int) -> np.ndarray:
    """(count, size), with phases from the middle element, so that neighbouring beams correlate by a real factor."""
    plain = np.exp(-2j * np.pi * np.outer(np.arange(count) / count, np.arange(size))) / np.sqrt(size)
    return (plain * _centring(size, count)[:, None]).astype(np.complex64)


def _centring(size: int, count: int) -> np.ndarray:
    return np.exp(1j * np.pi * np.fft.fftfreq(count) * (size - 1)).astype(np.complex64)
