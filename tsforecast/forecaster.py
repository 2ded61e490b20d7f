"""What `tsforecast.fit` and `tsforecast.load` give."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from flax import struct

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import require
from chanlab_common.storage.model_files import write_model
from tsforecast import streaming
from tsforecast.columns import field_name
from tsforecast.distribution import Distribution
from tsforecast.evaluation import CSV_COLUMNS
from tsforecast.horizons import Horizon, as_horizons
from tsforecast.logs.reader import Reading
from tsforecast.logs.schema import Schema
from tsforecast.logs.sources import Source, implied_target, read_logs, schema_of
from tsforecast.pooled import windowed
from tsforecast.pooled.applying import Applied, apply_model, picked
from tsforecast.pooled.model import Model
from tsforecast.windows import Pool


@struct.dataclass
class Forecaster(Model):
    """A pytree that forecasts one target at one or more horizons.

    Its `data` is whatever `read_logs` takes: a DataFrame, Series, array or path. The `options` that follow are a
    `target` and `horizon`, as for `aimed`; a `progress` callback; and those of `Reading`, such as `ue_column`.
    """

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @property
    def target(self) -> str:
        return self.design.target

    @property
    def horizons(self) -> tuple[Horizon, ...]:
        return self.design.horizons

    def predict(self, data: Source, **options: Any) -> pd.DataFrame:
        """The columns of forecasts.csv: each row of the data, as forecast from the rows a horizon before it."""
        return self.predict_distribution(data, **options)[0]

    def predict_distribution(self, data: Source, **options: Any) -> tuple[pd.DataFrame, Distribution]:
        """`predict`'s table, and the whole distribution of each of its rows."""
        applied = self._applied(data, **options)
        return applied.table[CSV_COLUMNS], applied.distribution

    def predict_next(self, data: Source, **options: Any) -> pd.DataFrame:
        """The forecast past each log's last row; NaN where that follows a gap closely, or is on another network."""
        return self._applied(data, **options).next

    def init(self) -> streaming.State:
        """The state for `streaming.step`, before a log's first row."""
        return streaming.init(self)

    def save(self, folder: Path | str) -> None:
        """Write model.npz, for `tsforecast.load`."""
        if isinstance(old := self.variables, windowed.Model):
            description, arrays = asdict(old.design), {"variables": old.variables, "calibration": old.calibration}
        else:
            description = vars(self.design) | {"schema": self.schema.to_json()}
            arrays = {"variables": self.variables, "blend": self.blend._asdict()}
        write_model(Path(folder), "forecaster", description, jax.device_get(arrays))

    def aimed(self, target: str | None = None, horizon: Horizon | Iterable[Horizon] | None = None) -> "Forecaster":
        """The shipped model for any target and horizons. A trained one serves only its own, and refuses others."""
        name, horizons = field_name(target or self.target), self.horizons if horizon is None else as_horizons(horizon)
        if self.design.general:
            schema = self.schema if name == self.target else schema_of(Reading(name), [])
            return self.redesigned(schema=schema, target=name, horizons=horizons)
        own = f"it forecasts {self.target} at horizon {' and '.join(map(str, self.horizons))}"
        require(name == self.target, f"the model was not trained with `target` {target}: {own}")
        for each in horizons:
            require(each in self.horizons, f"the model was not trained with `horizon` {each}: {own}")
        places = [self.horizons.index(each) for each in horizons]
        blend = picked(jax.device_get(self.blend), places)
        return self.redesigned(horizons=horizons).replace(blend=blend)

    def reading(self, **options: Any) -> Reading:
        """How to read logs for this model, which serves those that lack some of its inputs too."""
        return Reading(self.target, inputs=self.design.inputs, require_inputs=False, **options)

    def suited_to(self, schema: Schema) -> "Forecaster":
        """The shipped model takes a column's unit and range from the logs. A trained one insists on its own unit."""
        if self.design.general:
            return self.redesigned(schema=schema)
        for name in (self.target, *self.design.inputs):
            ours, theirs = self.schema[name].unit, schema[name].unit
            require(ours == theirs or "" in (ours, theirs), f"the model takes {name} in {ours}, not in {theirs}")
        return self

    def _applied(
        self,
        data: Source,
        target: str | None = None,
        horizon: Horizon | Iterable[Horizon] | None = None,
        progress: Progress = no_progress,
        **reading: Any,
    ) -> Applied:
        undecided = self.design.general and self.target == "cqi"
        model = self.aimed(target or (implied_target(data) if undecided else None), horizon)
        pool = Pool(read_logs(data, model.reading(**reading)).usable)
        return apply_model(model.suited_to(pool.schema), pool, progress=progress)
