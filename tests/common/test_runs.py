import errno
import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from tyro.conf import Positional, arg

from chanlab_commands.cli import run_command
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.tables import cells
from chanlab_commands.terminal import say, show_table
from chanlab_common.errors import InputError, require
from chanlab_common.storage import model_files
from chanlab_common.storage.files import atomic_path
from chanlab_common.storage.model_files import read_model, write_model
from chanlab_common.training import Diverged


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
    with run_folder(tmp_path, {}, ["plot.png"], overwrite=True) as work:
        (work / "plot.png").touch()
        finish(work, {})
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {
        "config.json",
        "metrics.json",
        "notes.txt",
        "plot.png",
    }


def train(folder, rate, ending=None):
    """Add a checkpoint to those that the run has, and unless it ends early, write their count as its model."""
    with run_folder(folder, {"rate": rate}, ["model.npz", "checkpoints"], overwrite=True) as work:
        (work / "checkpoints").mkdir(exist_ok=True)
        count = len(list((work / "checkpoints").iterdir())) + 1
        (work / "checkpoints" / f"{rate}-{count}").touch()
        if ending:
            raise ending
        (work / "model.npz").write_text(f"rate {rate}, {count} checkpoints")
        finish(work, {"rate": rate})


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.glob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("ending", [InputError, Diverged, KeyboardInterrupt])
def test_the_old_run_stays_until_its_replacement_is_whole(tmp_path, ending):
    train(tmp_path, 1)
    old = contents(tmp_path)
    for rate in (3, 2):
        with pytest.raises(ending):
            train(tmp_path, rate, ending)
        assert contents(tmp_path) == old
    train(tmp_path, 2)
    assert contents(tmp_path)["model.npz"] == "rate 2, 2 checkpoints"
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["2-1", "2-2"]


@pytest.mark.parametrize("moves", range(4))
def test_a_kill_during_the_replacement_leaves_a_model_and_is_mended(tmp_path, monkeypatch, moves):
    train(tmp_path, 1)
    replace, left = Path.replace, iter(range(moves, -1, -1))

    def dying(path, target):
        if target.parent == tmp_path and not next(left):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        train(tmp_path, 2)
    assert "model.npz" in contents(tmp_path) and "metrics.json" not in contents(tmp_path)
    with pytest.raises(InputError, match="finished run"), start(tmp_path):
        pass
    assert contents(tmp_path)["model.npz"] == "rate 2, 1 checkpoints" and (tmp_path / "checkpoints/2-1").exists()


@dataclass(frozen=True)
class Training:
    learning_rate: float | None = None
    sampled: bool = True


@dataclass(frozen=True)
class Options:
    source: Positional[str]
    training: Training
    start: Annotated[str, arg(name="from")] = "beams"


def test_a_setting_that_a_stored_run_does_not_name_had_its_default(tmp_path):
    def resume(training):
        settings = settings_of(Options("a", training), training=vars(training) | {"learning_rate": 0.1})
        return run_folder(tmp_path, settings, [], overwrite=False)

    with run_folder(tmp_path, {"source": "a"}, [], overwrite=False):
        pass
    with pytest.raises(InputError, match=r"other settings \(sampled\)"), resume(Training(sampled=False)):
        pass
    with resume(Training()) as work:
        assert work == tmp_path


def test_commands_turn_the_names_of_their_options_into_flags(refused):
    def main(arguments):
        run_command(Options, lambda _: require(False, "`learning_rate` `sampled` `start` `source` `other`"), arguments)

    assert refused(main, "a") == "error: --learning-rate --no-sampled --from SOURCE `other`"


def test_an_edit_of_the_source_changes_the_key_of_every_cell(tmp_path, monkeypatch):
    (tmp_path / "edited").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cells, "source_hash", partial(cells.source_hash.__wrapped__, ("edited",)))
    folders = []
    for source in ("gain = 1", "gain = 2", "gain = 1"):
        (tmp_path / "edited" / "method.py").write_text(source)
        folders.append(cells.folder_of(tmp_path, {"ratio": "1/4"}))
    assert folders[0] == folders[2] != folders[1]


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
    with pytest.raises(InputError, match="another `out`"), start(tmp_path, overwrite=True):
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
    with pytest.raises(InputError, match="never unpickled"):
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
