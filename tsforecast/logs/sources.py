"""Finding logs in a file, a folder, a zip, a DataFrame or the paper's download."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from chanlab_commands.terminal import progress_bar
from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import InputError, reading, require
from tsforecast.columns import TARGETS
from tsforecast.logs.log import Log
from tsforecast.logs.reader import Reading, keep_rows, on_network, parse_log
from tsforecast.logs.simulated import simulate_logs
from tsforecast.windows import WINDOW

UCC5G_URL = (
    "https://github.com/uccmisl/5Gdataset/raw/306d92eba81cb4f1195d8b8eba625666a02a10ec/5G-production-dataset.zip"
)
UCC5G_SHA256 = "abc729d696b5e0ba34a9c6ed35a851f2868d2b5071be5efb8a49691c23bb1a9b"
LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log")
MAX_LOG_BYTES = 2**30
MAX_ZIP_BYTES = 2**32
MAX_LOGS = 100_000


class Logs(NamedTuple):
    """The usable logs, a line for each of the others, and the network whose rows were kept."""

    usable: list[Log]
    skipped: list[str]
    network: str = "all"


def download(url: str = UCC5G_URL, sha256: str = UCC5G_SHA256, cache: Path | None = None) -> Path:
    """The checked copy of a zip in the user's cache, fetched if it is absent or damaged."""
    import pooch

    folder = cache or pooch.os_cache("chanlab")
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=PurePosixPath(url).name, path=folder))
    except ValueError as error:
        raise InputError(f"the download from {url} does not match its checksum") from error
    except OSError as error:
        raise InputError(
            f"cannot download {url} ({type(error).__name__}); fetch it by hand and pass it to --data"
        ) from error


def read_logs(
    source: str | Path | pd.DataFrame, options: Reading | None = None, progress: Progress = no_progress
) -> Logs:
    """The logs of a file, folder, zip or DataFrame, or of "ucc5g". Raises `InputError` if none is usable."""
    options = options or Reading()
    require(options.target in TARGETS, f"unknown target {options.target!r}; choose from {', '.join(TARGETS)}")
    parsed, skipped = [], []
    with ExitStack() as open_files:
        entries = list(_entries(source, open_files))
        for done, (name, load) in enumerate(entries, 1):
            try:
                with reading(name, "log"):
                    parsed.append(parse_log(name, load(), options))
            except InputError as error:
                skipped.append(str(error))
            progress(done, len(entries))

    network: str = options.network
    if network == "auto":
        network = "5G" if any(n is not None and on_network(n, "5G").any() for _, n in parsed) else "all"
    usable = []
    for log, networks in parsed:
        if network != "all" and networks is not None:
            log = keep_rows(log, on_network(networks, network))
        if problem := _problem(log, options.target, network):
            skipped.append(f"{log.name}: {problem}")
        else:
            usable.append(log)
    require(usable or skipped, f"{source} holds no {', '.join(LOG_SUFFIXES)} files")
    return require_usable(Logs(usable, skipped, network))


def load_logs(data: str | None, options: Reading, seed: int) -> tuple[Logs, str]:
    """What `--data` names, or without it simulated traces; and what to call them."""
    if data is None:
        return Logs(simulate_logs(seed), []), "simulated traces"
    with progress_bar("reading logs") as progress:
        return read_logs(data, options, progress), data


def require_usable(logs: Logs) -> Logs:
    """Raise with the first log's cause if no log is left."""
    if not logs.usable:
        others = len(logs.skipped) - 1
        raise InputError(logs.skipped[0] + (f" (and none of the other {others} logs is usable)" if others else ""))
    return logs


def _problem(log: Log, target: str, network: str) -> str | None:
    rows = len(log.values)
    hint = f" ({log.dropped} rows are not {network}; --network all keeps them)" if log.dropped else ""
    if rows < WINDOW:
        return f"too few rows: {rows}, fewer than one {WINDOW}-sample window{hint}"
    if np.isnan(log.column(target)).all():
        return f"{target.upper()} column has no valid values{hint}"
    return None


def _entries(
    source: str | Path | pd.DataFrame, open_files: ExitStack
) -> Iterator[tuple[str, Callable[[], bytes | pd.DataFrame]]]:
    if isinstance(source, pd.DataFrame):
        yield "DataFrame", lambda: source
        return
    path = download() if source == "ucc5g" else Path(source)
    require(path.exists(), f"{path}: no such file or folder")
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            # A run folder inside the data holds our own forecasts, which are no log.
            own = file.name == "forecasts.csv" and file.with_name("config.json").exists()
            if file.is_file() and _is_log(name := file.relative_to(path).as_posix()) and not own:
                yield name, partial(_read_file, file)
    elif path.suffix.lower() == ".zip":
        with reading(path, "zip"):
            archive = open_files.enter_context(zipfile.ZipFile(path))
        members = sorted((m for m in archive.infolist() if _is_log(m.filename)), key=lambda m: m.filename.split("/"))
        require(len(members) <= MAX_LOGS, f"{path} holds over {MAX_LOGS:,} logs")
        require(sum(m.file_size for m in members) <= MAX_ZIP_BYTES, f"{path} unpacks to over 4 GiB")
        for member in members:
            yield member.filename, partial(_read_member, archive, member)
    else:
        yield path.name, partial(_read_file, path)


def _is_log(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in LOG_SUFFIXES and not any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _read_file(path: Path) -> bytes:
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    _check_size(member.file_size)
    with archive.open(member) as file:
        return file.read(member.file_size)


def _check_size(size: int) -> None:
    require(size <= MAX_LOG_BYTES, "it is over the limit of 1 GiB a log; split it")
