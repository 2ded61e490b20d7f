"""Finding the log files in a folder or a zip, and opening each as text or as a DataFrame."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import IO

import pandas as pd
import webencodings

from chanlab_common.errors import MissingExtra, reading, require

MAX_LOG_BYTES = 2**30
MAX_ZIP_BYTES = 2**32
MAX_LOGS = 100_000
MAX_PARQUET_CELLS = 2**28
PACKED: dict[str, Callable[[IO[bytes]], IO[bytes]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}  # type: ignore[dict-item]
LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".parquet", ".pq", ".xlsx")
BINARY_SUFFIXES = (*PACKED, ".parquet", ".pq", ".xlsx", ".zip")

Content = dict[str, str | pd.DataFrame]
"""A file's tables, by what each adds to the file's name: nothing, or the name of its sheet."""


def find_files(path: Path, open_files: ExitStack) -> Iterator[tuple[str, Callable[[], Content] | None]]:
    """The name of each file, and how to load it; None for the files of a folder or zip that are not logs."""
    require(path.exists(), f"{path}: no such file or folder")
    if path.is_dir():
        # A run folder inside the data holds our own forecasts, which are no logs.
        runs = {file.parent for file in path.rglob("forecasts.csv") if file.with_name("config.json").exists()}
        for file in sorted(path.rglob("*")):
            own = file.parent in runs and (file.parent != path or file.name == "forecasts.csv")
            if file.is_file() and not own and not _is_hidden(name := file.relative_to(path).as_posix()):
                if file.suffix.lower() == ".zip" and zipfile.is_zipfile(file):
                    yield from ((f"{name}/{member}", load) for member, load in find_files(file, open_files))
                else:
                    yield name, partial(_load_file, file) if _is_log(name) else None
    elif path.suffix.lower() == ".zip":
        with reading(path, "zip"):
            archive = open_files.enter_context(zipfile.ZipFile(path))
        members = [m for m in archive.infolist() if not m.is_dir() and not _is_hidden(m.filename)]
        logs = [member for member in members if _is_log(member.filename)]
        require(len(logs) <= MAX_LOGS, f"{path} holds over {MAX_LOGS:,} logs")
        require(sum(member.file_size for member in logs) <= MAX_ZIP_BYTES, f"{path} unpacks to over 4 GiB")
        for member in sorted(members, key=lambda member: member.filename.split("/")):
            load = partial(_load, member.filename, member.file_size, partial(archive.open, member))
            yield member.filename, load if _is_log(member.filename) else None
    else:
        yield path.name, partial(_load_file, path)


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "~$")) for part in PurePosixPath(name).parts)


def _is_log(name: str) -> bool:
    """Loggers rotate a.log to a.log.1, a.log-20240131 or a.log.2.gz."""
    name = name.lower()
    return name.endswith(tuple(PACKED)) or re.sub(r"[-.\d]+$", "", name).endswith(LOG_SUFFIXES)


def _load_file(path: Path) -> Content:
    return _load(path.name, path.stat().st_size, lambda: path.open("rb"))


def _load(name: str, size: int, open_file: Callable[[], IO[bytes]]) -> Content:
    _check_size(size)
    path = PurePosixPath(name.lower())
    with open_file() as file:
        if unpack := PACKED.get(path.suffix):
            path, file = path.with_suffix(""), unpack(file)
        content = bytearray()
        while part := file.read(2**24):
            content += part
            _check_size(len(content))
    if path.suffix in (".parquet", ".pq"):
        return {"": _parquet(io.BytesIO(content))}
    if path.suffix == ".xlsx":
        return _sheets(io.BytesIO(content))
    return {"": webencodings.decode(bytes(content), "utf-8")[0]}


def _parquet(file: io.BytesIO) -> pd.DataFrame:
    _need("pyarrow")
    from pyarrow.parquet import read_metadata

    shape = read_metadata(file)
    require(
        shape.num_rows * shape.num_columns <= MAX_PARQUET_CELLS, f"it is over the limit of {MAX_PARQUET_CELLS:,} cells"
    )
    return pd.read_parquet(file)


def _sheets(file: io.BytesIO) -> Content:
    """As text, so that titles and rows of units are found as in any other log."""
    _need("openpyxl")
    _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size} or {"": pd.DataFrame()}
    return {f"/{name}" * (len(filled) > 1): sheet.to_csv(header=False, index=False) for name, sheet in filled.items()}


def _need(package: str) -> None:
    if find_spec(package) is None:
        raise MissingExtra(f"reading it needs {package}: pip install 'chanlab[tables]'")


def _check_size(size: int) -> None:
    require(size <= MAX_LOG_BYTES, "it is over the limit of 1 GiB a log; split it")
