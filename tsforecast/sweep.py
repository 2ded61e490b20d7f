"""The paper's recipe over many logs. Each finished log is stored, so an interrupted sweep goes on."""

from pathlib import Path

import numpy as np
import pandas as pd

from chanlab_common.errors import InputError, reading
from chanlab_common.files import atomic_path
from chanlab_common.terminal import progress_bar
from tsforecast import paper
from tsforecast.evaluation import forecast_table
from tsforecast.forecast import Forecast
from tsforecast.logs.log import Log
from tsforecast.logs.sources import Logs, require_usable
from tsforecast.losses import QUANTILES
from tsforecast.options import Task
from tsforecast.windows import Pool


def trainable(logs: Logs, task: Task) -> Logs:
    """The logs that can each train and test a model; the others join the skipped."""
    usable, skipped = [], list(logs.skipped)
    for log in logs.usable:
        try:
            paper.split(log, task)
            usable.append(log)
        except InputError as error:
            skipped.append(f"{log.name}: {error}")
    return require_usable(Logs(usable, skipped, logs.network))


def sweep(logs: list[Log], task: Task, folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """All logs' `forecast_table`, and persistence's (point, quantile) offsets, from each log's training rows."""
    tables, offsets = [], []
    for index, log in enumerate(logs):
        path = folder / f"{index}.npy"
        if not path.exists():
            with progress_bar(f"log {index + 1} of {len(logs)}") as progress:
                result = paper.forecast_log(log, task, progress)[1]
            with atomic_path(path) as scratch:
                np.save(scratch, np.stack(result))
        with reading(path, "stored forecast (delete it to train this log again)"):
            result = Forecast(*np.load(path, allow_pickle=False))
        train, test = paper.split(log, task)
        tables.append(forecast_table(Pool([log]), test, result, task.target, task.horizon))
        readings = pd.Series(log.column(task.target))
        changes = (readings.shift(-task.horizon) - readings.ffill()).iloc[train.end]
        offsets.append(np.tile(changes.quantile(QUANTILES).fillna(0), (len(test.end), 1)))
    return pd.concat(tables, ignore_index=True), np.concatenate(offsets)
