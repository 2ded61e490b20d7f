"""A whole forecasting run: logs, a model, scores, plots and the run folder."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from chanlab_commands.forecast import report
from chanlab_commands.forecast.options import Options
from chanlab_commands.forecast.replay import REPLAY_PRODUCTS, replay
from chanlab_commands.forecast.sources import chosen_model, load_logs, task_of
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.terminal import progress_bar, say
from chanlab_common.batches import Progress
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.registry import find, identity
from chanlab_common.storage.files import atomic_path
from chanlab_common.storage.model_files import MODEL_FILE, fingerprint
from tsforecast.evaluation import CSV_COLUMNS, LOG, Outcome, as_text, persistence_offsets, scores_by_log
from tsforecast.figures import forecast_plot, gallery
from tsforecast.forecaster import Forecaster
from tsforecast.logs.reader import Reading
from tsforecast.logs.summary import summarise
from tsforecast.options import Task
from tsforecast.pooled.applying import apply_model, picked
from tsforecast.pooled.features import quantity_of
from tsforecast.store import SHIPPED, model_folder
from tsforecast.windows import WINDOW, Pool

PRODUCTS = ["checkpoints", "finished_logs", MODEL_FILE, "forecasts.csv", "scores.csv", "forecast.png", "images.png"]


def forecast_and_evaluate(options: Options) -> Path:
    """Do what `forecast-cqi` does, and return the run folder."""
    began, model = time.monotonic(), None
    if options.model is None:
        from tsforecast.forecasters import FORECASTERS  # training's libraries are slow to import

        task = options.task.filled()
        recipe, made_by = find(task.recipe, FORECASTERS), {"recipe": identity(task.recipe, FORECASTERS)}
        logs, source = load_logs(options.data, Reading(task.name, inputs=task.inputs, **options.reading), task.seed)
        logs, pool = recipe.select(logs, task)
    else:
        same = options.out and options.out.resolve() == model_folder(options.model).resolve()
        require(not same, "`out` cannot be the `model` folder")
        model = chosen_model(options.model, options.task)
        task, made_by = task_of(model, options.task.seed), {}
        logs, source = load_logs(options.data, model.reading(**options.reading), task.seed)
        pool = Pool(logs.usable)
        model = model.suited_to(pool.schema)
    field = pool.schema[task.name]
    require(not options.replay or quantity_of(field).kind[0], f"`replay` chooses a CQI, and the target is {task.name}")

    settings = settings_of(options, task=asdict(task)) | made_by
    settings |= {"data": source, "data_sha256": fingerprint(pool.values, pool.lengths)}
    if task.recipe == "default":  # checkpoints are of use only to a run that started from the same weights
        settings["shipped_sha256"] = fingerprint(np.fromfile(SHIPPED / MODEL_FILE, np.uint8))
    stem = f"forecast-{''.join(char if char.isalnum() else '_' for char in task.name)[:60]}"
    folder = options.out or default_folder(stem + "-simulated" * (options.data is None), settings)
    with run_folder(folder, settings, [*PRODUCTS, *REPLAY_PRODUCTS], options.overwrite) as work:
        metrics: dict[str, Any] = {"data": source, "read": summarise(logs)}
        report.show_reading(metrics, options)
        with progress_bar("forecasting" if model else "training") as progress:
            outcome = _applied(model, pool, progress) if model else recipe.run(pool, task, work, progress)
        if not on_first_process():
            return folder
        table, title = outcome.table, report.headline(task, field, source, options.model)
        metrics |= outcome.facts | report.results(outcome, task, pool)
        _write_csv(table[CSV_COLUMNS], work / "forecasts.csv")
        _write_csv(scores_by_log(table), work / "scores.csv")
        if len(table):
            save_figure(forecast_plot(table, field.label, title), work / "forecast.png")
        if not model:
            _plot_images(pool, task, source, work)
        report.show_results(metrics, title, field, pool)
        if options.replay:
            metrics["replay"] = _replay(outcome, task, options, work)
        finish(work, metrics | {"seconds": time.monotonic() - began})
    say(f"Forecasts, plots and metrics: {folder} ({time.monotonic() - began:.0f} s)")
    return folder


def _applied(model: Forecaster, pool: Pool, progress: Progress) -> Outcome:
    """With no training rows, persistence takes its quantiles from the very changes that it is scored on."""
    table, distribution, ahead = apply_model(model, pool, progress=progress)
    changes = [(table["actual"] - table["persistence"])[table["horizon"] == each] for each in model.horizons]
    return Outcome(table, persistence_offsets(changes, map(len, changes)), {}, distribution, ahead)


def _replay(outcome: Outcome, task: Task, options: Options, folder: Path) -> dict[str, Any]:
    first = (outcome.table["horizon"] == task.horizons[0]).to_numpy()
    require(first.any(), "`replay` needs forecasts of rows whose readings are known, and these logs give none")
    distribution = picked(outcome.distribution, first)
    return replay(outcome.table[first], distribution, folder, options.failure_rate, options.cqi_table)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as scratch:
        safe = table.assign(**{name: as_text(table[name]) for name in LOG})
        safe.to_csv(scratch, index=False, errors="backslashreplace")


def _plot_images(pool: Pool, task: Task, source: str, folder: Path) -> None:
    longest = pd.Series(pool.logs[int(pool.lengths.argmax())].column(task.name)).dropna().to_numpy()
    blocks = np.resize(longest, (max(1, len(longest) // WINDOW), WINDOW))
    liveliest = blocks[np.argmax((np.diff(blocks) != 0).sum(axis=1))]
    title = f"One window and its images: {source}"
    save_figure(gallery(liveliest, pool.schema[task.name].label, title), folder / "images.png")
