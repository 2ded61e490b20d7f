"""What the first samples of a file say about conventions that it does not state."""

import numpy as np

from chanlab_common.errors import InputError, require
from csifb.channel_files.axes import CHOICES
from csifb.domains import normalise

MIN_SIDE, MIN_SAMPLES = 8, 4
"""Less than this says nothing."""


def find_offset(head: np.ndarray, estimates: bool) -> float:
    """What was added to both parts of (sample, ...) channels: nothing, or the benchmark's 0.5. Any other is refused.

    A decoder's `estimates` may have a bias of their own, which is part of their error.
    """
    head = head[np.isfinite(head).reshape(len(head), -1).all(axis=1)].astype(np.complex128)
    if not head.size:
        return 0
    parts = np.stack([head.real, head.imag])
    peaks = np.abs(head - (0.5 + 0.5j)).reshape(len(head), -1).max(axis=1)
    centre = np.median(parts)
    if np.all((np.abs(peaks - 0.5) < 2e-6) | (peaks == 0)) and abs(centre - 0.5) < 0.25:
        return 0.5
    # A channel's parts are as often negative as positive.
    if parts.size <= 64 or np.mean(parts > 0) <= 0.95:
        return 0
    spread = np.median(np.abs(parts - centre))
    each = np.median(parts.reshape(2, len(head), -1), axis=(0, 2))
    # The first bound is for a bias that does no harm, and the second for the median's own error.
    centred = abs(centre - 0.5) <= spread * (0.01 + 8 / np.sqrt(parts.size)) + 1e-7
    stretched = (parts.reshape(2, len(head), -1).min(axis=(0, 2)) == 0).all() and len(head) > 1
    if not stretched and (abs(centre - 0.5) < 0.05 if estimates else centred and np.std(each) < 0.02):
        return 0.5
    raise InputError(
        f"its values sit round {centre:.6g}, not round 0 or the benchmark's 0.5, as after min-max scaling; save the "
        "channels unscaled, or give the value that stands for zero as `offset`"
    )


def is_response(head: np.ndarray) -> bool:
    """Whether a DFT along either axis of (sample, row, column) matrices makes them much sparser."""
    head = _informative(head)
    return len(head) > 0 and any(
        np.median(_occupied(_profile(np.fft.fft(head, axis=axis), axis)) / _occupied(_profile(head, axis))) < 0.6
        for axis in (1, 2)
        if head.shape[axis] >= MIN_SIDE
    )


def check_angle_delay(head: np.ndarray) -> None:
    """Refuse (sample, row, column) matrices that are plainly not (sample, angle, delay)."""
    require(not is_response(head), f"it looks like a response or eigenvectors, not angle-delay channels; {CHOICES}")
    if _enough(head := _informative(head)):
        _check_samples_first(head)
        # The angle axis is a circle, and the delay axis is cut.
        swapped = _seam(head, 1) > 2.5 and _seam(head, 2) < 1.7
        require(not swapped, f"it looks like (sample, delay, angle), not (sample, angle, delay); {CHOICES}")


def check_response(head: np.ndarray) -> None:
    """Refuse (sample, row, column) matrices that are plainly not (sample, antenna, subcarrier)."""
    if _enough(head := _informative(head)):
        _check_samples_first(head)
        # Over many users, delays fill less of their axis than angles do.
        angles, delays = (_occupied(_profile(np.fft.fft(head, axis=axis), axis).mean(axis=0)) for axis in (1, 2))
        own = np.median(_occupied(_profile(head, 2)))
        require(own > min(0.3, delays), f"it looks like delay taps, not subcarriers; {CHOICES}")
        require(angles > delays / 3, f"it looks like (sample, subcarrier, tx), not (sample, tx, subcarrier); {CHOICES}")


def is_mirrored(head: np.ndarray) -> bool:
    """Whether (sample, angle, delay) channels came from a forward DFT over the antennas.

    From one of A bins to the next, a plane wave's side lobes turn by -pi / A, modulo pi, after an inverse DFT, and by
    +pi / A after a forward one.
    """
    head = _informative(head)
    turns = np.exp(2j * np.angle(steps := head[:, 1:] * head[:, :-1].conj()))[steps != 0]
    if len(head) < MIN_SAMPLES or head.shape[1] < 3 or not turns.size:
        return False
    # Noise has no side lobes, and so no common turn.
    return bool(abs(turns.mean()) > 0.3 and 0.15 < np.median(np.angle(turns)) / (2 * np.pi / head.shape[1]) < 2)


def _informative(head: np.ndarray) -> np.ndarray:
    varied = (head != head[:, :1, :1]).any(axis=(1, 2)) & np.isfinite(head).all(axis=(1, 2))
    return normalise(head[varied]).astype(np.complex64)


def _enough(head: np.ndarray) -> bool:
    return len(head) >= MIN_SAMPLES and min(head.shape[1:]) >= MIN_SIDE


def _profile(head: np.ndarray, axis: int) -> np.ndarray:
    """(sample, place): the share of each sample's energy at each place along an axis."""
    power = np.sum(np.abs(head) ** 2, axis=3 - axis)
    return power / power.sum(axis=1, keepdims=True)


def _occupied(profile: np.ndarray) -> np.ndarray:
    """The share of the places that hold the energy: 1 if it is even, and 1 / n if it is in one."""
    return 1 / (profile.shape[-1] * np.sum(profile**2, axis=-1))


def _seam(head: np.ndarray, axis: int) -> float:
    """The step in level from an axis's last place to its first, over the steps beside it. On a circle it is near 1."""
    before, seam, after = np.abs(np.diff(np.log(_profile(head, axis)[:, [-2, -1, 0, 1]] + 1e-12))).mean(axis=0)
    return 2 * seam / (before + after + 0.1 + 1 / len(head))


def _check_samples_first(head: np.ndarray) -> None:
    """Neighbours are alike along every axis of a channel, and unrelated along an axis of independent samples."""

    def likeness(axis: int) -> float:
        slices = np.moveaxis(head, axis, 0)
        slices = slices / (np.linalg.norm(slices, axis=(1, 2), keepdims=True) + 1e-30)
        # Each line across a slice may turn by a phase of its own, as each user's does along the antennas.
        return max(np.abs(np.sum(slices[1:] * slices[:-1].conj(), axis=across)).sum(axis=1).mean() for across in (1, 2))

    along = [likeness(axis) for axis in range(3)]
    require(along[0] < 0.5 or min(along[1:]) > 0.5 * along[0], f"its first axis does not look like samples; {CHOICES}")
