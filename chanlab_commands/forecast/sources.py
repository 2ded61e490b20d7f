"""What --data and --model name."""

from dataclasses import asdict
from typing import Any

from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import require
from tsforecast.columns import TARGETS
from tsforecast.forecaster import Forecaster
from tsforecast.logs.reader import Reading
from tsforecast.logs.sources import Logs, read_logs
from tsforecast.options import Task
from tsforecast.store import load_model


def load_logs(data: str | None, reading: Reading, seed: int) -> tuple[Logs, str]:
    """The logs, or without `data` simulated traces; and what to call them."""
    if data is not None:
        with progress_bar("reading") as progress:
            return read_logs(data, reading, progress), data
    from tsforecast.logs.simulated import simulate_logs  # SciPy's filters take a second to import

    held = (*TARGETS, "throughput")
    for name in reading.fields:
        require(name in held, f"unknown target or input {name!r}: without `data`, choose from {', '.join(held)}")
    return Logs(simulate_logs(seed, throughput="throughput" in reading.fields), []), "simulated traces"


def chosen_model(source: str, asked: Task) -> Forecaster:
    """The model, for the target and horizons asked for. A setting that contradicts it is refused, not ignored."""
    model = load_model(source, asked.target, asked.horizon)
    own, given = task_of(model, asked.seed), asked.filled()
    for name, value in asdict(asked).items():
        fits = value == getattr(Task, name) or getattr(given, name) == getattr(own, name)
        shown = " ".join(map(str, value)) if isinstance(value, tuple) else value
        require(fits, f"the model {source} was not trained with `{name}` {shown}; leave out that option, or `model`")
    return model


def task_of(model: Forecaster, seed: int) -> Task:
    design = model.design
    transform = "+".join(design.transforms) or "none"
    cnn: Any = design.cnn
    return Task(model.target, model.horizons, transform, cnn=cnn, seed=seed, inputs=design.inputs).filled()
