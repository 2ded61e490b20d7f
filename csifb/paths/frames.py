"""A few unitary mixes of a path's gains, of which a report names one.

The gains of two slants, or of two close rx antennas, are correlated. Their sum and difference put the energy in fewer
gains, which cost fewer bits.
"""

from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np

from csifb.channels import Grid
from csifb.channels.atoms import matmul
from csifb.paths.planes import gain_count

MIXES = np.array([np.eye(2), [[1, 1], [1, -1]] / np.sqrt(2), [[1, 1j], [1, -1j]] / np.sqrt(2)])


@cache
def frames(gains: int) -> np.ndarray:
    """(frame, n, n): each way to mix along the last binary digits of the gain's index, three at most."""
    digits = int(np.gcd(gains, 8)).bit_length() - 1
    return np.array([reduce(np.kron, (np.eye(1), *mixes)) for mixes in product(MIXES, repeat=digits)], np.complex64)


def frame_count(grid: Grid) -> int:
    return len(frames(gain_count(grid)))


def best_frame(centred: Any, xp: Any) -> Any:
    """For (sample, angle, gain, tap) channels, the frame whose gains' powers have the least geometric mean."""
    choices = frames(centred.shape[2])
    if len(choices) == 1:
        return xp.zeros(len(centred), np.int32)
    groups = xp.moveaxis(centred, 2, -1).reshape(len(centred), -1, choices.shape[-1])
    covariance = matmul(groups.mT, groups.conj(), xp).reshape(len(centred), -1)
    outer = (choices[..., None] * choices[..., None, :].conj()).reshape(*choices.shape[:2], -1)
    power = matmul(outer, covariance.T, xp).real
    return xp.argmin(xp.sum(xp.log(power + 0.1 * power.mean(axis=1, keepdims=True) + 1e-30), axis=1), axis=0)


def mixed(centred: Any, frame: Any, xp: Any) -> Any:
    """(sample, angle, gain, tap) channels in their frames."""
    return _times(xp.asarray(frames(centred.shape[2]))[frame], centred, xp)


def unmixed(gain: Any, frame: Any, xp: Any) -> Any:
    """Real (sample, path, part) gains out of their frames."""
    pairs = gain[..., ::2, None] + 1j * gain[..., 1::2, None]
    pairs = _times(xp.asarray(frames(pairs.shape[2]))[frame].conj().mT, pairs, xp)
    return xp.concatenate([pairs.real, pairs.imag], axis=-1).reshape(gain.shape)


def _times(matrix: Any, values: Any, xp: Any) -> Any:
    """Each sample's (n, n) matrix times each group of n gains of (sample, row, gain, column) values."""
    if matrix.shape[-1] == 1:
        return values
    groups = values.reshape(len(values), -1, matrix.shape[-1], values.shape[-1])
    return matmul(matrix[:, None], groups, xp).reshape(values.shape)
