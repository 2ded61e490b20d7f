import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chanlab_common.errors import InputError
from csifb.baselines.etype2 import etype2_codec, layout_of, precoder, search
from csifb.baselines.etype2_report import Report, read_report, subset_at, subset_index, used_bits, write_report
from csifb.baselines.line_precoding import Precoders, dominant_precoders, full_band, sgcs, subband_of
from csifb.domains import to_angle_delay
from csifb.evaluation import evaluate, score


def test_payloads_are_the_sums_of_the_standards_widths():
    # A (16, 1) panel needs two bits fewer than an (8, 2) one, whose totals these are.
    assert [layout_of(number, 32).bits + 2 for number in range(1, 9)] == [64, 94, 114, 172, 230, 284, 248, 334]


def test_published_combinatorial_indices():
    assert subset_index([1, 2, 3, 5], 18) == 2378 and subset_index([6, 8, 9, 10], 12) == 8


@given(st.sets(st.integers(0, 15), min_size=1, max_size=6))
def test_subsets_come_back(chosen):
    assert subset_at(subset_index(sorted(chosen), 16), len(chosen), 16).tolist() == sorted(chosen)


def test_a_precoder_follows_the_standards_formula_and_is_found_again():
    layout, bitmap = layout_of(2, 32), np.zeros((4, 4), bool)
    bitmap[[0, 1, 2, 3], [0, 2, 0, 3]] = True
    amplitudes, phases = bitmap * np.array([[7], [3], [7], [2]]), bitmap * np.array([[0], [3], [9], [14]])
    report = Report(1, np.array([2, 7]), np.array([0, 1, 4, 11]), bitmap, 0, 13, amplitudes, phases)
    antenna, subband = np.ogrid[:16, :13]

    def term(beam, tap, size, phase):
        return size * np.exp(2j * np.pi * (antenna * (4 * beam + 1) / 64 + subband * tap / 13 + phase / 16))

    expected = np.vstack(
        [term(2, 0, 1, 0) + term(7, 4, 1 / 4, 3), (term(2, 0, 1, 9) + term(7, 11, 2**-2.5, 14)) / 2**0.5]
    )
    expected /= np.linalg.norm(expected, axis=0)
    bits = write_report(report, layout)
    np.testing.assert_allclose(precoder(read_report(bits, layout), layout).vectors, expected, atol=1e-12)
    assert used_bits(bits, layout) == 3 + 2 + 7 + 8 + 16 + 2 + 4 + 7 * 3
    scrambled = expected * np.exp(1j * subband**2)
    assert sgcs(Precoders(expected), precoder(search(scrambled, layout), layout)) > 0.999


def test_more_bits_steer_better(indoor):
    scores = [evaluate(etype2_codec(number), indoor[:32], jax.random.key(0))[0] for number in (1, 4, 8)]
    assert 0.6 < scores[0].sgcs < scores[1].sgcs < scores[2].sgcs < 1
    assert np.isnan(scores[0].nmse_db) and scores[2].gain_free_nmse_db < scores[0].gain_free_nmse_db


def test_a_plane_wave_on_a_beam_is_reported_exactly_and_zero_is_survived():
    wave = np.exp(2j * np.pi * np.outer(np.arange(32), np.ones(257)) * 3 / 16)
    channels = np.asarray(to_angle_delay(np.stack([wave, 0 * wave]), 32))
    (result,) = evaluate(etype2_codec(1), channels, jax.random.key(0))
    assert (result.sgcs, result.rho, result.zero_channels) == pytest.approx((1, 1, 1), abs=1e-5)


@given(st.lists(st.integers(0, 1), min_size=62, max_size=62))
def test_any_bits_parse_or_are_refused(bits):
    layout = layout_of(1, 32)
    try:
        report = read_report(np.array(bits, np.uint8), layout)
    except InputError as error:
        assert "not valid" in str(error)
    else:
        used = used_bits(np.array(bits), layout)
        assert write_report(report, layout)[:used].tolist() == bits[:used]


def test_sgcs_is_its_definition_and_ignores_gain(indoor):
    response = full_band(indoor[:2])
    for sample, subband in ((0, 0), (1, 12)):
        rows = response[sample][:, subband_of(257) == subband].T
        expected = np.linalg.eigh(rows.conj().T @ rows)[1][:, -1]
        found = dominant_precoders(response).vectors[sample, :, subband]
        assert abs(np.vdot(expected, found)) == pytest.approx(1, abs=1e-5)
    result = score(indoor[:8], 0.5j * indoor[:8], precoding=True)
    assert result.sgcs == pytest.approx(1, abs=1e-5) and result.gain_free_nmse_db < -100 < 0 < result.nmse_db
