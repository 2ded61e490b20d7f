"""From a column of cells to numbers or labels. Each distinct cell is looked at once."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tsforecast.columns import MISSING_WORDS, UNAVAILABLE, Units
from tsforecast.logs.names import plain_unit
from tsforecast.logs.schema import IDENTITY_MODULUS

EVIDENCE_CELLS = 200
MAX_CELL_CHARACTERS = 256
"""A longer cell is no reading or time. It is cut and marked, so that no pattern takes long over it."""
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
"""1.234 and 1,234, whose mark may be a decimal mark or may group thousands."""
SHOWS_DECIMAL = {
    mark: re.compile(rf"[-+]?(?:\d*[{mark}]\d+|\d{{1,3}}(?:[{other}]\d{{3}})+(?:[{other}]\d{{3}}|[{mark}]\d+))")
    for mark, other in (".,", ",.")
}
NUMBER_AND_UNIT = re.compile(r"([-+]?[\d.,]+(?:[eE][-+]?\d+)?) ?([^\d.,]*)")


class Cells(NamedTuple):
    """A column, as its distinct cells and the one that each row holds."""

    name: str
    codes: np.ndarray
    distinct: np.ndarray
    """Stripped text, or float64 where the table held numbers."""

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column)
        # A missing cell has the code -1, so it stands last.
        if pd.api.types.is_float_dtype(column):
            return cls(str(column.name), codes, np.append(distinct.to_numpy(np.float64), np.nan))
        cells = [str(cell).strip() for cell in distinct.tolist()]
        if max(map(len, cells), default=0) > MAX_CELL_CHARACTERS:
            cells = [cell[:MAX_CELL_CHARACTERS] + "..." * (len(cell) > MAX_CELL_CHARACTERS) for cell in cells]
        return cls(str(column.name), codes, np.array([*cells, "-"], object))

    @property
    def is_text(self) -> bool:
        return self.distinct.dtype == object

    def take(self, rows: np.ndarray) -> "Cells":
        return self._replace(codes=self.codes[rows])

    def text(self) -> list[str]:
        return self.distinct.tolist() if self.is_text else list(map(str, self.distinct.tolist()))

    def where(self, test: Callable[[str], object], among: np.ndarray) -> np.ndarray:
        """Which of the rows `among` hold a cell that passes the test."""
        passed = np.zeros(len(self.distinct), bool)
        for code in np.unique(self.codes[among]):
            passed[code] = bool(test(str(self.distinct[code])))
        return passed[self.codes] & among


def is_missing(cell: str) -> bool:
    return not cell.strip("-?. ") or cell.lower() in MISSING_WORDS or bool(re.fullmatch(r"#[A-Z/0]+[!?]", cell))


def decimal_mark(columns: Iterable[Cells]) -> str:
    """ "." or "," if these columns show only that one to be the decimal mark, and otherwise empty."""
    cells = [cell for column in columns if column.is_text for cell in column.distinct[:EVIDENCE_CELLS]]
    telling = [cell for cell in cells if ("." in cell or "," in cell) and not EITHER_MARK.fullmatch(cell)]
    shown = [mark for mark, pattern in SHOWS_DECIMAL.items() if any(map(pattern.fullmatch, telling))]
    return shown[0] if len(shown) == 1 else ""


def to_numbers(cells: Cells, units: Units, unit: str = "", file_mark: str = "", large: bool = False) -> np.ndarray:
    """float64 values, converted by `units` from the unit after each number, or else from `unit`. NaN for text.

    `file_mark` is the decimal mark of the other columns. `large` says that whole numbers above 999 are usual here.
    """
    if not cells.is_text:
        return _converted(cells.distinct, units, unit)[cells.codes]
    text, grouping = cells.distinct, _grouping_marks(cells, file_mark, large)
    values = pd.to_numeric(text, errors="coerce").astype(np.float64)
    unusual = np.isnan(values)
    if "." in grouping:
        unusual |= [bool(EITHER_MARK.fullmatch(cell)) for cell in text]
    values = _converted(values, units, unit)
    for index in np.flatnonzero(unusual):
        number, suffix = _spelled_number(text[index], grouping)
        values[index] = _converted(number, units, suffix or unit) if not suffix or suffix in units else np.nan
    return values[cells.codes]


def to_labels(cells: Cells) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the labels, or -1 where it has none. 7.0 and 7 are one label."""
    absent = set(map(str, UNAVAILABLE))
    labels = (re.sub(r"(?<=\d)[.,]0+$", "", cell) for cell in cells.text())
    known = np.array([None if is_missing(label) or label in absent else label for label in labels], object)
    codes, distinct = pd.factorize(known)
    return codes[cells.codes], distinct.tolist()


def to_identities(cells: Cells) -> np.ndarray:
    """A number that float32 holds for each label: the label itself, if it is a small whole number."""
    codes, labels = to_labels(cells)
    numbers = (int(label) if re.fullmatch(r"\d{1,30}", label) else zlib.crc32(label.encode()) for label in labels)
    folded = [np.nan if label == "-1" else n % IDENTITY_MODULUS for label, n in zip(labels, numbers, strict=True)]
    return np.array([*folded, np.nan])[codes]


def _converted(values: np.ndarray | float, units: Units, unit: str) -> np.ndarray:
    values = np.where(np.isin(values, np.array(UNAVAILABLE, float)) | ~(np.abs(values) < 1e30), np.nan, values)
    return units[unit](values) if unit in units else values


def _grouping_marks(cells: Cells, file_mark: str, large: bool) -> str:
    """The marks that group thousands in a cell of `EITHER_MARK`."""
    # Three decimals in every marked cell, beside bare whole numbers, are no decimals.
    bare = any(re.fullmatch(r"[1-9]\d{0,2}", cell) for cell in cells.distinct[:EVIDENCE_CELLS])
    if mark := decimal_mark([cells]) or ("" if large and bare else file_mark):
        return ".,".replace(mark, "")
    return "," * (large or bare) + "." * (large and bare)


def _spelled_number(cell: str, grouping: str) -> tuple[float, str]:
    """The number in a cell that is not plainly one, and the unit after it."""
    cell = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", cell)).lstrip("'")
    cell = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", cell)
    cell = re.sub(r"^\((.*)\)$|^(.+)-$", r"-\1\2", cell)  # accounting formats write -5 as (5) or 5-
    found = NUMBER_AND_UNIT.fullmatch(cell)
    if not found:
        return np.nan, ""
    number = found[1]
    if either := EITHER_MARK.fullmatch(number):
        number = number.replace(either[1], "" if either[1] in grouping else ".")
    elif SHOWS_DECIMAL[","].fullmatch(number):
        number = number.replace(".", "")
    elif SHOWS_DECIMAL["."].fullmatch(number):
        number = number.replace(",", "")
    try:
        return float(number.replace(",", ".")), plain_unit(found[2])
    except ValueError:
        return np.nan, ""
