"""Writing files so that a half-written one never looks whole."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chanlab_common.errors import require


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
        except OSError as error:
            raise OSError(f"cannot write {path}; is the disk full? {error}") from error
        scratch.replace(path)


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON atomically. Paths and other unknown types are written as text."""
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")


def check_output(path: Path, overwrite: bool, source: Path | None = None) -> None:
    """Refuse an output that is a folder, that is the input, or that exists without `overwrite`."""
    if path.exists():
        require(not path.is_dir(), f"the output {path} is a folder; name a file")
        is_input = source is not None and source.exists() and path.samefile(source)
        require(not is_input, f"the output {path} is the input file")
        require(overwrite, f"{path} exists; choose another name or pass `overwrite`")
