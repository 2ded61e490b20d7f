"""Layers that commute with a global phase: f(exp(j t) z) = exp(j t) f(z).

A channel's phase is arbitrary, so a network with this symmetry built in has far less to learn. Complex
features are real (angle, sample, 2 * width) arrays, real parts first. With the angle leading, each layer
is one wide real matrix product and needs no transpose.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.devices import is_spread

he_normal = nn.initializers.he_normal()


def each_place(function: Callable[[Array], Array], planes: Array) -> Array:
    """Apply a function of the last axis to (angle, sample, feature) planes.

    As one matrix they are quicker, but XLA cannot then split the samples over devices.
    """
    if is_spread(planes):
        return function(planes)
    return function(planes.reshape(-1, planes.shape[-1])).reshape(*planes.shape[:-1], -1)


def complex_matmul(planes: Array, weight: Array) -> Array:
    """z W, for a weight held as (real/imaginary, in, out)."""
    return each_place(lambda rows: rows @ _real_form(weight), planes)


def _real_form(weight: Array) -> Array:
    real, imaginary = weight
    return jnp.concatenate([jnp.concatenate([real, imaginary], -1), jnp.concatenate([-imaginary, real], -1)], -2)


def log_power(planes: Array) -> Array:
    """A compressed |z|^2, near zero mean: the phase-blind input of the gates."""
    real, imaginary = jnp.split(planes, 2, axis=-1)
    return 0.5 * jnp.log(real**2 + imaginary**2 + 1e-2) + 1


def merge_angles(planes: Array, count: int) -> Array:
    """Join each `count` neighbouring angles into one position with `count` times the features."""
    angles, samples, features = planes.shape
    grouped = planes.reshape(angles // count, count, samples, 2, features // 2)
    return grouped.transpose(0, 2, 3, 1, 4).reshape(angles // count, samples, -1)


def split_angles(planes: Array, count: int) -> Array:
    """The inverse of `merge_angles`."""
    positions, samples, _ = planes.shape
    grouped = planes.reshape(positions, samples, 2, count, -1)
    return grouped.transpose(0, 3, 1, 2, 4).reshape(positions * count, samples, -1)


class GatedBlock(nn.Module):
    """z + W (u * gate(|u|^2)), where u is a circular convolution of z over three angles.

    The gate is a small real network that sees every angle. W starts at zero, so the block starts as identity.
    """

    hidden: int
    gate_width: int

    @nn.compact
    def __call__(self, planes: Array) -> Array:
        angles, width = len(planes), planes.shape[2] // 2
        wrapped = jnp.concatenate([planes[-1:], planes, planes[:1]])
        neighbours = jnp.concatenate([wrapped[k : k + angles] for k in range(3)], axis=-1)
        kernel = _real_form(self.param("kernel", he_normal, (2, 3, width, self.hidden))).reshape(-1, 2 * self.hidden)
        features = each_place(lambda rows: rows @ kernel, neighbours)

        context = each_place(nn.Dense(self.gate_width, use_bias=False, kernel_init=he_normal), log_power(features))
        spread = self.param("spread", nn.initializers.zeros, (angles,))
        circulant = jnp.eye(angles) + spread[(np.arange(angles)[:, None] - np.arange(angles)) % angles]
        context = (circulant @ context.reshape(angles, -1)).reshape(context.shape)
        context += self.param("angle_bias", nn.initializers.zeros, (angles, 1, self.gate_width))
        gate = 2 * nn.sigmoid(each_place(nn.Dense(self.hidden, kernel_init=he_normal), nn.relu(context)))

        output = self.param("output", nn.initializers.zeros, (2, self.hidden, width))
        return planes + complex_matmul(features * jnp.concatenate([gate, gate], axis=-1), output)
