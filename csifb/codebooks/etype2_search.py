"""The encoder of enhanced Type II, which the standard leaves open. It seeks the highest SGCS in every layer.

SGCS is blind to each subband's phase and scale, so a report need not follow them. Many sets of beams and starting
phases are each fitted for a few rounds, and the best go on. Arrays are (report, candidate, layer, row, position): a
row is a beam of one polarisation, and a position is an interval's subband or, in a spectrum, a Doppler shift's tap.
"""

import math
from functools import cache
from typing import Any

import jax
import numpy as np

from csifb.codebooks.etype2_layout import Layout, harmonics, rotated_beams
from csifb.codebooks.etype2_report import AMPLITUDES, PHASES, REFERENCES, Report, coefficient
from csifb.codebooks.etype2_support import choose_support

BEAM_SETS, ANCHORS, RAMPS = 6, 2, 4
"""The sets of beams that are tried, and each one's starts of either kind."""
OPENING_ROUNDS, HEATS = 2, ((8, 4), (3, 6))
"""The rounds that every start gets; then, in turn, how many candidates go on, and for how many rounds."""
CONCENTRATION, STEP, MOMENTUM, ROUNDING_STAGES = 1.1, 1.2, 0.7, 6
STACKED_ROWS, TINY = 96, 1e-12


def search(targets: np.ndarray, layout: Layout) -> Report:
    """The reports nearest to complex64 (report, interval, layer, port, subband) unit vectors."""
    rotation, beams, rows = _beam_sets(targets, layout)
    fitted, score = _opening(rows, layout)
    reports = np.arange(len(rows))
    beam_set = np.broadcast_to(np.arange(score.shape[1]) // (ANCHORS + RAMPS), score.shape)
    for count, rounds in HEATS:
        beam_set, fitted = _best(score, count, (beam_set, fitted))
        aim, before = rows[reports[:, None], beam_set], fitted
        for _ in range(rounds):
            before, fitted = fitted, _sparse(_climb(aim, fitted + MOMENTUM * (fitted - before)), layout)
        score = _merit(aim, fitted).sum(axis=-1)
    score, fields = _quantise(aim, fitted, layout)
    beam_set, fields = jax.tree.map(lambda leaf: leaf[:, 0], _best(score, 1, (beam_set, fields)))
    return Report(rotation[reports, beam_set], beams[reports, beam_set], *fields)


def search_macs(layout: Layout) -> int:
    """The real multiply-accumulates in `search`'s matrix products for one report: to beams, and to taps and back."""
    basis, positions = rotated_beams(layout.array), layout.intervals * layout.subbands
    beam_sets = min(BEAM_SETS, len(basis) * min(2, layout.array.elements - layout.beams + 1))
    rounds = beam_sets * (ANCHORS + RAMPS) * OPENING_ROUNDS + sum(count * rounds for count, rounds in HEATS)
    transforms = 2 * rounds + HEATS[-1][0] * (1 + 2 * (ROUNDING_STAGES + 1))
    return 4 * 2 * layout.rank * positions * (basis.size + transforms * layout.beams * positions)


def _beam_sets(targets: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rotations and beams that hold most energy, and the targets in those beams."""
    basis, count, elements, size = rotated_beams(layout.array), layout.beams, layout.array.elements, len(targets)
    halves = targets.reshape(size, layout.intervals, layout.rank, 2, elements, -1)
    projected = basis.conj() @ halves.transpose(0, 4, 2, 3, 1, 5).reshape(size, 1, elements, -1)
    energy = np.vecdot(projected, projected).real
    # Each rotation offers its strongest beams, and the same with the next beam in place of the last.
    offers = [[*range(count - 1), last] for last in range(count - 1, min(count + 1, elements))]
    beams = np.sort(np.argsort(-energy, axis=-1)[..., offers], axis=-1)
    # The exponent favours energy in few beams, which matters most on a small panel, where every rotation holds it all.
    held = np.take_along_axis(energy[:, :, None] ** CONCENTRATION, beams, axis=-1).sum(axis=-1).reshape(size, -1)
    rotation = np.broadcast_to(np.arange(held.shape[1]) // len(offers), held.shape)
    rotation, beams = _best(held, BEAM_SETS, (rotation, beams.reshape(size, -1, count)))
    rows = projected[np.arange(size)[:, None, None], rotation[..., None], beams]
    rows = np.moveaxis(rows.reshape(*beams.shape, layout.rank, 2, -1), 2, 4)
    return rotation, beams, rows.reshape(*rotation.shape, layout.rank, 2 * count, -1)


def _opening(rows: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each layer fitted alone from every start. A set of beams' k-th candidate joins its layers' k-th best fits."""
    # A start makes one of the strongest rows real, or turns each subband to its neighbour and adds part of a tap.
    strongest = np.argsort(-np.vecdot(rows, rows).real, axis=-1)[..., :ANCHORS, None]
    anchored = _phase(np.take_along_axis(rows, strongest, axis=-2)).conj()
    smooth = np.cumprod(_phase(_inner(rows, np.roll(rows, 1, axis=-1))), axis=-1)
    ramps = np.exp(2j * np.pi * np.outer(np.arange(RAMPS) / RAMPS, np.arange(rows.shape[-1]) / layout.subbands))
    turns = np.concatenate([anchored, smooth * ramps.astype(np.complex64)], axis=-2)
    alone = layout._replace(rank=1, layer_coefficients=-(-layout.coefficients // layout.rank))
    rows = rows[..., None, None, :, :]
    fitted = _sparse(rows * turns[..., None, None, :], alone)
    for _ in range(OPENING_ROUNDS - 1):
        fitted = _sparse(rows * _phase(_inner(rows, fitted)), alone)
    score = _merit(rows, fitted)[..., 0]
    order = np.argsort(-score, axis=-1).mT
    report, beam_set, _, layer = np.ix_(*map(np.arange, order.shape))
    chosen = report, beam_set, layer, order
    fitted = fitted[chosen].reshape(len(rows), -1, layout.rank, *rows.shape[-2:])
    # At equal energy, the layers share out their coefficients as `_merit` would have it.
    fitted /= np.sqrt(_energy(fitted).mean(axis=-1, keepdims=True))
    return fitted, score[chosen].sum(axis=-1).reshape(len(rows), -1)


def _climb(rows: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """A step up the gradient of SGCS, which is conj(g) (x - g v) for the gain g that brings v nearest to x."""
    gain = _inner(fitted, rows) / _energy(fitted)
    weight = _power(gain)
    step = 2 * STEP / (weight.max(axis=-1, keepdims=True) + weight.mean(axis=-1, keepdims=True) + TINY)
    return fitted * (1 - step * weight) + rows * (step * gain.conj())


def _sparse(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """What is left of the rows when only the coefficients that a report may send are kept."""
    spectrum = _spectrum(rows, layout)
    return _rows(spectrum * choose_support(_power(spectrum), layout).kept, layout)


def _quantise(rows: np.ndarray, fitted: np.ndarray, layout: Layout) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Each candidate's score, and its `Report` fields from `window` on.

    The largest coefficients are rounded first, and the rest move to make up for them before their own turn.
    """
    spectrum = _spectrum(fitted, layout)
    support = choose_support(_power(spectrum), layout)
    values = np.take_along_axis(spectrum * support.kept, support.positions[..., None, :], axis=-1)
    row, strongest = np.arange(rows.shape[-2])[:, None], support.strongest[..., None, None]
    is_strongest = (row == strongest) & (np.arange(rows.shape[-1]) == 0)
    values = np.where(is_strongest, 1, values / (np.take_along_axis(values[..., :1], strongest, axis=-2) + TINY))
    other, power = row // layout.beams != strongest // layout.beams, _power(values)
    reference = _level(2 * np.log2((power * other).max(axis=(-2, -1), keepdims=True) + TINY), 1, REFERENCES)

    kept, fixed = power > 0, is_strongest
    ranked = np.sort(power.reshape(*power.shape[:-2], 1, -1), axis=-1)[..., ::-1]
    for share in np.linspace(0, 1, ROUNDING_STAGES + 2)[1:] ** 1.5:
        halves = np.log2(_power(values) + TINY) + (REFERENCES - 1 - reference) * other / 2
        amplitudes = _level(halves, 0, AMPLITUDES)
        phases = np.rint(np.angle(values) * (PHASES / 2 / np.pi)).astype(int) % PHASES
        bitmap = kept & (halves > -AMPLITUDES - 1)  # Under half the lowest level, zero is nearer.
        last = ((kept.sum(axis=(-2, -1), keepdims=True) - 1) * share).astype(int)
        fixed = fixed | (power >= np.take_along_axis(ranked, last, axis=-1))
        values = np.where(fixed, coefficient(reference, other, amplitudes, phases) * bitmap, values)
        fitted = _rows(values, layout)
        values = np.where(fixed, values, _spectrum(_climb(rows, fitted), layout) * kept)

    taps = np.argsort(~support.taps, axis=-1, kind="stable")[..., : layout.taps]
    sent = (support.shift[..., None] * np.arange(layout.shifts) * layout.subbands)[..., None] + taps[..., None, :]
    bitmap, amplitudes, phases = (
        np.take_along_axis(field[..., None, :, :], sent[..., None, :], axis=-1).reshape(*rows.shape[:2], *layout.shape)
        for field in (bitmap, amplitudes * bitmap, phases * bitmap)
    )
    fields = support.window, taps, support.shift, bitmap, support.strongest, reference[..., 0, 0], amplitudes, phases
    return _merit(rows, fitted).sum(axis=-1), fields


def _level(steps: np.ndarray, lowest: int, levels: int) -> np.ndarray:
    """The nearest index to this many steps from the highest."""
    return np.clip(np.rint(steps).astype(int) + levels - 1, lowest, levels - 1)


def _best(score: np.ndarray, count: int, candidates: Any) -> Any:
    """The `count` candidates of each report with the highest score. Of those that tie, the earlier."""
    chosen = np.arange(len(score))[:, None], np.argsort(-score.round(5), axis=1, kind="stable")[:, :count]
    return jax.tree.map(lambda leaf: leaf[chosen], candidates)


def _merit(rows: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The logarithm of each layer's SGCS. As with a rate, the sum of these gains little by giving up a layer."""
    return np.log((_power(_inner(fitted, rows)) / _energy(fitted)).mean(axis=(-2, -1)) + TINY)


def _spectrum(rows: np.ndarray, layout: Layout) -> np.ndarray:
    return _product(rows, _transform(layout).conj())


def _rows(spectrum: np.ndarray, layout: Layout) -> np.ndarray:
    return _product(spectrum, _transform(layout))


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    stacked = math.gcd(rows[0].size // len(matrix), STACKED_ROWS)
    return (rows.reshape(-1, stacked, len(matrix)) @ matrix).reshape(rows.shape)


@cache
def _transform(layout: Layout) -> np.ndarray:
    """The unitary inverse DFT over intervals and subbands. At these sizes a product is quicker than an FFT."""
    matrix = np.kron(harmonics(layout.intervals), harmonics(layout.subbands))
    return matrix / len(matrix) ** 0.5


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...rp->...p", left.conj() * right)[..., None, :]


def _energy(rows: np.ndarray) -> np.ndarray:
    return np.einsum("...rp->...p", _power(rows))[..., None, :] + TINY


def _power(values: np.ndarray) -> np.ndarray:
    return np.square(np.abs(values))


def _phase(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1, np.sign(values))
