import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chanlab_common.errors import InputError
from csifb.channels import Channels, Grid, Panel
from csifb.channels.tr38901 import simulate_nr, with_estimation_noise
from csifb.precoding import precoders_of, sgcs
from csifb.temporal.prediction import init, predict, step
from csifb.temporal.prediction_filters import fit_filters, orders

GRID = Grid(Panel(4, 2, 2), 2, 12, 3)


def gaussian(random, *shape):
    return random.normal(size=(*shape, 2)).astype(np.float32).view(np.complex64)[..., 0]


def moving(random, grid=GRID, samples=3, times=20, paths=6, doppler=0.4):
    """Plane waves, each with its own angle, delay and Doppler frequency."""
    (columns, rows, polarisations), shape = grid.panel, (samples, paths, 1)
    time, column, tone = (
        np.exp(2j * np.pi * random.uniform(-most, most, shape) * np.arange(count))
        for most, count in ((doppler, times), (0.5, columns), (0.5, grid.subcarriers))
    )
    gains = gaussian(random, samples, paths, grid.rx, polarisations, rows)
    response = np.einsum("nkapr,nkt,nkc,nkf->ntapcrf", gains, time, column, tone, optimize=True)
    return Channels(response.reshape(samples, times, *grid.shape).astype(np.complex64), grid)


def steering(truth, guess, ahead, first=8):
    later, earlier = truth.values[:, first:], guess.values[:, first - ahead : -ahead]
    return sgcs(*(precoders_of(Channels(values, truth.grid)) for values in (later, earlier))).mean()


@pytest.mark.parametrize("count", [2, 5, 9])
def test_filters_are_forward_backward_least_squares(random, count):
    series, order = gaussian(random, 9, 8) * (np.arange(9) < count)[:, None], orders(9, 8)[count]
    windows = np.concatenate([series[start : start + order + 1].T for start in range(count - order)])
    equations = np.concatenate([windows, windows[:, ::-1].conj()])
    expected = np.linalg.lstsq(equations[:, 1:], equations[:, 0])[0]
    found = fit_filters((series.conj() @ series.T)[..., None], count, 8, np.float32([1e-6]), np)[:, 0]
    np.testing.assert_allclose(found, np.pad(expected, (0, len(found) - order)), atol=1e-4)


@pytest.mark.parametrize("ahead", [1, 3])
@pytest.mark.parametrize("grid", [GRID, Grid(Panel(16), 1, 24, 3)])
def test_plane_waves_are_followed_through_noise(random, grid, ahead):
    truth = moving(random, grid)
    predicted = predict(Channels(with_estimation_noise(truth.values, 20), grid), ahead)
    assert steering(truth, predicted, ahead, 12) > 0.97 and steering(truth, truth, ahead) < 0.8


@pytest.mark.parametrize(("speed", "required"), [(15, 0.95), (30, 0.72)])
def test_urban_channels_are_predicted_one_snapshot_ahead(speed, required):
    pytest.importorskip("sionna")
    truth = simulate_nr("uma", 16, rx=2, snapshots=16, speed_kmh=speed)
    estimates = Channels(with_estimation_noise(truth.values, 20), truth.grid)
    assert steering(truth, predict(estimates), 1) > required > steering(truth, estimates, 1) + 0.1


def test_one_path_is_predicted_with_its_phase_though_holding_steers_as_well(random):
    truth = moving(random, paths=1).values
    np.testing.assert_allclose(predict(Channels(truth, GRID), 2).values[:, 1:-2], truth[:, 3:], rtol=0.02)


def test_the_future_never_moves_a_prediction_and_steps_give_the_same(random):
    channels = moving(random)
    predicted, changed = predict(channels, 2).values, channels.values.copy()
    changed[:, 7:] = 1e6 * gaussian(random, *changed[:, 7:].shape)
    assert np.array_equal(predict(Channels(changed, GRID), 2).values[:, :7], predicted[:, :7])
    state, buffer = init(GRID, 2), np.empty(GRID.shape, np.complex64)
    layout = jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), state)
    for time in range(20):
        buffer[:] = channels.values[1, time]
        state, found = step(state, Channels(buffer, GRID))
        np.testing.assert_allclose(found.values, predicted[1, time], atol=0.02)
    assert jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), state) == layout


def test_it_runs_under_jit(random):
    channels = moving(random, samples=1, times=6)
    np.testing.assert_allclose(jax.jit(predict)(channels).values, predict(channels).values, atol=0.05)


def test_it_holds_with_no_history_and_where_predicting_does_worse(random):
    slow = moving(random, times=30, doppler=0.01)
    assert np.array_equal(predict(slow).values[:, 0], slow.values[:, 0]) and predict(slow, 0) is slow
    # An oscillator that loses its phase between snapshots leaves the precoders as they were, but nothing to follow.
    jumpy = Channels(slow.values * np.sign(gaussian(random, 3, 30, 1, 1, 1)), GRID)
    assert np.array_equal(predict(jumpy).values[:, 15:], jumpy.values[:, 15:])


@given(st.tuples(st.integers(1, 3), st.integers(1, 2), st.integers(1, 2)), st.integers(1, 9), st.integers(1, 32))
def test_any_grid_and_scale_keeps_a_still_channel_and_survives_the_rest(panel, subcarriers, ahead):
    grid, random = Grid(Panel(*panel), 1, subcarriers, 1), np.random.default_rng(ahead)
    values = gaussian(random, 4, 6, *grid.shape) * np.float32(10.0 ** random.integers(-20, 20))
    values[0], values[1], values[2, :3] = values[0, 0], 0, 0
    predicted = predict(Channels(values, grid), ahead).values
    assert np.isfinite(predicted).all() and not predicted[1].any()
    np.testing.assert_allclose(predicted[0], values[0], atol=0.02 * np.abs(values[0]).max())


def test_what_cannot_be_predicted_is_refused(random):
    channels = moving(random, times=2)
    for wrong, ahead, cause in (
        (precoders_of(channels), 1, "no phase"),
        (Channels(np.ones((2, 32, 32)), Grid.angle_delay()), 1, "no time"),
        (channels[0, 0], 1, "time axis"),
        (channels, 33, "1 to 32"),
        (Channels(np.nan * channels.values, GRID), 1, "NaN"),
    ):
        with pytest.raises(InputError, match=cause):
            predict(wrong, ahead)
