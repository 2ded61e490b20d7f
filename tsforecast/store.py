"""Saving and loading the default forecaster."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import jax

from chanlab_common.errors import reading
from chanlab_common.storage.model_files import check_shapes, read_model, write_model
from tsforecast.pooled import Calibration, Design, Model
from tsforecast.pooled_training import random_variables


def save_model(folder: Path | str, model: Model) -> None:
    arrays = {"variables": model.variables, "calibration": model.calibration._asdict()}
    write_model(Path(folder), "forecaster", asdict(model.design), jax.device_get(arrays))


def load_model(folder: Path | str) -> Model:
    """The model in a run folder, ready for `pooled.forecast` and `streaming.init`."""
    description, arrays = read_model(Path(folder), "forecaster")
    with reading(folder, "forecaster"):
        description["transforms"] = tuple(description["transforms"])
        design = Design(**description)
        check_shapes(arrays["variables"], partial(random_variables, design=design))
        return jax.device_put(Model(arrays["variables"], Calibration(**arrays["calibration"]), design))
