"""From a log's text, or a DataFrame, to a table of the columns that the reader can use."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, require
from tsforecast.logs.cells import Cells, is_missing, to_numbers
from tsforecast.logs.names import UNITS, meaning, plain_name, plain_unit

DELIMITERS = ",\t;| "
NUMBER = re.compile(r"[-+]?[\d.,]*\d")
MAX_TITLE_ROWS, MAX_USED_COLUMNS = 50, 500
MAX_HEADER_CHARACTERS = 100_000


class Table(NamedTuple):
    cells: pd.DataFrame
    header: list[str]
    """The names of all columns, used or not."""
    cut: bool = False
    """A last line that stopped short was left out."""


class Layout(NamedTuple):
    """How a text's rows are laid out."""

    delimiter: str
    header: list[str]
    used: list[int]
    body_start: int


def frame_table(frame: pd.DataFrame, named: Collection[str]) -> Table:
    """The columns, and the levels of the index, whose names are known or `named`."""
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    levels = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    columns = [frame.iloc[:, at].reset_index(drop=True) for at in range(frame.shape[1])]
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    for level in levels:
        name = "timestamp" if level.dtype.kind in "mM" else level.name
        if name is not None and str(name) not in header:
            columns.append(level)
            header.append(str(name))
    used = [columns[at].rename(header[at]) for at in _usable(header, named)]
    return Table(pd.concat(used, axis=1) if used else pd.DataFrame(index=range(len(frame))), header)


def text_table(text: str, named: Collection[str], lone_name: str) -> Table:
    """As `frame_table`, with text in every cell. A lone column of numbers with no header is called `lone_name`."""
    text = text.rstrip("\0")  # what a power cut leaves
    layout = find_layout(text, named, lone_name)
    body = text[layout.body_start :]
    start = max(body.rfind("\n"), body.rfind("\r")) + 1
    last, earlier = body[start:], body[max(0, start - MAX_HEADER_CHARACTERS) : start].splitlines() or [""]
    cut = bool(last.strip()) and is_cut(last, earlier[-1].count(layout.delimiter), layout)
    return Table(read_body(body[:start] if cut else body, layout), layout.header, cut)


def is_cut(line: str, delimiters: int, layout: Layout) -> bool:
    """Whether a line with no end stops short of a whole row's `delimiters`, so a used cell may have lost digits."""
    return line.count(layout.delimiter) < min(delimiters, max(layout.used) + 1)


def find_layout(text: str, named: Collection[str], lone_name: str) -> Layout:
    """The header is the early row that holds the most usable names, under any delimiter."""
    require(text and not text.isspace(), "the file is empty")
    require("\0" not in text, "it holds NUL bytes, so it is damaged or not a text file; save it as CSV")
    best, best_score = Layout(",", [], [], 0), (0, 0)
    head = io.StringIO(text[:MAX_HEADER_CHARACTERS], newline="")
    for delimiter in (one for one in DELIMITERS if one == "," or one in text[:MAX_HEADER_CHARACTERS]):
        head.seek(0)
        records = islice(csv.reader(head, delimiter=delimiter, skipinitialspace=True), MAX_TITLE_ROWS + 1)
        rows = [([cell.strip() for cell in record], head.tell()) for record in records]
        for (header, end), (below, _) in pairwise([*rows, ([], 0)]):
            if _is_numeric(header) or (delimiter == " " and not _is_spaced(header, below)):
                continue
            used = _usable(header, named)
            # Of a title and a header that name as many columns, the header has more cells.
            if used and (score := (len(used), sum(map(bool, header)))) > best_score:
                best, best_score = Layout(delimiter, _with_units(header, below), used, end), score
    if not best.used:
        return _lone_column(text, lone_name)
    # In a lone column, a decimal comma must not split the only field.
    return best._replace(delimiter="\t") if len(best.header) == 1 else best


def read_body(body: str, layout: Layout) -> pd.DataFrame:
    """Fields are matched to the header from the left. In a lone column, an empty line is a row."""
    lone = len(layout.header) == 1
    if lone:
        body = re.sub(r"(?<![,;])[,;]++(?=[\r\n]|$)", "", body)
    # A header of our own fixes the width, however long or short the first data row is.
    own_header = layout.delimiter.join(map(str, range(len(layout.header)))) + "\n"
    try:
        cells = pd.read_csv(
            io.BytesIO((own_header + body).encode()),
            sep=layout.delimiter,
            usecols=layout.used,
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=not lone,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"look for a quotation mark that is never closed: {error}") from error
    if '"' in body and len(cells) < body.count("\n"):
        _check_quotes(body, layout)
    return cells.set_axis(pd.Index([layout.header[at] for at in layout.used], dtype=object), axis=1)


def _usable(header: list[str], named: Collection[str]) -> list[int]:
    plain = {plain_name(name) or name for name in named}
    used = [at for at, name in enumerate(header) if meaning(name) or (plain and (plain_name(name) or name) in plain)]
    require(
        len(used) <= MAX_USED_COLUMNS,
        f"over {MAX_USED_COLUMNS} of its columns are named as readings; a log has one row a time",
    )
    return used


def _is_numeric(record: list[str]) -> bool:
    return 2 * sum(map(bool, map(NUMBER.fullmatch, record))) > len(record) > 4


def _is_spaced(header: list[str], below: list[str]) -> bool:
    """Spaces also stand inside names and times, so they separate fields only where nothing else could."""
    filled = [[cell for cell in row if cell] for row in (header, below)]
    return len(filled[0]) == len(filled[1]) > 1 and not re.search(r"[,\t;|]", "".join(header))


def _with_units(header: list[str], below: list[str]) -> list[str]:
    """Move the units from a row of them into the names."""
    units = {at: cell.strip("()[]") for at, cell in enumerate(below) if plain_unit(cell) in UNITS}
    if any(map(NUMBER.fullmatch, below)):
        return header
    return [
        f"{name} ({units[at]})" if at in units and not plain_unit(name).endswith(plain_unit(units[at])) else name
        for at, name in enumerate(header)
    ]


def _check_quotes(body: str, layout: Layout) -> None:
    """Two stray quotation marks make one cell of all the rows between them."""
    for found in re.finditer(rf'(?:^|[{layout.delimiter}]) {{0,80}}"((?:[^"]++|"")*+)"', body, re.MULTILINE):
        require(
            "\n" not in found[1] or found[1].count(layout.delimiter) < max(len(layout.header) - 1, 1),
            f"a quotation mark is never closed in the row where it opens, at {found[1][:40]!r}",
        )


def _lone_column(text: str, name: str) -> Layout:
    lines = [line.strip(' \t";').rstrip(",") for line in text[:MAX_HEADER_CHARACTERS].splitlines()]
    lines = [line for line in lines if line]
    numbers = to_numbers(Cells.of(pd.Series(lines, dtype=object)), {})
    # "7,5" could be one number or two columns, so it is not taken for a number.
    plain = [
        is_missing(line) or (np.isfinite(number) and not re.search(r",(?!0+$)", line))
        for line, number in zip(lines, numbers, strict=True)
    ]
    first = text.strip()[:80].splitlines()[0]
    require(
        plain and plain[0] and np.mean(plain) >= 0.9,
        f"no column named {name} in a file that starts {first!r}; name one with `column`",
    )
    return Layout("\t", [name], [0], len(text) - len(text.lstrip()))
