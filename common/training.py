"""The one training loop. A model family brings a loss, batches and a validation function."""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.tree_util import Partial

from chanlab_common.batches import Progress, no_progress
from chanlab_common.devices import Devices, agreed, from_first, local_copy, on_first_process, replicate, shard
from chanlab_common.errors import InputError
from chanlab_common.storage.checkpoints import Checkpoints

Variables = dict[str, Any]
"""Flax collections. "params" is trained; any other is constant, or updated by the loss."""

Metrics = dict[str, Array]

Loss = Callable[[Variables, Any, Array, Array], Array | tuple[Array, Metrics | tuple[Metrics, Variables]]]
"""(variables, batch, key, step) -> loss, (loss, metrics to log), or (loss, (metrics, updated collections))."""

History = list[dict[str, float]]

MAX_STEPS_BETWEEN_SAVES = 2000


class Diverged(InputError):
    """Training left the range where it can recover."""


class TrainState(NamedTuple):
    step: Array
    variables: Variables
    optimizer_state: optax.OptState


class Fit(NamedTuple):
    """The last variables, those with the lowest "score" in validation, and one record a validation."""

    last: Variables
    best: Variables
    history: History


def init_state(variables: Variables, optimizer: optax.GradientTransformation) -> TrainState:
    return _first_state(variables, _as_pytree(optimizer.init))


@jax.jit
def _first_state(variables: Variables, init: Callable[..., Any]) -> TrainState:
    return TrainState(jnp.zeros((), jnp.int32), variables, init(variables["params"]))


def train_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batch: Any,
    key: Array,
    pace: float | None = None,
) -> tuple[TrainState, Metrics]:
    """One optimiser update, times `pace`. The loss's randomness is a function of `key` and the step.

    It is compiled once for each loss and optimiser, except that the arguments of a `jax.tree_util.Partial` may vary.
    """
    return _step(_as_pytree(loss), _as_pytree(optimizer.update), state, batch, key, pace)


def _as_pytree(function: Callable[..., Any]) -> Partial:
    return function if isinstance(function, Partial) else _static(function)


@lru_cache(maxsize=64)
def _static(function: Callable[..., Any]) -> Partial:
    return Partial(function)


@jax.jit
def _step(loss: Loss, update: Callable[..., Any], state: TrainState, batch: Any, key: Array, pace: Any) -> Any:
    def of_params(params: Any) -> Any:
        result = loss({**state.variables, "params": params}, batch, jax.random.fold_in(key, state.step), state.step)
        value, rest = result if isinstance(result, tuple) else (result, {})
        return value, rest if isinstance(rest, tuple) else (rest, {})

    params = state.variables["params"]
    (value, (figures, updated)), gradients = jax.value_and_grad(of_params, has_aux=True)(params)
    updates, optimizer_state = update(gradients, state.optimizer_state, params)
    updates = updates if pace is None else optax.tree.scale(pace, updates)
    variables = {**state.variables, **updated, "params": optax.apply_updates(params, updates)}
    return TrainState(state.step + 1, variables, optimizer_state), {"loss": value, **figures}


def validation_interval(steps: int, validations: int) -> int:
    """The `every` that gives this many validations, or more in a long run, so that a kill loses little."""
    return min(max(1, steps // validations), MAX_STEPS_BETWEEN_SAVES)


def best_record(history: History) -> dict[str, float]:
    """The first validation with the lowest "score"."""
    return min(history, key=itemgetter("score"))


def out_of_patience(history: History, patience: int) -> bool:
    """Whether this many validations have followed the best."""
    return len(history) - 1 - history.index(best_record(history)) >= patience


def fit(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    variables: Variables,
    batch_at: Callable[[int], Any],
    key: Array,
    steps: int,
    *,
    every: int = 1000,
    validate: Callable[[Variables], dict[str, float]] | None = None,
    best_from: int = 0,
    should_stop: Callable[[History], bool] = lambda history: False,
    pace: Callable[[History], float | None] = lambda history: None,
    checkpoints: Checkpoints | None = None,
    progress: Progress = no_progress,
    devices: Devices | None = None,
) -> Fit:
    """Train for `steps` updates, going on from `checkpoints` if it holds any.

    Every `every` steps, at the checkpoints' kept steps and at the end, the loop records the last batch's metrics and
    those of `validate`, saves, and asks `should_stop` and `pace`, a factor on the learning rate. Only validations from
    step `best_from` on compete for the best. It raises `Diverged` on a figure that is not finite.

    Each batch is split along its first axis over `devices`, by default all; the result is one device's, within
    rounding. Several processes must all make the same call; only the first touches the checkpoints.
    """
    devices = devices or jax.devices()
    history: History = []
    state, best = init_state(variables, optimizer), variables
    if checkpoints and on_first_process() and (saved := checkpoints.restore(state, best)):
        state, best, history = saved
    (state, best), history = jax.device_put(from_first((state, best))), agreed(history)
    pauses = {*range(every, steps, every), *(checkpoints.keep if checkpoints else ()), steps}

    step, last, several = int(state.step), state.variables, len(devices) > 1
    state, key = replicate((state, key), devices)
    for pause in sorted(pause for pause in pauses if step < pause <= steps):
        if history and should_stop(history):
            break
        factor = pace(history)
        while step < pause:
            batch = shard(batch_at(step), devices) if several else batch_at(step)
            state, figures = train_step(loss, optimizer, state, batch, key, factor)
            if several and devices[0].platform == "cpu":
                jax.block_until_ready(figures)  # CPU devices share threads, and steps that overlap can starve
            step += 1
            progress(step, steps)
        last = local_copy(state.variables)
        record = {"step": step, **jax.device_get(figures), **(validate(last) if validate else {})}
        record = agreed({name: float(value) for name, value in record.items()})
        if not all(map(math.isfinite, record.values())):
            raise Diverged(f"training diverged by step {step}: the loss is not finite; lower the learning rate")
        rivals = [earlier for earlier in history if earlier["step"] >= best_from]
        if validate is None or all(record["score"] < rival["score"] for rival in rivals):
            best = last
        history.append(record)
        if checkpoints and on_first_process():
            checkpoints.save(state, best, history)
    return Fit(last, best, history)
