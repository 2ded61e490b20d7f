import json
from itertools import accumulate

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from chanlab_commands.forecast.forecast_cqi import main
from chanlab_common.batches import no_progress
from tsforecast import paper, regressions
from tsforecast.forecasters import FORECASTERS
from tsforecast.logs.log import Log, make_rows
from tsforecast.logs.simulated import simulate_logs
from tsforecast.networks.cnns import CNNS
from tsforecast.networks.sequences import StatefulLSTM
from tsforecast.options import Task
from tsforecast.side_inputs import carry_forward
from tsforecast.windows import Pool

WAVE = Log("wave", make_rows(cqi=np.round(8 + 5 * np.sin(np.arange(300) / 2)), elapsed=1), np.arange(300), {})


@pytest.mark.parametrize(("recipe", "epochs"), [("cnn1d", 20), ("lstm", 8), ("ridge", None), ("lightgbm", None)])
def test_each_learns_a_wave_without_seeing_the_future(tmp_path, recipe, epochs):
    task, changed = Task(recipe=recipe, epochs=epochs).filled(), WAVE._replace(values=WAVE.values.copy())
    changed.values[-20:, 0] = 1
    table, other = (
        FORECASTERS[recipe].run(Pool([log]), task, tmp_path / str(n), no_progress).table
        for n, log in enumerate((WAVE, changed))
    )
    errors = table[["forecast", "persistence"]].sub(table["actual"], axis=0).pow(2).mean()
    assert errors["forecast"] < errors["persistence"] / 2
    earlier = table["row"] <= 280
    assert earlier.sum() > 30 and table["forecast"][earlier].equals(other["forecast"][earlier])


def test_the_1d_cnn_has_29_times_the_shallow_cnns_parameters():
    (wide, _), (shallow, macs) = (paper.complexity(Task(recipe=recipe).filled()) for recipe in ("cnn1d", "paper"))
    assert round(wide / shallow) == 29 and macs == 28 * 28 * 25 * 32 + 10 * 10 * 25 * 32 * 32 + 800 * 3


def test_the_1d_cnn_stops_early_on_noise(random):
    steps, noise = [], WAVE._replace(values=make_rows(cqi=random.integers(0, 16, 300)))
    paper.forecast_log(noise, Task(recipe="cnn1d"), lambda done, total: steps.append(done / total))
    assert 0.03 < steps[-1] < 0.2


def test_the_lstm_carries_its_state_from_window_to_window(random):
    network, series = StatefulLSTM(1), random.normal(size=(1, 8)).astype("f")
    start = jax.tree.map(np.asarray, network.init(jax.random.key(0), series, False))
    start["memory"]["state"] = np.zeros((2, 1, 32), "f")
    memory = network.apply(start, series[:, :4], False, mutable="memory")[1]
    in_two, whole = (
        network.apply(v, x, False, mutable="memory")[0] for v, x in ((start | memory, series[:, 4:]), (start, series))
    )
    np.testing.assert_allclose(in_two, whole, atol=1e-6)


def test_ridge_is_scikit_learns(random):
    features = random.normal(size=(300, 40))
    change = features[:, 0] + 3 + 2 * random.normal(size=300)
    fitted = regressions.ridge(
        *(regressions.Examples(features[part], change[part]) for part in np.s_[:200, 200:]), seed=0
    )
    expected = Ridge(float(fitted.budget.split()[-1])).fit(features[:200], change[:200]).predict(features)
    np.testing.assert_allclose(fitted.predict(features)[:, 0], expected, atol=1e-8)


def test_persistence_by_the_command_is_its_own_baseline(tmp_path):
    main(["--recipe", "persistence", "--out", str(tmp_path)])
    ratio = json.loads((tmp_path / "metrics.json").read_text())["test"]["ratio"]
    table, readings = pd.read_csv(tmp_path / "forecasts.csv"), simulate_logs()[0]
    assert ratio == pytest.approx({"rmse": 1, "pinball": 1})
    first = table[table["log"] == readings.name]
    np.testing.assert_array_equal(first["forecast"], pd.Series(readings.column("cqi")).ffill()[first["row"] - 1])


def test_without_lightgbm_the_command_says_what_to_install(tmp_path, refused, monkeypatch):
    monkeypatch.setattr(regressions, "find_spec", lambda name: None)
    assert "chanlab[lightgbm]" in refused(main, "--recipe", "lightgbm", "--out", tmp_path / "out")


def test_smoothing_finds_the_kalman_gain_of_a_walk_in_noise(random, tmp_path):
    readings = 8 + np.cumsum(random.normal(0, 0.02, 6000)) + random.normal(0, 0.1, 6000)
    pool = Pool([Log("walk", make_rows(snr=readings, elapsed=0.5), np.arange(6000), {})])
    outcome = FORECASTERS["smoothing"].run(pool, Task("snr", (1, "0.5s")).filled(), tmp_path, no_progress)
    assert outcome.facts["budget"] == "rate 0.17"  # (sqrt(q^2 + 4 q) - q) / 2 is 0.18 at q = 0.04
    levels = list(accumulate(readings, lambda level, reading: level + 0.17 * (reading - level)))
    np.testing.assert_allclose(outcome.table["forecast"], np.take(levels, outcome.table["row"] - 1), atol=1e-4)
    assert outcome.table["horizon"].value_counts().to_dict() == {1: 1194, "0.5s": 1194}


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
    other = log._replace(values=np.vstack([log.values[:-20], make_rows(cqi=np.arange(20) % 16)]))
    changed = paper.forecast_log(other, task)[1]
    np.testing.assert_array_equal(np.array(changed)[:, :15], np.array(result)[:, :15])


def test_resnet_trains_with_the_squared_loss():
    log = WAVE.take(np.s_[:72])
    result = paper.forecast_log(log, Task(recipe="paper", cnn="resnet20", loss="mse", epochs=2).filled())[1]
    assert np.isfinite(result.forecast).all() and np.isnan(result.lower).all()
