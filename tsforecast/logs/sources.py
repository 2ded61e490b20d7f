"""Reading logs from a file, a folder, a zip, the paper's download, or what is already in memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, reading, require
from tsforecast.columns import FIELDS, TARGETS
from tsforecast.logs.files import LOG_SUFFIXES, Content, find_files
from tsforecast.logs.log import Log
from tsforecast.logs.names import meaning
from tsforecast.logs.overlap import without_overlaps
from tsforecast.logs.reader import Reading, Rows, parse_rows, shown_name
from tsforecast.logs.schema import STANDARD, THROUGHPUT, Field, Schema
from tsforecast.logs.series import on_network, split_phones, with_whole_marked
from tsforecast.logs.table import frame_table, text_table

UCC5G_URL = (
    "https://github.com/uccmisl/5Gdataset/raw/306d92eba81cb4f1195d8b8eba625666a02a10ec/5G-production-dataset.zip"
)
UCC5G_SHA256 = "abc729d696b5e0ba34a9c6ed35a851f2868d2b5071be5efb8a49691c23bb1a9b"
IN_SKIPPED_LOGS = "in skipped logs"


class Logs(NamedTuple):
    """The usable logs, a line for each of the others, and the network whose rows were kept."""

    usable: list[Log]
    skipped: list[str]
    network: str = "all"
    dropped_by_cause: Mapping[str, int] = MappingProxyType({})
    """Every row of the files that were parsed, and that is in no usable log."""
    notes: tuple[str, ...] = ()
    """What was assumed, and which columns and files were not used."""

    @property
    def schema(self) -> Schema:
        return self.usable[0].schema


OneSource: TypeAlias = str | Path | pd.DataFrame | pd.Series | np.ndarray | dict | Log | Logs
Source: TypeAlias = OneSource | Sequence[OneSource] | Sequence[float]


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
            f"cannot download {url} ({type(error).__name__}); fetch it by hand and pass it as `data`"
        ) from error


def read_logs(
    source: Source, options: Reading | None = None, progress: Callable[[int, int], None] = lambda done, total: None
) -> Logs:
    """One log for each phone of each file. Raises `InputError` if none is usable.

    The source is a file, folder or zip; "ucc5g"; a DataFrame or a dict of columns; the target's readings as a Series
    or a (row,) array; the (row, field) result of `make_rows`; a `Log` or `Logs`; or a list of these.
    """
    options = options or Reading()
    parsed: list[tuple[str, Rows | Log]] = []
    skipped: list[str] = []
    with ExitStack() as open_files:
        found = list(_entries(source, options, open_files))
        entries = [(name, load) for name, load in found if load]
        require(entries, f"{source} holds no {', '.join(LOG_SUFFIXES)} files")
        for done, (name, load) in enumerate(entries, 1):
            if isinstance(load, Log):
                parsed.append((name, load))
                continue
            with _skipping(name, skipped):
                for sheet, content in load().items():
                    with _skipping(name + sheet, skipped):
                        parsed.append((name + sheet, _parse(content, options)))
            progress(done, len(entries))

    has_5g = any(isinstance(r, Rows) and r.networks is not None and on_network(r, "5G").any() for _, r in parsed)
    networks = [options.network] if options.network != "auto" else ["5G"] * has_5g + ["all"]
    logs = _assemble(parsed, skipped, options, networks[0])
    if not logs.usable and len(networks) > 1 and (of_all := _assemble(parsed, skipped, options, "all")).usable:
        logs = of_all
    if others := [name for name, load in found if not load]:
        names = ", ".join(others[:3]) + ", ..." * (len(others) > 3)
        logs = logs._replace(notes=(*logs.notes, f"files of other types were not read ({len(others)}): {names}"))
    require_usable(logs)
    for name in options.fields[1:]:
        present = any(name in log.sources for log in logs.usable)
        require(present or not options.require_inputs, f"`inputs` names {name}, but no log has such a column")
    return logs


def implied_target(source: Source) -> str:
    """What to forecast when nothing says: CQI, unless the source is one column of something else."""
    if isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        source = source.iloc[:, 0]
    if isinstance(source, pd.Series) and isinstance(source.name, str):
        quantity = known.quantity if (known := meaning(source.name)) else ""
        return THROUGHPUT.name if quantity == "downlink" else quantity if quantity in TARGETS else source.name
    numbers = isinstance(source, list | tuple) and all(isinstance(one, Real) for one in source)
    if (numbers or hasattr(source, "__array__")) and (values := np.asarray(source).squeeze()).ndim == 1:
        values = pd.to_numeric(values, errors="coerce") if not values.dtype.names else np.zeros(0)
        cqi = STANDARD["cqi"]
        return "value" if np.any((values < cqi.low) | (values > cqi.high)) else "cqi"
    return "cqi"


def require_usable(logs: Logs) -> Logs:
    """Raise with the first log's cause if no log is left."""
    if not logs.usable:
        others = len(logs.skipped) - 1
        raise InputError(logs.skipped[0] + (f" (and none of the other {others} logs is usable)" if others else ""))
    return logs


def schema_of(options: Reading, found: Sequence[Field]) -> Schema:
    """The standard fields, and then the target and inputs, each as it was first found."""
    known = {field.name: field for field in (*found[::-1], THROUGHPUT)}
    return STANDARD.with_fields(*(known.get(name, Field(name)) for name in options.fields if name not in STANDARD))


@contextmanager
def _skipping(name: str, skipped: list[str]) -> Iterator[None]:
    try:
        with reading(name, "log"):
            yield
    except InputError as error:
        skipped.append(str(error))


def _parse(content: str | pd.DataFrame, options: Reading) -> Rows:
    if isinstance(content, str):
        return parse_rows(text_table(content, options.named, options.lone_name), options)
    return parse_rows(frame_table(content, options.named), options)


def _assemble(parsed: list[tuple[str, Rows | Log]], unread: list[str], options: Reading, network: str) -> Logs:
    found = [field for _, one in parsed for field in (one.schema.fields if isinstance(one, Log) else one.readings)]
    schema, skipped, dropped = schema_of(options, found), list(unread), Counter[str]()
    logs: list[Log] = []
    notes: dict[str, list[str]] = {}
    for name, rows in parsed:
        if isinstance(rows, Log):
            logs.append(rows._replace(values=rows.select(schema), schema=schema))
            continue
        dropped[IN_SKIPPED_LOGS] += len(rows.places)
        with _skipping(name, skipped):
            require(len(rows.places), "it has a header but no rows")
            phones, of_no_phone, own_notes = split_phones(name, rows, schema, options, network)
            logs += phones
            dropped.update(of_no_phone)
            dropped[IN_SKIPPED_LOGS] -= len(rows.places)
            for note in own_notes:
                notes.setdefault(note, []).append(name)

    whole, unusable = ([log for log in logs if bool(_problem(log, options)) == bad] for bad in (False, True))
    usable = []
    for log in (*without_overlaps(whole), *unusable):
        dropped.update(log.dropped_by_cause)
        if problem := _problem(log, options):
            skipped.append(f"{log.label}: {problem}")
            dropped[IN_SKIPPED_LOGS] += len(log.values)
        else:
            usable.append(log)
    if usable:
        schema = with_whole_marked(usable, schema.fields)
    lines = (f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {note}" for note, names in notes.items())
    return Logs([log._replace(schema=schema) for log in usable], skipped, network, dict(+dropped), tuple(lines))


def _problem(log: Log, options: Reading) -> str | None:
    rows, target = len(log.values), options.fields[0]
    causes = ", ".join(f"{count} rows are {cause}" for cause, count in log.dropped_by_cause.items())
    advice = "; set `network` to all to keep them" * any(cause.startswith("not ") for cause in log.dropped_by_cause)
    hint = f" ({causes}{advice})" if causes else ""
    if rows < max(options.min_rows, 1):
        return (
            f"too few rows: {rows}{f', fewer than one {options.min_rows}-sample window' * (options.min_rows > 1)}{hint}"
        )
    if np.isnan(log.column(target)).all():
        return f"{shown_name(target)} column has no valid values{hint}"
    return None


def _entries(
    source: Source, options: Reading, open_files: ExitStack, number: str = ""
) -> Iterator[tuple[str, Callable[[], Content] | Log | None]]:
    """Each source's name, and how to load it. The members of a list are numbered."""
    if isinstance(source, Log):
        yield source.name, source
    elif isinstance(source, Logs):
        yield from ((log.name, log) for log in source.usable)
    elif isinstance(source, str | Path):
        found = find_files(download() if source == "ucc5g" else Path(source), open_files)
        # Files of one name may come from several places in a list.
        folder = Path(source) if Path(source).is_dir() or str(source).endswith(".zip") else Path(source).parent
        yield from ((str(folder / name) if number else name, load) for name, load in found)
    elif isinstance(source, pd.DataFrame | dict):
        yield f"DataFrame{number}", lambda: {"": pd.DataFrame(source)}
    elif isinstance(source, pd.Series):
        # A rate keeps a name that gives its unit.
        known = meaning(str(source.name))
        rate = known and known.quantity == "downlink" and options.fields[0] == THROUGHPUT.name and not options.column
        yield f"Series{number}", lambda: {"": source.to_frame(source.name if rate else options.lone_name)}
    elif isinstance(source, list | tuple) and source and all(isinstance(one, OneSource) for one in source):
        for at, one in enumerate(source, 1):
            yield from _entries(one, options, open_files, f" {at}")
    else:
        readable = isinstance(source, list | tuple) or hasattr(source, "__array__")
        require(readable, f"logs come from a path, a DataFrame, a Series or an array, not a {type(source).__name__}")
        yield f"array{number}", _array_entry(f"array{number}", np.asarray(source), options)


def _array_entry(name: str, array: np.ndarray, options: Reading) -> Callable[[], Content] | Log:
    if array.dtype.names:
        return lambda: {"": pd.DataFrame(array)}
    if array.ndim == 1 or array.shape[1:] == (1,):
        return lambda: {"": pd.DataFrame({options.lone_name: array.ravel()})}
    require(
        array.shape[1:] == (len(FIELDS),),
        f"an array of shape {array.shape} does not say which column is which; give the target alone, or a DataFrame",
    )
    values = STANDARD.rows(**dict(zip(FIELDS, array.T, strict=True)))
    present = {field: field for field, column in zip(FIELDS, values.T, strict=True) if np.isfinite(column).any()}
    return Log(name, values, np.arange(len(values)), present)
