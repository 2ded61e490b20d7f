import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tsforecast
from chanlab_commands.forecast.forecast_cqi import main
from tsforecast import paper
from tsforecast.paper import sweep
from tsforecast.windows import Pool, split_in_time

FORMS = Path(__file__).parent / "forms"
NEW_COLUMNS = "series", "time", "horizon", "median"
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
    assert list(table) == ["log", "row", "actual", "forecast", "lower", "upper", "persistence", *NEW_COLUMNS]
    ours = metrics["test"]["model"]
    assert ours["rmse"] == pytest.approx(np.sqrt(np.mean((table["actual"] - table["forecast"]) ** 2)))
    assert ours["coverage"] == pytest.approx(table["actual"].between(table["lower"], table["upper"]).mean())
    assert metrics["test"]["ratio"]["rmse"] < 1 and len(metrics["test"]["groups"]) == 6
    changed = table[table["actual"] != table["persistence"]]
    assert ours["coverage_on_change"] == pytest.approx(
        changed["actual"].between(changed["lower"], changed["upper"]).mean()
    )
    by_log = pd.read_csv(out / "scores.csv", index_col="log")
    errors = ((table["actual"] - table["forecast"]) ** 2).groupby(table["log"]).mean() ** 0.5
    np.testing.assert_allclose(by_log["rmse"], errors[by_log.index], rtol=1e-5)
    assert len(metrics["next"]) == 12 and all(metrics["next"].values())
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
    metrics, table = run(tmp_path / "out", "--data", tmp_path / "a.csv")
    figures = metrics["test"]["model"]
    assert (figures["rmse"], figures["nrmse"], figures["coverage"], figures["coverage_on_change"]) == (0, 0, 1, None)
    assert (table[["forecast", "median"]] == 9).all(axis=None) and metrics["trained"] is False


def test_phones_stay_apart_at_every_horizon(tmp_path):
    frame = pd.read_csv(FORMS / "three_ues_interleaved.csv").rename(columns={"rnti": "handset"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    arguments = "--model", "pretrained", "--data", tmp_path / "a.csv", "--ue-column", "handset", "--horizon", 1, "2s"
    metrics, table = run(tmp_path / "out", *arguments)
    for horizon, rows in (("1", 1), ("2s", 2)):
        part = table[table["horizon"] == horizon]
        assert len(part) == metrics["horizons"][horizon]["test"]["points"] == 3 * (29 - rows)
        np.testing.assert_array_equal(part["persistence"], frame.groupby("handset")["cqi"].shift(rows)[part["row"]])
        np.testing.assert_array_equal(part[["series", "time"]], frame.loc[part["row"], ["handset", "time"]])


def test_old_5g_rows_give_no_next_value(tmp_path, capsys):
    metrics, _ = run(tmp_path, "--model", "pretrained", "--data", FORMS / "ends_on_lte.csv")
    printed = capsys.readouterr().out
    assert (
        metrics["next"] == {"ends_on_lte.csv": None} and "ends on another network" in printed and "40 not 5G" in printed
    )


def test_a_run_of_the_shipped_model_may_be_named_after_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, table = run(Path("pretrained"), "--model", "pretrained", "--data", FORMS / "ends_on_lte.csv")
    assert len(table) and (tmp_path / "pretrained" / "forecasts.csv").exists()


def test_throughput_is_in_megabits(tmp_path):
    _, table = run(tmp_path, "--model", "pretrained", "--target", "throughput", "--data", MIXED, "--network", "all")
    np.testing.assert_allclose(table["actual"], pd.read_csv(MIXED)["DL_bitrate"][table["row"]] / 1000, rtol=1e-6)
    assert (table["lower"] >= 0).all() and len(table) == 108


def test_overlapping_exports_put_no_test_row_in_training(tmp_path, random):
    drive = pd.DataFrame(
        {"time": pd.date_range("2025-01-01", periods=400, freq="s"), "cqi": random.integers(0, 16, 400)}
    )
    (tmp_path / "logs").mkdir()
    for name, rows in (("early", np.s_[:300]), ("late", np.s_[150:])):
        drive[rows].to_csv(tmp_path / "logs" / f"{name}.csv", index=False)
    pool = Pool(tsforecast.read_logs(tmp_path / "logs").usable)
    split, times = split_in_time(pool, "cqi", 1), np.concatenate([log.times for log in pool.logs])
    trained, tested = (set(times[pool.positions(points) + 1]) for points in (split.earlier, split.test))
    assert len(tested) > 50 and not trained & tested


@pytest.mark.parametrize("name", ["forecaster-0.2-cqi", "forecaster-0.2-rsrp"])
def test_release_0_2s_models_write_the_forecasts_that_they_did(stored, tmp_path, name):
    tsforecast.load(stored / name).save(tmp_path / "copy")
    _, table = run(tmp_path / "out", "--model", tmp_path / "copy", "--data", FORMS / "time_jumps_back.csv")
    expected = pd.read_csv(stored / name / "forecasts.csv")
    pd.testing.assert_frame_equal(table[expected.columns], expected, atol=1e-3)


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
        ("--data FORMS/headerless_cqi_column.csv --horizon 90 --recipe ridge", "too few rows: 100"),
        ("--data FORMS/headerless_cqi_column.csv --horizon 60 --recipe ridge", "no 32-sample window"),
        ("--recipe arima", "unknown method 'arima'"),
        ("--recipe ridge --transform mtf", "makes no image"),
        ("--loss mse", "--loss belongs"),
        ("--model FORMS", "not a trained model"),
        ("--model MODEL --target snr", "not trained with --target snr"),
        ("--model STORED --target cqi", "not trained with --target cqi"),
        ("--model STORED --horizon 1", "not trained with --horizon 1"),
        ("--model STORED --transform gadf", "not trained with --transform gadf"),
        ("--model pretrained --epochs 3", "not trained with --epochs"),
        ("--model pretrained --target snr --replay", "chooses a CQI"),
        ("--model pretrained --data FORMS/headerless_cqi_column.csv --horizon 2s", "needs times"),
        ("--horizon soon", "or a time such as 2s"),
        ("--recipe paper --horizon 2s", "in rows only"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(simulated, stored, tmp_path, refused, arguments, cause):
    arguments = arguments.replace("STORED", str(stored / "forecaster-0.2-rsrp"))
    words = [word.replace("FORMS", str(FORMS)).replace("MODEL", str(simulated[0])) for word in arguments.split()]
    assert cause in refused(main, *words, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())
