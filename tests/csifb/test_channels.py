import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from csifb.baselines.pca import pca_codec
from csifb.channel_files import read_channels
from csifb.channels.atoms import dirichlet
from csifb.cost2100 import Rays, channel_of_rays
from csifb.datasets import simulate
from csifb.domains import to_angle_delay, to_spatial_frequency
from csifb.evaluation import evaluate, score
from csifb.link import awgn


def complex_normal(random, *shape):
    return random.normal(size=shape) + 1j * random.normal(size=shape)


@pytest.mark.parametrize(("size", "period"), [(32, 32), (32, 257), (15, 15), (8, 1024)])
def test_dirichlet_and_its_slope_match_scipy(size, period):
    positions = np.r_[np.linspace(-2, size + 2, 301), 0, 3, 3 + 1e-6, 3.019, 3.021, size].astype(np.float32)

    def exact(at):
        return scipy.special.diric(2 * np.pi * (np.arange(size) - at[:, None]) / period, period)

    value, slope = jax.jvp(lambda at: dirichlet(at, size, period), (positions,), (np.ones_like(positions),))
    wide = positions.astype(float)
    np.testing.assert_allclose(value, exact(wide), atol=2e-5)
    np.testing.assert_allclose(slope, (exact(wide + 1e-3) - exact(wide - 1e-3)) / 2e-3, atol=2e-4)


@pytest.mark.parametrize(("antennas", "taps", "tones"), [(32, 32, 257), (48, 16, 64), (7, 5, 33)])
def test_paths_render_as_the_benchmarks_transform_of_their_response(random, antennas, taps, tones):
    gain, delay, cosine = complex_normal(random, 5), random.uniform(0, 2e-7, 5), random.uniform(-1, 1, 5)
    frequency = 285e6 - 10e6 + np.arange(tones) * 20e6 / (tones - 1)
    steering = np.exp(-1j * np.pi * np.arange(antennas)[:, None] * cosine)
    response = (steering * gain) @ np.exp(-2j * np.pi * delay[:, None] * frequency)
    expected = np.fft.fftshift(np.fft.ifft2(response), axes=0)[:, :taps]
    rendered = channel_of_rays(Rays(*map(jnp.asarray, (gain, delay, cosine))), 285e6, antennas, taps, tones)
    np.testing.assert_allclose(rendered, expected, atol=3e-4)
    np.testing.assert_allclose(to_angle_delay(response, taps) / np.sqrt(antennas * tones), expected, atol=1e-5)


@pytest.mark.parametrize(("antennas", "taps", "subcarriers"), [(32, 32, 1024), (5, 3, 3), (48, 7, 52)])
def test_the_transform_is_unitary_and_inverts(random, antennas, taps, subcarriers):
    channel = complex_normal(random, 2, antennas, taps)
    response = to_spatial_frequency(channel, subcarriers)
    assert np.linalg.norm(response) == pytest.approx(np.linalg.norm(channel), rel=1e-5)
    np.testing.assert_allclose(to_angle_delay(response, taps), channel, atol=1e-5)


@pytest.mark.parametrize(
    ("scenario", "published"),
    [("indoor", [18.9, 1.46, 1.49, 10.56, 8.30]), ("outdoor", [57.7, 14.38, 3.30, 14.16, 9.94])],
)
def test_statistics_are_within_5_percent_of_the_published_sets(scenario, published):
    channels = simulate(scenario, 4000, stream="tests")
    np.testing.assert_allclose(np.abs(channels).max(axis=(1, 2)), 0.5, rtol=1e-5)
    power = np.abs(channels) ** 2 / np.sum(np.abs(channels) ** 2, axis=(1, 2), keepdims=True)
    strongest_first = -np.sort(-power.reshape(len(power), -1))
    found, index = [1 + np.sum(strongest_first.cumsum(axis=1) < 0.9, axis=1).mean()], np.arange(32)
    for profile in (power.sum(axis=1), power.sum(axis=2)):
        found += [np.mean(profile @ index), np.sqrt(profile @ index**2 - (profile @ index) ** 2).mean()]
    np.testing.assert_allclose(found, published, rtol=0.05)


def test_draws_are_seeded_and_streams_share_none(indoor):
    np.testing.assert_array_equal(simulate("indoor", 200, stream="tests"), indoor[:200])
    others = [simulate("indoor", 200, seed, stream=name) for seed in (0, 1) for name in ("training", "test")]
    assert len({channel.tobytes() for channel in np.concatenate([indoor[:200], *others])}) == 1000


@given(st.floats(-10, 40))
def test_link_noise_follows_each_codewords_own_power(snr_db):
    codewords = np.ones((2, 20_000), np.float32) * np.array([[0.01], [100]], np.float32)
    noise = awgn(jax.random.key(0), codewords, snr_db) - codewords
    np.testing.assert_allclose(-10 * np.log10(np.mean((noise / codewords) ** 2, axis=1)), snr_db, atol=0.15)


def test_scores_run_no_fft_of_xlas_since_concurrent_ones_deadlock(monkeypatch, indoor, tmp_path):
    np.save(tmp_path / "a.npy", to_spatial_frequency(indoor[:3], 64))
    monkeypatch.delattr(jax.numpy, "fft")
    assert score(read_channels(tmp_path / "a.npy", kept_taps=31), indoor[:3, :, :31], precoding=True).sgcs > 0.99


def test_pca_of_generated_channels_scores_as_published_on_the_reference(reference):
    test, train = read_channels(reference / "csi/reference_indoor.mat"), simulate("indoor", 20_000)
    for size, expected in ((512, -29.6), (128, -8.7)):
        assert evaluate(pca_codec(train, size), test, jax.random.key(0))[0].nmse_db == pytest.approx(expected, abs=0.3)
