"""An enhanced Type II report: its fields, their bits, and the precoders that they stand for.

The widths are those of TS 38.212, Tables 6.3.2.1.2-1A and 1C. The order is ours: K - 1, i11, i12, i15, then for all
layers i16, i1,10, i17, i18 and i23 in turn, then i24 and i25 in pairs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csifb.codebooks.etype2_layout import Layout, harmonics, rotated_beams
from csifb.codebooks.fields import FieldReader, check_valid, subset_at, subset_index, width, write_fields
from csifb.precoding import unit_vectors

REFERENCES, AMPLITUDES, PHASES = 16, 8, 16
"""The values of each field. Amplitudes fall from 1, in steps of 1.5 dB for a reference and 3 dB for a coefficient."""


class Report(NamedTuple):
    """A batch of reports. Each field has the batch as its first axis."""

    rotation: np.ndarray
    """i11, as O2 q1 + q2."""
    beams: np.ndarray
    """(L,), rising."""
    window: np.ndarray
    """M_initial, from 1 - 2 M to 0; unused up to 19 subbands."""
    taps: np.ndarray
    """(layer, M), rising from 0."""
    shift: np.ndarray
    """(layer,): the second Doppler shift, from 1; unused with one interval."""
    bitmap: np.ndarray
    """Of `Layout.shape`, as are `amplitudes` and `phases`."""
    strongest: np.ndarray
    """(layer,): the row whose coefficient at tap 0 is 1."""
    reference: np.ndarray
    """(layer,): the amplitude index of the polarisation without the strongest coefficient."""
    amplitudes: np.ndarray
    phases: np.ndarray


class _Ranges(NamedTuple):
    """How many values each field of a fixed width can take."""

    total: int
    rotation: int
    beams: int
    window: int
    taps: int
    shift: int


def precoders(report: Report, layout: Layout) -> np.ndarray:
    """W = W1 W2 Wf^H in unit columns, as (report, interval, layer, port, subband). See TS 38.214, Table 5.2.2.2.5-5."""
    polarisation = np.arange(layout.shape[1]) // layout.beams % 2
    other = polarisation != polarisation[report.strongest][..., None]
    values = coefficient(report.reference[..., None, None], other[..., None], report.amplitudes, report.phases)
    by_subband = values * report.bitmap @ harmonics(layout.subbands)[report.taps]
    shifts = report.shift[..., None] * np.arange(layout.shifts) % layout.intervals
    by_shift = by_subband.reshape(*shifts.shape, 2, layout.beams, -1)
    weights = np.einsum("nlqi,nlqpbt->nilpbt", harmonics(layout.intervals)[shifts], by_shift)
    beams = rotated_beams(layout.array)[report.rotation[:, None], report.beams]
    vectors = beams.mT[:, None, None, None] @ weights
    return unit_vectors(vectors.reshape(*vectors.shape[:3], -1, layout.subbands))


def coefficient(reference: np.ndarray, other: np.ndarray, amplitude: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """The value of these indices. The reference amplitude counts only in the `other` polarisation."""
    quarter_octaves = (REFERENCES - 1 - reference) * other + 2 * (AMPLITUDES - 1 - amplitude)
    return np.exp2(quarter_octaves / -4, dtype=np.float32) * harmonics(PHASES)[1][phase]


def payload_bits(layout: Layout, coefficients: ArrayLike | None = None) -> np.ndarray:
    """The standard's PMI bits for a report of this many coefficients, or by default of the most."""
    count, ranges = np.asarray(layout.coefficients if coefficients is None else coefficients), _ranges(layout)
    shared = width([ranges.rotation, ranges.beams, ranges.window]).sum() + math.prod(layout.shape)
    layer = width([ranges.taps, ranges.shift, REFERENCES]).sum() + width(_strongest_range(layout, count))
    return shared + layout.rank * layer + width(AMPLITUDES * PHASES) * (count - layout.rank)


def report_bits(layout: Layout, coefficients: ArrayLike | None = None) -> np.ndarray:
    """`payload_bits`, with the count of coefficients from CSI part 1, which the decoder needs."""
    return payload_bits(layout, coefficients) + width(_ranges(layout).total)


def coefficients_in(reports: np.ndarray, layout: Layout) -> np.ndarray:
    """How many coefficients each of these (..., bit) reports holds."""
    rows = np.reshape(reports, (-1, np.shape(reports)[-1]))
    return 1 + FieldReader(rows).read(_ranges(layout).total).reshape(np.shape(reports)[:-1])


def used_bits(reports: np.ndarray, layout: Layout) -> np.ndarray:
    """The length of each of these (..., bit) reports, without its padding."""
    return report_bits(layout, coefficients_in(reports, layout))


def write_reports(report: Report, layout: Layout) -> np.ndarray:
    """(report, bit) zeros and ones, padded with zeros to the longest."""
    count, ranges, span = report.bitmap.sum(axis=(1, 2, 3)), _ranges(layout), _tap_span(layout)
    taps, strongest = report.taps[..., 1:], report.strongest
    if layout.windowed:
        taps = taps - (taps >= report.window[:, None, None] + span) * (layout.subbands - span)
    if layout.rank == 1:
        strongest = np.take_along_axis(report.bitmap[..., 0].cumsum(axis=-1), strongest[..., None], -1)[..., 0] - 1
    fields: list[tuple[np.ndarray, ArrayLike]] = [
        (count - 1, ranges.total),
        (report.rotation, ranges.rotation),
        (subset_index(report.beams, layout.array.elements), ranges.beams),
        (report.window % span, ranges.window),
        (subset_index(taps, span), ranges.taps),
        (report.shift - 1, ranges.shift),
        (report.bitmap, 2),
        (strongest, _strongest_range(layout, count[:, None])),
        (report.reference, REFERENCES),
        (report.amplitudes * PHASES + report.phases, _pair_range(report.bitmap, report.strongest)),
    ]
    return write_fields([(numbers, width(values)) for numbers, values in fields], int(report_bits(layout)))


def read_reports(rows: np.ndarray, layout: Layout) -> Report:
    """The inverse of `write_reports`. Bits that no encoder may write are refused."""
    read, ranges, span, rank = FieldReader(rows).read, _ranges(layout), _tap_span(layout), layout.rank
    count, rotation = 1 + read(ranges.total), read(ranges.rotation)
    beams = subset_at(read(ranges.beams), layout.beams, layout.array.elements)
    window = -(-read(ranges.window) % span)
    taps = subset_at(read(ranges.taps, rank), layout.taps - 1, span)
    taps = np.insert(taps + (taps >= window[:, None, None] + span) * (layout.subbands - span), 0, 0, axis=-1)
    check_valid(np.diff(taps, append=layout.subbands) > 0)
    shift, bitmap = 1 + read(ranges.shift, rank), read(2, *layout.shape).astype(bool)
    counts = bitmap.sum(axis=(2, 3))
    check_valid((counts.sum(axis=1) == count) & (counts.max(axis=1) <= layout.layer_coefficients))
    strongest = read(_strongest_range(layout, count[:, None]), rank)
    places = bitmap[..., 0].cumsum(axis=-1) - 1 if rank == 1 else np.arange(layout.shape[1])
    is_strongest = bitmap[..., 0] & (places == strongest[..., None])
    strongest, reference = is_strongest.argmax(axis=-1), read(REFERENCES, rank)
    check_valid(is_strongest.any(axis=-1) & (reference > 0))
    amplitudes, phases = np.divmod(read(_pair_range(bitmap, strongest), *layout.shape), PHASES)
    amplitudes[..., 0][is_strongest] = AMPLITUDES - 1
    return Report(rotation, beams, window, taps, shift, bitmap, strongest, reference, amplitudes, phases)


def _ranges(layout: Layout) -> _Ranges:
    return _Ranges(
        total=min(layout.rank, 2) * layout.layer_coefficients,
        rotation=math.prod(layout.array.oversampling),
        beams=math.comb(layout.array.elements, layout.beams),
        window=_tap_span(layout) if layout.windowed else 1,
        taps=math.comb(_tap_span(layout) - 1, layout.taps - 1),
        shift=max(layout.intervals - 1, 1),
    )


def _tap_span(layout: Layout) -> int:
    return 2 * layout.taps if layout.windowed else layout.subbands


def _strongest_range(layout: Layout, count: np.ndarray) -> np.ndarray:
    return count if layout.rank == 1 else np.full_like(count, layout.shape[1])


def _pair_range(bitmap: np.ndarray, strongest: np.ndarray) -> np.ndarray:
    """A coefficient that is zero or the strongest has one value, and so takes no bits."""
    sent = bitmap.copy()
    np.put_along_axis(sent[..., 0], strongest[..., None], False, axis=-1)
    return np.where(sent, AMPLITUDES * PHASES, 1)
