"""From a table to its data rows: readings in standard units, with each row's time, network and phone."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, require
from tsforecast.columns import NAMES, NETWORKS, NOT_ON_OLDER_NETWORKS, RATE, TARGETS, UNAVAILABLE, Units, field_name
from tsforecast.logs.cells import Cells, decimal_mark, is_missing, to_identities, to_labels, to_numbers
from tsforecast.logs.log import Clock
from tsforecast.logs.names import BRACKETS, UNITS, Meaning, meaning, plain_name, plain_unit, stated_unit
from tsforecast.logs.phones import naming_phones
from tsforecast.logs.schema import STANDARD, THROUGHPUT, Field
from tsforecast.logs.table import Table
from tsforecast.logs.times import DAY, Times, to_times

NONE = "none"
_AS_WRITTEN: Units = dict.fromkeys(("db", "dbm", "ms"), lambda values: values)


@dataclass(frozen=True)
class Reading:
    """What to take from a log, where it cannot be known."""

    target: str = "cqi"
    """A standard field, throughput, or the name of any numeric column."""
    column: str | None = None
    """The target's column, if it has an unusual name."""
    time_column: str | None = None
    """The time column, if it has an unusual name; "none" ignores time."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """"auto" keeps the 5G rows if they make a log, and otherwise all."""
    ue_column: str | None = None
    """The column that tells phones apart, if it has an unusual name; "none" says that there is one phone."""
    inputs: tuple[str, ...] = ()
    """Further columns to keep, by name."""
    require_inputs: bool = True
    """Refuse an input that no log has. Otherwise it is missing in every row."""
    min_rows: int = 32
    """A log with fewer rows is skipped."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The target's name in a schema, and then the inputs'."""
        return tuple(dict.fromkeys(map(field_name, (self.target, *self.inputs))))

    @property
    def named(self) -> set[str]:
        """The columns that were asked for by name."""
        return {name for name in (*self.fields, self.column, self.time_column, self.ue_column) if name}

    @property
    def lone_name(self) -> str:
        """What to call a column of numbers that has no name."""
        rate = {"throughput": "throughput (Mbit/s)", "downlink": "downlink (kbit/s)", "uplink": "uplink (kbit/s)"}
        return self.column or rate.get(self.fields[0]) or shown_name(self.fields[0])


class Rows(NamedTuple):
    """A file's data rows as they lie, of all its phones and networks. Every array is (row,)."""

    places: np.ndarray
    """Each one's place in the table, which may also hold rows that are not data."""
    readings: dict[Field, np.ndarray]
    """float32, not yet held to the field's range."""
    sources: dict[str, str]
    seconds: np.ndarray | None
    clock: Clock
    networks: np.ndarray | None
    """An index into `columns.NETWORKS`, or -1 if unknown."""
    phones: list[Cells]
    """The columns that may tell phones apart, best first. After any that name phones comes the cell's."""
    dropped: Counter[str]
    notes: list[str]
    assumed: set[str]
    """The fields whose unit the file does not state."""


class _Column(NamedTuple):
    values: pd.Series
    meaning: Meaning


class _Readings(NamedTuple):
    cells: Cells
    numbers: np.ndarray
    meaning: Meaning


def parse_rows(table: Table, reading: Reading) -> Rows:
    """Find the columns, and parse their cells."""
    require(len(table.cells), "it has a header but no rows")
    target = reading.fields[0]
    require(target not in ("cell", "elapsed"), f"`target` cannot be {target}, which is not a reading")
    columns = _columns(table, reading)
    cells = {key: [Cells.of(column.values) for column in found] for key, found in columns.items() if key != "time"}
    mark = decimal_mark(one for key, found in cells.items() if key not in ("phone", "cell") for one in found)
    parsed = {
        key: [_parse(one, column.meaning, mark) for one, column in zip(cells[key], found, strict=True)]
        for key, found in columns.items()
        if key not in ("time", "date", "network", "phone")
    }
    networks, network_name = _networks(cells.get("network", []), parsed)
    chosen = {key: _by_network(key, found, networks) for key, found in parsed.items()}
    if networks is not None:
        for key in chosen.keys() & NOT_ON_OLDER_NETWORKS:
            chosen[key][0][networks == list(NETWORKS).index("older")] = np.nan
    has_reading = np.any([np.isfinite(numbers) for key, (numbers, _) in chosen.items() if key != "cell"], axis=0)

    target_column = chosen[_key(target)][1][0]
    time, times = _time(columns)
    if times is None:
        is_row = has_reading | ~_is_filler([used[0].cells for _, used in chosen.values()], ~has_reading)
    else:
        is_row = np.isfinite(times.seconds)
        if not is_row.all():
            is_row |= has_reading & ~Cells.of(time).where(_is_label, ~is_row)
    _check_readable(target_column.cells, is_row & np.isnan(target_column.numbers), is_row.sum())

    readings, sources, assumed = {}, {}, set()
    for name in dict.fromkeys((*STANDARD.names, *reading.fields)):
        if _key(name) in chosen:
            numbers, used = chosen[_key(name)]
            field = _field(name, used[0])
            readings[field] = (numbers[is_row] / (1000 if field == THROUGHPUT else 1)).astype(np.float32)
            sources[name] = " or ".join(one.cells.name for one in used)
            if _key(name) in ("downlink", "uplink") and not used[0].meaning.unit:
                assumed.add(name)
    sources |= {"time": str(time.name)} if times else {}
    sources |= {"network": network_name} if network_name else {}
    notes = []
    if times is None and "time" in columns:
        notes.append(f"{columns['time'][0].values.name} holds no running time, so rows count as one second apart")
    phones = naming_phones(cells.get("phone", []))
    phones += [chosen["cell"][1][0].cells] if phones and "cell" in chosen and not reading.ue_column else []
    phones = [one._replace(codes=one.codes[is_row]) for one in phones]
    dropped = +Counter({"not data": int(np.sum(~is_row)), "cut short": int(table.cut)})
    seconds, clock = (times.seconds[is_row], times.clock) if times else (None, "seconds")
    networks = None if networks is None else networks[is_row]
    return Rows(np.flatnonzero(is_row), readings, sources, seconds, clock, networks, phones, dropped, notes, assumed)


def _key(field: str) -> str:
    """Where `_columns` files a field. Columns asked for by name stay apart from the keys of `NAMES`."""
    return "downlink" if field == THROUGHPUT.name else field if field in STANDARD else f"column {field}"


def shown_name(field: str) -> str:
    return field.upper() if field in TARGETS else field


def _columns(table: Table, reading: Reading) -> dict[str, list[_Column]]:
    """The columns that could hold each quantity, best first."""
    columns = [table.cells.iloc[:, at] for at in range(table.cells.shape[1])]
    found: dict[str, list[_Column]] = {}
    for column in columns:
        if known := meaning(str(column.name)):
            found.setdefault(known.quantity, []).append(_Column(column, known))
    for candidates in found.values():
        candidates.sort(key=lambda column: column.meaning.rank)

    target = _key(reading.fields[0])
    named = {_key(field): field for field in reading.fields if _key(field) not in NAMES}
    given = {target: reading.column, "time": reading.time_column, "phone": reading.ue_column}
    listed = ", ".join(name[:40] for name in table.header[:30] if name) + ", ..." * (len(table.header) > 30)
    for key, name in (named | {key: name for key, name in given.items() if name}).items():
        found.pop(key, None)
        if key in ("time", "phone") and name == NONE:
            found.pop("date" if key == "time" else key, None)
        elif matches := _named(columns, name):
            unit = stated_unit(str(matches[0].name), key) if key in NAMES else ""
            found[key] = [_Column(column, Meaning(key, (0, 0), "any", unit)) for column in matches]
        else:
            require(key not in given, f"no column named {name} (its columns: {listed})")
    require(
        target in found,
        f"no column named {shown_name(reading.fields[0])} (its columns: {listed}); name one with `column`, "
        "or choose another `target`",
    )
    for first, *others in (found[key] for key in (target, "time") if key in found):
        twins = (other.values for other in others if other.meaning == first.meaning)
        require(
            all(
                plain_name(str(twin.name)) != plain_name(str(first.values.name)) or twin.equals(first.values)
                for twin in twins
            ),
            f"two different columns are named {first.values.name}; rename one",
        )
    return found


def _named(columns: list[pd.Series], name: str) -> list[pd.Series]:
    """The columns of this name: spelled exactly, or else as nearly as any is."""
    for spelling in (str.strip, plain_unit, plain_name):
        if spelling(name) and (matches := [one for one in columns if spelling(str(one.name)) == spelling(name)]):
            return matches
    return []


def _parse(cells: Cells, known: Meaning, mark: str) -> _Readings:
    if known.quantity == "cell":
        return _Readings(cells, to_identities(cells), known)
    units = NAMES[known.quantity].units if known.quantity in NAMES else _AS_WRITTEN
    unit = known.unit or ("mbps" if units is RATE else "")
    large = units is RATE and RATE[unit](1) <= 1
    return _Readings(cells, to_numbers(cells, units, unit, mark, large), known)


def _field(name: str, column: _Readings) -> Field:
    """A column asked for by name keeps its own unit; a radio indicator in the usual unit also has its range."""
    if name in STANDARD or name == THROUGHPUT.name:
        return STANDARD.with_fields(THROUGHPUT)[name]
    known = meaning(column.cells.name)
    if known and known.quantity in TARGETS and known.unit in ("", "db", "dbm"):
        return STANDARD[known.quantity]._replace(name=name)
    unit = BRACKETS.search(column.cells.name)
    return Field(name, unit[1] if unit and unit[0] not in name else "")


def _networks(columns: list[Cells], parsed: dict[str, list[_Readings]]) -> tuple[np.ndarray | None, str]:
    """Each row's network, and the column that says so."""
    for cells in columns:
        codes, labels = to_labels(cells)
        fits = [[bool(re.search(pattern, label.upper())) for pattern in NETWORKS.values()] for label in labels]
        if np.any(fits):
            return np.array([*(row.index(True) if any(row) else -1 for row in fits), -1], np.int8)[codes], cells.name
    # With no such column, a phone that logs both its LTE anchor and 5G is on 5G where it has 5G readings.
    radio = [parsed[key] for key in TARGETS if key in parsed]
    paired = [one for found in radio if _has_both(found) for one in found if one.meaning.network == "5G"]
    if not paired:
        return None, ""
    on_5g = np.any([np.isfinite(one.numbers) for found in radio for one in found if one.meaning.network == "5G"], 0)
    return np.where(on_5g, 0, 1).astype(np.int8), paired[0].cells.name


def _has_both(found: list[_Readings]) -> bool:
    return len({one.meaning.network == "5G" for one in found if np.isfinite(one.numbers).any()}) == 2


def _by_network(key: str, found: list[_Readings], networks: np.ndarray | None) -> tuple[np.ndarray, list[_Readings]]:
    """Each row's reading from the column of its own network, and the columns used. Empty columns come last."""
    # A plain rate is the sum over both networks, where a plain indicator is the anchor's.
    on_5g_first = ("any", "5G", "4G") if key in ("downlink", "uplink") else ("5G", "any", "4G")
    on_5g, elsewhere = (
        min(found, key=lambda one: (np.isnan(one.numbers).all(), order.index(one.meaning.network)))
        for order in (on_5g_first, ("any", "4G", "5G"))
    )
    is_5g = np.ones(1, bool) if networks is None else networks == 0
    used = [on_5g] * bool(is_5g.any()) + [elsewhere] * bool(
        not is_5g.all() and (elsewhere is not on_5g or not is_5g.any())
    )
    return np.where(is_5g, on_5g.numbers, elsewhere.numbers), used


def _time(columns: dict[str, list[_Column]]) -> tuple[pd.Series, Times | None]:
    """The best column that holds a running time, if there is one."""
    dates = columns["date"][0].values if "date" in columns else None
    unreadable = None
    for column in (*columns.get("time", []), *columns.get("date", [])):
        times = to_times(column.values, column.meaning.unit, None if column.values is dates else dates)
        timed = np.isfinite(times.seconds)
        text = np.zeros(0, bool) if timed.all() else Cells.of(column.values).where(re.compile(r"\d").search, ~timed)
        if text.sum() > max(timed.sum(), 2):
            unreadable = unreadable or str(column.values[text].iloc[0])
        elif timed.sum() == len(timed) == 1 or _runs(times.seconds[timed]):
            return column.values, times
    if unreadable:
        raise InputError(f"cannot read the time {unreadable[:40]!r}; set `time_column` to none to ignore it")
    return pd.Series(), None


def _runs(seconds: np.ndarray) -> bool:
    """One repeated value does not run, and nor do the bare dates of many rows a day."""
    steps = np.diff(seconds)
    return bool(steps.any()) and not (np.mean(steps == 0) > 0.9 and np.all(steps % DAY == 0))


def _is_label(cell: str) -> bool:
    """Words in the place of a time mark a total, a comment or a header."""
    return not is_missing(cell) and not cell[0].isdigit()


def _is_filler(columns: list[Cells], empty: np.ndarray) -> np.ndarray:
    """Of a timeless table's rows with no reading, those that are no sample either.

    They are repeated headers, units and comments, the blank rows at the end, and those of double spacing.
    """
    names = {*(plain_name(cells.name) for cells in columns), *UNITS}

    def is_remark(cell: str) -> bool:
        return not is_missing(cell) and (plain_unit(cell) in names or plain_name(cell) in names or cell[0] in "#`")

    filler = np.any([cells.where(is_remark, empty) for cells in columns], axis=0)
    blank = np.all([cells.where(lambda cell: not cell, empty) for cells in columns], axis=0)
    if len(blank) > 8 and (blank[::2].all() or blank[1::2].all()):
        return filler | blank
    return filler | np.logical_and.accumulate((blank | filler)[::-1])[::-1]


def _is_damaged(cell: str) -> bool:
    digits = re.sub(r"\D", "", cell)
    return bool(digits) and not is_missing(cell) and not digits.startswith(tuple(str(abs(n)) for n in UNAVAILABLE))


def _check_readable(cells: Cells, unread: np.ndarray, rows: int) -> None:
    """Words are missing readings. Many other cells mean that columns have slipped, or a spreadsheet made dates."""
    damaged = cells.where(_is_damaged, unread)
    if damaged.sum() > max(2, 0.05 * rows):
        example = cells.distinct[cells.codes[damaged][0]]
        raise InputError(
            f"the {cells.name} column holds {damaged.sum()} cells that are not numbers, such as {example[:40]!r}"
        )
