"""The range coder, and reports in bits over the noisy link."""

from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csifb.bits import digital_link
from csifb.bits.arithmetic import TABLE_TOTAL, Unpacker, cumulative, frequencies, pack, tabled_share, uniform_share
from csifb.link import awgn
from csifb.metrics import nmse_db
from csifb.paths.codec import bit_codec


@given(st.lists(st.integers(0, 9), max_size=60), st.lists(st.integers(0, 10**6), min_size=10, max_size=10))
def test_the_coder_needs_no_more_than_the_ideal_length(symbols, weights):
    table = frequencies(np.array([weights]) + 1)
    bits = int(np.ceil(np.log2(TABLE_TOTAL / table[0, symbols]).sum() + np.log2(7) + 1e-6))
    shares = np.vstack([uniform_share(np.array([5]), 7), tabled_share(table, 0, np.array(symbols, int))])
    rows = pack(shares[None], bits)
    reader = Unpacker(rows)
    assert rows.shape == (1, bits) and reader.uniform(7) == 5
    assert [reader.tabled(cumulative(table), 0) for _ in symbols] == symbols

    low, width = Fraction(0), Fraction(1)
    for start, frequency, total in shares[:3].tolist():
        low, width = low + width * Fraction(start, total), width * Fraction(frequency, total)
    assert low - 1e-9 <= Fraction(int("".join(map(str, rows[0])), 2), 2**bits) < low + width


def test_the_coder_refuses_what_does_not_fit():
    np.testing.assert_array_equal(pack(uniform_share(np.array([[129]]), 256), 8), [[1, 0, 0, 0, 0, 0, 0, 1]])
    with pytest.raises(OverflowError):
        pack(uniform_share(np.array([[1]]), 257), 8)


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
    codec = bit_codec(256)
    estimates, arrived = digital_link.send(jax.random.key(0), codec, codec.encode(indoor[:32]), 2, 15)
    assert 0 < arrived.sum() < 32 and not estimates[~arrived].any()
    assert nmse_db(indoor[:32], estimates) > 10 * np.log10(np.mean(~arrived))


def test_a_damaged_frame_that_passes_its_crc_is_lost_if_it_does_not_parse(monkeypatch):
    sent, garbage = np.zeros((2, 128), np.uint8), np.array([[0], [1]], np.uint8).repeat(128, axis=1)
    monkeypatch.setattr(digital_link, "awgn", lambda key, symbols, snr_db: digital_link.modulate(garbage, 2))
    estimates, arrived = digital_link.send(jax.random.key(0), bit_codec(128), sent, 2, 0)
    assert arrived.tolist() == [True, False] and not estimates.any()
