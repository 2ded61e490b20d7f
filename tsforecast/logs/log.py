"""A log in memory."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tsforecast.logs.schema import STANDARD, THROUGHPUT, Schema

GAP_SECONDS, GAP_STEPS = 5.0, 5.0
"""A step in time, either way, is a long gap if it exceeds both: so many seconds, and so many usual steps."""
FIRST_DATE, LAST_DATE = 1e8, 9e9
"""Seconds since 1970 that are taken for a date: from 1973 to 2255, which pandas holds in any unit."""
Clock = Literal["seconds", "local", "utc"]


class Log(NamedTuple):
    """One phone's rows of one recording, in time order."""

    name: str
    """The file's name. The phones of one file share it; see `label`."""
    values: np.ndarray
    """float32 (row, field), with the fields of `schema`; NaN where missing."""
    file_rows: np.ndarray
    """Each row's 0-based place among the file's data rows."""
    sources: dict[str, str]
    """The file's name for each column that was found."""
    schema: Schema = STANDARD
    series: str = ""
    """The phone, as the file names it; empty if the file names none."""
    times: np.ndarray | None = None
    """float64 (row,) seconds; NaN for a row with no time, and None for a log with none."""
    clock: Clock = "seconds"
    """What `times` count from: the file's own zero, or 1970 on the local clock or in UTC."""
    dropped_by_cause: Mapping[str, int] = MappingProxyType({})
    """This phone's rows that were left out."""
    ends_elsewhere: bool = False
    """The phone's last row is on another network, so nothing forecast from these rows is its next value."""
    shares_file: bool = False
    """Its file holds other phones too."""

    @property
    def label(self) -> str:
        """Unique among the logs of one source."""
        return f"{self.name} [{self.series}]" if self.shares_file else self.name

    @property
    def step(self) -> float:
        """The median seconds between rows whose times differ; 1 without times."""
        return usual_step(self.column("elapsed"))

    @property
    def gaps(self) -> int:
        """How many long gaps there are, by the whole log's usual step."""
        return int(long_gaps(self.column("elapsed")[1:]).sum())

    def column(self, name: str) -> np.ndarray:
        return self.values[:, self.schema.index(name)]

    def select(self, schema: Schema) -> np.ndarray:
        """(row, field) in another schema's order, such as a model's; NaN for the fields that this log lacks."""
        absent = np.full(len(self.values), np.nan, np.float32)
        own = {THROUGHPUT.name: self.column("downlink") / 1000} if "downlink" in self.schema else {}
        own |= dict(zip(self.schema.names, self.values.T, strict=True))
        return schema.rows(**{name: own.get(name, absent) for name in schema.names})

    def stamps(self) -> pd.Index:
        """Each row's time, for a table: dates if the file has dates, and otherwise seconds."""
        return to_stamps(np.full(len(self.values), np.nan) if self.times is None else self.times, self.clock)

    def take(self, rows: slice) -> "Log":
        """A stretch of this log."""
        times = None if self.times is None else self.times[rows]
        return self._replace(values=self.values[rows], file_rows=self.file_rows[rows], times=times)


def make_rows(**fields: ArrayLike) -> np.ndarray:
    """Rows of the standard fields, (..., field), from readings by name: `make_rows(cqi=9, rsrp=-97, elapsed=1.0)`.

    What is not given, or lies outside its legal range, is missing. `Schema.rows` does this for any other fields.
    """
    return STANDARD.rows(**fields)


def to_stamps(seconds: np.ndarray, clock: Clock) -> pd.Index:
    if clock == "seconds":
        return pd.Index(np.round(seconds, 6))
    return pd.to_datetime(np.round(seconds * 1e6), unit="us", utc=clock == "utc")


def long_gaps(steps: np.ndarray) -> np.ndarray:
    """Which of a log's steps in time, in seconds, are long gaps."""
    return np.abs(steps) > max(GAP_SECONDS, GAP_STEPS * usual_step(steps))


def elapsed_between(seconds: np.ndarray | None, places: np.ndarray) -> np.ndarray:
    """Each row's seconds since the last row that has a time.

    Without times, it is NaN, except after rows that were dropped: their `places` among the phone's rows show how
    many, and each counts as a second.
    """
    elapsed = np.full(len(places), np.nan)
    if seconds is None:
        elapsed[1:] = np.where(np.diff(places) > 1, np.diff(places), np.nan)
    else:
        timed = np.flatnonzero(np.isfinite(seconds))
        elapsed[timed[1:]] = np.round(np.diff(seconds[timed]), 5)
    return elapsed


def usual_step(steps: np.ndarray) -> float:
    """The median size of the steps in time that are not zero; 1 if there is none."""
    steps = np.abs(steps)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
