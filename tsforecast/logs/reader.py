"""From a table to its data rows: readings in standard units, with each row's time, network and phone."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, require
from tsforecast.columns import NAMES, NOT_ON_OLDER_NETWORKS, RATE, TARGETS, UNAVAILABLE, UNQUALIFIED, Units, field_name
from tsforecast.logs.cells import Cells, decimal_mark, is_missing, to_identities, to_numbers
from tsforecast.logs.choice import (
    NONE,
    ON_5G,
    ON_OLDER,
    Column,
    Readings,
    choose,
    find_columns,
    find_networks,
    has_anchor,
    no_such_column,
    require_no_twin,
)
from tsforecast.logs.log import Clock
from tsforecast.logs.names import BRACKETS, UNITS, Meaning, meaning, plain_name, plain_unit
from tsforecast.logs.phones import naming_phones
from tsforecast.logs.schema import STANDARD, THROUGHPUT, Field
from tsforecast.logs.table import Table
from tsforecast.logs.times import DAY, Times, to_times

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

    def __post_init__(self) -> None:
        known = self.network in ("auto", "5G", "4G", "all")
        require(known, f"`network` must be auto, 5G, 4G or all, not {self.network!r}")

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
        return self.column or (THROUGHPUT.label if self.fields[0] == THROUGHPUT.name else shown_name(self.fields[0]))


class Rows(NamedTuple):
    """A file's data rows as they lie, of all its phones and networks. Every array is (row,)."""

    places: np.ndarray
    """Each one's place in the table, which may also hold rows that are not data."""
    readings: dict[Field, np.ndarray]
    """float32, not yet held to the field's range."""
    columns: dict[str, dict[str, str]]
    """The column of each field on 5G rows, and on the others, under "4G"."""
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

    def sources(self, network: str) -> dict[str, str]:
        """The columns that give the rows of this network, or of "all"."""
        both = zip(*(columns.items() for columns in self.columns.values()), strict=True)
        return self.columns.get(network) or {a[0]: " or ".join(dict.fromkeys([a[1], b[1]])) for a, b in both}


def parse_rows(table: Table, reading: Reading) -> Rows:
    """Find the columns, and parse their cells."""
    require(len(table.cells), "it has a header but no rows")
    columns = _columns(table, reading)
    cells = {key: [Cells.of(column.values) for column in found] for key, found in columns.items() if key != "time"}
    mark = decimal_mark(one for key, found in cells.items() if key not in ("phone", "cell") for one in found)
    parsed = {
        key: [_parse(one, column.meaning, mark) for one, column in zip(cells[key], found, strict=True)]
        for key, found in columns.items()
        if key not in UNQUALIFIED
    }
    networks, network_name = find_networks(cells.get("network", []), parsed)
    on_5g, anchored = True if networks is None else networks == ON_5G, has_anchor(parsed)
    for_5g, for_others = ({key: choose(parsed[key], on, anchored) for key in parsed} for on in (True, False))
    numbers = {key: np.where(on_5g, for_5g[key].numbers, for_others[key].numbers) for key in parsed}
    for key in numbers.keys() & NOT_ON_OLDER_NETWORKS if networks is not None else ():
        numbers[key][networks == ON_OLDER] = np.nan

    used, target = for_5g if np.any(on_5g) else for_others, _key(reading.fields[0])
    time, times = _time(columns)
    has_reading = np.any([np.isfinite(values) for key, values in numbers.items() if key != "cell"], axis=0)
    if times is None:
        is_row = has_reading | ~_is_filler([one.cells for one in used.values()], ~has_reading)
    elif not (is_row := np.isfinite(times.seconds)).all():
        is_row |= has_reading & ~Cells.of(time).where(_is_label, ~is_row)
    _check_readable(used[target].cells, is_row & np.isnan(used[target].numbers), is_row.sum())

    keys = {name: _key(name) for name in (*STANDARD.names, *reading.fields) if _key(name) in parsed}
    fields = {name: _field(name, used[key]) for name, key in keys.items()}
    scale = {name: 1000 if name == THROUGHPUT.name else 1 for name in keys}
    others = {"time": str(time.name)} if times else {}
    others |= {"network": network_name} if network_name else {}
    phones = naming_phones([one.take(is_row) for one in cells.get("phone", [])])
    phones += [used["cell"].cells.take(is_row)] if phones and "cell" in used and not reading.ue_column else []
    notes = []
    if times is None and "time" in columns:
        notes.append(f"{columns['time'][0].values.name} holds no running time, so rows count as one second apart")
    if anchored and target in TARGETS and used is for_5g and used[target].meaning.network != "5G":
        notes.append(f"{used[target].cells.name} may be the LTE anchor's, as it has no 5G column beside it")
    return Rows(
        places=np.flatnonzero(is_row),
        readings={fields[name]: (numbers[key][is_row] / scale[name]).astype(np.float32) for name, key in keys.items()},
        columns={
            network: {name: chosen[key].cells.name for name, key in keys.items()} | others
            for network, chosen in {"5G": used, "4G": used if np.all(on_5g) else for_others}.items()
        },
        seconds=times.seconds[is_row] if times else None,
        clock=times.clock if times else "seconds",
        networks=None if networks is None else networks[is_row],
        phones=phones,
        dropped=+Counter({"not data": int(np.sum(~is_row)), "cut short": int(table.cut)}),
        notes=notes,
        assumed={name for name, key in keys.items() if key in ("downlink", "uplink") and not used[key].meaning.unit},
    )


def _key(field: str) -> str:
    """Where `find_columns` files a field. Columns asked for by name stay apart from the keys of `NAMES`."""
    return "downlink" if field == THROUGHPUT.name else field if field in STANDARD else f"column {field}"


def shown_name(field: str) -> str:
    return field.upper() if field in TARGETS else field


def _columns(table: Table, reading: Reading) -> dict[str, list[Column]]:
    target = _key(reading.fields[0])
    require(target not in ("cell", "elapsed"), f"`target` cannot be {target}, which is not a reading")
    options = {target: reading.column, "time": reading.time_column, "phone": reading.ue_column}
    given = {key: name for key, name in options.items() if name} | ({"date": NONE} if options["time"] == NONE else {})
    found = find_columns(table, {_key(name): name for name in reading.fields if _key(name) not in NAMES} | given)
    for key, name in given.items():
        require(key in found or name == NONE, no_such_column(table, name))
    advice = "name one with `column`, or choose another `target`" if target in NAMES else "choose another `target`"
    require(target in found, f"{no_such_column(table, shown_name(reading.fields[0]))}; {advice}")
    for key in found.keys() & {target, "time"}:
        require_no_twin(*found[key])
    return found


def _parse(cells: Cells, known: Meaning, mark: str) -> Readings:
    if known.quantity == "cell":
        return Readings(cells, to_identities(cells), known)
    units = NAMES[known.quantity].units if known.quantity in NAMES else _AS_WRITTEN
    unit = known.unit or ("mbps" if units is RATE else "")
    large = units is RATE and RATE[unit](1) <= 1
    return Readings(cells, to_numbers(cells, units, unit, mark, large), known)


def _field(name: str, column: Readings) -> Field:
    """A column asked for by name keeps its own unit; a radio indicator in the usual unit also has its range."""
    if name in STANDARD or name == THROUGHPUT.name:
        return STANDARD.with_fields(THROUGHPUT)[name]
    known = meaning(column.cells.name)
    if known and known.quantity in TARGETS and known.unit in ("", "db", "dbm"):
        return STANDARD[known.quantity]._replace(name=name)
    unit = BRACKETS.search(column.cells.name)
    return Field(name, unit[1] if unit and unit[0] not in name else "")


def _time(columns: dict[str, list[Column]]) -> tuple[pd.Series, Times | None]:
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
