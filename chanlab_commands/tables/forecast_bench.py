"""What the forecasting tables share: budgets, logs, and the cell that runs one forecaster."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chanlab_commands.forecast.sources import load_logs
from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.study import Study
from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import InputError, MissingExtra, require
from chanlab_common.registry import find, identity
from chanlab_common.storage.model_files import fingerprint
from tsforecast.evaluation import LOG, group_of, nrmse_by_log, scores
from tsforecast.forecasters import FORECASTERS
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import Logs
from tsforecast.options import PER_LOG_EPOCHS, Task
from tsforecast.windows import TEST_FROM, Pool


class Budget(NamedTuple):
    """None stands for all logs or windows, and a missing entry for the paper's epochs."""

    logs_per_group: int | None
    grid_windows: int | None
    epochs: dict[str, float]
    """By network, or by recipe."""


BUDGETS = {
    "quick": Budget(1, 64, {"shallow": 3, "resnet20": 1, "cnn1d": 5, "lstm": 1, "default": 2}),
    "default": Budget(2, 256, {"shallow": 30, "resnet20": 6, "lstm": 10}),
    "long": Budget(2, None, {}),
    "full": Budget(None, None, {}),
}
SECONDS_A_WINDOW = {"shallow": 1.8e-4, "resnet20": 2.2e-3, "cnn1d": 2e-5, "lstm": 4e-4, "compact": 4e-5}
"""In each epoch, on two cores. They only forecast how long a table takes."""


class Result(NamedTuple):
    table: pd.DataFrame | None
    facts: dict[str, Any]


@dataclass
class Bench:
    """The logs, read once for each target, with the folder of cells."""

    study: Study
    store: Store
    _read: dict[str, Logs] = field(default_factory=dict)

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.study.budget]

    @property
    def source(self) -> str:
        return Path(self.study.data).name if self.study.data else "simulated traces"

    def logs(self, target: str = "cqi") -> Logs:
        if target not in self._read:
            reading = Reading(target, self.study.column if target == "cqi" else None, None, self.study.network)
            # A lone column without a header has been read as CQI, and cannot be another indicator as well.
            named = target == "cqi" or any(np.isfinite(log.column(target)).any() for log in self.logs().usable)
            require(named, f"the logs hold no {target.upper()}")
            self._read[target] = load_logs(self.study.data, reading, self.study.seed)[0]
        return self._read[target]

    def sample(self) -> set[str]:
        """The logs that get models of their own: those nearest to the median length of each service and mobility."""
        lengths = pd.Series({log.label: len(log.values) for log in self.logs().usable})
        groups = lengths.index.map(group_of)
        distance = (lengths - lengths.groupby(groups).transform("median")).abs()
        wanted = (self.budget.logs_per_group or len(lengths)) * max(1, 6 // groups.nunique())
        return set(lengths.index[distance.groupby(groups).rank(method="first") <= wanted])

    def task(self, recipe: str, **settings: Any) -> Task:
        network = settings.get("cnn", "shallow") if recipe == "paper" else recipe
        usual: dict[str, Any] = {"seed": self.study.seed, "epochs": self.budget.epochs.get(network)}
        return Task(recipe=recipe, **usual | settings).filled()

    def run(self, tasks: list[Task]) -> list[Result]:
        """Each task's forecasts. One that these logs cannot serve, such as an absent indicator, gets a note."""
        self.logs()
        return [
            Result(pd.DataFrame(found.pop("table")) if "table" in found else None, found)
            for found in self.store.run([self._cell(task) for task in tasks])
        ]

    def _cell(self, task: Task) -> Cell:
        name = ", ".join(filter(None, (task.recipe, task.target, task.transform, task.cnn, task.loss)))
        key = asdict(task) | {"recipe": identity(task.recipe, FORECASTERS)}
        try:
            logs = self.logs(task.name)
        except InputError as error:
            return _note(name, key, str(error))
        if task.recipe in PER_LOG_EPOCHS:
            sample = self.sample()
            logs = logs._replace(usable=[log for log in logs.usable if log.label in sample] or logs.usable[:1])
        pool = Pool(logs.usable)
        key["data"] = [
            [log.label for log in pool.logs],
            fingerprint(pool.values, *(log.file_rows for log in pool.logs)),
        ]
        windows = np.minimum(TEST_FROM * pool.lengths, task.train_windows or np.inf).sum()
        seconds = 8 + windows * (task.epochs or 11) * SECONDS_A_WINDOW.get(task.cnn or task.recipe, 1e-5)
        return Cell(name, key, _forecasting(logs, task), seconds)


def _note(name: str, key: dict[str, Any], note: str) -> Cell:
    return Cell(name, key | {"note": note}, lambda folder: {"note": note}, 0)


def _forecasting(logs: Logs, task: Task) -> Callable[[Path], dict[str, Any]]:
    def compute(folder: Path) -> dict[str, Any]:
        forecaster = find(task.recipe, FORECASTERS)
        try:
            _, pool = forecaster.select(logs, task)
        except MissingExtra:
            raise
        except InputError as error:
            return {"note": str(error)}
        with progress_bar("training") as progress:
            outcome = forecaster.run(pool, task, folder, progress)
        return outcome.facts | {"table": outcome.table.drop(columns="time").to_dict("list")}

    return compute


def figures_of(table: pd.DataFrame) -> dict[str, Any]:
    """A `forecast_table`'s scores, with persistence's on the same points."""
    ours, last = scores(table), table.assign(forecast=table["persistence"])
    rmse = scores(last)["rmse"]
    counts = {"logs": len(table[LOG].drop_duplicates()), "points": len(table)}
    return (
        ours
        | counts
        | {"persistence_nrmse": nrmse_by_log(last).mean(), "rmse_ratio": ours["rmse"] / rmse if rmse else None}
    )
