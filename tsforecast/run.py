"""A whole forecasting run: logs, a model, scores, plots and the run folder."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from chanlab_common.checkpoints import Checkpoints
from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.files import atomic_path
from chanlab_common.model_files import MODEL_FILE, fingerprint
from chanlab_common.runs import default_folder, finish, run_folder
from chanlab_common.terminal import progress_bar, say
from tsforecast import report
from tsforecast.columns import COLUMNS
from tsforecast.commands.forecast_cqi import Options
from tsforecast.evaluation import CSV_COLUMNS, forecast_table, persistence_rows, summary
from tsforecast.figures import forecast_plot, gallery
from tsforecast.logs.reader import Reading
from tsforecast.logs.simulated import simulate_logs
from tsforecast.logs.sources import Logs, read_logs
from tsforecast.options import Task
from tsforecast.pooled import Model
from tsforecast.pooled_training import earlier_points, forecast_points, train_pooled
from tsforecast.store import load_model, save_model
from tsforecast.sweep import sweep, trainable
from tsforecast.windows import TEST_FROM, WINDOW, Points, Pool

PRODUCTS = ["checkpoints", "finished_logs", MODEL_FILE, "forecasts.csv", "forecast.png", "images.png"]


def forecast_and_evaluate(options: Options) -> Path:
    """Do what `forecast-cqi` does, and return the run folder."""
    began = time.monotonic()
    model = None if options.model is None else load_model(options.model)
    task = options.task.filled() if model is None else _task_of(model, options)
    logs, source = _logs(options, task)
    pool = Pool(logs.usable)
    points = None if task.recipe == "paper" else _points(pool, task, every_window=model is not None)

    settings = asdict(options) | asdict(task) | {"data": source, "data_sha256": fingerprint(pool.values, pool.lengths)}
    settings = {name: value for name, value in settings.items() if name not in ("task", "out", "overwrite")}
    folder = options.out or default_folder(f"forecast-{task.target}{'' if options.data else '-simulated'}", settings)
    with run_folder(folder, settings, PRODUCTS, options.overwrite):
        metrics: dict[str, Any] = {"data": source, "read": report.what_was_read(logs)}
        report.show_reading(metrics, simulated=options.data is None)
        if points is None:
            table, offsets = sweep(logs.usable, task, folder / "finished_logs")
        else:
            if model is None:
                with progress_bar("training") as progress:
                    model = train_pooled(pool, task, Checkpoints(folder / "checkpoints"), progress)
                save_model(folder, model)
            else:
                metrics["next"] = _next_forecasts(model, pool)
            table, offsets = _pooled_table(model, pool, points), np.asarray(model.calibration.baseline)
            metrics["trust"] = float(model.calibration.trust)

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


def _logs(options: Options, task: Task) -> tuple[Logs, str]:
    if options.data is None:
        logs, source = Logs(simulate_logs(task.seed), []), "simulated traces"
    else:
        reading = Reading(task.target, options.column, options.time_column, options.network)
        with progress_bar("reading logs") as progress:
            logs, source = read_logs(options.data, reading, progress), options.data
    return trainable(logs, task) if task.recipe == "paper" else logs, source


def _points(pool: Pool, task: Task, every_window: bool) -> Points:
    points = pool.usable_points(task.target, task.horizon)
    if every_window:
        return points
    longest, needed = pool.lengths.max(), WINDOW + task.horizon
    require(longest > needed, f"too few rows: {longest}, and training needs more than {needed}")
    earlier_points(pool, points, task.horizon)  # refuses before --overwrite has removed anything
    points = pool.between(points, TEST_FROM, 1, task.horizon)
    require(
        len(points.end),
        f"nothing to test on: in the last 20 %, every window spans a gap or lacks {task.target.upper()}",
    )
    return points


def _pooled_table(model: Model, pool: Pool, points: Points) -> pd.DataFrame:
    if not len(points.end):
        return pd.DataFrame(columns=CSV_COLUMNS)
    with progress_bar("forecasting") as progress:
        result = forecast_points(model, pool, points, progress)
    return forecast_table(pool, points, result, model.design.target, model.design.horizon)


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
