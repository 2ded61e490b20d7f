"""Reading a log as it is written, by the rules of a whole file.

Each new piece is parsed behind the log's first rows, which settle what no single row can: the columns, their units,
the decimal mark and the phones' column.
"""

import csv
import io
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import webencodings

from chanlab_common.errors import InputError, require
from tsforecast.logs.log import to_stamps
from tsforecast.logs.phones import label_rows, phone_columns
from tsforecast.logs.reader import Reading, Rows, parse_rows
from tsforecast.logs.series import MAX_PHONES, NO_PHONE, legal_values, on_network, split_phones, wrong_units
from tsforecast.logs.sources import schema_of
from tsforecast.logs.table import MAX_HEADER_CHARACTERS, MAX_TITLE_ROWS, Layout, Table, find_layout, is_cut, read_body

CONTEXT_ROWS = 256
MAX_WAITING_ROWS = 200_000
ENDLESS_ROW = "a row never ends; look for a lone quotation mark"


class LiveRow(NamedTuple):
    series: str
    file_row: int
    time: Any
    """As `Log.stamps` gives it."""
    values: np.ndarray
    """(field,), in the order of the reader's schema."""
    first: bool
    """The row starts a log: its phone is new, or the rows kept have become those of 5G."""


class LiveReader:
    """`feed` it bytes as they come, and `close` it at the end. Rows keep the order in which they arrive.

    Rows are held back until a phone has `reading.min_rows` of them, before which nothing can be forecast. With the
    network "auto", all rows are kept until the first 5G row, and from then on only those of 5G.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading, self.schema = reading, schema_of(reading, [])
        self.network = "all" if reading.network == "auto" else reading.network
        self.kept, self.dropped_by_cause = 0, Counter[str]()
        self.sources: dict[str, str] = {}
        self.notes: list[str] = []
        self._decoder = webencodings.IncrementalDecoder("utf-8")
        self._text = ""
        self._layout: Layout | None = None
        self._context = self._waiting = pd.DataFrame()
        """The rows that settle the rules, ending with the last one given; and those not yet given."""
        self._settled, self._rows_given, self._last_time = False, 0, np.nan
        self._columns: dict[str, dict[str, str]] = {}
        self._unused: dict[str, str] = {}
        self._phone_columns: list[str] = []
        self._phones: dict[str, tuple[float, int]] = {}
        """Each phone's last time, and the rows dropped since its last one kept; the most recent phone last."""

    def feed(self, data: bytes) -> list[LiveRow]:
        """The rows that these bytes complete."""
        self._text += self._decoder.decode(data).replace("\0", "")
        return self._advance(closing=False)

    def close(self) -> list[LiveRow]:
        """The rows still held. A last line with no line end counts if it is not cut short."""
        self._text += self._decoder.decode(b"", final=True)
        rows = self._advance(closing=True)
        self.dropped_by_cause += Counter({"not data": len(self._waiting)})
        return rows

    def _advance(self, closing: bool) -> list[LiveRow]:
        if self._layout is None and not self._find_header(closing):
            return []
        assert self._layout
        end = _end_of_records(self._text, self._layout.delimiter)
        if closing and self._text[end:].strip():
            whole = not is_cut(self._text[end:], len(self._layout.header) - 1, self._layout)
            end = len(self._text) if whole else end
            self.dropped_by_cause += Counter({"cut short": int(not whole)})
        body, self._text = self._text[:end], self._text[end:]
        require(len(self._text) <= MAX_HEADER_CHARACTERS, ENDLESS_ROW)
        if body:
            self._waiting = _joined(self._waiting, read_body(body, self._layout))
        if not len(self._waiting) or not (body or closing):
            return []
        table = _joined(self._context, self._waiting)
        rows = parse_rows(Table(table, self._layout.header), self.reading)
        learns = not self._settled or rows.columns != self._columns
        if learns and not self._learn(rows) and not closing and len(table) < MAX_WAITING_ROWS:
            return []
        new = np.flatnonzero(rows.places >= len(self._context))
        if not len(new):
            self.dropped_by_cause += Counter({"not data": max(len(self._waiting) - CONTEXT_ROWS, 0)})
            self._waiting = self._waiting.iloc[-CONTEXT_ROWS:]
            return []
        given = self._give(rows, new)
        end = rows.places[-1] + 1
        self.dropped_by_cause += Counter({"not data": int(end) - len(self._context) - len(new)})
        self._settled |= end >= CONTEXT_ROWS
        kept = table.iloc[:end] if learns else _joined(self._context.iloc[:-1], table.iloc[end - 1 : end])
        self._context, self._waiting = _telling_rows(kept), table.iloc[end:]
        return given

    def _find_header(self, closing: bool) -> bool:
        """A title may look like a header, so one counts when a row of readings follows it."""
        text = self._text if closing else self._text[: max(map(self._text.rfind, "\r\n")) + 1]
        sure = closing or len(text.splitlines()) > MAX_TITLE_ROWS or len(self._text) > MAX_HEADER_CHARACTERS
        try:
            layout = find_layout(text, self.reading.named, self.reading.lone_name)
            body = text[layout.body_start :]
            cells = read_body(body if closing else body[: _end_of_records(body, layout.delimiter)], layout)
            sure |= len(layout.used) > 1 and len(cells) > 2
            rows = parse_rows(Table(cells, layout.header), self.reading)
        except InputError:
            if sure:
                raise
            return False
        if sure or any(np.isfinite(values).any() for values in rows.readings.values()):
            self._layout, self._text = layout, self._text[layout.body_start :]
        return self._layout is not None

    def _learn(self, rows: Rows) -> bool:
        """Check these rows as a whole file's are checked. Says whether there are enough to go on."""
        if not self._rows_given:
            self.schema = schema_of(self.reading, list(rows.readings))
        network = "5G" if self._turns_to_5g(rows).any() else self.network
        self._columns, self.sources = rows.columns, rows.sources(network)
        self._unused = wrong_units(rows, network, self.reading.fields[0])
        if not self._settled:
            logs, _, self.notes = split_phones("", rows, self.schema, self.reading, network)
            if np.isnan(np.concatenate([[], *(log.column(self.reading.fields[0]) for log in logs)])).all():
                self.notes.append(f"{self.sources[self.reading.fields[0]]} has held no valid value so far")
            backwards = sum(np.sum(np.diff(log.file_rows) < 0) for log in logs) > max(4, len(rows.places) / 10)
            require(not backwards, "its rows are not in time order, so it cannot be followed; read it as a whole")
        if not self._rows_given:
            self._phone_columns = [cells.name for cells in phone_columns(rows.phones, rows.seconds)]
        self.sources = self.sources | ({"phone": " and ".join(self._phone_columns)} if self._phone_columns else {})
        codes = self._label(rows)[0]
        return bool(self._rows_given or np.bincount(codes[codes >= 0], minlength=1).max() >= self.reading.min_rows)

    def _turns_to_5g(self, rows: Rows) -> np.ndarray:
        turning = self.reading.network == "auto" and rows.networks is not None
        return on_network(rows, "5G") & turning

    def _label(self, rows: Rows) -> tuple[np.ndarray, list[str]]:
        return label_rows([cells for cells in rows.phones if cells.name in self._phone_columns], len(rows.places))

    def _give(self, rows: Rows, new: np.ndarray) -> list[LiveRow]:
        if self.network == "all" and self._turns_to_5g(rows)[new].any():
            self.network, self._phones = "5G", {}
        values, kept = legal_values(rows, self.schema, self._unused), on_network(rows, self.network)
        codes, labels = self._label(rows)
        seconds = np.full(len(values), np.nan) if rows.seconds is None else rows.seconds
        stamps = to_stamps(seconds[new], rows.clock)
        # Times without a date count from the first row parsed, so the last row given carries the clock over.
        seconds = seconds + (np.nan_to_num(self._last_time - seconds[new[0] - 1]) if self._rows_given else 0)
        given = []
        for file_row, (at, stamp) in enumerate(zip(new, stamps, strict=True), self._rows_given):
            if codes[at] < 0:
                self.dropped_by_cause[NO_PHONE] += 1
                continue
            series = labels[codes[at]]
            first = series not in self._phones
            last, dropped = self._phones.pop(series, (np.nan, 0))
            if kept[at]:
                untimed = dropped + 1 if dropped else np.nan
                values[at, self.schema.index("elapsed")] = (
                    untimed if rows.seconds is None else round(seconds[at] - last, 5)
                )
                self._phones[series] = (last if np.isnan(seconds[at]) else seconds[at], 0)
                given.append(LiveRow(series, file_row, stamp, values[at], first))
            else:
                self.dropped_by_cause[f"not {self.network}"] += 1
                self._phones |= {} if first else {series: (last, dropped + 1)}
            if len(self._phones) > MAX_PHONES:
                del self._phones[next(iter(self._phones))]
        self._rows_given, self._last_time, self.kept = self._rows_given + len(new), seconds[-1], self.kept + len(given)
        return given


def _end_of_records(text: str, delimiter: str) -> int:
    """Where the last whole record ends. A line end between quotation marks ends none."""
    end = text.rfind("\n") + 1 or text[:-1].rfind("\r") + 1
    if '"' not in text:
        return end
    # An empty line more closes the last record unless a quotation is open, which takes it in.
    lines = io.StringIO(text[:end] + "\n", newline="")
    try:
        ends = [0, *(lines.tell() for _ in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:  # a cell is over the module's limit
        raise InputError(ENDLESS_ROW) from error
    return ends[-2] if text[:end].endswith("\n") else end


def _joined(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(np.vstack([first, second]), columns=second.columns, dtype=object) if len(first) else second


def _telling_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The first and last rows, and the first few in which each column holds something new."""
    if len(table) <= CONTEXT_ROWS:
        return table
    firsts = [np.flatnonzero(~table.iloc[:, at].duplicated())[:8] for at in range(table.shape[1])]
    return table.iloc[
        np.unique(np.concatenate([np.arange(CONTEXT_ROWS // 2), *firsts, [len(table) - 2, len(table) - 1]]))
    ]
