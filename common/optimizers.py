"""Adam and Muon with weight decay, and the learning-rate schedules of our recipes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import optax
from jax.tree_util import Partial

Decay = Literal["decoupled", "l2"]


def adam(
    learning_rate: optax.ScalarOrSchedule,
    weight_decay: float = 0.0,
    decay: Decay = "decoupled",
    clip_norm: float | None = None,
    b2: float = 0.999,
) -> optax.GradientTransformation:
    """Adam with one of two kinds of weight decay, which train very differently.

    "l2" adds `weight_decay * w` to the gradient before Adam scales it; both papers mean this.
    "decoupled" subtracts `learning_rate * weight_decay * w` after it (AdamW).
    """
    shrink, scale = optax.add_decayed_weights(weight_decay), optax.scale_by_adam(b2=b2)
    return optax.chain(
        optax.identity() if clip_norm is None else optax.clip_by_global_norm(clip_norm),
        *((shrink, scale) if decay == "l2" else (scale, shrink)),
        optax.scale_by_learning_rate(learning_rate),
    )


def muon(
    rate: optax.Schedule, weight_decay: float, names: tuple[str, ...], adam_share: float
) -> optax.GradientTransformation:
    """Muon for the weights of these `names`, each as a matrix with its last axis for columns, and clipped gradients.

    The others get Adam, at `adam_share` of the rate.
    """

    def as_matrix(path: Any, leaf: Any) -> Any:
        return (
            optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)
            if path[-1].key in names
            else None
        )

    steps = optax.contrib.muon(
        rate,
        ns_steps=4,
        beta=0.9,
        weight_decay=weight_decay,
        adam_b2=0.99,
        adam_learning_rate=lambda step: adam_share * rate(step),
        muon_weight_dimension_numbers=partial(jax.tree.map_with_path, as_matrix),
        consistent_rms=0.2,
    )
    return optax.chain(optax.clip_by_global_norm(1.0), steps)


def warmup_then_decay(peak: float, steps: int) -> optax.Schedule:
    """Rise linearly to `peak` over the first 5 % of the steps, then fall linearly to zero."""
    warmup = max(1, steps // 20)
    rise = optax.linear_schedule(peak / (warmup + 1), peak, warmup)
    return optax.join_schedules([rise, optax.linear_schedule(peak, 0.0, max(1, steps - warmup))], [warmup])


def with_traced(make: Callable[..., optax.GradientTransformation], *numbers: Any) -> optax.GradientTransformation:
    """`make(*numbers)`, in a form for which `train_step` compiles once, whatever the numbers."""
    bound = Partial(make, *numbers)
    return optax.GradientTransformation(Partial(_init, bound), Partial(_update, bound))


def _init(make: Callable[[], optax.GradientTransformation], params: Any) -> Any:
    return make().init(params)


def _update(make: Callable[[], optax.GradientTransformation], *arguments: Any) -> Any:
    return make().update(*arguments)
