"""Matrix products in the forms that XLA's quick CPU kernels take."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from chanlab_common.compilation import as_defined


def apart(compute: Callable[[], Array]) -> Array:
    """`compute()`, with its inputs and its result held in memory.

    XLA would otherwise redo the work before a copy for each copy, and fold a transpose into a product that then
    falls to a slow kernel. On a CPU it drops `optimization_barrier` before it fuses, but it keeps a branch.
    """
    if as_defined.value or jax.default_backend() != "cpu":
        return compute()
    form = jax.eval_shape(compute)
    return jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), compute, lambda: jnp.zeros_like(form))


def adjoints(forward: Callable[..., Array], backward: Callable[..., Array]) -> tuple[Any, Any]:
    """Two linear maps of (array, *static arguments) that are each other's transpose, each as the other's gradient.

    The transposes that JAX would derive are scatters and sums of pads, up to ten times slower.
    """

    def with_gradient(
        function: Callable[..., Array], gradient: Callable[..., Array], array: Array, *static: Any
    ) -> Any:
        linear = jax.custom_vjp(lambda x: function(x, *static))
        linear.defvjp(lambda x: (linear(x), None), lambda _, dy: (with_gradient(gradient, function, dy, *static),))
        return function(array, *static) if as_defined.value else linear(array)

    return partial(with_gradient, forward, backward), partial(with_gradient, backward, forward)


def _swapped(matrices: Array) -> Array:
    return apart(lambda: matrices.mT)


transposed, _ = adjoints(_swapped, _swapped)
"""A copy with the last two axes swapped."""


@jax.custom_vjp
def product(left: Array, right: Array) -> Array:
    """left @ right for a small `left` and a wide `right`. Its gradient never transposes the wide one."""
    return left @ right


def _product_backward(operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left, right = operands
    # XLA repacks the second operand, which is quick for up to 16 rows or a multiple of 16.
    first, second = (rows * (3 if rows > 16 and rows % 16 else 1) for rows in (cotangent.shape[-2], right.shape[-2]))
    of_left = cotangent @ right.mT if first >= second else transposed(right @ cotangent.mT)
    return of_left, transposed(left) @ cotangent


product.defvjp(lambda *operands: (product(*operands), operands), _product_backward)


def at_each_point(taps: Any, kernel: Array, points: Array) -> Array:
    """The heart of a fast convolution A^T (G k * B x): from B x, (point, in, place), to G k * B x, (point, out, place).

    `taps` is G, (point, tap), and the kernel is (height, width, in, out).
    """
    inputs, outputs = kernel.shape[2:]
    response = product(taps.astype(kernel.dtype), transposed(kernel).reshape(-1, outputs * inputs))
    return product(response.reshape(-1, outputs, inputs), points)
