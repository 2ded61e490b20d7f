"""Array helpers for code that runs both in NumPy, on real arrays, and in JAX, under a transformation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def is_traced(*trees: Any) -> bool:
    """Whether work on these arrays would be traced, by a transformation round the caller or of them."""
    return get_opaque_trace_state() != _UNTRANSFORMED or any(
        isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees)
    )


def array_module(*trees: Any) -> Any:
    """`jax.numpy` for traced work, and otherwise NumPy, which needs no compilation and is safe on threads.

    jaxlib's FFTs and batched LAPACK calls wait on the thread pool that they run in, so concurrent ones can deadlock.
    """
    return jnp if is_traced(*trees) else np


def peak_of(values: Any, axes: tuple[int, ...]) -> Any:
    """max |values| over these axes, which it keeps, with a gradient that is always finite.

    The gradient of `max` looks for its result among the magnitudes. XLA may compute those again with other rounding,
    find it nowhere, and divide by zero.
    """
    xp = array_module(values)
    if xp is np:
        return np.abs(values).max(axis=axes, keepdims=True)
    moved = jnp.moveaxis(values, axes, range(-len(axes), 0))
    flat = moved.reshape(*moved.shape[: -len(axes)], -1)
    largest = jnp.take_along_axis(flat, jnp.argmax(jnp.abs(flat), axis=-1, keepdims=True), axis=-1, mode="clip")
    return jnp.expand_dims(jnp.abs(largest[..., 0]), axes)


def scale_of(values: Any, axes: tuple[int, ...]) -> Any:
    """`peak_of`, with no gradient, for work whose result does not depend on the scale that it divides by."""
    xp = array_module(values)
    return xp.abs(values if xp is np else jax.lax.stop_gradient(values)).max(axis=axes, keepdims=True)
