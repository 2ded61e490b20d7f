"""From time stamps to seconds. Cells are grouped by their spelling, and pandas parses each group."""

import re
import unicodedata
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tsforecast.columns import SECONDS, ZONES
from tsforecast.logs.cells import Cells, to_numbers
from tsforecast.logs.log import FIRST_DATE, LAST_DATE, Clock

DAY = 86400
MAX_SPELLINGS = 300
SPREADSHEET_1970 = 25569
"""The day number that spreadsheets give 1 January 1970."""
YEAR_FIRST = re.compile(r"(0000)\D?(00)\D?(00)\D+(00)\D?(00)\D?(00)\D?(0*)")
"""Respelled as ISO 8601, which pandas parses ten times as fast as any other format."""
FORMATS = {
    r"0000-00-00(?:[T ]00:00(?::00)?)?": "ISO8601",
    r"00-00 00:00:00": "%m-%d %H:%M:%S",
    r"00?:00:00": "%H:%M:%S",
    r"00?:00:00 [AP]M": "%I:%M:%S %p",
    r"00?:00(?=\.)": "%M:%S",
}
"""By spelling, with 0 for each digit. A fraction of a second may follow. pandas guesses the formats not listed."""
PERIODS = {"%H": DAY, "%I": DAY, "%M": 3600}
"""A time whose format starts thus has no date, and starts again after so many seconds."""
WRITTEN = re.compile(r"0:0|0_0|0([-/])\w+\1.|^0{4}\.00\.00$|^00?\.00?\.0{4}$|0T0|[a-z]{2} 0.*0{4}|0 \w+ 0{4}$")
"""The spellings of dates and times, as against counts."""
ZONE = re.compile(
    r"(?<=[:.]00)0*(?: [AP]M)?( ?(?:(?![AP]M)[A-Z]{1,5}|(?:UTC|GMT)?[-+]00(?::?00)?(?: [A-Z]+)?))(?: 0000)?$"
)
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class Times(NamedTuple):
    seconds: np.ndarray
    """float64 (row,); NaN where a cell is not a time."""
    clock: Clock


def to_times(column: pd.Series, unit: str, dates: pd.Series | None = None) -> Times:
    """The times of a column, whose header may state a `unit`. Times of day are joined to the `dates` beside them."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return Times(_since_1970(pd.DatetimeIndex(column)), "local" if column.dt.tz is None else "utc")
    if pd.api.types.is_timedelta64_dtype(column):
        return Times(column.dt.total_seconds().to_numpy(), "seconds")
    cells = Cells.of(column)
    if not cells.is_text:
        return _counted(to_numbers(cells, SECONDS, unit), unit)
    if dates is not None and any(re.match(r"\d\d?:\d\d", cell) for cell in cells.distinct[:50]):
        days = Cells.of(dates)
        days = days._replace(distinct=np.array([day.removesuffix(" 00:00:00") for day in days.text()], object))
        joined = days.distinct[days.codes] + " " + cells.distinct[cells.codes]
        cells = Cells.of(pd.Series(joined, dtype=object))

    kinds, spellings = pd.factorize(np.array([cell.translate(_DIGITS_TO_ZERO) for cell in cells.distinct], object))
    written = np.array([bool(WRITTEN.search(spelling)) for spelling in spellings])[kinds]
    if not written.any():
        return _counted(to_numbers(cells, SECONDS, unit, large=True), unit)
    seconds, clock, period = _written(cells.distinct, np.where(written, kinds, -1), spellings)
    others = np.flatnonzero(~written)
    counted = _counted(to_numbers(Cells("", np.arange(len(others)), cells.distinct[others]), {}), "")
    seconds[others] = np.where((counted.seconds > FIRST_DATE) & (counted.seconds < LAST_DATE), counted.seconds, np.nan)
    seconds = seconds[cells.codes]
    if period:
        timed = np.isfinite(seconds)
        seconds[timed] = np.unwrap(seconds[timed] % period, period=period)
    return Times(seconds, "seconds" if period else clock)


def _written(cells: np.ndarray, kinds: np.ndarray, spellings: np.ndarray) -> tuple[np.ndarray, Clock, int]:
    """Seconds for the cells of each kind but -1, their clock, and their period if they have no date."""
    readings, offsets = np.full((2, len(cells)), np.nan), np.full(len(cells), np.nan)
    period, named = 0, False
    groups = pd.Series(kinds).groupby(kinds).indices
    for kind in sorted(groups.keys() - {-1}, key=lambda kind: -len(groups[kind]))[:MAX_SPELLINGS]:
        at, spelling = groups[kind], spellings[kind]
        text = cells[at].tolist()
        if not spelling.isascii():
            text, spelling = [unicodedata.normalize("NFKC", c) for c in text], unicodedata.normalize("NFKC", spelling)
        if zone := ZONE.search(spelling):
            start, stop = zone.span(1)
            codes, zones = pd.factorize(np.array([cell[start:stop] for cell in text], object))
            offsets[at] = np.array([_offset(name) for name in zones])[codes]
            named |= not re.search(r"0|Z$|UTC|GMT", zone[1])
            text, spelling = [cell[:start] + cell[stop:] for cell in text], spelling[:start] + spelling[stop:]
        if (parts := YEAR_FIRST.fullmatch(spelling)) and not re.fullmatch(r"0000-00-00.00:00:00[.0]*", spelling):
            y, m, d, hour, minute, second, rest = (slice(*parts.span(part)) for part in range(1, 8))
            text = [f"{c[y]}-{c[m]}-{c[d]} {c[hour]}:{c[minute]}:{c[second]}.{c[rest]}0" for c in text]
            spelling = "0000-00-00 00:00:00.0"
        elif fraction := re.search(r"(?<=:00)(?:,|(?<=:00:00):)0+$", spelling):
            cut = fraction.start()
            text, spelling = [f"{cell[:cut]}.{cell[cut + 1 :]}" for cell in text], f"{spelling[:cut]}.{fraction[0][1:]}"
        forms = _formats(spelling, text[0])
        period = PERIODS.get(forms[0][:2], period)
        readings[:, at] = [_parse(text, form) for form in forms]
    # The wrong reading of 01/02 fails on the 13th, and leaps by a month at midnight.
    seconds = min(readings, key=lambda one: (np.isnan(one).sum(), np.fmax.reduce(one) - np.fmin.reduce(one)))
    zoned = np.isfinite(offsets)
    if not zoned.any():
        return seconds, "local", period
    if not named and zoned[np.isfinite(seconds)].all():
        return seconds - offsets, "utc", period
    return seconds - np.nan_to_num(offsets - offsets[zoned][0]), "local", period


def _formats(spelling: str, example: str) -> list[str]:
    """One format; or two, the likelier first, where the day may stand before or after the month."""
    for pattern, form in FORMATS.items():
        if found := re.fullmatch(rf"{pattern}(\.0+)?", spelling):
            return [form + ".%f" * bool(found[1] and form != "ISO8601")]
    if found := re.fullmatch(r"00?([-/.])00?\1(0000|00)(?:(,? +)00?:00(:00)?(\.0+)?( ?[AaPp][Mm])?)?", spelling):
        mark, year, between, second, fraction, half = found.groups("")
        hour, half = ("%I", half[:-2] + "%p") if half else ("%H", "")
        clock = between and f"{between}{hour}:%M{second and ':%S'}{fraction and '.%f'}{half}"
        rest = f"{mark}{'%Y' if len(year) == 4 else '%y'}{clock}"
        forms = [f"%d{mark}%m{rest}", f"%m{mark}%d{rest}"]
        return forms[::-1] if mark == "/" else forms
    with warnings.catch_warnings(action="ignore"):
        firsts = (False,) if spelling.startswith("0000") else (False, True)
        return [guess_datetime_format(example, dayfirst=first) or "mixed" for first in firsts]


def _parse(cells: list[str], form: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return _since_1970(pd.to_datetime(np.array(cells, object), format=form, errors="coerce", utc=True, cache=False))


def _since_1970(times: pd.DatetimeIndex) -> np.ndarray:
    microseconds = times.as_unit("us").to_numpy("datetime64[us]").astype(np.int64)
    return np.where(times.isna(), np.nan, microseconds / 1e6)


def _offset(zone: str) -> float:
    """Seconds east of UTC; NaN for an unknown zone, which is then taken to be the log's own."""
    if found := re.search(r"([-+])(\d\d):?(\d\d)?", zone):
        return int(found[1] + "1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))
    return 3600 * ZONES.get(zone.strip(), np.nan)


def _counted(counts: np.ndarray, stated: str) -> Times:
    """A unit that is not `stated` shows in the size: seconds to nanoseconds since 1970, or a spreadsheet's days."""
    known = counts[np.isfinite(counts)]
    if stated or not len(known):
        return Times(counts, "seconds")
    middle, steps = np.median(known), np.diff(np.unique(known))
    if 2e4 < middle < 8e4 and len(steps) and np.median(steps) < 1e-3:
        return Times(np.round((counts - SPREADSHEET_1970) * DAY, 2), "local")
    if 1.99e13 < middle < 2.1e13:
        return Times(_parse([f"{count:.0f}" for count in counts], "%Y%m%d%H%M%S"), "local")
    return Times(counts / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], counts), "seconds")
