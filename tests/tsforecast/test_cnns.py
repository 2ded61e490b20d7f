"""The paper's networks against Flax's own layers, in whose names and shapes stored models hold their weights."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tsforecast.networks.cnns import CNNS
from tsforecast.networks.layers import dropout, max_pool


class Shallow(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = nn.max_pool(nn.relu(nn.Conv(32, (5, 5), padding="VALID")(x)), (2, 2), (2, 2))
        return nn.Dense(3)(x.reshape(len(x), -1))


class Residual(nn.Module):
    @nn.compact
    def __call__(self, x):
        def layer(x, width, stride=1):
            return nn.BatchNorm(True)(nn.Conv(width, (3, 3), stride, 1, use_bias=False)(x))

        x = nn.relu(layer(x, 16))
        for stage, block in np.ndindex(3, 3):
            width, stride = 16 << stage, 2 if stage and not block else 1
            shortcut = jnp.pad(x[:, ::stride, ::stride], [(0, 0)] * 3 + [(0, width - x.shape[-1])])
            x = nn.relu(shortcut + layer(nn.relu(layer(x, width, stride)), width))
        return nn.Dense(3)(x.mean(axis=(1, 2)))


@pytest.mark.parametrize(("name", "reference"), [("shallow", Shallow()), ("resnet20", Residual())])
def test_the_same_weights_give_the_same_outputs(random, name, reference):
    images = random.normal(size=(8, 32, 32, 2)).astype("f")
    shapes = jax.eval_shape(reference.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda leaf: (random.normal(leaf.ndim == 1, 0.05, leaf.shape)).astype("f"), shapes)
    found = jax.jit(CNNS[name](3).apply, static_argnums=2)(variables, images, False)
    np.testing.assert_allclose(found, jax.jit(reference.apply)(variables, images), rtol=1e-3, atol=1e-3)


def test_pooling_and_its_gradient_are_flaxs_even_at_a_tie(random):
    maps = random.integers(3, size=(3, 7, 6, 5)).astype("f")
    found, expected = (
        jax.jit(jax.value_and_grad(lambda maps, pool=pool: jnp.sin(pool(maps)).sum()))(maps)
        for pool in (max_pool, lambda maps: nn.max_pool(maps, (2, 2), (2, 2)))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_dropout_keeps_the_mean_and_its_shared_draws_are_independent():
    kept = np.asarray(dropout(jax.random.key(0), jnp.ones((4, 20_000)), 0.25, per_draw=4))
    assert kept.mean() == pytest.approx(1, abs=0.01) and np.mean(kept == 0) == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.corrcoef(kept), np.eye(4), atol=0.03)
