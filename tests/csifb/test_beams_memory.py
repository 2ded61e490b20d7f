import jax
import numpy as np
import pytest

from chanlab_common.errors import InputError
from csifb.beams.codec import beams_codec
from csifb.beams.store import load_prior
from csifb.channels import Channels, Grid, Panel
from csifb.precoding import precoders_of, sgcs
from csifb.temporal.memory import memory_codec, receive, stream_codec

BITS, RANK = 64, 2


@pytest.fixture(scope="module")
def prior():
    return load_prior()


def moving(channels, turn, streams=16, snapshots=12):
    """Each stream fades from one of the channels toward another, by `turn` radians a snapshot."""
    angles = (turn * np.arange(snapshots))[:, None, None, None]
    first, second = channels.values[:streams], channels.values[streams : 2 * streams]
    return precoders_of(channels.replace(values=np.cos(angles) * first + np.sin(angles) * second), RANK)


def gain(prior, truth):
    both = (make(prior, truth.grid, BITS, RANK) for make in (memory_codec, beams_codec))
    remembering, alone = (sgcs(truth, codec.decode(codec.encode(truth))).mean() for codec in both)
    return remembering - alone


def test_memory_helps_a_slow_channel_and_costs_little_on_unrelated_ones(prior, panel_channels):
    assert gain(prior, moving(panel_channels, 0.03)) > 0.04
    unrelated = panel_channels.replace(values=panel_channels.values[:384].reshape(32, 12, *panel_channels.grid.shape))
    assert gain(prior, precoders_of(unrelated, RANK)) > -0.005


def test_a_refresh_stands_alone_and_the_future_moves_no_report(prior, panel_channels):
    truth = moving(panel_channels, 0.03)
    codec = memory_codec(prior, truth.grid, BITS, RANK, refresh=4)
    reports = codec.encode(truth)
    assert np.array_equal(reports[:, ::4], beams_codec(prior, truth.grid, BITS, RANK).encode(truth[:, ::4]))
    changed = truth.replace(values=np.concatenate([truth.values[:, :6], truth.values[::-1, 6:]], axis=1))
    assert np.array_equal(codec.encode(changed)[:, :6], reports[:, :6])


def test_after_a_loss_the_decoder_holds_says_so_and_recovers(prior, panel_channels, random):
    truth = moving(panel_channels, 0.03)
    codec = memory_codec(prior, truth.grid, BITS, RANK, refresh=4)
    reports, arrived = codec.encode(truth), random.random((16, 12)) > 0.2
    damaged = np.where(arrived[..., None], reports, 255)
    (found, held), whole = receive(prior, truth.grid, damaged, arrived, RANK, 4), codec.decode(reports).values
    assert held[~arrived].all() and (held & arrived).any() and np.array_equal(held[:, ::4], ~arrived[:, ::4])
    assert not held[np.logical_and.accumulate(arrived.reshape(16, 3, 4), axis=2).reshape(16, 12)].any()
    assert np.array_equal(found.values[~held], whole[~held])
    assert np.array_equal(found.values[:, 1:][held[:, 1:]], found.values[:, :-1][held[:, 1:]])
    np.testing.assert_allclose(np.linalg.norm(found.values, axis=-2), 1, atol=1e-5)


def test_the_two_ends_agree_over_ten_thousand_reports(prior, panel_channels, random):
    """Sixteen streams of 625, with no refresh to hide a drift."""
    grid = Grid(Panel(4, 2, 2), 1, 12, 12)
    codec = stream_codec(prior, grid, BITS, refresh=10**6, paths=1)
    phone = station = first = codec.init(16)
    waves, gains, remembered = panel_channels.values[:48, 0, :1, :, ::2].reshape(3, 16, *grid.shape), 0, 0
    for _ in range(625):
        gains = 0.99 * gains + random.normal(size=(3, 16, 1, 1, 1, 2)) @ [1, 1j]
        response = (gains * waves).sum(axis=0)
        phone, reports = codec.encode(phone, Channels(response, grid))
        station, found = codec.decode(station, reports, True)
        assert jax.tree.all(jax.tree.map(np.array_equal, phone.last, station.last)) and not station.held.any()
        remembered += np.count_nonzero(station.last.header[:, 0])
    assert remembered > 5000 and sgcs(precoders_of(Channels(response, grid)), found).mean() > 0.7
    assert jax.tree.map(np.shape, station) == jax.tree.map(np.shape, first)


def test_wrong_streams_are_refused(prior, panel_channels):
    with pytest.raises(InputError, match="`refresh`"):
        stream_codec(prior, panel_channels.grid, BITS, refresh=0)
    codec = stream_codec(prior, panel_channels.grid, BITS)
    with pytest.raises(InputError, match="each of 2 streams"):
        codec.encode(codec.init(2), panel_channels[:3, 0])
    with pytest.raises(InputError, match="`arrived`"):
        codec.decode(codec.init(2), np.zeros((2, BITS), np.uint8), np.ones(3, bool))
