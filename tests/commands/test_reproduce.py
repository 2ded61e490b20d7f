import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from chanlab_commands.reproduce import main
from chanlab_commands.tables import annealing, csi_methods, nr_bench
from chanlab_commands.tables import csi_bench as csi
from chanlab_commands.tables import forecast_bench as forecasting
from chanlab_commands.tables import forecast_grid as grid
from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.study import Study
from csifb.channel_files.writing import write_channels
from csifb.channels import Channels, Grid
from csifb.precoding import precoders_of, sgcs
from tsforecast import regressions

LOG = Path(__file__).parents[1] / "tsforecast/forms/headerless_cqi_column.csv"
OWN_METHOD = """
from csifb.codec import Codec
from csifb.domains import normalise
from csifb.methods import Fitted

def method(job):
    return Fitted(Codec(normalise, lambda reports: {gain} * reports), "=none|")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, indoor):
    folder = tmp_path_factory.mktemp("tables")
    np.save(folder / "h.npy", indoor[:200, 12:20, :4])
    return folder


@pytest.fixture
def make(folder, monkeypatch, capsys):
    """Make a table on a tiny budget, and return its rows and what was printed."""
    options = {"prvnet": {"steps": 4, "batch_size": 8, "blocks": (0, 0)}, "lasso": {"tuning_samples": 8}}
    monkeypatch.setitem(csi.BUDGETS, "quick", csi.Budget((100, 20, 20), ("1/2",), 2, (62,), options))
    monkeypatch.setitem(
        forecasting.BUDGETS, "quick", forecasting.Budget(1, 16, dict.fromkeys(("shallow", "lstm", "default"), 1))
    )

    def run(name, *arguments, data=folder / "h.npy"):
        main([name, "--quick", "--data", str(data), "--out", str(folder / "out"), *map(str, arguments)])
        assert (folder / f"out/{name}.png").stat().st_size > 10_000
        rows = pd.read_csv(folder / f"out/{name}.csv")
        assert (folder / f"out/{name}.md").read_text().count("\n|") == len(rows) + 2
        assert len(json.loads((folder / "out/metrics.json").read_text())[name]) == len(rows)
        return rows, capsys.readouterr().out

    return run


def test_cells_are_reused_only_with_the_same_settings_and_data(make, folder, tmp_path):
    arguments = "csi-methods", "--methods", "pca", "lasso"
    rows, printed = make(*arguments)
    assert "0 of 2 results" in printed and "minutes" in printed
    assert (rows["nmse_db"] < -1).all() and rows["sgcs"].between(0.5, 1).all() and rows["budget"].notna().all()
    assert rows["quoted_nmse_db"].isna().all() and rows["macs"][0] == 4 * 32 * 32
    assert rows["encoder_macs"].tolist() == [2 * 32 * 32, 32 * 64]
    again, printed = make(*arguments)
    assert "2 of 2 results" in printed and again.equals(rows)
    assert "Computed on: " in printed and rows["encode_ms"].gt(0).all()
    untimed, printed = make(*arguments, "--seed", 1, "--no-times")
    assert "0 of 2 results" in printed and untimed["encode_ms"].isna().all()
    channels = np.load(folder / "h.npy")
    channels[-1] *= 1j  # one test channel
    np.save(tmp_path / "h.npy", channels)
    assert "0 of 2 results" in make(*arguments, data=tmp_path / "h.npy")[1]


def test_slow_networks_are_quoted_and_not_trained_briefly_unless_named(tmp_path):
    def trained(**study):
        bench = csi.Bench(Study(**study), Store(tmp_path), "indoor")
        return [label for label, entry in csi_methods._entries(bench, "1/4", ["pca", "crnet"]) if entry]

    assert trained() == trained(long=True) == ["pca"]
    assert trained(full=True) == trained(methods=("pca", "crnet")) == trained(antennas=16) == ["pca", "crnet"]


def test_a_method_in_the_users_file_is_run_again_once_edited(make, folder, tmp_path):
    for gain, expected in ((0.9, -20), (0.99, -40)):
        (tmp_path / "mine.py").write_text(OWN_METHOD.format(gain=gain))
        rows, _ = make("csi-methods", "--methods", tmp_path / "mine.py")
        assert rows["nmse_db"][0] == pytest.approx(expected, abs=0.01)
    assert rows["budget"][0] == "'=none|" and r"=none\| |" in (folder / "out/csi-methods.md").read_text()


def test_the_prvnet_tables_share_their_trainings(make, monkeypatch):
    monkeypatch.delitem(annealing.VARIANTS, "no annealing")
    monkeypatch.delitem(annealing.VARIANTS, "annealed to 1")
    betas, _ = make("beta-annealing")
    assert "chose beta" in betas.set_index("variant")["budget"]["searched"]
    noise, printed = make("link-noise")
    assert "4 of 8 results" in printed
    by_method = noise.set_index(["method", "snr_db"])["nmse_db"]
    assert by_method["VAE, trained with noise", 23] == pytest.approx(betas["nmse_at_23_db"][0])
    assert by_method["PCA", 35] < by_method["PCA", 11]
    assert noise.set_index(["method", "snr_db"])["bits"]["paths, digital link", 23] == 2 * 32 - 16


def test_rate_distortion_keeps_the_rows_that_a_small_array_cannot_fill(make):
    rows, _ = make("rate-distortion")
    type2 = rows[rows["method"] == "etype2"]
    assert len(type2) == 8 and type2["nmse_db"].isna().all() and type2["note"].tail(2).str.contains("bars").all()
    assert (type2["mean_bits"] <= type2["bits"]).sum() == 6
    assert rows.set_index("method")["sgcs"][["prvnet", "paths"]].between(0.2, 1).all()


def test_rate_distortion_takes_the_methods_that_it_is_given(make):
    rows, _ = make("rate-distortion", "--methods", "pca", "--bits", 40, 80)
    assert rows["method"].tolist() == ["pca", "pca"] and rows["nmse_db"][1] < rows["nmse_db"][0] < 0


def test_nr_feedback_scores_each_method_at_each_rank(make, folder, panel_channels):
    write_channels(folder / "panel.npz", panel_channels)
    rows, _ = make("nr-feedback", "--methods", "type1", "etype2", "pca", "--ranks", 1, 2, data=folder / "panel.npz")
    best = rows.groupby(["rank", "method"])[["sgcs", "single_user", "multi_user"]].max()
    assert (
        len(best) == 6 and best.stack().between(0.2, 1).all() and (best.loc[1, "etype2"] > best.loc[1, "type1"]).all()
    )
    assert rows["note"].dropna().str.contains("bars").tolist() == [True] * 4


def test_a_missing_extra_keeps_its_row_until_it_is_installed(make, monkeypatch):
    arguments = "forecast-baselines", "--methods", "persistence", "lstm", "lightgbm"
    with monkeypatch.context() as patch:
        patch.setattr(regressions, "find_spec", lambda name: None)
        rows, _ = make(*arguments, data=LOG)
    assert "chanlab[lightgbm]" in rows["note"][2] and rows["rmse_ratio"][0] == 1 and "1 epochs" in rows["budget"][1]
    rows, printed = make(*arguments, data=LOG)
    assert "2 of 3 results" in printed and rows["rmse"].notna().all()


def test_the_grid_notes_indicators_that_the_logs_lack(make, monkeypatch):
    planned = grid._tasks
    monkeypatch.setattr(grid, "_tasks", lambda bench: [planned(bench)[index] for index in (2, 8, -2)])
    rows, _ = make("forecast-grid", data=LOG)
    assert rows["target"].tolist() == ["cqi", "snr", "cqi"] and rows["nrmse"].notna().tolist() == [True, False, True]
    assert "no SNR" in rows["note"][1]


def test_an_interrupted_table_goes_on(tmp_path):
    done = []

    def compute(folder):
        done.append(folder)
        if len(done) == 2:
            raise KeyboardInterrupt
        return {"count": len(done)}

    cells = [Cell(name, {"name": name}, compute, 1) for name in "ab"]
    with pytest.raises(KeyboardInterrupt):
        Store(tmp_path).run(cells)
    assert Store(tmp_path).run(cells) == [{"count": 1}, {"count": 3}] and done[1] == done[2]


def test_work_that_another_process_holds_is_left_to_the_last(tmp_path):
    store, order = Store(tmp_path), []
    with ExitStack() as other:
        other.enter_context(store.holding({"block": 0}))

        def make(number):
            order.append(number)
            other.close()
            return np.full(2, number)

        keys = [{"block": number} for number in range(3)]
        for _ in range(2):
            assert np.concatenate(store.arrays(keys, make)).tolist() == [0, 0, 1, 1, 2, 2]
    assert order == [1, 2, 0]


def test_simulated_panels_share_no_channel_between_sets_and_keep_their_eigenvectors(tmp_path, monkeypatch):
    def simulate(scenario, samples, seed, progress, **sizes):
        grid = Grid(**sizes)
        parts = np.random.default_rng(seed).standard_normal((samples, 1, *grid.shape, 2), np.float32)
        return Channels(parts.view(np.complex64)[..., 0], grid)

    monkeypatch.setattr(nr_bench, "simulate_nr", simulate)
    monkeypatch.setattr(nr_bench, "BLOCK", 4)
    monkeypatch.setitem(nr_bench.BUDGETS, "default", nr_bench.Budget((10, 5, 5), 1, {}))
    bench = nr_bench.NrBench(Study(panel="2x1x2"), Store(tmp_path), "uma")
    firsts = [part.values[:, 0, 0, 0, 0] for part in (bench.train, bench.validation, bench.test)]
    assert len(set(np.concatenate(firsts))) == 20
    np.testing.assert_allclose(sgcs(bench.train_precoders, precoders_of(bench.train, 4)), 1, atol=1e-5)


def test_the_full_budget_says_its_time_before_any_work(tmp_path, monkeypatch, capsys):
    def interrupt(entry):
        raise KeyboardInterrupt

    monkeypatch.setattr(csi.Entry, "fit", interrupt)
    with pytest.raises(SystemExit, match="130"):
        main(["csi-methods", "--full", "--out", str(tmp_path)])
    assert " days on two CPU cores" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("csi-methods --quick --full", "just one"),
        ("csi-methods --methods magic", "unknown method"),
        ("csi-methods --ratios 1/3", "whole number"),
        ("link-noise --data absent.mat", "no such file"),
        ("forecast-grid --data absent", "no such file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, refused, arguments, cause):
    assert cause in refused(main, *arguments.split(), "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_training_runs_folder_is_left_alone(tmp_path, refused):
    (tmp_path / "metrics.json").write_text("{}")
    assert "not a folder of tables" in refused(main, "csi-methods", "--out", tmp_path)
