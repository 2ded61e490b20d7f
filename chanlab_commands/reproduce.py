"""`reproduce`: the papers' tables and figures."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal

from tyro.conf import Positional

from chanlab_commands.cli import run_command
from chanlab_commands.tables.study import Study

TABLES = {
    "csi-methods": "chanlab_commands.tables.csi_methods:table",
    "beta-annealing": "chanlab_commands.tables.annealing:table",
    "link-noise": "chanlab_commands.tables.link_noise:table",
    "rate-distortion": "chanlab_commands.tables.rate_distortion:table",
    "nr-feedback": "chanlab_commands.tables.nr_feedback:table",
    "nr-time": "chanlab_commands.tables.nr_time:table",
    "forecast-grid": "chanlab_commands.tables.forecast_grid:table",
    "forecast-baselines": "chanlab_commands.tables.forecast_baselines:table",
}


@dataclass(frozen=True)
class Options(Study):
    """Make a table as CSV, Markdown and a figure. Finished results are kept, so run it again to go on."""

    table: Positional[Literal[tuple(TABLES)]]  # type: ignore[valid-type]
    """Which table to make."""
    out: Path | None = None
    """The folder of tables and of the work that they share: by default runs/tables, or runs/tables-quick and so on."""


def reproduce(options: Options) -> None:
    options.check()
    from chanlab_commands.runs import settings_of
    from chanlab_commands.tables.cells import Store
    from chanlab_commands.tables.writing import CELLS, check_table_folder, write_table

    folder = options.out or Path("runs", f"tables-{options.budget}".removesuffix("-default"))
    check_table_folder(folder, options.table)
    store = Store(folder / CELLS)
    table = resolve_name(TABLES[options.table])(options, store)
    table = table._replace(notes=[*table.notes, f"Computed on: {'; '.join(sorted(store.hardware))}."])
    write_table(folder, options.table, table, settings_of(options))


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, reproduce, arguments)
