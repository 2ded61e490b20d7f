"""Convolution in the frequency domain, where a kernel of any size is one matrix a frequency."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jax import Array

from chanlab_common.convolution.products import apart, at_each_point, product

PHASES = 2 * np.pi / 3 * np.arange(3)
"""A complex product becomes three real ones, of projections on axes 120 degrees apart."""


class Transform(NamedTuple):
    """A real 2-D DFT in two steps: rows to pairs of waves, and then each pair's columns to its products."""

    down: np.ndarray
    """(pair * 2, height)"""
    across: np.ndarray
    """(pair, product, 2 * width)"""


def spectral(maps: Array, kernel: Array) -> Array:
    """The unpadded correlation of (channel, height, width, sample) maps with a (height, width, in, out) kernel."""
    signal, taps, back = _real_dft(*maps.shape[1:3], *kernel.shape[:2])
    (inputs, outputs), samples, pairs = kernel.shape[2:], maps.shape[-1], len(signal.across)
    waves = product(signal.down, apart(lambda: maps.transpose(1, 2, 0, 3)).reshape(maps.shape[1], -1))
    spectrum = product(signal.across, waves.reshape(pairs, -1, inputs * samples)).reshape(-1, inputs, samples)
    waves = product(back.across.mT, at_each_point(taps, kernel, spectrum).reshape(pairs, -1, outputs * samples))
    rows = product(back.down.T, waves.reshape(2 * pairs, -1))
    return rows.reshape(len(rows), -1, outputs, samples).transpose(2, 0, 1, 3)


@cache
def _real_dft(height: int, width: int, tall: int, wide: int) -> tuple[Transform, np.ndarray, Transform]:
    """B, G and A for which A^T (G k * B x) is the correlation of (height, width) x with (tall, wide) k."""
    pairs, rows, columns = (height + 1) // 2, np.arange(height), np.arange(width)
    # A pair is the cosine and the sine of one frequency. The first holds the two frequencies that have no sine.
    turns = 2 * np.pi / height * np.outer(np.arange(pairs), rows)
    down = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    down[0, 1] = (-1) ** rows * (height % 2 == 0)

    signal, taps, weight = np.zeros((3, pairs, 3 * width, height, width))
    used = np.zeros(pairs, int)
    for vertical, horizontal in np.ndindex(height // 2 + 1, width):
        no_sine = 2 * vertical % height == 0
        if no_sine and 2 * horizontal > width:  # the mirror image of another
            continue
        pair, is_real = 0 if no_sine else vertical, no_sine and 2 * horizontal % width == 0
        angle = 2 * np.pi * (vertical * rows[:, None] / height + horizontal * columns / width)
        for phase in PHASES[: 1 if is_real else 3]:
            at = pair, used[pair]
            signal[at], taps[at], weight[at] = np.cos(angle + phase), np.cos(angle - phase), 1 if is_real else 8 / 3
            used[pair] += 1

    def in_steps(waves: np.ndarray, kept_rows: int, kept_columns: int) -> Transform:
        across = np.einsum("phj,pkhw->pkjw", np.linalg.pinv(down), waves[..., :kept_columns])
        return Transform(
            down.reshape(-1, height)[:, :kept_rows].astype(np.float32),
            across.reshape(pairs, 3 * width, -1).astype(np.float32),
        )

    back = in_steps(taps * weight / (height * width), height - tall + 1, width - wide + 1)
    return in_steps(signal, height, width), taps[..., :tall, :wide].reshape(-1, tall * wide).astype(np.float32), back
