import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from chanlab_commands.forecast.forecast_cqi import main
from tsforecast import paper, regressions
from tsforecast.forecasters import FORECASTERS
from tsforecast.logs.log import Log, make_rows
from tsforecast.logs.simulated import simulate_logs
from tsforecast.networks.layers import PooledConv, dropout, largest_of_four
from tsforecast.networks.sequences import StatefulLSTM
from tsforecast.options import Task
from tsforecast.windows import Pool

WAVE = Log("wave", make_rows(cqi=np.round(8 + 5 * np.sin(np.arange(300) / 2)), elapsed=1), np.arange(300), {})


@pytest.mark.parametrize(("recipe", "epochs"), [("cnn1d", 20), ("lstm", 8), ("ridge", None), ("lightgbm", None)])
def test_each_learns_a_wave_without_seeing_the_future(tmp_path, recipe, epochs):
    task, changed = Task(recipe=recipe, epochs=epochs).filled(), WAVE._replace(values=WAVE.values.copy())
    changed.values[-20:, 0] = 1
    table, other = (
        FORECASTERS[recipe].run(Pool([log]), task, tmp_path / str(n)).table for n, log in enumerate((WAVE, changed))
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


@pytest.mark.parametrize("channels", [1, 32])
def test_pooled_convolution_is_flaxs_two_layers(random, channels):
    images, layer = random.normal(size=(8, 10, 8, channels)).astype("f"), nn.Conv(32, (5, 5), padding="VALID")
    variables = jax.tree.map(lambda leaf: leaf + 0.01, layer.init(jax.random.key(0), images))

    def ours(variables):
        return jnp.sin(PooledConv(32).apply(variables, images.transpose(3, 1, 2, 0))).mean()

    def flaxs(variables):
        return jnp.sin(nn.max_pool(layer.apply(variables, images), (2, 2), (2, 2))).mean()

    found, expected = (jax.jit(jax.value_and_grad(function))(variables) for function in (ours, flaxs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_a_tie_in_pooling_gets_its_gradient_once():
    corners = np.array([[1, 0, 2], [1, 3, 2], [1, 3, 5], [1, 0, 5]], "f")
    np.testing.assert_array_equal(jax.grad(lambda x: largest_of_four(x).sum())(corners), np.eye(4, 3))


def test_dropout_keeps_the_mean_and_its_shared_draws_are_independent():
    kept = np.asarray(dropout(jax.random.key(0), jnp.ones((4, 20_000)), 0.25, per_draw=4))
    assert kept.mean() == pytest.approx(1, abs=0.01) and np.mean(kept == 0) == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.corrcoef(kept), np.eye(4), atol=0.03)
