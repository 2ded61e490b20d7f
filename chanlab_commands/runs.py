"""Run folders: one writer at a time, resumed when unfinished, never overwritten silently."""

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
IMPLIED_SETTINGS = {"variational": True, "spatial_frequency": False}
"""What a run folder that does not name these settings was run with."""


def versions() -> dict[str, str]:
    packages = ("chanlab", "jax", "flax", "optax", "numpy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def settings_of(options: Any, **groups: dict[str, Any]) -> dict[str, Any]:
    """A command's options as one flat record, without where it writes. `groups` replace its nested options."""
    settings = {name: value for name, value in vars(options).items() if name not in (*groups, "out", "overwrite")}
    return settings | {name: value for group in groups.values() for name, value in group.items()}


def default_folder(name: str, settings: dict[str, Any]) -> Path:
    """runs/NAME, runs/NAME-2, ...: the unfinished run with these settings, or else the first free name."""
    folder, number = Path("runs", name), 1
    while folder.exists():
        if (folder / CONFIG).exists() and not (folder / METRICS).exists() and not _changes(folder, settings):
            break
        number += 1
        folder = Path("runs", f"{name}-{number}")
    return folder


@contextmanager
def run_folder(folder: Path, settings: dict[str, Any], products: list[str], overwrite: bool) -> Iterator[None]:
    """Hold `folder` for one run. `products` names all that the run writes there, but for its two JSON files.

    A run is finished once `finish` has written its metrics. `overwrite` removes an earlier run's products and
    nothing else. A run that is refused before it has produced anything leaves nothing behind. In a cluster, only the
    first process has a folder.
    """
    if not on_first_process():
        yield
        return
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            _prepare(folder, settings, products, overwrite)
            yield
    except filelock.Timeout as error:
        raise InputError(f"another run is using {folder}; wait for it, or choose another --out") from error
    except InputError:
        if created and not any((folder / name).exists() for name in products):
            shutil.rmtree(folder)
        raise


def finish(folder: Path, metrics: dict[str, Any]) -> None:
    """Write the metrics, last of all: they mark the run as finished."""
    write_json(folder / METRICS, metrics)


def _prepare(folder: Path, settings: dict[str, Any], products: list[str], overwrite: bool) -> None:
    if not (folder / CONFIG).exists():
        taken = [name for name in [METRICS, *products] if (folder / name).exists()]
        require(not taken, f"{folder} is not a run folder but holds {', '.join(taken)}; choose another --out")
    elif overwrite:
        for name in {METRICS, *_read_config(folder)["products"]} & {entry.name for entry in folder.iterdir()}:
            shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()
    else:
        advice = "choose another --out, or pass --overwrite"
        require(not (folder / METRICS).exists(), f"{folder} holds a finished run; {advice}")
        changes = ", ".join(_changes(folder, settings))
        require(not changes, f"{folder} holds an unfinished run with other settings ({changes}); {advice}")
    for leftover in folder.glob(".partial-*"):
        shutil.rmtree(leftover)
    write_json(folder / CONFIG, {"settings": settings, "versions": versions(), "products": products})


def _read_config(folder: Path) -> dict[str, Any]:
    with reading(folder / CONFIG, "run configuration"):
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        require({"settings", "products"} <= set(config), "it is not a chanlab run's; choose another --out")
        return config


def _changes(folder: Path, settings: dict[str, Any]) -> list[str]:
    stored, asked = _read_config(folder)["settings"], json.loads(json.dumps(settings, default=str))
    return sorted(name for name in stored.keys() | asked.keys() if _value(stored, name) != _value(asked, name))


def _value(settings: dict[str, Any], name: str) -> Any:
    return settings.get(name, IMPLIED_SETTINGS.get(name))
