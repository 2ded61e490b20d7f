"""Finished results, kept under a hash of their settings, their data and our source, and shared between tables."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from chanlab_commands.runs import LOCK
from chanlab_commands.terminal import say
from chanlab_common.errors import MissingExtra, reading
from chanlab_common.storage.files import write_json
from chanlab_common.training import Diverged

RESULT = "result.json"
PACKAGES = ("chanlab_commands", "chanlab_common", "csifb", "tsforecast")


class Cell(NamedTuple):
    """One piece of a table's work."""

    name: str
    key: dict[str, Any]
    """Every setting and the data's identity, as JSON."""
    compute: Callable[[Path], dict[str, Any]]
    """Given a folder of its own for checkpoints, it returns figures that JSON can hold."""
    seconds: float
    """A rough forecast of its time on two CPU cores."""


@cache
def source_hash(packages: tuple[str, ...] = PACKAGES) -> str:
    """A SHA-256 of our code and of the tables and models that come with it."""
    digest = hashlib.sha256()
    for package in packages:
        folder = Path(import_module(package).__path__[0])
        for path in sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".json", ".npz")):
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def folder_of(root: Path, key: dict[str, Any]) -> Path:
    text = json.dumps([source_hash(), key], sort_keys=True, default=str)
    return root / hashlib.sha256(text.encode()).hexdigest()[:24]


@contextmanager
def holding(root: Path, key: dict[str, Any]) -> Iterator[Path]:
    """The key's folder. Another run that wants it waits, and then finds the work done."""
    folder = folder_of(root, key)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / LOCK):
        yield folder


def run_cells(cells: Sequence[Cell], root: Path) -> list[dict[str, Any]]:
    """Each cell's figures, computed unless they are stored. A method that cannot run gives just a "note"."""
    left = [cell for cell in cells if not (folder_of(root, cell.key) / RESULT).exists()]
    forecast = f"; the rest take about {_duration(sum(cell.seconds for cell in left))} on two CPU cores" * bool(left)
    say(f"{len(cells) - len(left)} of {len(cells)} cells are finished{forecast}.")
    results = []
    for number, cell in enumerate(cells, 1):
        with holding(root, cell.key) as folder:
            if not (folder / RESULT).exists():
                say(f"[{number}/{len(cells)}] {cell.name}")
                try:
                    _compute(cell, folder)
                except MissingExtra as error:
                    results.append({"note": str(error)})
                    continue
            with reading(folder / RESULT, "cell (delete it to compute it again)"):
                results.append(json.loads((folder / RESULT).read_text(encoding="utf-8"))["figures"])
    return results


def _compute(cell: Cell, folder: Path) -> None:
    began = time.monotonic()
    try:
        figures = cell.compute(folder)
    except Diverged as error:
        figures = {"note": str(error)}
    write_json(folder / RESULT, {"key": cell.key, "figures": figures, "seconds": time.monotonic() - began})


def _duration(seconds: float) -> str:
    unit, size = ("days", 86400) if seconds > 172_800 else ("hours", 3600) if seconds > 7200 else ("minutes", 60)
    return f"{max(2, round(seconds / size))} {unit}"
