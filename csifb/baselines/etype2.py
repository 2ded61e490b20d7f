"""The enhanced Type II codebook of 3GPP Release 16 (TS 38.214, 5.2.2.2.5), rank 1: W = W1 W2 Wf^H.

The standard's arrays are dual-polarised. Ours is one line of antennas, so its halves stand for the two
polarisations of an (N1, N2) = (antennas / 2, 1) panel. There are 13 subbands, with one precoder each.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from chanlab_common.batches import Progress, map_blocks, no_progress
from chanlab_common.errors import require
from csifb.baselines.etype2_report import COMBINATIONS, OVERSAMPLING, Layout, Report, read_report, write_report
from csifb.baselines.line_precoding import SUBBANDS, Precoders, dominant_precoders, full_band, sgcs, unit_precoders
from csifb.codec import Codec
from csifb.domains import normalise

PHASE_ROUNDS = 4


class _Choice(NamedTuple):
    taps: np.ndarray
    coefficients: np.ndarray


def layout_of(combination: int, antennas: int) -> Layout:
    """The sizes of one of the standard's eight parameter combinations."""
    require(combination in COMBINATIONS, f"the parameter combination must be from 1 to 8, not {combination}")
    beams, tap_share, coefficient_share = COMBINATIONS[combination]
    fits = antennas % 2 == 0 and antennas >= 2 * beams
    require(fits, f"combination {combination} needs an even number of antennas, {2 * beams} or more, not {antennas}")
    taps = math.ceil(tap_share * SUBBANDS)
    return Layout(antennas // 2, SUBBANDS, beams, taps, math.ceil(coefficient_share * 2 * beams * taps))


def etype2_codec(combination: int, antennas: int = 32, progress: Progress = no_progress) -> Codec:
    """Reports as (sample, bit) arrays, padded with zeros to the longest. They decode to `Precoders`."""
    layout = layout_of(combination, antennas)

    def encode(channels: np.ndarray) -> np.ndarray:
        require(channels.shape[1] == antennas, f"expected {antennas} antennas, not shape {channels.shape}")
        targets = dominant_precoders(full_band(np.asarray(normalise(channels))))
        return np.array([write_report(search(target, layout), layout) for target in targets.vectors])

    def decode(rows: np.ndarray) -> Precoders:
        return Precoders(np.array([precoder(read_report(row, layout), layout).vectors for row in rows], np.complex64))

    return Codec(*(partial(map_blocks, function, size=64, progress=progress) for function in (encode, decode)))


def precoder(report: Report, layout: Layout) -> Precoders:
    """The (antenna, subband) precoder that a report stands for."""
    beams = _beams(layout, report.rotation)[:, report.beams]
    reference = np.where(np.arange(2) == report.strongest // layout.beams, 1, 2 ** ((report.reference - 15) / 4))
    coefficients = report.bitmap * 2 ** ((report.amplitudes - 7) / 2) * np.exp(2j * np.pi * report.phases / 16)
    by_polarisation = coefficients.reshape(2, layout.beams, -1) * reference[:, None, None]
    return unit_precoders((beams @ by_polarisation @ _delays(layout)[report.taps]).reshape(-1, layout.subbands))


def search(target: np.ndarray, layout: Layout) -> Report:
    """The report nearest to unit (antenna, subband) vectors: of the four rotations, the one with the best SGCS."""
    reports = [_for_rotation(target, layout, rotation) for rotation in range(OVERSAMPLING)]
    return max(reports, key=lambda report: float(sgcs(Precoders(target), precoder(report, layout))))


def _for_rotation(target: np.ndarray, layout: Layout, rotation: int) -> Report:
    projected = _beams(layout, rotation).conj().T @ target.reshape(2, layout.panel, -1)
    beams = np.sort(np.argsort(-np.sum(np.abs(projected) ** 2, axis=(0, 2)))[: layout.beams])
    rows = projected[:, beams].reshape(2 * layout.beams, -1)
    # Each subband's phase is free. Make the strongest beam real, then follow what the kept terms can express.
    turn = rows[np.argmax(np.sum(np.abs(rows) ** 2, axis=1))]
    for _ in range(PHASE_ROUNDS):
        taps, coefficients = _strongest_terms(rows * np.exp(-1j * np.angle(turn)), layout)
        turn = np.sum(rows * (coefficients @ _delays(layout)[taps]).conj(), axis=0)

    strongest = int(np.argmax(np.abs(coefficients[:, 0])))
    relative = coefficients / coefficients[strongest, 0] if coefficients.any() else coefficients
    is_other = np.arange(2 * layout.beams) // layout.beams != strongest // layout.beams
    reference = int(_nearest_level(np.abs(relative[is_other]).max(), 4, 1, 15))
    sizes = np.abs(relative) / np.where(is_other, 2 ** ((reference - 15) / 4), 1)[:, None]
    sizes[strongest, 0] = 1
    bitmap = sizes > 2**-3.5 / 2
    phases = np.round(np.angle(relative) * 8 / np.pi).astype(int) % 16
    amplitudes = _nearest_level(sizes, 2, 0, 7)
    return Report(rotation, beams, taps, bitmap, strongest, reference, amplitudes * bitmap, phases * bitmap)


def _strongest_terms(rows: np.ndarray, layout: Layout) -> _Choice:
    """The taps, counted from the largest term's, and the (row, tap) coefficients with all but the largest zeroed."""
    spectrum = np.fft.fft(rows, axis=1)
    spectrum = np.roll(spectrum, -np.argmax(np.abs(spectrum).max(axis=0)), axis=1)
    others = 1 + np.argsort(-np.sum(np.abs(spectrum[:, 1:]) ** 2, axis=0))[: layout.taps - 1]
    taps = np.sort([0, *others])
    coefficients = spectrum[:, taps].copy()
    coefficients.flat[np.argsort(-np.abs(coefficients), axis=None)[layout.most_coefficients :]] = 0
    return _Choice(taps, coefficients)


def _nearest_level(size: np.ndarray, per_octave: int, lowest: int, highest: int) -> np.ndarray:
    """The k for which 2^((k - highest) / per_octave) is nearest."""
    levels = 2.0 ** ((np.arange(lowest, highest + 1) - highest) / per_octave)
    return lowest + np.argmin(np.abs(np.asarray(size)[..., None] - levels), axis=-1)


def _beams(layout: Layout, rotation: int) -> np.ndarray:
    """(antenna, beam): the orthogonal DFT beams of one rotation."""
    index = np.arange(layout.panel)
    return np.exp(2j * np.pi * np.outer(index, index + rotation / OVERSAMPLING) / layout.panel)


def _delays(layout: Layout) -> np.ndarray:
    """Wf^H for every tap: (tap, subband)."""
    index = np.arange(layout.subbands)
    return np.exp(2j * np.pi * np.outer(index, index) / layout.subbands)
