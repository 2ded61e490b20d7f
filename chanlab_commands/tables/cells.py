"""Finished results, kept under a hash of all that they depend on, and shared between tables."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from chanlab_commands.runs import LOCK
from chanlab_commands.terminal import say
from chanlab_common.errors import MissingExtra, reading
from chanlab_common.storage.files import write_json
from chanlab_common.training import Diverged

RESULT = "result.json"


class Cell(NamedTuple):
    """One piece of a table's work."""

    name: str
    key: dict[str, Any]
    """Every setting and the data's identity, as JSON."""
    compute: Callable[[Path], dict[str, Any]]
    """Given a folder of its own for checkpoints, it returns figures that JSON can hold."""
    seconds: float
    """A rough forecast of its time on two CPU cores."""


def folder_of(root: Path, key: dict[str, Any]) -> Path:
    text = json.dumps([version("chanlab"), key], sort_keys=True, default=str)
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
