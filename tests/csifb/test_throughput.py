import jax
import numpy as np
import pytest
from scipy.special import exp1

from chanlab_common.errors import InputError
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.precoding import precoders_of, sgcs
from csifb.throughput import multi_user_rate, rates, single_user_rate

SNR_DB = np.array([-10.0, 5.0, 30.0])
SNR = 10 ** (SNR_DB / 10)


def channels_of(random, *leading, rx=2, ports=8, subcarriers=6, subbands=3):
    values = random.normal(size=(*leading, rx, ports, subcarriers, 2)).astype(np.float32).view(np.complex64)[..., 0]
    return Channels(values, Grid(Panel(ports), rx, subcarriers, subbands))


def unit_power(channels):
    return channels.values / np.sqrt(np.mean(np.abs(channels.values) ** 2, axis=(-3, -2, -1), keepdims=True))


@pytest.mark.parametrize(("rx", "ports", "rank"), [(1, 8, 1), (2, 8, 2), (4, 4, 1), (4, 4, 3), (4, 32, 1)])
def test_precoders_are_the_leading_eigenvectors(random, rx, ports, rank):
    channels = channels_of(random, 50, rx=rx, ports=ports, subcarriers=7)
    found = precoders_of(jax.device_put(channels), rank)
    for subband in range(3):
        rows = channels.values[..., channels.grid.subband_of == subband].astype(complex)
        expected = np.linalg.eigh(np.einsum("nrpf,nrqf->npq", rows.conj(), rows))[1][..., ::-1][..., :rank].mT
        assert sgcs(expected[..., None], found.values[..., subband, None]).min() > 0.9999


def test_precoders_have_the_true_gradient_and_a_finite_one_at_ties(random):
    channels, aim = channels_of(random, 3), channels_of(random, 3, subcarriers=3).values
    channels.values[1], channels.values[2] = 0, 1

    def score(values):
        return sgcs(aim, precoders_of(Channels(values, channels.grid), 2)).sum(axis=-1)

    gradient = jax.jit(jax.grad(lambda values: score(values).sum()))(channels.values)
    step = 1e-6 * channels_of(random, 3).values.astype(complex)
    change = (score(channels.values + step) - score(channels.values - step))[0] / 2
    assert np.isfinite(gradient).all() and np.sum(gradient[0] * step[0]).real == pytest.approx(change, rel=1e-3)


def test_eigenvectors_give_the_sum_over_singular_values(random):
    channels = channels_of(random, 5, rx=4, subbands=6)
    gains = np.linalg.svd(np.moveaxis(unit_power(channels), -1, 1), compute_uv=False)[..., :3, None] ** 2
    expected = np.log2(1 + gains * SNR / 3).sum(axis=2).mean(axis=1)
    np.testing.assert_allclose(single_user_rate(channels, precoders_of(channels, 3), SNR_DB), expected, rtol=1e-5)


def test_a_blind_precoder_gives_the_capacity_of_rayleigh_fading(random):
    channels = channels_of(random, 40, rx=1, subcarriers=1000)
    blind = Precoders(np.ones((40, 1, 8, 3)), channels.grid)
    expected = np.exp(1 / SNR) * exp1(1 / SNR) / np.log(2)
    np.testing.assert_allclose(single_user_rate(channels, blind, SNR_DB).mean(axis=0), expected, rtol=0.02)


def test_many_users_reach_zero_forcing_at_high_snr_and_matched_beams_at_low(random):
    channels = channels_of(random, 4, rx=1, subcarriers=1, subbands=1)
    matrix = unit_power(channels)[:, 0, :, 0]
    low, high = multi_user_rate(channels, precoders_of(channels), [-50, 40])
    gains = 1 / np.diag(np.linalg.inv(matrix @ matrix.conj().T)).real
    assert high == pytest.approx(np.log2(1 + 1e4 / 4 * gains).sum(), rel=1e-4)
    assert low == pytest.approx(4 * np.log2(1 + 1e-5 / 4 * 8), rel=1e-3)


def test_many_users_match_the_rate_written_out(random):
    channels, reported = channels_of(random, 3, subcarriers=3), precoders_of(channels_of(random, 3, subcarriers=3), 2)
    expected = 0
    for subband in range(3):
        stacked = reported.values[..., subband].reshape(6, 8).T
        sent = np.linalg.inv(stacked @ stacked.conj().T + 6 / (10 * 8) * np.eye(8)) @ stacked
        sent *= np.sqrt(10 / 6) / np.linalg.norm(sent, axis=0)
        for user, matrix in enumerate(unit_power(channels)[..., subband]):
            own, others = (
                matrix @ sent[:, 2 * user : 2 * user + 2],
                matrix @ np.delete(sent, [2 * user, 2 * user + 1], 1),
            )
            noise = np.eye(2) + others @ others.conj().T
            expected += np.log2(np.linalg.det(np.eye(2) + own.conj().T @ np.linalg.inv(noise) @ own).real) / 3
    assert multi_user_rate(channels, reported, 10) == pytest.approx(expected, rel=1e-4)


def test_rates_group_samples_at_each_time_and_are_differentiable(random):
    channels = channels_of(random, 7, 2)
    reported = precoders_of(channels_of(random, 7, 2))
    channels.values[0], reported.values[1], reported.values[2] = 0, 0, reported.values[3]
    ours, perfect = rates(channels, reported, SNR_DB, users=2)
    assert ours.shape == (3, 2, 3) and (ours <= perfect).all()
    np.testing.assert_allclose(ours[2, 1], multi_user_rate(channels[4:6, 1], reported[4:6, 1], SNR_DB), rtol=1e-5)
    total, gradient = jax.jit(jax.value_and_grad(lambda each: rates(channels, each, SNR_DB, 2)[0].sum()))(reported)
    assert total == pytest.approx(ours.sum(), rel=1e-3) and np.isfinite(gradient.values).all()
    assert np.abs(gradient.values[4]).min() > 0


def test_mismatches_are_refused(random):
    channels = channels_of(random, 5)
    for precoders, users, cause in (
        (precoders_of(channels, 2), 5, "cannot serve"),
        (precoders_of(channels), 6, "cannot make a group"),
        (precoders_of(channels[:4]), 1, "do not match"),
        (precoders_of(channels_of(random, 5, subbands=2)), 1, "need precoders"),
    ):
        with pytest.raises(InputError, match=cause):
            rates(channels, precoders, 0, users)
