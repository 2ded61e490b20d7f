"""Run folders: one writer at a time, resumed when unfinished, and replaced only by a whole run."""

import dataclasses
import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from chanlab_common.devices import on_first_process
from chanlab_common.errors import InputError, reading, require
from chanlab_common.storage.files import write_json

CONFIG, METRICS, LOCK = "config.json", "metrics.json", ".lock"
REPLACEMENT = ".replacement"
"""The folder, inside an earlier run's, in which the run that will replace it grows."""
DEFAULTED = "left_at_default"


def versions() -> dict[str, str]:
    packages = ("chanlab", "jax", "flax", "optax", "numpy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def settings_of(options: Any, **groups: dict[str, Any]) -> dict[str, Any]:
    """A command's options as one flat record, without where it writes. `groups` replace its nested options.

    The record lists the options left at their defaults, which is what a stored run that does not name them had.
    """
    settings = {name: value for name, value in vars(options).items() if name not in (*groups, "out", "overwrite")}
    settings |= {name: value for group in groups.values() for name, value in group.items()}
    return settings | {DEFAULTED: [name for name in _defaulted(options) if name in settings]}


def default_folder(name: str, settings: dict[str, Any]) -> Path:
    """runs/NAME, runs/NAME-2, ...: the unfinished run with these settings, or else the first free name."""
    folder, number = Path("runs", name), 1
    while folder.exists() and not _resumes(folder, settings):
        number += 1
        folder = Path("runs", f"{name}-{number}")
    return folder


@contextmanager
def run_folder(folder: Path, settings: dict[str, Any], products: list[str], overwrite: bool) -> Iterator[Path]:
    """Hold `folder` for one run, and yield the folder to write in. `products` names all that goes there but JSON's two.

    An unfinished run with the same settings goes on. Any other needs `overwrite`, and stays as it is until the block
    ends with the new run whole, which `finish` marks; files that are no run's products always stay. A run that is
    refused before it has produced anything leaves nothing behind. In a cluster, only the first process has a folder.
    """
    if not on_first_process():
        yield folder
        return
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            _take_over(folder)  # a kill may have come during the last one
            work = _prepare(folder, settings, products, overwrite)
            try:
                yield work
            except InputError:
                if (created or work != folder) and not any((work / name).exists() for name in products):
                    shutil.rmtree(work)
                raise
            _take_over(folder)
    except filelock.Timeout as error:
        raise InputError(f"another run is using {folder}; wait for it, or choose another `out`") from error


def finish(folder: Path, metrics: dict[str, Any]) -> None:
    """Write the metrics, last of all: they mark the run as finished."""
    write_json(folder / METRICS, metrics)


def _prepare(folder: Path, settings: dict[str, Any], products: list[str], overwrite: bool) -> Path:
    earlier = [METRICS, *_read_config(folder)["products"]] if (folder / CONFIG).exists() else []
    taken = ", ".join(name for name in [METRICS, *products] if name not in earlier and (folder / name).exists())
    require(not taken, f"{folder} holds {taken}, which no run there wrote; choose another `out`")
    work = folder
    if earlier and not _resumes(folder, settings):
        changes = ", ".join(_changes(folder, settings))
        held = "a finished run" if (folder / METRICS).exists() else f"an unfinished run with other settings ({changes})"
        require(overwrite, f"{folder} holds {held}; choose another `out`, or pass `overwrite`")
        work = folder / REPLACEMENT
        if not _resumes(work, settings):
            _remove(work)
    for leftover in work.glob(".partial-*"):
        _remove(leftover)
    write_json(work / CONFIG, {"settings": settings, "versions": versions(), "products": products})
    return work


def _take_over(folder: Path) -> None:
    """Move a whole replacement into its place. After a kill at any point, a second call completes it."""
    new = folder / REPLACEMENT
    if not (new / METRICS).exists():
        return
    if (new / CONFIG).exists():
        for name in {METRICS, *_read_config(folder)["products"]} & {entry.name for entry in folder.iterdir()}:
            # A file that has a successor stays until that replaces it, so there is always a model.
            if name == METRICS or not (new / name).is_file():
                _remove(folder / name)
        (new / CONFIG).replace(folder / CONFIG)
    for entry in sorted(new.iterdir(), key=lambda entry: entry.name == METRICS):
        entry.replace(folder / entry.name)
    new.rmdir()


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def _read_config(folder: Path) -> dict[str, Any]:
    with reading(folder / CONFIG, "run configuration"):
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        require({"settings", "products"} <= set(config), "it is not a chanlab run's; choose another `out`")
        return config


def _resumes(folder: Path, settings: dict[str, Any]) -> bool:
    return (folder / CONFIG).exists() and not (folder / METRICS).exists() and not _changes(folder, settings)


def _changes(folder: Path, settings: dict[str, Any]) -> list[str]:
    stored, asked = _read_config(folder)["settings"], json.loads(json.dumps(settings, default=str))
    names = stored.keys() | (asked.keys() - asked.get(DEFAULTED, ()))
    return sorted(name for name in names - {DEFAULTED} if stored.get(name) != asked.get(name))


def _defaulted(options: Any) -> Iterator[str]:
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if dataclasses.is_dataclass(value):
            yield from _defaulted(value)
        elif value == field.default:
            yield field.name
