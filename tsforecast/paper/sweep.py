"""One model a log, over many logs. Each finished log is stored, so an interrupted sweep goes on."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from chanlab_common.batches import Progress, no_progress, workers
from chanlab_common.errors import InputError, reading, require
from chanlab_common.storage.files import atomic_path
from tsforecast import paper
from tsforecast.evaluation import forecast_table
from tsforecast.forecast import Forecast
from tsforecast.logs.log import Log
from tsforecast.losses import QUANTILES
from tsforecast.options import Task
from tsforecast.windows import Pool


def untrainable(pool: Pool, task: Task) -> dict[str, str]:
    """The logs that cannot both train and test a model of their own, each with the cause."""
    require(jax.process_count() == 1, "models of one log train in one process; give each machine its own logs")
    causes = {}
    for log in pool.logs:
        try:
            paper.split(log, task)
        except InputError as error:
            causes[log.label] = str(error)
    return causes


def sweep(
    logs: Sequence[Log], task: Task, folder: Path, progress: Progress = no_progress
) -> tuple[pd.DataFrame, np.ndarray]:
    """All logs' `forecast_table`, and persistence's (point, quantile) offsets, from each log's training rows."""
    _train_missing({folder / f"{index}.npy": log for index, log in enumerate(logs)}, task, progress)
    tables, offsets = [], []
    for index, log in enumerate(logs):
        path = folder / f"{index}.npy"
        with reading(path, "stored forecast (delete it to train this log again)"):
            result = Forecast(*np.load(path, allow_pickle=False))
        train, test = paper.split(log, task)
        tables.append(forecast_table(Pool([log]), test, result, task.name, task.horizons[0]))
        readings = pd.Series(log.column(task.name))
        changes = (readings.shift(-train.ahead[0]) - readings.ffill()).iloc[train.end]
        offsets.append(np.tile(changes.quantile(QUANTILES).fillna(0), (len(test.end), 1)))
    return pd.concat(tables, ignore_index=True), np.concatenate(offsets)


def _train_missing(logs: dict[Path, Log], task: Task, progress: Progress) -> None:
    """Train a log on each core, the longest first: these small networks cannot fill two cores each."""
    left = sorted((path for path in logs if not path.exists()), key=lambda path: -len(logs[path].values))
    windows = {path: len(paper.split(logs[path], task)[0].end) for path in left}
    done, total = dict.fromkeys(left, 0), sum(windows.values())
    stopped, reporting = threading.Event(), threading.Lock()

    def train(path: Path) -> None:
        def advance(step: int, steps: int) -> None:
            if stopped.is_set():
                raise CancelledError
            with reporting:
                done[path] = windows[path] * step // steps
                progress(sum(done.values()), total)

        result = paper.forecast_log(logs[path], task, advance)[1]
        with atomic_path(path) as scratch:
            np.save(scratch, np.stack(result))

    with ExitStack() as cleanup:
        pool = ThreadPoolExecutor(workers())
        cleanup.callback(pool.shutdown, cancel_futures=True)
        cleanup.callback(stopped.set)
        list(pool.map(train, left))
