"""Which coefficients of a spectrum an enhanced Type II report may send, and should."""

from functools import cache
from typing import NamedTuple

import numpy as np

from csifb.codebooks.etype2_layout import Layout


class Support(NamedTuple):
    """For (..., layer, row, position) spectra. Position N3 shift + tap."""

    kept: np.ndarray
    """The coefficients to send."""
    strongest: np.ndarray
    """(..., layer): the row of the largest."""
    positions: np.ndarray
    """(..., layer, position): where each shift and tap lies, when they are counted from those of the largest."""
    window: np.ndarray
    """(...,)"""
    taps: np.ndarray
    """(..., layer, tap): whether each is chosen, counted from that of the largest, as `shift` is."""
    shift: np.ndarray


def choose_support(power: np.ndarray, layout: Layout) -> Support:
    """The strongest Doppler shift and taps, and on those the strongest coefficients that the limits allow."""
    flat = power.reshape(*power.shape[:-2], -1)
    largest = flat.argmax(axis=-1)
    strongest, peak = np.divmod(largest, power.shape[-1])
    forward, backward = (table[peak] for table in _moves(layout))
    # One large coefficient is worth more than many small ones of the same energy, since few are sent.
    worth = np.take_along_axis(np.einsum("...rp,...rp->...p", power, np.sqrt(power)), forward, axis=-1)
    worth = worth.reshape(*peak.shape, layout.intervals, layout.subbands)
    shift, shifts = np.ones_like(peak), np.ones(1, bool)
    if layout.intervals > 1:
        shift = 1 + worth[..., 1:, :].sum(axis=-1).argmax(axis=-1)
        shifts = (np.arange(layout.intervals) == shift[..., None]) | (np.arange(layout.intervals) == 0)
    window, taps = _choose_taps((worth * shifts[..., None]).sum(axis=-2), layout)
    allowed = np.take_along_axis((shifts[..., None] & taps[..., None, :]).reshape(forward.shape), backward, axis=-1)

    offered = np.where(allowed[..., None, :], power, -1).reshape(flat.shape)
    np.put_along_axis(offered, largest[..., None], np.inf, axis=-1)
    kept = _largest(offered, layout.layer_coefficients) & (offered > 0)
    if layout.rank > 2:
        kept &= _largest((offered * kept).reshape(*peak.shape[:-1], -1), layout.coefficients).reshape(flat.shape)
    return Support(kept.reshape(power.shape), strongest, forward, window, taps, shift)


def _choose_taps(worth: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    window = np.zeros(worth.shape[:-2], int)
    if layout.windowed:
        span = 2 * layout.taps
        inside = (np.arange(layout.subbands) + np.arange(span)[:, None]) % layout.subbands < span
        held = np.sort(worth[..., None, :] * inside, axis=-1)[..., -layout.taps :].sum(axis=(-3, -1))
        window = -held.argmax(axis=-1)
        worth = np.where(inside[-window][..., None, :], worth, -1)
    worth[..., 0] = np.inf
    return window, _largest(worth, layout.taps)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` of the last axis's float32 values, of which only the non-negative ones are in order.

    Such floats sort as their bits do. The index in the lowest bits breaks ties, with no need of a slow `argsort`.
    """
    size = values.shape[-1]
    keys = values.view(np.int32) & -(1 << size.bit_length()) | np.arange(size, dtype=np.int32)
    return keys >= np.sort(keys, axis=-1)[..., -min(count, size), None]


@cache
def _moves(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """(origin, position): the cyclic sum of the two, and their difference."""
    shift, tap = np.divmod(np.arange(layout.intervals * layout.subbands), layout.subbands)
    forward = (shift + shift[:, None]) % layout.intervals * layout.subbands + (tap + tap[:, None]) % layout.subbands
    return forward, forward.argsort(axis=1)
