"""Loading a forecaster: the shipped one, or one that was saved."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import check_shapes, read_model
from tsforecast.columns import FIELDS
from tsforecast.forecaster import Forecaster
from tsforecast.horizons import Horizon, as_horizons
from tsforecast.logs.schema import Schema
from tsforecast.pooled import windowed
from tsforecast.pooled.features import column_order
from tsforecast.pooled.model import Blend, Design, no_blend
from tsforecast.windows import WINDOW

PRETRAINED = "pretrained"
SHIPPED = Path(__file__).parent / "pretraining"


def load_model(
    source: Path | str, target: str | None = None, horizon: Horizon | Iterable[Horizon] | None = None
) -> Forecaster:
    """The model in a run folder, or "pretrained" for the one that ships. See `Forecaster.aimed` for the rest."""
    folder = SHIPPED if source == PRETRAINED else Path(source)
    description, arrays = read_model(folder, "forecaster")
    with reading(folder, "forecaster"):
        settings = {name: tuple(value) if isinstance(value, list) else value for name, value in description.items()}
        model = _stored(settings, arrays) if "schema" in settings else _windowed(settings, arrays)
    return jax.device_put(model.aimed(target, horizon))


def _stored(settings: dict[str, Any], arrays: dict[str, Any]) -> Forecaster:
    design = Design(Schema.from_json(settings.pop("schema")), **settings)
    blend, shape = Blend(**arrays["blend"]), (len(as_horizons(design.horizons)),)
    column_order(design.schema, design.target, design.inputs)  # which refuses a schema that lacks any of them
    require(blend.rate.shape == blend.share.shape == shape, "its weights do not fit its description")
    check_shapes(arrays["variables"], partial(design.network.init, extra_inputs=len(design.inputs)))
    return Forecaster(arrays["variables"], blend, design)


def _windowed(settings: dict[str, Any], arrays: dict[str, Any]) -> Forecaster:
    """Release 0.2 stored no schema: its rows are the standard ones."""
    old = windowed.Design(**settings)
    check_shapes(arrays["variables"], lambda key: windowed.Network(old).init(key, np.zeros((1, WINDOW, len(FIELDS)))))
    design = Design(target=old.target, horizons=(old.horizon,), transforms=old.transforms, cnn=old.cnn, trained=True)
    return Forecaster(windowed.Model(arrays["variables"], arrays["calibration"], old), no_blend(1), design)
