import json
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chanlab_common.errors import InputError
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.codebooks.etype2 import doppler_codec, etype2_codec
from csifb.codebooks.etype2_layout import layout_of
from csifb.codebooks.etype2_report import coefficients_in, payload_bits, read_reports, used_bits, write_reports
from csifb.codebooks.fields import subset_at, subset_index
from csifb.codebooks.panels import STANDARD, Array
from csifb.codebooks.type1 import type1_codec, type1_precoders
from csifb.precoding import precoders_of, sgcs

GRID = Grid(Panel(8, 2, 2), 4, 52, 13)
INDEPENDENT = {
    1: dict(enumerate([0.785, 0.834, 0.845, 0.878, 0.884, 0.920, 0.890, 0.894], 1)),
    2: dict(enumerate([0.716, 0.772, 0.7895, 0.8315, 0.842, 0.885, 0.8515, 0.8585], 1)),
    4: {1: (0.606, 0.327), 3: (0.684, 0.451), 4: (0.749, 0.517), 6: (0.803, 0.619)},
}
"""SGCS of another implementation on the reference channels: the mean over layers, or the first and the fourth."""


def grid_of(columns, rows, subbands=13):
    return Grid(Panel(columns, rows, 2), 4, subbands, subbands)


def gaussian(random, *shape):
    return random.normal(size=shape) + 1j * random.normal(size=shape)


def lg(values):
    return int(np.ceil(np.log2(values)))


def bits_of(*fields):
    return np.array([int(bit) for value, width in fields if width for bit in format(value, f"0{width}b")], np.uint8)


@pytest.fixture(scope="module")
def uma(reference):
    return precoders_of(Channels(np.load(reference / "csi" / "reference_uma.npz")["response"], GRID), 4)


def test_payloads_are_the_sums_of_the_standards_widths():
    payloads = {
        1: [62, 91, 111, 168, 225, 279, 243, 328],
        2: [113, 169, 207, 319, 431, 539, 467, 635],
        3: [100, 156, 187, 299, 471, 527],
        4: [111, 167, 207, 319, 511, 567],
    }
    for rank, expected in payloads.items():
        assert [payload_bits(layout_of(GRID, number + 1, rank)) for number in range(len(expected))] == expected
    assert [etype2_codec(GRID, number).bits for number in range(1, 9)] == [64, 94, 114, 172, 230, 284, 248, 334]
    assert etype2_codec(Grid.angle_delay(), 4).bits == 170
    # With R = 2, M is 4 as on 13 subbands, and a window of 8 taps costs 3 + 6 bits in place of 8.
    assert payload_bits(layout_of(grid_of(8, 2, 26), 4, 1, 2)) == 168 + 1
    # Doppler: i11, i12, i16, i1,10, a bitmap of 2 L M Q, i18, i23, and 16 coefficients.
    assert payload_bits(layout_of(GRID, 3, intervals=4)) == 4 + 11 + 8 + 2 + 64 + 4 + 4 + 7 * 15


def test_published_combinatorial_indices():
    assert subset_index(np.array([1, 2, 3, 5]), 18) == 2378 and subset_index(np.array([6, 8, 9, 10]), 12) == 8


@given(st.sets(st.integers(0, 35), min_size=1, max_size=18))
def test_subsets_come_back(chosen):
    assert subset_at(subset_index(np.array([sorted(chosen)]), 36), len(chosen), 36).tolist() == [sorted(chosen)]


def test_the_decoder_reproduces_an_independent_implementation(reference):
    for case in json.loads((reference / "csi" / "etype2_vectors.json").read_text()):
        bitmap, amplitudes, phases = (np.array(case[name]).mT for name in ("bitmap", "differential_amplitude", "phase"))
        (rank, rows, taps), count, subbands = bitmap.shape, bitmap.sum(), case["N3"]
        grid = grid_of(case["N1"], case["N2"], subbands)
        layout, codec = layout_of(grid, case["combination"], rank), etype2_codec(grid, case["combination"], rank)
        strongest = case["i18"] if rank > 1 else np.flatnonzero(bitmap[0, :, 0])[case["i18"]]
        sent = bitmap.astype(bool)
        sent[np.arange(rank), strongest, 0] = False
        windowed, references = subbands > 19, case["reference_amplitude"]
        bits = bits_of(
            (count - 1, lg(min(rank, 2) * layout.layer_coefficients)),
            (case["q1"] * case["O2"] + case["q2"], lg(case["O1"] * case["O2"])),
            (case["i12"], lg(comb(case["N1"] * case["N2"], rows // 2))),
            (case["i15"], windowed * lg(2 * taps)),
            *((index, lg(comb((2 * taps if windowed else subbands) - 1, taps - 1))) for index in case["i16"]),
            *((bit, 1) for bit in bitmap.flat),
            *((index, lg(rows if rank > 1 else count)) for index in case["i18"]),
            *((pair[int(row < rows // 2)], 4) for pair, row in zip(references, strongest, strict=True)),
            *((pair, 7) for pair in 16 * amplitudes[sent] + phases[sent]),
        )
        report = np.pad(bits, (0, codec.bits - len(bits)))
        expected = np.array(case["real"]) + 1j * np.array(case["imag"])
        np.testing.assert_allclose(codec.decode(report).values, expected, atol=1e-5)
        assert payload_bits(layout, count) == case["pmi_bits"] and used_bits(report, layout) == len(bits)
        assert sgcs(expected, codec.decode(codec.encode(Precoders(expected, grid)))).mean() > 0.96


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_the_encoder_beats_an_independent_one(uma, rank):
    for combination, independent in INDEPENDENT[rank].items():
        codec = etype2_codec(GRID, combination, rank)
        layers = sgcs(precoders_of(uma, rank), codec.decode(codec.encode(uma))).mean(axis=(0, 1))
        assert (layers[[0, 3]] >= independent).all() if rank == 4 else layers.mean() >= independent + 0.005


@given(
    st.sampled_from(STANDARD),
    st.integers(3, 36),
    st.integers(1, 9),
    st.integers(1, 4),
    st.integers(1, 2),
    st.sampled_from([1, 1, 1, 2, 4, 8]),
)
def test_every_configuration_writes_valid_reports_or_is_refused(array, subbands, combination, rank, ratio, intervals):
    grid, random = grid_of(*array, subbands), np.random.default_rng(subbands)
    try:
        layout = layout_of(grid, combination, rank, ratio, intervals)
    except InputError as error:
        assert "`combination`" in str(error)
        return
    targets = gaussian(random, 3, intervals, rank, grid.panel.ports, subbands)
    targets[1], targets[2] = 0, np.arange(grid.panel.ports)[:, None] < grid.panel.ports // 2  # Zero, and one beam.
    if intervals == 1:
        codec = etype2_codec(grid, combination, rank, precoders_per_subband=ratio)
    else:
        codec = doppler_codec(grid, combination, rank, intervals=intervals, precoders_per_subband=ratio)
    reports = codec.encode(Precoders(targets, grid))
    decoded, rows = codec.decode(reports).values, reports.reshape(3, -1)
    assert decoded.shape == targets.shape and np.allclose(np.linalg.norm(decoded, axis=-2), 1)
    assert sgcs(targets[2], decoded[2]).min() > 0.9999
    assert np.array_equal(write_reports(read_reports(rows, layout), layout), rows)
    assert coefficients_in(rows, layout).max() <= 2 * layout.layer_coefficients
    assert not any(row[used:].any() for row, used in zip(rows, used_bits(rows, layout), strict=True))


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        (grid_of(2, 1), {"combination": 3}, "at 4 ports"),
        (grid_of(6, 2), {"combination": 7}, "needs 32"),
        (Grid.angle_delay(16), {"combination": 8}, "needs 32"),
        (GRID, {"combination": 8, "rank": 3}, "ranks 1 and 2"),
        (GRID, {"combination": 7, "precoders_per_subband": 2}, "precoders_per_subband"),
        (GRID, {"combination": 9}, "1 to 8"),
        (GRID, {"rank": 5}, "1 to 4"),
        (grid_of(8, 2, 2), {}, "3 to 36"),
        (grid_of(8, 2, 37), {}, "3 to 36"),
        (grid_of(8, 2, 3), {"combination": 1, "rank": 3}, "too few coefficients"),
        (grid_of(2, 8), {}, "no codebook"),
        (Grid(Panel(8, 2, 1)), {}, "no codebook"),
        (Grid.angle_delay(31), {}, "even number"),
    ],
)
def test_barred_configurations_are_refused(grid, options, cause):
    with pytest.raises(InputError, match=cause):
        etype2_codec(grid, **options)


def test_damaged_reports_parse_to_themselves_or_are_refused(random):
    outcomes = set()
    for grid, rank in ((GRID, 1), (grid_of(3, 2, 21), 3)):
        codec, layout = etype2_codec(grid, 6, rank), layout_of(grid, 6, rank)
        report = codec.encode(Precoders(gaussian(random, 1, rank, grid.panel.ports, grid.subbands), grid))
        for place in [*range(70), *random.integers(codec.bits, size=30)]:
            damaged = report ^ (np.arange(codec.bits) == place)
            try:
                again = write_reports(read_reports(damaged, layout), layout)
            except InputError as error:
                outcomes.add(str(error)[:21])
            else:
                outcomes.add(np.array_equal(again, damaged))
    assert outcomes == {True, "a report is not valid"}


def test_any_leading_axes_scale_and_domain_give_the_same_reports(random, indoor):
    codec, response = etype2_codec(GRID, 1), gaussian(random, 2, 3, *GRID.shape).astype(np.complex64)
    reports = codec.encode(Channels(response, GRID))
    assert reports.shape == (2, 3, 64) and codec.decode(reports).shape == (2, 3, 1, 32, 13)
    assert np.array_equal(codec.encode(Channels(response[1, 2] * 2.0**-60, GRID)), reports[1, 2])
    for wrong, cause in ((np.nan * response, "NaN"), (response[..., :5], "expected"), (indoor[:4], "expected")):
        with pytest.raises(InputError, match=cause):
            codec.encode(wrong)
    with pytest.raises(InputError, match="this codec is for"):
        codec.encode(Channels(response, Grid(Panel(4, 4, 2), 4, 52)))
    for wrong, cause in ((reports[..., 1:], "64 bits"), (2 * reports, "zeros and ones")):
        with pytest.raises(InputError, match=cause):
            codec.decode(wrong)


def test_a_line_is_a_panel_of_its_halves(indoor):
    channels = Channels(indoor[:16], Grid.angle_delay())
    truth, codec = precoders_of(channels), etype2_codec(channels.grid, 4)
    reports = codec.encode(indoor[:16])
    assert np.array_equal(codec.decode(reports), etype2_codec(grid_of(16, 1), 4).decode(reports))
    assert sgcs(truth, codec.decode(reports)).mean() > 0.85


def test_doppler_reports_follow_two_paths_that_turn_apart():
    interval, port, subband = np.ogrid[:4, :16, :13]
    beams = [np.exp(2j * np.pi * (port // 2 * beam / 8 + subband * tap / 13)) for beam, tap in ((1, 0), (3, 2))]
    half = beams[0] + 0.5 * beams[1] * np.exp(2j * np.pi * interval * 3 / 4)
    targets = np.concatenate([half, 1j * half], axis=1)[:, None] * np.exp(1j * (interval * subband) ** 2)[:, None]
    codec = doppler_codec(GRID, 2)
    report = codec.encode(Precoders(targets, GRID))
    assert report.shape == (codec.bits,) and sgcs(targets, codec.decode(report)).min() > 0.999


def test_type1_entries_follow_the_standards_formulas():
    def beam(across, down, columns=8, turns=32):
        return np.kron(np.exp(2j * np.pi * across * np.arange(columns) / turns), [1, np.exp(2j * np.pi * down / 8)])

    v, w, short, theta = beam(5, 3), beam(13, 3), beam(10, 3, 4), np.exp(3j * np.pi / 4)
    small, beside = beam(5, 3, 3, 12), beam(9, 7, 3, 12)
    signs = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) * [1, theta, 1j, 1j * theta]
    expected = {
        (8, 1, (5, 3, 0, 3)): [np.r_[v, -1j * v]],
        (8, 2, (5, 3, 3, 1)): [np.r_[v, 1j * v], np.r_[w, -1j * w]],
        (8, 4, (5, 3, 3, 1)): np.kron(signs, short),
        (3, 3, (5, 3, 2, 1)): [np.r_[small, 1j * small], np.r_[beside, 1j * beside], np.r_[small, -1j * small]],
    }
    for (columns, rank, index), layers in expected.items():
        np.testing.assert_allclose(type1_precoders(Array(columns, 2), rank)[index] * (4 * columns) ** 0.5, layers, 1e-5)
    assert [type1_codec(GRID, rank).bits for rank in (1, 2, 3, 4)] == [8 + 26, 10 + 13, 9 + 13, 9 + 13]


@given(st.sampled_from(STANDARD), st.integers(1, 4), st.integers(1, 19))
def test_type1_finds_its_own_orthonormal_entries(array, rank, subbands):
    table, random = type1_precoders(Array(*array), rank), np.random.default_rng(subbands)
    assert np.allclose(table.conj() @ table.mT, np.eye(rank), atol=1e-5)
    wideband = table[tuple(random.integers(table.shape[:3]))]
    targets, grid = np.moveaxis(random.choice(wideband, subbands), 0, -1), grid_of(*array, subbands)
    codec = type1_codec(grid, rank)
    assert sgcs(targets, codec.decode(codec.encode(Precoders(1j * targets, grid)))).min() > 0.9999
