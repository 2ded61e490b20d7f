"""`forecast-cqi --follow`: forecast a growing file, or standard input, row by row."""

import csv
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from itertools import chain
from pathlib import Path
from time import sleep

import numpy as np
import pandas as pd

from chanlab_commands.terminal import say
from chanlab_common.errors import InputError, require
from tsforecast import streaming
from tsforecast.evaluation import as_text
from tsforecast.forecaster import Forecaster
from tsforecast.logs.files import BINARY_SUFFIXES
from tsforecast.logs.live import LiveReader, LiveRow
from tsforecast.logs.reader import Reading

COLUMNS = ("series", "after_row", "after_time", "horizon", "forecast", "lower", "median", "upper", "persistence")
POLL_SECONDS, READ_BYTES = 0.05, 2**16
END, REPLACED = "end", "replaced"
MAX_STATES = 10_000
"""Beyond this many phones, the one that has been silent longest is forgotten."""


def follow(model: Forecaster, data: str | None, reading: Reading) -> None:
    """Write a CSV line to standard output for each row and horizon, until the input ends or the user interrupts."""
    piped = data in (None, "-")
    name = "standard input" if piped else str(data)
    require(
        piped or (Path(name).exists() and not Path(name).is_dir() and not name.lower().endswith(BINARY_SUFFIXES)),
        f"`follow` needs a text file that exists, or - for standard input, not {name}",
    )
    require(data or not sys.stdin.isatty(), "`follow` needs `data`: a file, or - for standard input")
    # Compiled now, so that the first forecast is as prompt as the rest.
    streaming.step(model.init(), np.full(len(model.schema), np.nan, np.float32))
    _tell(f"Following {name}. A phone's forecasts begin at its row {reading.min_rows}.")
    reader, states, told, written = LiveReader(reading), dict[str, streaming.State](), "", 0
    try:
        _write([COLUMNS])
        for chunk in chain(_chunks(sys.stdin.fileno()) if piped else _grown(Path(name)), [END]):
            rows = reader.feed(chunk) if isinstance(chunk, bytes) else reader.close()
            if rows:
                if (columns := _columns(reader)) != told:
                    _tell(told := columns)
                written += _write(list(_forecasts(model.suited_to(reader.schema), rows, states)))
            if chunk == REPLACED:
                _tell(f"{_counts(reader)}\n{name} was replaced, so it is read from its start.")
                reader = LiveReader(reading)
        shown = model.schema[model.target].label
        require(written, f"no forecast: none of its phones has {reading.min_rows} rows on end with {shown} among them")
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except BrokenPipeError:  # what read the forecasts has gone
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:  # the usual way to stop
        pass
    _tell(_counts(reader))


def _chunks(descriptor: int) -> Iterator[bytes]:
    """What there is to read, without waiting for a full buffer."""
    return iter(lambda: os.read(descriptor, READ_BYTES), b"")


def _grown(path: Path) -> Iterator[bytes | str]:
    """A file's bytes as it grows, and `REPLACED` each time a logger cuts or replaces it. A named pipe ends."""
    while True:
        with path.open("rb", buffering=0) as file:
            yield from _chunks(file.fileno())
            if not file.seekable():
                return
            replaced = False
            while not replaced:
                sleep(POLL_SECONDS)
                with suppress(FileNotFoundError):  # between a rotation's two steps
                    now = path.stat()
                    replaced = now.st_size < file.tell() or not os.path.samestat(now, os.fstat(file.fileno()))
                yield from _chunks(file.fileno())
        yield REPLACED


def _forecasts(model: Forecaster, rows: list[LiveRow], states: dict[str, streaming.State]) -> Iterator[list[object]]:
    names = as_text(pd.Series([row.series for row in rows], dtype=object))
    for row, name in zip(rows, names, strict=True):
        before = states.pop(row.series, None)
        states[row.series], result = streaming.step(model.init() if row.first or before is None else before, row.values)
        if len(states) > MAX_STATES:
            del states[next(iter(states))]
        figures = np.array([np.atleast_1d(getattr(result, column)) for column in COLUMNS[4:]])
        for horizon, own in zip(model.horizons, figures.T, strict=True):
            if np.isfinite(own[0]):
                yield [
                    name if name.isprintable() else ascii(name),
                    row.file_row,
                    "" if pd.isna(row.time) else row.time,
                    horizon,
                    *own,
                ]


def _write(lines: Sequence[Sequence[object]]) -> int:
    csv.writer(sys.stdout, lineterminator="\n").writerows(lines)
    sys.stdout.flush()
    return len(lines)


def _columns(reader: LiveReader) -> str:
    columns = ", ".join(f"{field} = {name}" for field, name in reader.sources.items())
    return "\nNote: ".join([f"Columns: {columns}", *reader.notes])


def _counts(reader: LiveReader) -> str:
    dropped = ", ".join(f"{count:,} {cause}" for cause, count in reader.dropped_by_cause.items())
    return f"{reader.kept:,} rows kept" + f"; dropped: {dropped}" * bool(dropped)


def _tell(text: str) -> None:
    """Standard output holds the forecasts alone."""
    with redirect_stdout(sys.stderr):
        say(text)
