"""Training through the front door, and the Python of release 0.2's manual and notebook."""

import jax
import numpy as np
import pandas as pd
import pytest

import tsforecast
from chanlab_common.errors import InputError
from tsforecast import smoothing, streaming
from tsforecast.columns import FIELDS
from tsforecast.evaluation import CSV_COLUMNS, forecast_table, scores
from tsforecast.logs.log import make_rows
from tsforecast.logs.reader import Reading
from tsforecast.logs.simulated import simulate_logs
from tsforecast.logs.sources import read_logs
from tsforecast.options import Task
from tsforecast.pooled_training import forecast_points, train_pooled
from tsforecast.pretraining.processes import wander
from tsforecast.store import load_model
from tsforecast.windows import Points, Pool, actual_values, split_in_time

OPTIONS = {"target": "Buffer", "horizon": [1, 2], "inputs": "load", "transform": "none"}


@pytest.fixture(scope="module")
def frame():
    """A column with no standard name, which follows another two rows later. There is no CQI."""
    random = np.random.default_rng(0)
    load = wander(random, 3002, 2)
    return pd.DataFrame({"Buffer": 5000 + 800 * load[:-2] + random.normal(0, 100, 3000), "load": load[2:]})


@pytest.fixture(scope="module")
def model(frame):
    return tsforecast.fit(frame, **OPTIONS)


def test_any_column_is_learnt_from_any_other_at_several_horizons(model, frame):
    table = model.predict(frame)
    assert list(table) == CSV_COLUMNS and model.schema.names[-2:] == ("Buffer", "load")
    for horizon in (1, 2):
        test = table[(table["horizon"] == horizon) & (table["row"] > 2410)]
        np.testing.assert_allclose(test["persistence"], frame["Buffer"][test["row"] - horizon], rtol=1e-6)
        assert scores(test)["rmse"] < 0.5 * scores(test.assign(forecast=test["persistence"]))["rmse"]
        assert 0.85 < scores(test)["coverage"] < 0.95


def test_a_saved_model_is_the_same_and_keeps_to_its_own_task(model, frame, tmp_path):
    model.save(tmp_path)
    again, frame = tsforecast.load(tmp_path), frame[:600]
    expected = model.predict(frame)
    pd.testing.assert_frame_equal(again.predict(frame[["load", "Buffer"]]), expected)
    pd.testing.assert_frame_equal(again.predict(frame.assign(rsrp=np.arange(600) % 9 - 90)), expected)
    assert again.predict_next(frame[["Buffer"]])["forecast"].between(2000, 8000).tolist() == [True, True]
    with pytest.raises(InputError, match="not trained with `horizon` 5"):
        again.predict(frame, horizon=5)


def test_training_never_sees_the_test_rows(frame):
    first_test_window = 31 + int(0.8 * (3000 - 31 - 2))
    changed = frame.copy()
    changed[first_test_window + 1 :] = 1.0
    first, second = (tsforecast.fit(each, epochs=2, **OPTIONS) for each in (frame, changed))
    assert first.design.trained
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_thinning_keeps_no_time_with_a_clock():
    ends = Points(*np.tile(np.arange(4000), (3, 1))).thinned(2000).end
    assert len(ends) == 2000 and (np.diff(ends) > 0).all() and np.mean(ends % 2) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_training_ends_behind_neither_the_shipped_model_nor_smoothing(seed):
    """On a walk in noise, smoothing is the best forecast that there is."""
    random = np.random.default_rng(seed)
    readings = 20 + np.cumsum(random.normal(0, 0.3, 900)) + random.normal(size=900)
    pool, model = Pool(read_logs(readings, Reading("snr")).usable), tsforecast.fit(readings, "snr", epochs=20)
    earlier, _, held_out, _ = split_in_time(pool, "snr", 1)
    forecasts = [forecast_points(each, pool, held_out).forecast for each in (model, load_model("pretrained", "snr"))]
    forecasts.append(smoothing.smoothed(pool, held_out, "snr", smoothing.best_rate(pool, earlier, "snr")))
    ours, *others = np.linalg.norm(actual_values(pool, held_out, "snr") - np.array(forecasts), axis=1)
    assert ours <= min(others) + 1e-4


def test_a_short_log_in_any_form_gets_the_shipped_model(tmp_path):
    readings = simulate_logs(count=1, rows=120)[0].column("cqi")
    pd.DataFrame({"CQI": readings}).to_csv(tmp_path / "a.csv", index=False)
    expected = tsforecast.load("pretrained").predict(readings)["forecast"]
    for data in (readings, pd.Series(readings), pd.DataFrame({"cqi": readings}), tmp_path / "a.csv"):
        np.testing.assert_array_equal(tsforecast.fit(data).predict(data)["forecast"], expected)


def test_release_0_2s_notebook_and_manual(tmp_path):
    frame = pd.concat(pd.DataFrame(log.values, columns=FIELDS) for log in simulate_logs(count=4))
    pool = Pool(read_logs(frame[["cqi", "snr", "rsrp", "rsrq"]]).usable)
    model = train_pooled(pool, Task(target="cqi", horizon=1, transform="gadf", epochs=8))
    test = split_in_time(pool, "cqi", horizon=1).test
    table = forecast_table(pool, test, forecast_points(model, pool, test), "cqi", horizon=1)
    assert scores(table)["rmse"] < scores(table.assign(forecast=table["persistence"]))["rmse"]

    model.save(tmp_path)
    state = streaming.init(load_model(tmp_path))
    for cqi in [9, 9, 10, 12] * 8:
        state, result = streaming.step(state, make_rows(cqi=cqi, rsrp=-95, elapsed=1.0))
    assert 5 < result.lower <= result.forecast <= result.upper <= 15


def test_a_lone_column_is_the_target_whatever_its_name(random):
    latency = pd.Series(random.uniform(5, 25, 60), name="latency")
    for model in (tsforecast.fit(latency), tsforecast.load("pretrained")):
        np.testing.assert_allclose(model.predict(latency)["actual"], latency[32:], rtol=1e-6)
