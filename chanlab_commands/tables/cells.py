"""Finished results, kept under a hash of their settings, their data and our source, and shared between tables."""

import hashlib
import json
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax
import numpy as np

from chanlab_commands.runs import LOCK
from chanlab_commands.terminal import say
from chanlab_common.errors import MissingExtra, reading
from chanlab_common.storage.files import atomic_path, write_json
from chanlab_common.training import Diverged

RESULT, ARRAY = "result.json", "array.npy"
PACKAGES = ("chanlab_commands", "chanlab_common", "csifb", "tsforecast")

Key = dict[str, Any]
"""Every setting and the data's identity, as JSON."""


class Cell(NamedTuple):
    """One piece of a table's work."""

    name: str
    key: Key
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


def folder_of(root: Path, key: Key) -> Path:
    text = json.dumps([source_hash(), key], sort_keys=True, default=str)
    return root / hashlib.sha256(text.encode()).hexdigest()[:24]


@dataclass
class Store:
    """A folder of cells. Processes that share it divide the work between them."""

    root: Path
    hardware: set[str] = field(default_factory=set)
    """What computed the cells that `run` has returned."""

    @contextmanager
    def holding(self, key: Key, wait: bool = True) -> Iterator[Path]:
        """The key's folder. Another run that wants it waits, and then finds the work done."""
        folder = folder_of(self.root, key)
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / LOCK, timeout=-1 if wait else 0):
            yield folder

    def run(self, cells: Sequence[Cell]) -> list[dict[str, Any]]:
        """Each cell's figures, computed unless they are stored. A method that cannot run gives just a "note"."""
        left = [cell for cell in cells if not (folder_of(self.root, cell.key) / RESULT).exists()]
        forecast = f"; the rest take about {_duration(sum(cell.seconds for cell in left))} on two CPU cores"
        say(f"{len(cells) - len(left)} of {len(cells)} results are finished{forecast * bool(left)}.")
        missing: dict[int, dict[str, Any]] = {}

        def compute(number: int, path: Path) -> None:
            say(f"[{number + 1}/{len(cells)}] {cells[number].name}")
            try:
                _compute(cells[number], path)
            except MissingExtra as error:  # not stored, so that it runs once the extra is there
                missing[number] = {"note": str(error)}

        paths = self._made([cell.key for cell in cells], RESULT, compute)
        return [missing.get(number) or self._figures(path) for number, path in enumerate(paths)]

    def arrays(self, keys: Sequence[Key], make: Callable[[int], Any]) -> list[np.ndarray]:
        """`make(number)` for each key in turn, computed unless it is stored. The arrays are read-only."""

        def write(number: int, path: Path) -> None:
            with atomic_path(path) as scratch, scratch.open("wb") as file:
                np.save(file, make(number))

        def read(path: Path) -> np.ndarray:
            with reading(path, "array (delete it to compute it again)"):
                return np.asarray(np.load(path, mmap_mode="r"))

        return list(map(read, self._made(keys, ARRAY, write)))

    def _made(self, keys: Sequence[Key], name: str, write: Callable[[int, Path], None]) -> list[Path]:
        """Each key's file of this name. Those that another process is writing are left to the last."""

        def attempt(number: int, wait: bool) -> bool:
            with suppress(filelock.Timeout), self.holding(keys[number], wait) as folder:
                if not (folder / name).exists():
                    write(number, folder / name)
                return True
            return False

        for number in list(filterfalse(partial(attempt, wait=False), range(len(keys)))):
            attempt(number, wait=True)
        return [folder_of(self.root, key) / name for key in keys]

    def _figures(self, path: Path) -> dict[str, Any]:
        with reading(path, "result (delete it to compute it again)"):
            result = json.loads(path.read_text(encoding="utf-8"))
            self.hardware.add(result["hardware"])
            return result["figures"]


def _compute(cell: Cell, path: Path) -> None:
    began = time.monotonic()
    try:
        figures = cell.compute(path.parent)
    except Diverged as error:
        figures = {"note": str(error)}
    device = jax.devices()[0]
    kind = f"{platform.machine()} CPU" if device.platform == "cpu" else device.device_kind
    facts = {"seconds": time.monotonic() - began, "hardware": f"{kind} with JAX {jax.__version__}"}
    write_json(path, {"key": cell.key, "figures": figures, **facts})


def _duration(seconds: float) -> str:
    unit, size = ("days", 86400) if seconds > 172_800 else ("hours", 3600) if seconds > 7200 else ("minutes", 60)
    return f"{max(2, round(seconds / size))} {unit}"
