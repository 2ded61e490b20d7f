"""Which of a table's columns holds each quantity, and on which rows."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.errors import require
from tsforecast.columns import NAMES, NETWORKS, TARGETS
from tsforecast.logs.cells import Cells, to_labels
from tsforecast.logs.names import Meaning, meaning, plain_name, plain_unit, stated_unit
from tsforecast.logs.table import Table

NONE = "none"
ON_5G, ON_4G, ON_OLDER = range(len(NETWORKS))
LISTED_COLUMNS = 30


class Column(NamedTuple):
    values: pd.Series
    meaning: Meaning


class Readings(NamedTuple):
    """A column that has been parsed."""

    cells: Cells
    numbers: np.ndarray
    meaning: Meaning

    @property
    def empty(self) -> bool:
        return bool(np.isnan(self.numbers).all())


def find_columns(table: Table, named: Mapping[str, str]) -> dict[str, list[Column]]:
    """The columns that could hold each quantity, best first. Those `named` replace any known by their names."""
    columns = [table.cells.iloc[:, at] for at in range(table.cells.shape[1])]
    found: dict[str, list[Column]] = {}
    for column in columns:
        if (known := meaning(str(column.name))) and known.quantity not in named:
            found.setdefault(known.quantity, []).append(Column(column, known))
    for candidates in found.values():
        candidates.sort(key=lambda column: column.meaning.rank)
    for key, name in named.items():
        if name != NONE and (matches := _called(columns, name)):
            unit = stated_unit(str(matches[0].name), key) if key in NAMES else ""
            found[key] = [Column(column, Meaning(key, (0, 0), "any", unit)) for column in matches]
    return found


def no_such_column(table: Table, name: str) -> str:
    listed = ", ".join(one[:40] for one in table.header[:LISTED_COLUMNS] if one)
    return f"no column named {name} (its columns: {listed}{', ...' * (len(table.header) > LISTED_COLUMNS)})"


def require_no_twin(first: Column, *others: Column) -> None:
    for other in others:
        alike = other.meaning == first.meaning and plain_name(other.values.name) == plain_name(first.values.name)
        require(
            not alike or other.values.equals(first.values),
            f"two different columns are named {first.values.name}; rename one",
        )


def has_anchor(parsed: Mapping[str, list[Readings]]) -> bool:
    """Whether some indicator is logged twice: for 5G, and for the LTE anchor of a non-standalone phone."""
    on_5g = ({one.meaning.network == "5G" for one in parsed.get(key, ()) if not one.empty} for key in TARGETS)
    return any(len(kinds) == 2 for kinds in on_5g)


def find_networks(columns: list[Cells], parsed: Mapping[str, list[Readings]]) -> tuple[np.ndarray | None, str]:
    """Each row's index into `NETWORKS`, or -1; and the column that says so."""
    for cells in columns:
        codes, labels = to_labels(cells)
        fits = [[bool(re.search(pattern, label.upper())) for pattern in NETWORKS.values()] for label in labels]
        if np.any(fits):
            return np.array([*(row.index(True) if any(row) else -1 for row in fits), -1], np.int8)[codes], cells.name
    if not has_anchor(parsed):
        return None, ""
    # With no such column, the phone is on 5G where it has 5G readings.
    of_5g = [one for key in TARGETS for one in parsed.get(key, ()) if one.meaning.network == "5G" and not one.empty]
    on_5g = np.any([np.isfinite(one.numbers) for one in of_5g], axis=0)
    return np.where(on_5g, ON_5G, ON_4G).astype(np.int8), of_5g[0].cells.name


def choose(found: list[Readings], on_5g: bool, anchored: bool) -> Readings:
    """The column for 5G rows, or for the others. An empty one comes last, but an anchor never stands in for 5G."""
    # A plain rate is the sum over both networks, where a plain indicator is the anchor's.
    is_rate = found[0].meaning.quantity in ("downlink", "uplink")
    order = ("any", "4G", "5G") if not on_5g else ("any", "5G", "4G") if is_rate else ("5G", "any", "4G")
    if on_5g and anchored and not is_rate:
        found = [one for one in found if one.meaning.network == "5G"] or found
    return min(found, key=lambda one: (one.empty, order.index(one.meaning.network)))


def _called(columns: list[pd.Series], name: str) -> list[pd.Series]:
    """The columns of this name: spelled exactly, or else as nearly as any is."""
    for spelling in (str.strip, plain_unit, plain_name):
        if spelling(name) and (matches := [one for one in columns if spelling(str(one.name)) == spelling(name)]):
            return matches
    return []
