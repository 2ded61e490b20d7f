"""Loading a forecaster: the shipped one, or one that was saved."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax

from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import check_shapes, read_model
from tsforecast.columns import TARGETS
from tsforecast.forecaster import Forecaster
from tsforecast.horizons import Horizon, as_horizons, rows_of
from tsforecast.logs.schema import Schema
from tsforecast.networks.cnns import CNNS
from tsforecast.pooled import windowed
from tsforecast.pooled.features import KNOWN, column_order
from tsforecast.pooled.model import Blend, Design, no_blend

PRETRAINED = "pretrained"
SHIPPED = Path(__file__).parent / "pretraining"


def model_folder(source: Path | str) -> Path:
    return SHIPPED if source == PRETRAINED else Path(source)


def load_model(
    source: Path | str, target: str | None = None, horizon: Horizon | Iterable[Horizon] | None = None
) -> Forecaster:
    """The model in a run folder, or "pretrained" for the one that ships. See `Forecaster.aimed` for the rest."""
    folder = model_folder(source)
    description, arrays = read_model(folder, "forecaster")
    with reading(folder, "forecaster"):
        settings = {name: tuple(value) if isinstance(value, list) else value for name, value in description.items()}
        model = _stored(settings, arrays) if "schema" in settings else _windowed(settings, arrays)
        model = jax.device_put(model)  # which refuses numbers that JAX cannot hold
    return jax.device_put(model.aimed(target, horizon))


def _stored(settings: dict[str, Any], arrays: dict[str, Any]) -> Forecaster:
    design = _checked(Design(Schema.from_json(settings.pop("schema")), **settings))
    blend = Blend(**arrays["blend"])
    check_shapes(
        (arrays["variables"], blend),
        lambda key: (design.network.init(key, len(design.inputs)), no_blend(len(design.horizons))),
    )
    require(all(0 <= part.min() <= part.max() <= 1 for part in blend), "its smoothing is not from 0 to 1")
    return Forecaster(arrays["variables"], blend, design)


def _windowed(settings: dict[str, Any], arrays: dict[str, Any]) -> Forecaster:
    """Release 0.2 stored no schema: its rows are the standard ones."""
    old = windowed.Design(**settings)
    design = Design(target=old.target, horizons=(old.horizon,), transforms=old.transforms, cnn=old.cnn, trained=True)
    require(
        old.target in TARGETS and rows_of(_checked(design).horizons[0]), "release 0.2 had no such target or horizon"
    )
    model = windowed.Model(arrays["variables"], arrays["calibration"], old)
    check_shapes(model, partial(windowed.blank, old))
    sizes = (model.calibration[name].min() for name in ("scale", "unit", "prior"))
    require(min(sizes) > 0 and 0 <= model.calibration["trust"] <= 1, "its calibration is out of range")
    return Forecaster(model, no_blend(1), design)


def _checked(design: Design) -> Design:
    """Refuse a description that training could not have written."""
    column_order(design.schema, design.target, design.inputs)  # which refuses a schema that lacks any of them
    lists = design.horizons, design.transforms, design.inputs, design.unseen
    sound = {
        "lists": all(isinstance(each, tuple) for each in lists),
        "target": design.target not in ("cell", "elapsed"),
        "horizons": as_horizons(design.horizons) == design.horizons,
        "cnn": design.cnn in CNNS,
        "unseen fields": set(design.unseen) <= {*KNOWN} - {design.target},
        "flags": isinstance(design.trained, bool) and isinstance(design.general, bool),
    }
    for name, is_sound in sound.items():
        require(is_sound, f"its description is damaged: check its {name}")
    return design
