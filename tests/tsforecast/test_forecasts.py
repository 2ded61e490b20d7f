"""The shipped model, its intervals and its distribution."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import tsforecast
from tsforecast import streaming
from tsforecast.distribution import Distribution
from tsforecast.evaluation import scores_by_log
from tsforecast.figures import forecast_plot
from tsforecast.horizons import as_horizons
from tsforecast.logs.log import Log, make_rows
from tsforecast.losses import QUANTILES, pinball
from tsforecast.pooled import windowed
from tsforecast.pooled.applying import forecast_rows
from tsforecast.pooled.blocks import LONG_JOB
from tsforecast.pretraining.processes import held, wander
from tsforecast.pretraining.simulator import SCHEMA, random_log
from tsforecast.store import SHIPPED
from tsforecast.windows import Pool, split_in_time

ROWS = np.arange(300)
KINDS = {
    "restless": lambda random: random.integers(0, 16, 300),
    "slow": lambda random: np.round(9 + 2.5 * wander(random, 300, 60)),
    "averaged": lambda random: 9 + 2 * wander(random, 300, 10),
    "resampled": lambda random: np.round(9 + 3 * wander(random, 60, 2)).repeat(5),
    "stale": lambda random: np.round(held(9 + 3 * wander(random, 300, 3), ROWS % 100 < 65)),
    "shifted": lambda random: np.round(
        np.where(ROWS < 150, 4, 11) + np.where(ROWS < 150, 0.6, 3) * random.normal(size=300)
    ),
    "spiky": lambda random: np.round(8 + random.standard_cauchy(300)),
}


def log_of(values, name="log"):
    return Log(name, values, np.arange(len(values)), {})


def ratio(table):
    return np.linalg.norm(table["actual"] - table["forecast"]) / np.linalg.norm(table["actual"] - table["persistence"])


@pytest.fixture(scope="module")
def shipped():
    return tsforecast.load("pretrained")


@pytest.fixture(scope="module")
def ragged():
    """Irregular steps, missing readings and a long gap."""
    random, values = np.random.default_rng(1), tsforecast.simulate_logs(count=2, rows=400)[1].values.copy()
    values[:, :-1][random.random(values[:, :-1].shape) < 0.1] = np.nan
    values[:, -1] = random.choice([0, 0.5, 1, 2], 400)
    values[190, -1] = 60
    return values


def test_the_shipped_model_is_small_and_nears_the_best_forecast_of_an_autoregression(shipped, random):
    assert (SHIPPED / "model.npz").stat().st_size < 5e6
    readings = 10 + 4 * wander(random, 2000, 1.5)
    best = np.sqrt((1 + np.exp(-1 / 1.5)) / 2)
    assert ratio(shipped.predict(readings, target="snr")) == pytest.approx(best, abs=0.025)


def test_the_shipped_model_on_the_traces(shipped, reference):
    pool = Pool(tsforecast.read_logs(reference / "logs" / "5G-production-dataset.zip").usable[::3])
    test = split_in_time(pool, "cqi", 1).test
    result, actual = forecast_rows(shipped, pool)[0], pool.column("cqi")[pool.positions(test) + 1]
    at = pool.positions(test), 0
    assert ratio({"actual": actual, "forecast": result.forecast[at], "persistence": result.persistence[at]}) < 0.92


@pytest.mark.parametrize("kind", KINDS)
def test_the_interval_holds_on_each_log(shipped, random, kind):
    logs = [log_of(make_rows(cqi=KINDS[kind](random).clip(0, 15), elapsed=0.25), str(index)) for index in range(6)]
    table = shipped.predict(logs)
    assert scores_by_log(table)["coverage"].between(0.85, 0.95).all()
    for middle in ("forecast", "median"):
        assert (np.diff(table[["lower", middle, "upper"]].assign(top=15), prepend=0) >= 0).all()


def test_the_interval_widens_as_a_reading_goes_stale(shipped, random):
    table = shipped.predict(np.append(np.round(9 + 2 * wander(random, 200, 4)).clip(0, 15), [9] * 100))
    width = (table["upper"] - table["lower"]).set_axis(table["row"] - 200)
    assert 1 < width[10] < width[25] < width[60] and width[60] > width.loc[:0].mean()


def test_any_column_in_any_unit_gets_the_same_forecasts(shipped, random):
    readings = np.exp(wander(random, 300, 5))
    small, large = (shipped.predict(pd.DataFrame({"delay": scale * readings}), target="delay") for scale in (1e-3, 1e5))
    np.testing.assert_allclose(1e8 * small["forecast"], large["forecast"], rtol=1e-3)


def test_streaming_gives_the_files_forecasts(shipped, ragged):
    model = shipped.aimed(horizon=[1, "2s"])
    state, streamed = jax.lax.scan(streaming.step, model.init(), ragged)
    whole, distribution = forecast_rows(model, Pool([log_of(ragged)]))
    np.testing.assert_allclose(streamed, whole, atol=1e-3)
    np.testing.assert_allclose(state.distribution.centre, distribution.centre[-1], atol=1e-3)
    assert np.flatnonzero(np.isnan(streamed.forecast[:, 0])).tolist() == [*range(31), *range(190, 221)]


def test_a_long_jobs_program_gives_the_same_forecasts(shipped, ragged):
    (short, _), (long, _) = (next(streaming.forecast_blocks(shipped, ragged, rows)) for rows in (0, LONG_JOB + 1))
    np.testing.assert_allclose(long, short, atol=1e-3)


def test_a_horizon_in_seconds_looks_that_far_back(shipped, ragged):
    table = shipped.predict(log_of(ragged), horizon=[1, "2s"]).query("horizon == '2s'")
    clock, last = ragged[:, -1].cumsum(), pd.Series(ragged[:, 0]).ffill()
    origins = [np.flatnonzero(clock <= clock[row] - 2)[-1] for row in table["row"]]
    np.testing.assert_array_equal(table["persistence"], last[origins])
    assert table["forecast"].notna().all() and not table["row"].between(190, 221).any() and len(table) > 280
    assert 0.85 < table["actual"].between(table["lower"], table["upper"]).mean() < 0.95


@given(st.integers(40, 399))
def test_no_forecast_sees_the_future(shipped, ragged, cut):
    model, changed = shipped.aimed(horizon=[1, "2s"]), ragged.copy()
    changed[cut:] = make_rows(cqi=0.5, rsrp=-50, speed=99, elapsed=3)
    first, second = (np.array(forecast_rows(model, Pool([log_of(rows)]))[0]) for rows in (ragged, changed))
    np.testing.assert_array_equal(first[:, :cut], second[:, :cut])


def test_the_distributions_chances_come_true(shipped):
    table, distribution = shipped.predict_distribution(tsforecast.simulate_logs(count=4))
    chance = np.asarray(jax.jit(Distribution.at_least)(distribution, np.arange(16)[:, None]))
    happened = table["actual"].to_numpy() >= np.arange(16)[:, None]
    bins = pd.DataFrame({"chance": chance.ravel(), "happened": happened.ravel()}).groupby(chance.ravel() // 0.2).mean()
    np.testing.assert_allclose(bins["chance"], bins["happened"], atol=0.06)


def test_the_distribution_is_scipys_logistic_with_a_chance_of_no_change():
    parts = np.array([[0.7], [1.0], [2.0]], "f")
    smooth = Distribution(np.float32(5), np.float32(0.3), *parts, np.False_, np.float32(0), np.float32(15))
    moves, (cdf, at_least, quantile) = (
        stats.logistic(6, 2),
        map(jax.jit, (Distribution.cdf, Distribution.at_least, Distribution.quantile)),
    )
    values = np.array([-1, 0, 4.5, 5, 9, 15], "f")
    np.testing.assert_allclose(
        cdf(smooth, values), [0, *(0.7 * moves.cdf(values[1:5]) + [0, 0, 0.3, 0.3]), 1], atol=1e-6
    )
    levels = np.array([0.01, 0.1, 0.3, 0.5, 0.9, 0.999], "f")
    np.testing.assert_allclose(quantile(smooth, levels), [0, moves.ppf(1 / 7), 5, 5, moves.ppf(6 / 7), 15], atol=1e-4)
    assert quantile(smooth, levels)[2] == 5

    whole = smooth._replace(whole=np.True_)
    np.testing.assert_allclose(at_least(whole, values), 1 - cdf(whole, np.ceil(values) - 1), atol=1e-6)
    found = quantile(whole, levels)
    assert (cdf(whole, found) >= levels).all() and (cdf(whole, found - 1) < levels).all()


def test_pinball_is_scikit_learns(random):
    actual, quantiles = random.normal(size=50), random.normal(size=(50, 3))
    losses = [mean_pinball_loss(actual, quantiles[:, index], alpha=float(q)) for index, q in enumerate(QUANTILES)]
    assert pinball(actual, quantiles) == pytest.approx(np.mean(losses))


def test_horizons_have_one_spelling():
    assert as_horizons([np.int64(5), "5", "500ms", "0.5 s", "2.0s"]) == (5, "0.5s", "2s")


def test_a_lone_point_is_drawn_with_its_band(shipped):
    (axis,) = forecast_plot(shipped.predict(np.arange(33) % 5), "CQI", "").axes
    band = axis.collections[0].get_paths()[0].get_extents()
    assert band.width == 1 and band.height > 0


def test_the_simulator_spans_steps_and_loggers(random):
    logs = np.stack([random_log(random, 200) for _ in range(100)])
    steps, cqi = np.nanmean(logs[..., SCHEMA.index("elapsed")], axis=1), logs[..., SCHEMA.index("cqi")]
    repeats = np.mean(np.diff(cqi) == 0, axis=1)
    assert steps.min() < 0.02 and steps.max() > 5 and repeats.min() < 0.1 and repeats.max() > 0.9
    assert 0 < np.isnan(cqi).mean() < 0.1 and np.nanmax(cqi % 1) > 0


def test_a_version_1_model_gives_its_stored_results(stored):
    expected, model = np.load(stored / "expected-1.npz"), tsforecast.load(stored / "forecaster-1")
    found = jax.jit(windowed.forecast)(model.variables, expected["windows"])[0]
    np.testing.assert_allclose(found, expected["forecasts"], atol=1e-3)


def test_double_precision_changes_no_type_of_the_state(shipped):
    with jax.enable_x64(True):
        state = shipped.aimed(horizon=[1, "2s"]).init()
        after = jax.eval_shape(streaming.step, state, make_rows(cqi=9))[0]
    assert [leaf.dtype for leaf in jax.tree.leaves(after)] == [leaf.dtype for leaf in jax.tree.leaves(state)]
