"""Matrix products in the forms that XLA's quick CPU kernels take."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def apart(compute: Callable[[], Array]) -> Array:
    """`compute()`, with its inputs and its result held in memory.

    XLA would otherwise redo the work before a copy for each copy, and fold a transpose into a product that then
    falls to a slow kernel. On a CPU it drops `optimization_barrier` before it fuses, but it keeps a branch.
    """
    if jax.default_backend() != "cpu":
        return compute()
    form = jax.eval_shape(compute)
    return jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), compute, lambda: jnp.zeros_like(form))


@jax.custom_vjp
def transposed(matrices: Array) -> Array:
    """A copy with the last two axes swapped; its gradient is one too."""
    return apart(lambda: matrices.mT)


transposed.defvjp(lambda matrices: (transposed(matrices), None), lambda _, cotangent: (transposed(cotangent),))


@jax.custom_vjp
def product(left: Array, right: Array) -> Array:
    """left @ right for a small `left` and a wide `right`. Its gradient never transposes the wide one."""
    return left @ right


def _product_backward(operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left, right = operands
    taller_first = cotangent.shape[-2] >= right.shape[-2]
    of_left = cotangent @ right.mT if taller_first else transposed(right @ cotangent.mT)
    return of_left, transposed(left) @ cotangent


product.defvjp(lambda *operands: (product(*operands), operands), _product_backward)
