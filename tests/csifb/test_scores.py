import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import csifb
from chanlab_common.errors import InputError
from csifb.evaluation import score, spectral_efficiency
from csifb.intervals import half_width
from csifb.metrics import cosine_similarity, first_tones, nmse_db

SCALES = st.integers(-100, 100).map(lambda power: 10.0**power)


def complex_normal(random, *shape):
    return random.normal(size=shape) + 1j * random.normal(size=shape)


def test_nmse_averages_before_the_logarithm_and_skips_zero_channels(random):
    channels = complex_normal(random, 3, 4, 4) * np.array([1, 100, 0])[:, None, None]
    estimates = channels * np.array([0.9, 0.99, 1])[:, None, None]
    assert nmse_db(channels, estimates) == pytest.approx(10 * np.log10((1e-2 + 1e-4) / 2), abs=1e-3)
    assert score(channels, 0 * channels)[:3] == (0, 0, 1)


def test_a_broken_estimate_is_not_left_out(indoor):
    estimates = indoor[:4].copy()
    estimates[1] = np.nan
    assert np.isnan(nmse_db(indoor[:4], estimates)) and np.isnan(score(indoor[:4], estimates).nmse_db)


def test_rho_ignores_each_tones_phase_and_scale(random):
    response = complex_normal(random, 8, 5)
    assert cosine_similarity(response, response * complex_normal(random, 5)) == pytest.approx(1, abs=1e-6)
    assert cosine_similarity(np.array([[1.0], [0]]), np.array([[1.0], [1]])) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("taps", [1, 32, 300])
@pytest.mark.parametrize(("precision", "tolerance"), [(np.complex64, 1e-4), (np.complex128, 1e-10)])
def test_the_first_tones_are_those_of_a_padded_fft(random, taps, precision, tolerance):
    channel = complex_normal(random, 3, 4, taps).astype(precision)
    expected = np.fft.fft(channel.astype(complex), max(257, taps))[..., :125]
    assert first_tones(channel).dtype == precision
    np.testing.assert_allclose(first_tones(channel), expected, atol=tolerance)
    np.testing.assert_allclose(jax.jit(first_tones)(channel), expected, atol=1e-4)


def test_rho_and_sgcs_have_a_finite_gradient_at_a_zero_estimate(indoor):
    for measure in (cosine_similarity, csifb.sgcs, nmse_db):
        gradient = jax.jit(jax.grad(lambda estimate, measure=measure: measure(indoor[:2], estimate).sum()))
        assert np.isfinite(gradient(0 * indoor[:2])).all()


@given(SCALES)
def test_anything_against_itself_is_perfect(indoor, panel_channels, scale):
    precoders = csifb.precoders_of(panel_channels[:4], 2)
    for channels in (csifb.as_channels(indoor[:4]), panel_channels[:4], precoders):
        scaled = channels.replace(values=scale * channels.values.astype(complex))
        found = score(scaled, scaled, precoding=True)
        assert found.sgcs == pytest.approx(1, abs=1e-5) and (channels is precoders or found.nmse_db < -140)


@given(SCALES)
def test_the_channels_scale_never_moves_the_nmse(indoor, scale):
    estimates, scales = 0.9 * indoor[:4], scale * np.array([1, 3, 10, 30])[:, None, None]
    for found in (estimates, scales * estimates):
        assert nmse_db(scales * indoor[:4], found) == pytest.approx(-20, abs=1e-3)
        assert score(scales * indoor[:4], found).nmse_db == pytest.approx(-20, abs=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_single_precision_holds_at_its_ends_under_jit(indoor, scale):
    channels = np.float32(scale) * indoor[:4]
    for found in (0.9 * indoor[:4], 0.9 * channels):
        assert jax.jit(nmse_db)(channels, found) == pytest.approx(-20, abs=1e-3)


def test_a_response_is_scored_whole_and_up_to_a_positive_scale(panel_channels):
    channels = panel_channels[:8]
    band = channels.values * (np.arange(24) < 20)
    kept = np.sum(np.abs(band) ** 2, axis=(1, 2, 3, 4)) / np.sum(np.abs(channels.values) ** 2, axis=(1, 2, 3, 4))
    found = score(channels, channels.replace(values=band * np.arange(1, 9)[:, None, None, None, None]))
    assert found.nmse_db == pytest.approx(10 * np.log10(1 - kept.mean()), abs=1e-3)
    assert (found.rho, found.sgcs) == pytest.approx((20 / 24, 5 / 6), abs=1e-5)
    assert score(channels, channels.replace(values=-channels.values)).nmse_db == pytest.approx(0, abs=1e-5)


def test_an_estimate_ahead_is_scored_against_the_later_snapshot(panel_channels):
    channels = panel_channels.replace(values=panel_channels.values[:12].reshape(3, 4, 2, 16, 24))
    known = csifb.precoders_of(channels.replace(values=np.roll(channels.values, -1, axis=1)))
    assert score(channels, known, ahead=1).sgcs == pytest.approx(1, abs=1e-5) and score(channels, known).sgcs < 0.5
    with pytest.raises(InputError, match="4 snapshots hold none"):
        score(channels, known, ahead=4)


def test_intervals_cover_the_mean_even_where_neighbours_are_alike(random):
    draws = np.repeat(random.normal(size=(400, 300)), 5, axis=1)
    assert np.mean([abs(row.mean()) < half_width(row) for row in draws]) == pytest.approx(0.95, abs=0.03)


def test_perfect_knowledge_has_the_whole_spectral_efficiency(panel_channels):
    channels = panel_channels[:64]
    for users in (1, 2):
        (perfect,) = spectral_efficiency(channels, channels, [10], users)
        (wrong,) = spectral_efficiency(channels, csifb.precoders_of(panel_channels[64:128]), [10], users)
        assert perfect["share"] == pytest.approx(1) and wrong["share"] + wrong["share_margin"] < 0.8
