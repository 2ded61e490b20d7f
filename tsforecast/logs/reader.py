"""From one file or DataFrame to a `Log`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, require
from tsforecast.columns import COLUMNS, NETWORK_NAMES, NETWORKS, TARGETS, TIME_NAMES
from tsforecast.logs.cells import marked_missing, to_numbers, to_seconds
from tsforecast.logs.log import Log, make_rows
from tsforecast.logs.table import plain_name, read_table


@dataclass(frozen=True)
class Reading:
    """What to take from a log, where it cannot be known."""

    target: str = "cqi"
    column: str | None = None
    """The target's column, if it has an unusual name."""
    time_column: str | None = None
    """The time column, if it has an unusual name; "none" ignores time."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """"auto" keeps the 5G rows if the data has any, and otherwise all."""


def parse_log(name: str, source: bytes | pd.DataFrame, reading: Reading) -> tuple[Log, pd.Series | None]:
    """Every data row of a log, and each row's network if the log says."""
    target = reading.target
    if isinstance(source, pd.DataFrame):
        timed = (
            source.reset_index(names="timestamp")
            if isinstance(source.index, pd.DatetimeIndex) and "timestamp" not in source
            else source
        )
        table = timed.rename(columns=str).astype(object).fillna("-").astype(str)
    else:
        table = read_table(source, target, {plain_name(n) for n in (reading.column, reading.time_column) if n})
    require(len(table), "it has a header but no rows")

    names = {field: column.names for field, column in COLUMNS.items()} | {
        "time": TIME_NAMES,
        "network": NETWORK_NAMES,
    }
    if reading.column:
        names[target] = (plain_name(reading.column),)
    if reading.time_column:
        names["time"] = () if reading.time_column == "none" else (plain_name(reading.time_column),)
    cells = {field: found for field, known in names.items() if (found := _find(table, known)) is not None}
    listed = ", ".join(str(column.name) for column in cells.values()) or "none"
    require(
        target in cells,
        f"no column named {reading.column or target.upper()} (columns recognised: {listed}); name one with --column",
    )
    require(
        "time" in cells or not (reading.time_column and names["time"]),
        f"no column named {reading.time_column}",
    )

    numbers = {field: to_numbers(cells[field], COLUMNS[field].whole) for field in cells if field in COLUMNS}
    seconds = to_seconds(_with_date(table, cells["time"])) if "time" in cells else np.full(len(table), np.nan)
    is_row = _data_rows(cells, numbers, seconds)
    # Without a time, a row of text is no data row, so the whole column must be looked at.
    checked = is_row if "time" in cells else slice(None)
    _check_readable(cells[target][checked], numbers[target][checked])
    elapsed = _elapsed(seconds[is_row])
    values = make_rows(**{field: column[is_row] for field, column in numbers.items()}, elapsed=elapsed)
    sources = {field: str(column.name) for field, column in cells.items()}
    return Log(name, values, np.arange(len(values)), sources), cells["network"][is_row] if "network" in cells else None


def on_network(networks: pd.Series, wanted: str) -> np.ndarray:
    return networks.str.contains(NETWORKS[wanted], case=False).to_numpy(bool)


def keep_rows(log: Log, kept: np.ndarray) -> Log:
    """The log with only these rows. The time of those left out passes to the next that is kept."""
    values = log.values[kept]
    clock = np.nan_to_num(log.column("elapsed"), nan=1).cumsum(dtype=np.float64)[kept]
    follows_drop = np.flatnonzero(np.diff(log.file_rows[kept]) > 1) + 1
    values[follows_drop, -1] = clock[follows_drop] - clock[follows_drop - 1]
    return log._replace(values=values, file_rows=log.file_rows[kept], dropped_by_cause={"": int(np.sum(~kept))})


def _find(table: pd.DataFrame, known: tuple[str, ...]) -> pd.Series | None:
    """The best-named column, stripped of spaces."""
    plain = np.array([plain_name(name) for name in table.columns])
    for name in known:
        if (plain == name).any():
            first, *twins = (table.iloc[:, index].str.strip() for index in np.flatnonzero(plain == name))
            require(
                all(first.equals(twin) for twin in twins),
                f"two different columns are named {first.name}; rename one",
            )
            return first
    return None


def _with_date(table: pd.DataFrame, time: pd.Series) -> pd.Series:
    """Join a time of day to the date beside it."""
    date = _find(table, ("date",))
    if date is None or not time.str.match(r"\d{1,2}:\d\d").any():
        return time
    return (date + " " + time).str.strip()


def _data_rows(cells: dict[str, pd.Series], numbers: dict[str, np.ndarray], seconds: np.ndarray) -> np.ndarray:
    """Rows with a time, or with a reading and no label in the time's place: not blanks, headers, units or totals."""
    indicators = [field for field in TARGETS if field in numbers]
    has_reading = np.any([np.isfinite(numbers[field]) for field in indicators], axis=0)
    if "time" in cells:
        untimed = cells["time"][np.isnan(seconds)]
        has_reading[np.isnan(seconds)] &= (untimed == "").to_numpy(bool) | marked_missing(untimed)
    else:
        has_reading |= np.all([marked_missing(cells[field]) for field in indicators], axis=0)
    return np.isfinite(seconds) | has_reading


def _check_readable(cells: pd.Series, numbers: np.ndarray) -> None:
    """Much text among a target's numbers means that columns have slipped, or a spreadsheet made dates of them."""
    text = cells[np.isnan(numbers) & (cells != "").to_numpy(bool) & ~marked_missing(cells)]
    if len(text) > max(2, 0.05 * len(cells)):
        raise InputError(
            f"the {cells.name} column holds {len(text)} cells that are not numbers, such as {text.iloc[0][:40]!r}"
        )


def _elapsed(seconds: np.ndarray) -> np.ndarray:
    """Seconds since the last row that has a time."""
    elapsed = seconds - pd.Series(seconds).ffill().shift().to_numpy()
    steps = np.abs(elapsed[np.isfinite(elapsed)])
    coarse = np.mean(steps == 0) > 0.5 and np.all(steps % 60 == 0) if len(steps) else False
    require(
        not (coarse and steps.any()),
        "most rows share their time with the row before, as when a spreadsheet drops the seconds; "
        "export the times in full, or pass --time-column none",
    )
    return np.round(elapsed, 3)
