import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss

from tsforecast import paper, streaming
from tsforecast.calibration import conformal_margin, trust
from tsforecast.distribution import LADDER, on_ladder, quantile
from tsforecast.logs.log import Log, make_rows
from tsforecast.logs.simulated import simulate_logs
from tsforecast.losses import QUANTILES, pinball
from tsforecast.networks.cnns import CNNS
from tsforecast.options import Task
from tsforecast.pooled import forecast
from tsforecast.pooled_training import forecast_points, train_pooled
from tsforecast.store import load_model
from tsforecast.windows import Pool, actual_values, carry_forward

LOGS = simulate_logs(count=6)
TASK = Task(horizon=2, epochs=6)


def held_back(logs, horizon=2):
    pool = Pool(logs)
    return pool, pool.between(pool.usable_points("cqi", horizon), 0.8, 1, horizon)


def with_tail_changed(log, rows):
    values = log.values.copy()
    values[-rows:] = make_rows(cqi=np.arange(rows) % 16, rsrp=-60, speed=99, elapsed=2)
    values[-3, 0], values[-5, -1] = np.nan, 999
    return log._replace(values=values)


@pytest.fixture(scope="module")
def model():
    return train_pooled(Pool(LOGS), TASK)


def test_beats_persistence_with_an_ordered_calibrated_interval(model):
    pool, points = held_back(simulate_logs(seed=1))
    result, actual = forecast_points(model, pool, points), actual_values(pool, points, "cqi", 2)
    assert np.mean((actual - result.forecast) ** 2) < 0.92 * np.mean((actual - result.persistence) ** 2)
    assert 0.87 < np.mean((result.lower <= actual) & (actual <= result.upper)) < 0.94
    for middle in (result.forecast, result.median):
        assert (np.diff([0 * middle, result.lower, middle, result.upper, 15 + 0 * middle], axis=0) >= 0).all()


@pytest.mark.parametrize("retrain", [True, False])
def test_changing_the_last_rows_moves_no_earlier_forecast(model, retrain):
    pool, points = held_back(LOGS)
    first_origin = points.end.min()
    changed = Pool([with_tail_changed(log, len(log.values) - first_origin - 1) for log in LOGS])
    other = train_pooled(changed, TASK) if retrain else model
    earlier = pool.usable_points("cqi", 2)
    earlier = earlier.where(earlier.end <= first_origin)
    np.testing.assert_array_equal(forecast_points(other, changed, earlier), forecast_points(model, pool, earlier))
    assert not np.array_equal(forecast_points(other, changed, points), forecast_points(model, pool, points))


def test_streaming_gives_the_batch_forecasts(model, random):
    values = LOGS[0].values[:200].copy()
    values[random.random(values.shape) < 0.1] = np.nan
    values[90, -1] = 60
    streamed = np.array(jax.lax.scan(streaming.step, streaming.init(model), values)[1])
    pool = Pool([LOGS[0]._replace(values=values)])
    points = pool.usable_points("cqi", 2)
    np.testing.assert_allclose(streamed[:, points.end], forecast_points(model, pool, points), atol=1e-4)
    assert np.flatnonzero(np.isnan(streamed[0])).tolist() == [*range(31), *range(90, 121)]


def test_fields_may_be_absent_and_unseen_ones_are_ignored(model):
    pool, points = held_back(LOGS)
    windows = pool.windows(pool.positions(points)[:256])
    alone = forecast(model, make_rows(cqi=windows[..., 0]))
    actual = actual_values(pool, points, "cqi", 2)[:256]
    assert np.mean((actual - alone.forecast) ** 2) < np.mean((actual - alone.persistence) ** 2)
    np.testing.assert_array_equal(forecast(model, make_rows(cqi=windows[..., 0], speed=80, cell=np.arange(32))), alone)


@pytest.mark.parametrize("rows", [40, 150, 800])
def test_one_short_random_walk_is_no_worse_than_persistence(random, rows):
    walk = np.clip(8 + np.cumsum(random.normal(0, 0.1, rows)), 0, 15)
    pool, points = held_back([Log("walk", make_rows(cqi=walk), np.arange(rows), {})])
    result, actual = (
        forecast_points(train_pooled(pool, TASK), pool, points),
        actual_values(pool, points, "cqi", 2),
    )
    assert np.mean((actual - result.forecast) ** 2) <= 1.02 * np.mean((actual - result.persistence) ** 2)


def test_trust_needs_evidence(random):
    signal, noise = random.normal(size=(2, 2000))
    assert trust(signal + noise, signal) == pytest.approx(1, abs=0.05)
    assert trust(signal + noise, 2 * signal) == pytest.approx(0.5, abs=0.03)
    assert trust(noise, signal) == trust(signal[:20], signal[:20]) == 0


def test_the_conformal_margin_of_normal_errors(random):
    errors = random.normal(size=20_000)
    assert conformal_margin(lambda margin: np.abs(errors) <= 1 + margin, -1, 20) == pytest.approx(0.645, abs=0.03)


@given(st.floats(-45, 45, width=32))
def test_the_ladder_keeps_the_mean(change):
    weights = on_ladder(np.float32(change))
    assert weights.sum() == pytest.approx(1) and weights @ LADDER == pytest.approx(change, abs=1e-3)


def test_ladder_quantiles_and_pinball_match_references(random):
    changes = random.integers(-9, 10, 1001)
    found = [quantile(on_ladder(changes).mean(axis=0), level) for level in QUANTILES]
    np.testing.assert_array_equal(found, np.quantile(changes, QUANTILES, method="inverted_cdf"))
    losses = [
        mean_pinball_loss(changes, 0 * changes + float(at), alpha=float(q))
        for at, q in zip(found, QUANTILES, strict=True)
    ]
    assert pinball(changes, np.array(found)) == pytest.approx(np.mean(losses))


def test_missing_readings_are_carried_not_zeroed():
    window = np.array([[np.nan, -80, np.nan, -70, np.nan], [np.nan] * 5]).T
    np.testing.assert_array_equal(carry_forward(window).T, [[-80, -80, -80, -70, -70], [np.nan] * 5])


@pytest.mark.parametrize(
    ("name", "channels", "outputs", "count"), [("shallow", 1, 3, 28_867), ("resnet20", 3, 10, 269_722)]
)
def test_parameter_counts(name, channels, outputs, count):
    shapes = jax.eval_shape(
        lambda key: CNNS[name](outputs).init(key, np.zeros((1, 32, 32, channels)), False), jax.random.key(0)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


def test_the_papers_schedule_and_standardisation(random):
    rate = paper.learning_rate(120, per_epoch=10)
    assert [rate(step) for step in (499, 500, 899, 900)] == pytest.approx([1e-2, 1e-3, 1e-3, 1e-4])
    series = random.normal(size=50)
    mean, deviation = paper.past_moments(series)
    assert (mean[19], deviation[19], deviation[0]) == pytest.approx(
        (series[:20].mean(), series[:20].std(), 1), rel=1e-5
    )


def test_the_papers_recipe_learns_a_wave_without_seeing_the_future():
    log = Log("wave", make_rows(cqi=np.round(8 + 5 * np.sin(np.arange(200) / 2))), np.arange(200), {})
    task = Task(recipe="paper", transform="gasf+gadf", epochs=12).filled()
    points, result = paper.forecast_log(log, task)
    actual = log.column("cqi")[points.end + 1]
    assert np.mean((actual - result.forecast) ** 2) < np.mean((actual - result.persistence) ** 2)
    changed = paper.forecast_log(with_tail_changed(log, 20), task)[1]
    np.testing.assert_array_equal(np.array(changed)[:, :15], np.array(result)[:, :15])


def test_resnet_trains_with_the_squared_loss():
    log = LOGS[1]._replace(values=LOGS[1].values[:72])
    result = paper.forecast_log(log, Task(recipe="paper", cnn="resnet20", loss="mse", epochs=2).filled())[1]
    assert np.isfinite(result.forecast).all() and np.isnan(result.lower).all()


def test_a_version_1_model_gives_its_stored_results(stored):
    expected = np.load(stored / "expected-1.npz")
    np.testing.assert_allclose(
        forecast(load_model(stored / "forecaster-1"), expected["windows"]), expected["forecasts"], atol=1e-3
    )
