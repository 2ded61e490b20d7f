"""How programs are traced and compiled. A first call on a CPU is mostly compilation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import Array

quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})
"""`jax.jit` for long programs of small operations, which run as fast with less optimisation. It cannot be nested."""

as_defined = jax.make_user_context(False)
"""Under `with as_defined(True):`, layers are traced as their plain definitions, without our quick kernels."""


def with_plain_derivatives(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, differentiated `as_defined`: slower, but forward as well as in reverse, and to any order."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def tangents(*primals_and_tangents: Any) -> Any:
        with as_defined(True):
            return jax.jvp(function, *primals_and_tangents)

    return wrapped


def philox_key(seed: int) -> Array:
    """`jax.random.key`, with a generator that has no loops. The default's are half of a small network's compilation.

    It serves one device only: JAX 0.10 cannot split its draws over several.
    """
    return jax.random.key(seed, impl="philox4x32")
