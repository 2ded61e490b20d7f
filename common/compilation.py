"""How programs are traced and compiled. A first call on a CPU is mostly compilation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})
"""`jax.jit` for long programs of small operations, which run as fast with less optimisation. It cannot be nested."""


def single_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` for a CPU, of a long loop of tiny operations. It cannot be nested, nor hold a sort, scatter or FFT.

    XLA compiles it as one function, as it does the smallest loops. Otherwise it schedules each operation on its
    threads, which takes longer than the operation does.
    """

    def tagged(*arguments: Any) -> Any:
        return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")

    vectorised = {"xla_backend_optimization_level": 3, "xla_cpu_prefer_vector_width": 512}
    return jax.jit(tagged, compiler_options={"xla_cpu_experimental_ynn_fusion_type": "", **vectorised})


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
