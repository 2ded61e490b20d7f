"""The registry of forecasters. Each forecasts the last 20 % of every log, having seen only what came before."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chanlab_commands.terminal import progress_bar
from chanlab_common.complexity import count_macs, count_parameters
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.storage.checkpoints import Checkpoints
from tsforecast import paper, pooled, regressions
from tsforecast.columns import COLUMNS, FIELDS
from tsforecast.evaluation import CSV_COLUMNS, forecast_table
from tsforecast.forecast import Forecast
from tsforecast.logs.sources import Logs, require_usable
from tsforecast.losses import QUANTILES
from tsforecast.options import PER_LOG_EPOCHS, Task
from tsforecast.pooled_training import BATCH_SIZE, forecast_points, train_pooled, training_steps
from tsforecast.regressions import Examples, Regression
from tsforecast.store import save_model
from tsforecast.sweep import sweep, untrainable
from tsforecast.windows import WINDOW, Points, Pool, actual_values, last_readings, split_in_time

MAX_REGRESSION_ROWS = 300_000


class Outcome(NamedTuple):
    table: pd.DataFrame
    """An `evaluation.forecast_table`."""
    offsets: np.ndarray
    """(quantile,) or (point, quantile): persistence's quantiles, less the last reading."""
    facts: dict[str, Any]
    """The training "budget", "parameters" and "macs" a forecast, where they are known."""


def poolable(pool: Pool, task: Task) -> dict[str, str]:
    """Refuse logs that together have no windows to train or to test on."""
    longest, needed = pool.lengths.max(), WINDOW + task.horizon
    require(longest > needed, f"too few rows: {longest}, and training needs more than {needed}")
    cause = f"nothing to test on: in the last 20 %, every window spans a gap or lacks {task.target.upper()}"
    require(len(split_in_time(pool, task.target, task.horizon).test.end), cause)
    return {}


class Forecaster(NamedTuple):
    run: Callable[[Pool, Task, Path], Outcome]
    """It may keep checkpoints and its model in the folder."""
    check: Callable[[Pool, Task], dict[str, str]] = poolable
    """Why it must skip some logs, by name. It refuses here, before any work or any removal of an earlier run."""

    def select(self, logs: Logs, task: Task) -> tuple[Logs, Pool]:
        """The logs that it can use, and their pool."""
        pool = Pool(logs.usable)
        if not (causes := self.check(pool, task)):
            return logs, pool
        skipped = [*logs.skipped, *(f"{name}: {cause}" for name, cause in causes.items())]
        logs = require_usable(Logs([log for log in logs.usable if log.name not in causes], skipped, logs.network))
        return logs, Pool(logs.usable)


def apply_model(model: pooled.Model, pool: Pool, points: Points) -> Outcome:
    """A trained default forecaster at these points."""
    table = pd.DataFrame(columns=CSV_COLUMNS)
    if len(points.end):
        with progress_bar("forecasting") as progress:
            result = forecast_points(model, pool, points, progress)
        table = forecast_table(pool, points, result, model.design.target, model.design.horizon)
    return Outcome(table, np.asarray(model.calibration.baseline), {"trust": float(model.calibration.trust)})


def _default(pool: Pool, task: Task, folder: Path) -> Outcome:
    with progress_bar("training") as progress:
        model = train_pooled(pool, task, Checkpoints(folder / "checkpoints"), progress)
    if on_first_process():
        save_model(folder, model)
    split = split_in_time(pool, task.target, task.horizon)
    outcome, windows = apply_model(model, pool, split.test), len(split.train.end)
    facts = {
        "budget": f"{training_steps(task, windows):,} steps of {BATCH_SIZE} on {windows:,} pooled windows",
        "parameters": count_parameters(model.variables),
        "macs": count_macs(partial(pooled.forecast, model), (WINDOW, len(FIELDS))),
    }
    return outcome._replace(facts=outcome.facts | facts)


def _per_log(pool: Pool, task: Task, folder: Path) -> Outcome:
    table, offsets = sweep(pool.logs, task, folder / "finished_logs")
    windows = f"the last {task.train_windows}" if task.train_windows else "all"
    budget = f"{'up to ' * (task.recipe == 'cnn1d')}{task.epochs:g} epochs on {windows} training windows of each log"
    parameters, macs = paper.complexity(task)
    return Outcome(table, offsets, {"budget": budget, "parameters": parameters, "macs": macs})


def regression(fit: Callable[[Examples, Examples, int], Regression] | None) -> Forecaster:
    """The forecaster that adds a regression's change to the last reading. Without one, it is persistence."""

    def run(pool: Pool, task: Task, folder: Path) -> Outcome:
        split, field = split_in_time(pool, task.target, task.horizon), FIELDS.index(task.target)

        def change(points: Points) -> np.ndarray:
            return actual_values(pool, points, task.target, task.horizon) - last_readings(pool, points)[:, field]

        def examples(points: Points) -> Examples:
            step = -(-len(points.end) // MAX_REGRESSION_ROWS)
            thinned = Points(points.log[::step], points.end[::step])
            return Examples(regressions.features_at(pool, thinned, task.target), change(thinned))

        last, offsets = last_readings(pool, split.test)[:, field], np.quantile(change(split.earlier), QUANTILES)
        changes, facts = np.append(0, offsets)[None], {"budget": "none", "parameters": 0, "macs": 0}
        if fit:
            train = examples(split.train)
            fitted = fit(train, examples(split.held_out), task.seed)
            changes = fitted.predict(regressions.features_at(pool, split.test, task.target))
            changes = np.hstack([changes[:, :1], np.sort(changes[:, 1:], axis=1)])
            budget = f"{fitted.budget}, on {len(train.change):,} pooled windows"
            facts = {"budget": budget, "parameters": fitted.parameters, "macs": fitted.macs}
        values, legal = (last[:, None] + changes).astype(np.float32), COLUMNS[task.target]
        result = Forecast._make([*(values.clip(legal.low, legal.high) if fit else values).T, last])
        return Outcome(forecast_table(pool, split.test, result, task.target, task.horizon), offsets, facts)

    def check(pool: Pool, task: Task) -> dict[str, str]:
        if fit is regressions.boosted_trees:
            regressions.require_lightgbm()
        poolable(pool, task)
        split = split_in_time(pool, task.target, task.horizon)
        enough = len(split.train.end) and len(split.held_out.end)
        require(enough or not fit, "too few windows to fit on the first 72 % and validate on the next 8 %")
        return {}

    return Forecaster(run, check)


FORECASTERS = {
    "default": Forecaster(_default),
    **dict.fromkeys(PER_LOG_EPOCHS, Forecaster(_per_log, untrainable)),
    "persistence": regression(None),
    "ridge": regression(regressions.ridge),
    "lightgbm": regression(regressions.boosted_trees),
}
