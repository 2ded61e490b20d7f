"""Forecasting row by row, as a phone would, or a block of rows at a time. Both give the same forecasts."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tsforecast.distribution import Distribution, unknown
from tsforecast.forecast import Forecast
from tsforecast.pooled import forecasting, windowed
from tsforecast.pooled.blocks import block_jit, blocks_of
from tsforecast.pooled.features import column_order
from tsforecast.pooled.head import COMPONENTS
from tsforecast.pooled.model import Design, Model


class State(NamedTuple):
    model: Model
    memory: Any
    distribution: Distribution
    """That of the last forecast."""


def init(model: Model) -> State:
    """The state before a log's first row. Each phone needs its own."""
    horizons = len(model.design.horizons)
    if isinstance(model.variables, windowed.Model):
        return State(model, windowed.begin(), unknown((), len(windowed.LADDER)))
    return State(model, forecasting.begin(model.design), unknown((horizons,) * (horizons > 1), COMPONENTS))


def step(state: State, row: ArrayLike | Mapping[str, ArrayLike]) -> tuple[State, Forecast]:
    """Take one row, and forecast the model's horizons past it: scalars for one, and (horizon,) for several.

    The row is readings by name, or a (field,) array in the model's schema, as `make_rows` gives for standard fields.
    The forecast is NaN until 32 rows have come since the start or the last long gap. Fits `jax.lax.scan`.
    """
    readings = state.model.design.schema.rows(**row) if isinstance(row, Mapping) else row
    # The model stays outside the compiled function's results, which would copy it for every row.
    memory, (result, distribution) = _step(state.model, state.memory, readings)
    return State(state.model, memory, distribution), result


def forecast_blocks(model: Model, rows: np.ndarray, job_rows: int = 0) -> Iterator[tuple[Forecast, Distribution]]:
    """The (row, horizon) forecasts made at each of a log's (row, field) rows, a block at a time.

    `job_rows` counts the rows of all the logs to come, by which `block_jit` chooses how to compile.
    """
    memory, advance = init(model).memory, _advancing(model, partial(block_jit, rows=max(job_rows, len(rows))))
    for block, real in blocks_of(rows):
        memory, results = advance(memory, block)
        yield jax.tree.map(lambda leaf, real=real: np.asarray(leaf)[:real], results)


def arranged(design: Design, rows: Any) -> Any:
    """(row, field) rows of a design's schema as the tracker takes them, without the fields that it never saw."""
    hiding = np.where(np.isin(design.schema.names, design.unseen), np.nan, 0).astype(np.float32)
    return (rows + hiding)[:, column_order(design.schema, design.target, design.inputs)]


def _advancing(model: Model, jit: Callable[[Any], Any] = lambda function: function) -> Callable[[Any, Any], Any]:
    if isinstance(model.variables, windowed.Model):
        return partial(jit(windowed.advance), model.variables)
    design = model.design
    advance = partial(
        jit(forecasting.advance), design.network, model.variables, model.blend, forecasting.aim_of(design)
    )
    return lambda memory, rows: advance(memory, arranged(design, rows))


@jax.jit
def _step(model: Model, memory: Any, row: Array) -> Any:
    names = model.design.schema.names
    chex.assert_shape(jnp.asarray(row), (len(names),), custom_message=f"a row holds {names}", exception_type=ValueError)
    memory, results = _advancing(model)(memory, jnp.asarray(row, jnp.float32)[None])
    return memory, jax.tree.map(lambda leaf: leaf[0] if leaf.shape[1] > 1 else leaf[0, 0], results)
