import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import csifb
from chanlab_commands.csi.csi_codec import main as codec
from chanlab_commands.csi.train_baseline import main as train_baseline
from chanlab_commands.csi.train_prvnet import main as train
from chanlab_common.errors import InputError
from chanlab_common.storage.checkpoints import variables_at
from csifb.baselines.autoencoder import random_variables
from csifb.baselines.networks import CsiNet
from csifb.bits.bitstream import read_stream
from csifb.evaluation import score
from csifb.prvnet.store import load_model
from csifb.prvnet.training import validation_figures

SCRIPT = Path(__file__).parents[2] / "bin" / "train_prvnet.py"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, indoor):
    folder = tmp_path_factory.mktemp("prvnet")
    np.save(folder / "train.npy", indoor[:1280])
    np.save(folder / "test.npy", indoor[-128:])
    arguments = ["--ratio", "1/16", "--steps", "200", "--batch-size", "16", "--blocks", "1", "1"]
    arguments += ["--data", str(folder / "train.npy"), "--test-data", str(folder / "test.npy")]
    train([*arguments, "--out", str(folder / "run")])
    return folder, arguments, json.loads((folder / "run" / "metrics.json").read_text())


def test_the_run_folder(finished, refused):
    folder, arguments, metrics = finished
    assert [row["snr_db"] for row in metrics["test"]] == [None, 35, 32, 29, 26, 23]
    assert all(row["prvnet_nmse_db"] < row["pca_nmse_db"] for row in metrics["test"])
    assert all((folder / "run" / name).stat().st_size > 10_000 for name in ("training.png", "reconstructions.png"))
    assert (folder / "run/checkpoints/training/100").is_dir()
    assert "finished run" in refused(train, *arguments, "--out", folder / "run")


def test_files_decode_to_the_reported_nmse(finished, tmp_path, indoor):
    folder, _, metrics = finished
    codec(["encode", "--model", str(folder / "run"), str(folder / "test.npy"), str(tmp_path / "z.npy")])
    codec(["decode", "--model", str(folder / "run"), str(tmp_path / "z.npy"), str(tmp_path / "g.npy")])
    assert np.load(tmp_path / "z.npy").shape == (128, 128)
    assert score(indoor[-128:], np.load(tmp_path / "g.npy")).nmse_db == pytest.approx(
        metrics["test"][0]["prvnet_nmse_db"], abs=0.01
    )


def test_the_model_at_the_end_of_each_phase_loads(finished, indoor):
    folder, _, metrics = finished
    history = {record["step"]: record["score"] for record in metrics["history"]["training"]}
    for phase, step in (("annealing", 100), ("training", 200)):
        found = validation_figures(load_model(folder / "run", phase), indoor[1024:1152])
        assert found["score"] == pytest.approx(history[step], abs=1e-3)
    with pytest.raises(InputError, match="no checkpoint of its search"):
        load_model(folder / "run", "search")


@pytest.mark.parametrize(("command", "more"), [(train, "--blocks 0 1 --rank 2"), (train_baseline, "")])
def test_a_network_learns_eigenvectors_for_a_budget_in_bits(
    tmp_path, monkeypatch, capsys, panel_channels, command, more
):
    monkeypatch.chdir(tmp_path)
    csifb.write_channels("h.npz", panel_channels)
    csifb.write_channels("test.npz", panel_channels[-60:])
    command(f"--data h.npz --bits 111 --steps 60 --batch-size 32 --out run {more}".split())
    (row,) = json.loads(Path("run/metrics.json").read_text())["test"]
    codec(["encode", "--model", "run", "--bits", "111", "test.npz", "z.csi"])
    codec(["decode", "--model", "run", "z.csi", "g.npz"])
    assert read_stream("z.csi")[1].shape == (60, 1, 111)
    found = csifb.score(panel_channels[-60:], csifb.read_channels("g.npz")).sgcs
    assert found == pytest.approx(row["prvnet_sgcs" if more else "csinet_sgcs"], abs=1e-3)
    assert found > (row["pca_sgcs"] - 0.01 if more else 0.1) and row["pca_sgcs"] > 0.5


def test_a_killed_run_resumes_to_the_same_result(finished, tmp_path):
    _, arguments, metrics = finished
    arguments = [*arguments, "--out", str(tmp_path)]
    with subprocess.Popen([sys.executable, SCRIPT, *arguments], stdout=subprocess.DEVNULL) as process:
        while not (tmp_path / "checkpoints/training/100").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "metrics.json").exists()
    train(arguments)
    resumed = json.loads((tmp_path / "metrics.json").read_text())
    assert (resumed["test"], resumed["history"]) == (metrics["test"], metrics["history"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--beta-max -0.1", "--beta-max"),
        ("--beta-max nan", "--beta-max"),
        ("--ratio 1/3", "whole number"),
        ("--ratio 4", "between 0 and 1"),
        ("--ratio 1/0", "not a fraction"),
        ("--data absent.mat", "no such file"),
        ("--samples 0 1 1", "positive"),
        ("--antennas 0", "antennas"),
        ("--bits 0", "--bits"),
        ("--rank 2", "--rank 1 to 1"),
        ("--panel 8x2x2", "--data"),
        ("--steps 1 --epochs 1", "not both"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, refused, arguments, cause):
    assert cause in refused(train, *arguments.split(), "--out", tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_bad_input_with_overwrite_keeps_the_earlier_run(finished, refused):
    run = finished[0] / "run"
    assert "positive" in refused(train, "--samples", 9, 0, 9, "--out", run, "--overwrite")
    assert (run / "model.npz").exists() and (run / "metrics.json").exists()


@pytest.mark.parametrize(
    ("version", "main", "own", "other", "slack"),
    [("0.1", train, "--blocks 0 1", "--no-variational", 0), ("0.2", train_baseline, "", "--seed 1", 1e-4)],
    ids=["0.1", "0.2"],
)
def test_a_released_versions_unfinished_run_goes_on_to_its_result(
    stored, tmp_path, refused, version, main, own, other, slack
):
    shutil.copytree(stored / f"unfinished-{version}", tmp_path, dirs_exist_ok=True)
    arguments = [
        *f"--steps 8 --batch-size 8 --antennas 4 --taps 4 --samples 64 16 16 {own} --out".split(),
        str(tmp_path),
    ]
    changed = other.split()[0].removeprefix("--").removeprefix("no-")
    assert f"other settings ({changed})" in refused(main, *other.split(), *arguments)
    main(arguments)
    history = json.loads((tmp_path / "metrics.json").read_text())["history"]["training"]
    expected = json.loads((stored / f"unfinished-{version}-history.json").read_text())
    assert history[:4] == expected[:4] and history[-1] == pytest.approx(expected[-1], rel=1e-3, abs=slack)


def test_a_checkpoint_of_version_0_2_takes_its_names_from_a_like_network(stored):
    checkpoints = stored / "unfinished-0.2/checkpoints"
    with pytest.raises(InputError, match="stored no names"):
        variables_at(checkpoints, 4)
    like = jax.eval_shape(lambda: random_variables(jax.random.key(0), CsiNet(4, 4, 8)))
    assert variables_at(checkpoints, 4, like)["params"]["conv2d_1"]["kernel"][1, 1] == pytest.approx(
        np.eye(2), abs=0.01
    )
