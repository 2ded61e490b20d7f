"""The size and the work of a model."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from chanlab_common.compilation import as_defined


def count_parameters(variables: dict[str, Any]) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


def count_macs(function: Callable[[Any], Any], shape: tuple[int, ...], dtype: Any = jnp.float32) -> int:
    """The real multiply-accumulates that one more sample of this shape adds to a function of a batch.

    Matrix products and convolutions count, the latter by their definition, however they are computed.
    """
    with as_defined(True):
        one, two = (jax.make_jaxpr(function)(jax.ShapeDtypeStruct((rows, *shape), dtype)) for rows in (1, 2))
    return _macs(two) - _macs(one)


def _macs(program: Any) -> int:
    total = 0
    for equation in program.eqns:
        shapes, options = [operand.aval.shape for operand in equation.invars], equation.params
        if equation.primitive.name == "dot_general":
            each = math.prod(shapes[0][axis] for axis in options["dimension_numbers"][0][0])
        elif equation.primitive.name == "conv_general_dilated":
            each = math.prod(shapes[1]) // shapes[1][options["dimension_numbers"].rhs_spec[0]]
        else:
            total += options.get("length", 1) * sum(
                _macs(inner) for inner in options.values() if hasattr(inner, "eqns")
            )
            continue
        result = equation.outvars[0].aval
        total += result.size * each * (4 if result.dtype.kind == "c" else 1)
    return total
