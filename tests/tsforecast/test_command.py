import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from chanlab_commands.forecast.forecast_cqi import main
from tsforecast import paper, sweep

FORMS = Path(__file__).parent / "forms"
MIXED = FORMS / "ucc_mixed_5g_lte.csv"


def run(out, *arguments):
    main([*map(str, arguments), "--out", str(out)])
    return json.loads((out / "metrics.json").read_text()), pd.read_csv(out / "forecasts.csv")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    out = tmp_path_factory.mktemp("forecast")
    return out, *run(out, "--transform", "gadf", "--epochs", 3)


def test_the_offline_run_is_labelled_and_its_figures_follow_from_its_csv(simulated):
    out, metrics, table = simulated
    assert "simulated" in metrics["data"] and "simulated" in (out / "config.json").read_text()
    assert table["log"].str.startswith("simulated/").all()
    assert list(table) == ["log", "row", "actual", "forecast", "lower", "upper", "persistence"]
    ours = metrics["test"]["model"]
    assert ours["rmse"] == pytest.approx(np.sqrt(np.mean((table["actual"] - table["forecast"]) ** 2)))
    assert ours["coverage"] == pytest.approx(table["actual"].between(table["lower"], table["upper"]).mean())
    assert metrics["test"]["ratio"]["rmse"] < 1 and len(metrics["test"]["groups"]) == 6
    assert all((out / name).stat().st_size > 10_000 for name in ("forecast.png", "images.png"))


def test_a_saved_model_forecasts_every_window_and_the_next_step(simulated, tmp_path, capsys):
    shutil.copy(MIXED, tmp_path / "=$a^$.csv")
    metrics, table = run(
        tmp_path / "out", "--model", simulated[0], "--data", tmp_path / "=$a^$.csv", "--network", "all"
    )
    cqi = pd.read_csv(MIXED, na_values="-")["CQI"]
    assert table["row"].tolist() == cqi.iloc[32:].dropna().index.tolist()
    np.testing.assert_array_equal(table["actual"], cqi[table["row"]])
    np.testing.assert_array_equal(table["persistence"], cqi.ffill()[table["row"] - 1])
    assert set(table["log"]) == {"./=$a^$.csv"}
    assert f"{metrics['next']['=$a^$.csv']['forecast']:.2f}" in capsys.readouterr().out


def test_exactly_one_window_still_gets_its_next_forecast(simulated, tmp_path):
    (tmp_path / "a.csv").write_text("7\n" * 32)
    metrics, table = run(tmp_path / "out", "--model", simulated[0], "--data", tmp_path / "a.csv")
    assert table.empty and metrics["next"]["a.csv"]["forecast"] == pytest.approx(7, abs=1.5)


def test_a_constant_series_gives_finite_figures(tmp_path):
    (tmp_path / "a.csv").write_text("cqi\n" + "9\n" * 100)
    metrics, table = run(tmp_path / "out", "--data", tmp_path / "a.csv", "--transform", "none")
    assert metrics["test"]["model"] == {
        "rmse": 0,
        "nrmse": 0,
        "nrmse_deviation": 0,
        "pinball": 0,
        "coverage": 1,
    }
    assert (table[["forecast", "lower", "upper"]] == 9).all(axis=None)


def test_an_interrupted_sweep_keeps_its_finished_logs(tmp_path, monkeypatch, capsys):
    (tmp_path / "logs").mkdir()
    for name in ("headerless_cqi_column.csv", "iso_time_repeated_stamps.csv", "refuse_cqi_all_missing.txt"):
        shutil.copy(FORMS / name, tmp_path / "logs")
    arguments = tmp_path / "out", "--recipe", "paper", "--epochs", 1, "--data", tmp_path / "logs"
    trained, forecast_log = [], paper.forecast_log

    def interrupt_once(log, *rest):
        trained.append(log.name[:3])
        if len(trained) == 2:
            raise KeyboardInterrupt
        return forecast_log(log, *rest)

    monkeypatch.setattr(paper, "forecast_log", interrupt_once)
    monkeypatch.setattr(sweep, "workers", lambda: 1)
    with pytest.raises(SystemExit, match="130"):
        run(*arguments)
    metrics, _ = run(*arguments)
    assert trained == ["iso", "hea", "hea"] and metrics["test"]["logs"] == 2
    assert "Skipped refuse_cqi_all_missing.txt" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--transform fft", "unknown transform 'fft'"),
        ("--target speed", "unknown target"),
        ("--horizon 0", "--horizon"),
        ("--data absent", "no such file"),
        ("--data FORMS/refuse_cqi_all_missing.txt", "no valid values"),
        ("--data FORMS/refuse_shorter_than_window.csv", "too few rows: 20"),
        ("--data FORMS/colosseum_dl_cqi_epoch_ms.csv --target rsrp", "no column named RSRP"),
        ("--data FORMS/headerless_cqi_column.csv --horizon 90", "too few rows: 100"),
        ("--data FORMS/headerless_cqi_column.csv --horizon 60", "no 32-sample window"),
        ("--recipe arima", "unknown method 'arima'"),
        ("--recipe ridge --transform mtf", "makes no image"),
        ("--loss mse", "--loss belongs"),
        ("--model FORMS", "not a trained model"),
        ("--model MODEL --target snr", "not trained with --target snr"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(simulated, tmp_path, refused, arguments, cause):
    words = [word.replace("FORMS", str(FORMS)).replace("MODEL", str(simulated[0])) for word in arguments.split()]
    assert cause in refused(main, *words, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())
