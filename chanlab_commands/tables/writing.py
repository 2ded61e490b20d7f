"""A table of results, written as CSV, Markdown and a figure."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd
from matplotlib.figure import Figure

from chanlab_commands.runs import CONFIG, LOCK, METRICS, versions
from chanlab_commands.terminal import say, show_table
from chanlab_common.errors import reading, require
from chanlab_common.figures import save_figure
from chanlab_common.storage.files import atomic_path, write_json

CELLS = "cells"
SUFFIXES = (".csv", ".md", ".png")


class Table(NamedTuple):
    """`columns` maps each column of `rows` to its format. The others are left out."""

    title: str
    rows: pd.DataFrame
    columns: dict[str, str]
    notes: list[str]
    figure: Figure
    shown: Any = slice(None)
    """The rows to print, where there are too many. The files hold all."""


def check_table_folder(folder: Path, name: str) -> None:
    """Refuse a folder in which we would replace files that no table wrote."""
    ours = [CONFIG, METRICS, *(name + suffix for suffix in SUFFIXES)]
    taken = ", ".join(file for file in ours if (folder / file).exists())
    require((folder / CELLS).is_dir() or not taken, f"{folder} is not a folder of tables but holds {taken}")


def write_table(folder: Path, name: str, table: Table, settings: dict[str, Any]) -> None:
    """Write and print the table, and enter it in the folder's config.json and metrics.json."""
    rows = table.rows.reindex(columns=list(table.columns))
    shown = rows.apply(lambda column: column.map(f"{{:{table.columns[column.name]}}}".format, na_action="ignore"))
    shown = shown.dropna(axis=1, how="all").fillna("")
    lines = [list(shown), ["---"] * shown.shape[1], *shown.map(_markdown_text).to_numpy().tolist()]
    markdown = [f"# {_markdown_text(table.title)}", "", *("| " + " | ".join(line) + " |" for line in lines), ""]
    markdown += [f"- {_markdown_text(note)}" for note in table.notes]
    with filelock.FileLock(folder / LOCK):
        with atomic_path(folder / f"{name}.csv") as scratch:
            rows.replace(r"^([-=+@\s])", r"'\1", regex=True).to_csv(scratch, index=False, errors="backslashreplace")
        with atomic_path(folder / f"{name}.md") as scratch:
            scratch.write_text("\n".join(markdown) + "\n", encoding="utf-8", errors="backslashreplace")
        save_figure(table.figure, folder / f"{name}.png")
        _enter(folder / CONFIG, name, {"settings": settings, "versions": versions()})
        _enter(folder / METRICS, name, json.loads(rows.to_json(orient="records")))
    say(table.title)
    show_table(list(shown), shown.loc[table.shown].to_numpy().tolist())
    say("\n".join([*table.notes, f"CSV, Markdown and figure: {folder / name}.*"]))


def _enter(path: Path, name: str, content: Any) -> None:
    with reading(path, "record of tables"):
        record = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    write_json(path, record | {name: content})


def _markdown_text(text: str) -> str:
    """Names from users' files must not become markup."""
    return " ".join(text.split()).translate({ord(char): "\\" + char for char in "\\`*[]<>|"})
