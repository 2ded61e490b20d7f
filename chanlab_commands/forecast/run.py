"""A whole forecasting run: logs, a model, scores, plots and the run folder."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from chanlab_commands.forecast import report
from chanlab_commands.forecast.forecast_cqi import Options
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.terminal import say
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.registry import find, identity
from chanlab_common.storage.files import atomic_path
from chanlab_common.storage.model_files import MODEL_FILE, fingerprint
from tsforecast.columns import COLUMNS
from tsforecast.evaluation import CSV_COLUMNS, persistence_rows, summary
from tsforecast.figures import forecast_plot, gallery
from tsforecast.forecasters import FORECASTERS, apply_model
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import load_logs
from tsforecast.options import Task
from tsforecast.pooled import Model
from tsforecast.pooled_training import forecast_points
from tsforecast.store import load_model
from tsforecast.windows import WINDOW, Points, Pool

PRODUCTS = ["checkpoints", "finished_logs", MODEL_FILE, "forecasts.csv", "forecast.png", "images.png"]


def forecast_and_evaluate(options: Options) -> Path:
    """Do what `forecast-cqi` does, and return the run folder."""
    began = time.monotonic()
    model = None if options.model is None else load_model(options.model)
    task = options.task.filled() if model is None else _task_of(model, options)
    forecaster = find(task.recipe, FORECASTERS)
    logs, source = load_logs(
        options.data, Reading(task.target, options.column, options.time_column, options.network), task.seed
    )
    logs, pool = (logs, Pool(logs.usable)) if model else forecaster.select(logs, task)

    settings = settings_of(options, task=asdict(task))
    settings |= {
        "data": source,
        "data_sha256": fingerprint(pool.values, pool.lengths),
        "recipe": identity(task.recipe, FORECASTERS),
    }
    folder = options.out or default_folder(f"forecast-{task.target}{'' if options.data else '-simulated'}", settings)
    with run_folder(folder, settings, PRODUCTS, options.overwrite):
        metrics: dict[str, Any] = {"data": source, "read": report.what_was_read(logs)}
        report.show_reading(metrics, simulated=options.data is None)
        if model:
            outcome = apply_model(model, pool, pool.usable_points(task.target, task.horizon))
            metrics["next"] = _next_forecasts(model, pool)
        else:
            outcome = forecaster.run(pool, task, folder)
        if not on_first_process():
            return folder
        table, offsets = outcome.table, outcome.offsets
        metrics |= outcome.facts

        if len(table):
            metrics["test"] = summary(table, persistence_rows(table, offsets))
            _plot(table, pool, task, source, folder)
        _write_forecasts(table, folder / "forecasts.csv")
        finish(folder, metrics | {"seconds": time.monotonic() - began})
    report.show_results(metrics, task)
    say(f"Forecasts, plots and metrics: {folder} ({time.monotonic() - began:.0f} s)")
    return folder


def _task_of(model: Model, options: Options) -> Task:
    """The model's own task. A setting that asks for another is refused, not ignored."""
    assert options.model
    require(
        not (options.out and options.out.resolve() == options.model.resolve()),
        "--out cannot be the --model folder",
    )
    design, asked, default = model.design, options.task, Task()
    own: dict[str, Any] = {
        "target": design.target,
        "horizon": design.horizon,
        "transform": "+".join(design.transforms) or "none",
        "cnn": design.cnn,
    }
    task = replace(default, seed=asked.seed, **own)
    for name, value in asdict(asked).items():
        value = value.lower() if isinstance(value, str) else value
        fits = value in (getattr(default, name), getattr(task, name))
        require(fits, f"the model in {options.model} was not trained with --{name} {value}; leave that option out")
    return task


def _next_forecasts(model: Model, pool: Pool) -> dict[str, dict[str, float] | None]:
    """The forecast from each log's last window; None where that window is not usable."""
    result = forecast_points(model, pool, Points(np.arange(len(pool.logs)), pool.lengths - 1))
    each = [jax.tree.map(lambda field, index=index: float(field[index]), result) for index in range(len(pool.logs))]
    return {
        log.name: one._asdict() if np.isfinite(one.forecast) else None for log, one in zip(pool.logs, each, strict=True)
    }


def _write_forecasts(table: pd.DataFrame, path: Path) -> None:
    # "./" keeps a name such as "=a.csv" the same path, and stops a spreadsheet from running it as a formula.
    names = table["log"].astype(str).str.replace(r"^([-=+@\s])", r"./\1", regex=True)
    with atomic_path(path) as scratch:
        table.assign(log=names)[CSV_COLUMNS].to_csv(scratch, index=False, errors="backslashreplace")


def _plot(table: pd.DataFrame, pool: Pool, task: Task, source: str, folder: Path) -> None:
    label = f"{task.target.upper()} {COLUMNS[task.target].unit}".strip()
    save_figure(forecast_plot(table, label, report.headline(task, source)), folder / "forecast.png")
    longest = pd.Series(pool.logs[int(pool.lengths.argmax())].column(task.target)).dropna().to_numpy()
    blocks = np.resize(longest, (max(1, len(longest) // WINDOW), WINDOW))
    liveliest = blocks[np.argmax((np.diff(blocks) != 0).sum(axis=1))]
    save_figure(gallery(liveliest, label, f"One window and its images: {source}"), folder / "images.png")
