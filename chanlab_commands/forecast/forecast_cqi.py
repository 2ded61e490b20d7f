"""`forecast-cqi`: forecast a signal indicator from logs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from chanlab_commands.cli import run_command
from tsforecast.options import Task


@dataclass(frozen=True)
class Options:
    """Forecast CQI or another indicator with a 90 % interval, and score it beside persistence."""

    task: Task
    data: str | None = None
    """A log, a folder or zip of logs, or ucc5g to download the paper's traces. By default, logs are simulated."""
    model: Path | None = None
    """Forecast every window with this run's model, and its target and horizon, instead of training."""
    network: Literal["auto", "5G", "4G", "all"] = "auto"
    """Whose rows to keep. auto is 5G if the data has any, and otherwise all."""
    column: str | None = None
    """The target's column, if its name is unusual."""
    time_column: str | None = None
    """The time column, if its name is unusual; none ignores time."""
    out: Path | None = None
    """The run folder. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in --out."""


def _forecast(options: Options) -> None:
    options.task.filled()  # refuses bad settings before the slow imports
    from chanlab_commands.forecast.run import forecast_and_evaluate

    forecast_and_evaluate(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _forecast, arguments, distributed=True)
