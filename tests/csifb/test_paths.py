from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chanlab_common.errors import InputError
from csifb.bits import digital_link
from csifb.bits.arithmetic import TABLE_TOTAL, Unpacker, cumulative, frequencies, pack, tabled_share, uniform_share
from csifb.channel_files import read_channels
from csifb.datasets import simulate
from csifb.domains import normalise, to_angle_delay
from csifb.evaluation import score
from csifb.link import awgn
from csifb.metrics import energy
from csifb.paths.codec import bit_codec, fit_reports, real_codec
from csifb.paths.pursuit import channel_of, fit_paths
from csifb.paths.refine import Paths
from csifb.paths.syntax import Layout, parse_reports, write_reports

LAYOUT = Layout(32, 32, 257)


def through(codec, channels):
    return codec.decode(codec.encode(channels))


def noise_like(random, channels):
    return (random.normal(size=channels.shape) + 1j * random.normal(size=channels.shape)).astype(np.complex64) / 2**0.5


@given(st.lists(st.integers(0, 9), max_size=60), st.lists(st.integers(0, 10**6), min_size=10, max_size=10))
def test_the_coder_needs_no_more_than_the_ideal_length(symbols, weights):
    table = frequencies(np.array([weights]) + 1)
    bits = int(np.ceil(np.log2(TABLE_TOTAL / table[0, symbols]).sum() + np.log2(7) + 1e-6))
    shares = np.vstack([uniform_share(np.array([5]), 7), tabled_share(table, 0, np.array(symbols, int))])
    rows = pack(shares[None], bits)
    reader = Unpacker(rows)
    assert rows.shape == (1, bits) and reader.uniform(7) == 5
    assert [reader.tabled(cumulative(table)).item() for _ in symbols] == symbols

    low, width = Fraction(0), Fraction(1)
    for start, frequency, total in shares[:3].tolist():
        low, width = low + width * Fraction(start, total), width * Fraction(frequency, total)
    assert low - 1e-9 <= Fraction(int("".join(map(str, rows[0])), 2), 2**bits) < low + width


def test_the_coder_refuses_what_does_not_fit():
    np.testing.assert_array_equal(pack(uniform_share(np.array([[129]]), 256), 8), [[1, 0, 0, 0, 0, 0, 0, 1]])
    with pytest.raises(OverflowError):
        pack(uniform_share(np.array([[1]]), 257), 8)


def test_the_fit_finds_plane_waves_on_another_array_and_tone_count():
    antennas, taps, tones = 12, 10, 64
    gain, angle, delay = np.array([1, 0.5j, -0.2]), np.array([2.3, 11.8, 7.5]), np.array([0.4, 3.7, 3.1])
    steering = np.exp(-2j * np.pi * np.arange(antennas)[:, None] * (angle - antennas // 2) / antennas)
    channel = to_angle_delay((steering * gain) @ np.exp(-2j * np.pi * delay[:, None] * np.arange(tones) / tones), taps)
    paths = fit_paths(channel, 3, tones)
    np.testing.assert_allclose([paths.angle, paths.delay], [angle, delay], atol=1e-3)
    np.testing.assert_allclose(channel_of(paths, antennas, taps, tones), normalise(channel), atol=1e-4)


@pytest.mark.parametrize("bits", [40, 41, 77, 128, 255])
def test_reports_fit_their_budget_and_parse_back(indoor, random, bits):
    spikes = noise_like(random, indoor[:8]) * (random.random((8, 32, 32)) < 0.01)
    reports = fit_reports(np.concatenate([indoor[:24], spikes]), LAYOUT, bits)
    rows = write_reports(reports, LAYOUT, bits)
    assert rows.shape == (32, bits)
    parsed = parse_reports(rows, LAYOUT, bits)
    np.testing.assert_array_equal(parsed[:3], reports[:3])
    for index, count in enumerate(reports.n_paths):
        for sent, received in zip(reports[3:], parsed[3:], strict=True):
            np.testing.assert_array_equal(sent[index, :count], received[index, :count])


def test_each_report_decodes_alone(indoor):
    codec = bit_codec(256)
    rows = codec.encode(indoor[:32])
    np.testing.assert_allclose(codec.decode(rows[7:8])[0], codec.decode(rows)[7], atol=1e-6)


@given(st.binary(min_size=32, max_size=32))
def test_any_bits_parse_within_bounds_or_are_refused(data):
    try:
        report = parse_reports(np.unpackbits(np.frombuffer(data, np.uint8))[None], LAYOUT, 256)
    except InputError as error:
        assert "not valid" in str(error)
    else:
        assert (report.fine < LAYOUT.radices[report.level]).all()


@pytest.mark.parametrize(
    ("codec", "required"),
    [(bit_codec(128), -14), (bit_codec(256), -24), (real_codec(32), -20), (real_codec(64), -35)],
)
def test_accuracy_on_the_reference(reference, codec, required):
    channels = read_channels(reference / "csi/reference_indoor.mat")
    assert score(channels, through(codec, channels)).nmse_db < required


def test_accuracy_on_ray_traced_channels(reference):
    channels = read_channels(reference / "csi/raytraced_deepmimo.npy")
    assert score(channels, through(bit_codec(256), channels)).nmse_db < -35


def test_denoises_an_estimate_at_10_db(indoor, random):
    clean = indoor[:128]
    noisy = clean + noise_like(random, clean) * np.sqrt(energy(clean) / 1024 / 10)[:, None, None]
    assert score(clean, through(bit_codec(256), noisy)).nmse_db < -19


@pytest.mark.parametrize("codec", [bit_codec(256), real_codec(32)])
def test_noise_is_no_worse_than_nothing_and_zero_stays_zero(indoor, random, codec):
    channels = np.array(normalise(noise_like(random, indoor[:32])))
    channels[3] = 0
    estimates = through(codec, channels)
    assert not estimates[3].any()
    assert (energy(channels - estimates) <= energy(channels)).all()
    assert score(channels, estimates).zero_channels == 1


@pytest.mark.parametrize("symbol_bits", [1, 2, 3, 8])
def test_pam_round_trips_and_the_crc_sees_an_error(random, symbol_bits):
    reports = random.integers(0, 2, (4, digital_link.report_bits(61, symbol_bits)), dtype=np.uint8)
    symbols = digital_link.modulate(reports, symbol_bits)
    assert symbols.shape == (4, 61)
    symbols[2, 5] -= 2 * np.sign(symbols[2, 5])
    received, arrived = digital_link.demodulate(symbols + 0.9, symbol_bits)
    assert arrived.tolist() == [True, True, False, True]
    assert (received != reports).sum(axis=1).tolist() == [0, 0, 1, 0]  # one level off is one bit: Gray


def test_report_loss_follows_the_closed_form(random):
    reports = random.integers(0, 2, (4000, digital_link.report_bits(512, 2)), dtype=np.uint8)
    received = np.asarray(awgn(jax.random.key(0), digital_link.modulate(reports, 2), 17))
    expected = (1 - digital_link.symbol_error_rate(2, 17)) ** 512
    assert digital_link.demodulate(received, 2)[1].mean() == pytest.approx(expected, abs=0.03)
    assert digital_link.choose_symbol_bits(512, 23) == 2


def test_reports_that_are_all_padding_keep_the_promised_loss():
    symbol_bits = digital_link.choose_symbol_bits(512, 35)
    sent = digital_link.modulate(np.zeros((2000, digital_link.report_bits(512, symbol_bits)), np.uint8), symbol_bits)
    assert np.mean(sent**2) == pytest.approx((4**symbol_bits - 1) / 3, rel=0.1)
    assert digital_link.demodulate(np.asarray(awgn(jax.random.key(0), sent, 35)), symbol_bits)[1].all()


def test_a_lost_report_counts_as_sending_nothing(indoor):
    codec = bit_codec(128)
    estimates, arrived = digital_link.send(jax.random.key(0), codec, codec.encode(indoor[:32]), 2, 14)
    assert 0 < arrived.sum() < 32 and not estimates[~arrived].any()
    assert score(indoor[:32], estimates).nmse_db > 10 * jnp.log10(np.mean(~arrived))


def test_a_damaged_frame_that_passes_its_crc_is_lost_if_it_does_not_parse(monkeypatch):
    sent, garbage = np.zeros((2, 128), np.uint8), np.array([[0], [1]], np.uint8).repeat(128, axis=1)
    monkeypatch.setattr(digital_link, "awgn", lambda key, symbols, snr_db: digital_link.modulate(garbage, 2))
    estimates, arrived = digital_link.send(jax.random.key(0), bit_codec(128), sent, 2, 0)
    assert arrived.tolist() == [True, False] and not estimates.any()


@pytest.mark.parametrize("codec", [bit_codec(256), real_codec(64)])
def test_channels_with_fewer_paths_than_a_round_adds(random, codec):
    on_grid = np.zeros((32, 32, 32), np.complex64)
    on_grid[np.arange(32), np.arange(32), random.integers(0, 32, 32)] = 1j
    on_grid[16:, 3, 0] += 0.5
    off_grid = [channel_of(Paths(np.ones((1, 2)), *random.uniform(0, 31, (2, 1)), 1), 32, 32) for _ in range(32)]
    channels = np.array(normalise(np.concatenate([on_grid, off_grid])))
    assert (energy(channels - through(codec, channels)) < 1e-4 * energy(channels)).all()


def test_many_large_fits_at_once_finish(random):
    """Concurrent batched LAPACK calls deadlock, which the test run's time limit would show."""
    channels = simulate("outdoor", 256, stream="tests")
    assert score(channels, through(real_codec(64), channels)).nmse_db < -9
