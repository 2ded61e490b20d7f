import errno
import json
import subprocess
import sys

import numpy as np
import pytest

from chanlab_commands.runs import default_folder, finish, run_folder
from chanlab_commands.terminal import say, show_table
from chanlab_common.errors import InputError
from chanlab_common.storage import model_files
from chanlab_common.storage.files import atomic_path
from chanlab_common.storage.model_files import read_model, write_model


def start(folder, rate=1, overwrite=False):
    return run_folder(folder, {"rate": rate}, ["model.npz"], overwrite)


def test_a_finished_run_is_replaced_only_on_request_and_other_files_stay(tmp_path):
    with start(tmp_path):
        (tmp_path / "model.npz").touch()
        finish(tmp_path, {})
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="finished run"), start(tmp_path):
        pass
    assert (tmp_path / "model.npz").exists()
    with start(tmp_path, overwrite=True):
        assert {path.name for path in tmp_path.glob("[!.]*")} == {"config.json", "notes.txt"}


def test_an_unfinished_run_resumes_only_with_its_own_settings(tmp_path):
    with start(tmp_path):
        (tmp_path / "model.npz").touch()
    with pytest.raises(InputError, match=r"other settings \(rate\)"), start(tmp_path, rate=2):
        pass
    with start(tmp_path):
        assert (tmp_path / "model.npz").exists()


@pytest.mark.parametrize("name", ["config.json", "metrics.json", "model.npz"])
def test_a_strangers_files_are_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="another --out"), start(tmp_path, overwrite=True):
        pass
    assert (tmp_path / name).read_text() == "{}"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with start(tmp_path), pytest.raises(InputError, match="another run"), start(tmp_path):
        pass


def test_a_refused_run_leaves_nothing(tmp_path):
    with pytest.raises(InputError), start(tmp_path / "run"):
        raise InputError("bad data")
    assert not list(tmp_path.iterdir())


def test_the_default_folder_resumes_or_is_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = default_folder("job", {"rate": 1})
    with start(first):
        assert default_folder("job", {"rate": 1}) == first
        assert default_folder("job", {"rate": 2}).name == "job-2"
        finish(first, {})
    assert default_folder("job", {"rate": 1}).name == "job-2"


def test_a_full_disk_keeps_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(OSError), atomic_path(path) as scratch:
        scratch.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_models_of_another_kind_or_a_newer_version_are_refused(tmp_path, monkeypatch):
    write_model(tmp_path, "prvnet", {}, {"a": {"b": np.ones(2)}})
    np.testing.assert_array_equal(read_model(tmp_path, "prvnet")[1]["a"]["b"], [1, 1])
    with pytest.raises(InputError, match="it is a prvnet model"):
        read_model(tmp_path, "forecaster")
    monkeypatch.setattr(model_files, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer chanlab"):
        read_model(tmp_path, "prvnet")


def test_models_are_never_unpickled(tmp_path):
    np.savez(
        tmp_path / "model.npz",
        header=json.dumps({"format_version": 1, "kind": "prvnet"}),
        weights=np.array([{}], object),
    )
    with pytest.raises(InputError, match="allow_pickle"):
        read_model(tmp_path, "prvnet")


def test_users_text_stays_text(capsys):
    say("[red]a\x1b[2J :smile:")
    show_table(["name"], [["[/bold]"]])
    shown = capsys.readouterr().out
    assert r"[red]a\x1b[2J :smile:" in shown and "[/bold]" in shown


def test_commands_parse_without_jax_and_imports_change_no_setting(tmp_path):
    program = """
import sys
import chanlab_commands.check_device, chanlab_commands.reproduce, chanlab_commands.forecast.forecast_cqi
import chanlab_commands.csi.csi_codec, chanlab_commands.csi.generate_csi
import chanlab_commands.csi.train_baseline, chanlab_commands.csi.train_prvnet
assert "jax" not in sys.modules
import flax.linen, importlib, jax, os, pkgutil
before, environment = dict(jax.config.values), dict(os.environ)
for package in map(importlib.import_module, ("chanlab_commands", "chanlab_common", "csifb", "tsforecast")):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
jax.config.update("jax_num_cpu_devices", 2)  # refused if an import had started a backend
del before["jax_num_cpu_devices"]
assert not [name for name in os.environ.keys() - environment.keys() if name.startswith(("JAX", "XLA"))]
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    (tmp_path / "common.py").write_text("raise SystemExit('the user\\'s own module was imported')")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["common.py"]
