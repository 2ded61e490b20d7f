"""The registry of recipes. Each forecasts the last 20 % of every log, having seen only what came before."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chanlab_common.batches import Progress
from chanlab_common.complexity import count_parameters
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.storage.checkpoints import Checkpoints
from tsforecast import paper, regressions, smoothing
from tsforecast.evaluation import Outcome, forecast_table, persistence_offsets
from tsforecast.forecast import Forecast
from tsforecast.horizons import rows_of
from tsforecast.logs.sources import Logs, require_usable
from tsforecast.losses import QUANTILES
from tsforecast.options import PER_LOG_EPOCHS, Task
from tsforecast.paper.sweep import sweep, untrainable
from tsforecast.pooled.applying import apply_model
from tsforecast.pooled_training import BATCH_SIZE, splits_of, train_pooled, training_steps, within_budget
from tsforecast.regressions import Examples, Regression
from tsforecast.windows import WINDOW, Points, Pool, Split, actual_values, changes_at, last_readings

MAX_REGRESSION_ROWS = 300_000
Run = Callable[[Pool, Task, Path, Progress], Outcome]
Changes = Callable[[Pool, Split, Task], tuple[np.ndarray, dict[str, Any]]]
"""The (point, 4) mean and `QUANTILES` of the change at the test points, and an `Outcome`'s facts."""


def poolable(pool: Pool, task: Task) -> dict[str, str]:
    """Refuse logs that together have no windows to train or to test on."""
    longest, needed = pool.lengths.max(), WINDOW + max(1, *map(rows_of, task.horizons))
    require(longest > needed, f"too few rows: {longest}, and training needs more than {needed}")
    for split in splits_of(pool, task):
        cause = f"no {WINDOW}-sample window to train on: the first 80 % is too short, missing or has gaps"
        require(len(split.earlier.end), cause)
        cause = f"nothing to test on: in the last 20 %, every window spans a gap or lacks {task.name}"
        require(len(split.test.end), cause)
    return {}


class Recipe(NamedTuple):
    run: Run
    """It may keep checkpoints and its model in the folder."""
    check: Callable[[Pool, Task], dict[str, str]] = poolable
    """Why it must skip some logs, by label. It refuses here, before any work or any removal of an earlier run."""

    def select(self, logs: Logs, task: Task) -> tuple[Logs, Pool]:
        """The logs that it can use, and their pool."""
        pool = Pool(logs.usable)
        if not (causes := self.check(pool, task)):
            return logs, pool
        skipped = [*logs.skipped, *(f"{label}: {cause}" for label, cause in causes.items())]
        kept = [log for log in logs.usable if log.label not in causes]
        return require_usable(logs._replace(usable=kept, skipped=skipped)), Pool(kept)


def _default(pool: Pool, task: Task, folder: Path, progress: Progress) -> Outcome:
    model = train_pooled(pool, task, Checkpoints(folder / "checkpoints"), progress)
    if on_first_process():
        model.save(folder)
    splits = splits_of(pool, task)
    applied = apply_model(model, pool, [split.test for split in splits])
    changes = [changes_at(pool, split.earlier if len(split.earlier.end) else split.test, task.name) for split in splits]
    windows = sum(len(points.end) for points in within_budget([split.train for split in splits]))
    budget = f"{training_steps(task, windows):,} steps of {BATCH_SIZE} on {windows:,} pooled windows"
    facts = {
        "budget": budget if model.design.trained else "none: the shipped model",
        "parameters": count_parameters(model.variables),
        "macs": model.design.network.macs(model.variables, len(model.design.inputs)),
        "trained": model.design.trained,
        "smoothing_share": model.blend.share.tolist(),
    }
    offsets = persistence_offsets(changes, [len(split.test.end) for split in splits])
    return Outcome(applied.table, offsets, facts, applied.distribution, applied.next)


def _per_log(pool: Pool, task: Task, folder: Path, progress: Progress) -> Outcome:
    stored = [folder / "finished_logs" / (str(each) if index else "") for index, each in enumerate(task.horizons)]
    parts = [
        sweep(pool.logs, replace(task, horizon=horizon), place, progress)
        for horizon, place in zip(task.horizons, stored, strict=True)
    ]
    windows = f"the last {task.train_windows}" if task.train_windows else "all"
    budget = f"{'up to ' * (task.recipe == 'cnn1d')}{task.epochs:g} epochs on {windows} training windows of each log"
    parameters, macs = paper.complexity(task)
    facts = {"budget": budget, "parameters": parameters, "macs": macs}
    tables, offsets = zip(*parts, strict=True)
    return Outcome(pd.concat(tables, ignore_index=True), np.concatenate(offsets), facts)


def _adding(changes_of: Changes, legal: bool = True) -> Run:
    """The run that adds these changes to the last reading, at each horizon in turn."""

    def run(pool: Pool, task: Task, folder: Path, progress: Progress) -> Outcome:
        splits, field, tables = splits_of(pool, task), pool.schema[task.name], []
        for horizon, split in zip(task.horizons, splits, strict=True):
            (changes, facts), last = changes_of(pool, split, task), last_readings(pool, split.test, task.name)
            values = (last[:, None] + np.hstack([changes[:, :1], np.sort(changes[:, 1:], axis=1)])).astype(np.float32)
            result = Forecast._make([*(values.clip(field.low, field.high) if legal else values).T, last])
            tables.append(forecast_table(pool, split.test, result, task.name, horizon))
            progress(len(tables), len(splits))
        earlier = [changes_at(pool, split.earlier, task.name) for split in splits]
        return Outcome(pd.concat(tables, ignore_index=True), persistence_offsets(earlier, map(len, tables)), facts)

    return run


def _smoothing(rate: float | None) -> Changes:
    """At this rate, or else the best before the test rows. Its errors there give its quantiles."""

    def changes_of(pool: Pool, split: Split, task: Task) -> tuple[np.ndarray, dict[str, Any]]:
        chosen = rate or smoothing.best_rate(pool, split.earlier, task.name)
        earlier, test = (smoothing.smoothed(pool, points, task.name, chosen) for points in (split.earlier, split.test))
        offsets = np.append(0, np.quantile(actual_values(pool, split.earlier, task.name) - earlier, QUANTILES))
        facts = {"budget": "none" if rate else f"rate {chosen:g}", "parameters": int(not rate), "macs": int(not rate)}
        return (test - last_readings(pool, split.test, task.name))[:, None] + offsets, facts

    return changes_of


def regression(fit: Callable[[Examples, Examples, int], Regression]) -> Recipe:
    """The recipe that adds a regression's change to the last reading."""

    def changes_of(pool: Pool, split: Split, task: Task) -> tuple[np.ndarray, dict[str, Any]]:
        spread = float(changes_at(pool, split.train, task.name).std()) or 1.0

        def examples(points: Points) -> Examples:
            thinned = points.thinned(MAX_REGRESSION_ROWS)
            return Examples(
                regressions.features_at(pool, thinned, task.name, spread), changes_at(pool, thinned, task.name)
            )

        train = examples(split.train)
        fitted = fit(train, examples(split.held_out), task.seed)
        budget = f"{fitted.budget}, on {len(train.change):,} pooled windows"
        facts = {"budget": budget, "parameters": fitted.parameters, "macs": fitted.macs}
        return fitted.predict(regressions.features_at(pool, split.test, task.name, spread)), facts

    def check(pool: Pool, task: Task) -> dict[str, str]:
        if fit is regressions.boosted_trees:
            regressions.require_lightgbm()
        poolable(pool, task)
        enough = all(len(split.train.end) and len(split.held_out.end) for split in splits_of(pool, task))
        require(enough, "too few windows to fit on the first 72 % and validate on the next 8 %")
        return {}

    return Recipe(_adding(changes_of), check)


FORECASTERS = {
    "default": Recipe(_default, lambda pool, task: {}),  # the shipped model serves logs too short to train on
    **dict.fromkeys(PER_LOG_EPOCHS, Recipe(_per_log, untrainable)),
    "persistence": Recipe(_adding(_smoothing(1), legal=False)),
    "smoothing": Recipe(_adding(_smoothing(None))),
    "ridge": regression(regressions.ridge),
    "lightgbm": regression(regressions.boosted_trees),
}
