import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from chanlab_common.compilation import quick_jit
from chanlab_common.complexity import count_macs
from chanlab_common.convolution import Conv, quick_convolution


@pytest.mark.parametrize(
    ("sides", "kernel_shape", "options"),
    [
        ((6, 9), (3, 3, 1, 8), {}),  # all taps before the product
        ((6, 9), (3, 5, 8, 1), {"padding": "VALID"}),  # all after it
        ((7, 6), (5, 3, 4, 4), {}),  # some on each side
        ((4, 5), (1, 9, 3, 2), {}),  # a kernel wider than the map
        ((8, 7), (3, 3, 2, 3), {"strides": 2, "padding": 1}),
        ((8, 7), (3, 1, 2, 3), {"strides": (1, 2), "padding": 2}),
        ((4, 11), (1, 5, 3, 2), {}),  # banded
        ((11, 4), (5, 1, 2, 3), {"padding": "VALID"}),
        ((12, 8), (3, 3, 16, 9), {}),  # Winograd's
        ((4, 4), (3, 3, 8, 8), {}),  # with one tile
        ((8, 7), (3, 3, 8, 8), {}),  # not whole tiles
        ((8, 7), (5, 3, 32, 33), {"padding": "VALID"}),  # spectral
        ((7, 6), (3, 5, 32, 32), {"padding": "VALID"}),
        ((6, 6), (5, 5, 32, 32), {"padding": "VALID"}),
        ((6, 6), (2, 2, 2, 2), {}),  # cases that are left to XLA
        ((6, 6), (3, 3, 2, 2), {"kernel_dilation": 2}),
    ],
)
def test_values_and_gradients_are_xlas(random, sides, kernel_shape, options):
    def with_gradients(convolution, images, params):
        layer = nn.Conv(kernel_shape[3], kernel_shape[:2], conv_general_dilated=convolution, **options)
        value, backward = jax.vjp(lambda images, params: layer.apply({"params": params}, images), images, params)
        return jax.tree.leaves([value, backward(np.cos(np.arange(value.size, dtype="f")).reshape(value.shape))])

    shapes = (8, *sides, kernel_shape[2]), kernel_shape, kernel_shape[3]
    images, kernel, bias = (random.normal(size=shape).astype("f") for shape in shapes)
    both = quick_jit(lambda *inputs: [with_gradients(each, *inputs) for each in (quick_convolution, None)])
    for found, expected in zip(*both(images, {"kernel": kernel, "bias": bias}), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("layer", "shape", "macs"),
    [
        (nn.Conv(32, (3, 3)), (4, 4, 32), 16 * 9 * 32 * 32),
        (nn.Conv(32, (3, 3), conv_general_dilated=quick_convolution), (4, 4, 32), 16 * 9 * 32 * 32),
        (nn.Conv(6, (5,), 2, feature_group_count=2), (10, 4), 5 * 5 * 2 * 6),
        (lambda images: Conv(3, (1, 5))(images.swapaxes(0, 3)), (4, 8, 2), 32 * 5 * 2 * 3),
    ],
)
def test_a_convolutions_macs_follow_its_definition(layer, shape, macs):
    class Network(nn.Module):
        @nn.compact
        def __call__(self, batch):
            return (layer.copy() if isinstance(layer, nn.Module) else layer)(batch)

    assert count_macs(jax.jit(lambda batch: Network().init_with_output(jax.random.key(0), batch)), shape) == macs


def test_macs_count_loops_and_complex_products():
    def function(batch):
        return jax.lax.fori_loop(0, 5, lambda _, rows: rows @ jnp.ones((512, 512)), batch)

    assert count_macs(function, (512,)) == 5 * 512 * 512
    assert count_macs(lambda rows: rows @ jnp.ones((3, 5), "complex64"), (3,), "complex64") == 4 * 15


def test_conv_has_the_variables_and_outputs_of_flaxs():
    images, settings = (
        np.random.default_rng(0).random((2, 6, 6, 3), np.float32),
        {"bias_init": nn.initializers.normal(1)},
    )
    expected, variables = nn.Conv(4, (3, 3), **settings).init_with_output(jax.random.key(0), images)
    maps, ours = Conv(4, (3, 3), **settings).init_with_output(jax.random.key(0), images.swapaxes(0, 3))
    jax.tree.map(np.testing.assert_array_equal, ours, variables)
    np.testing.assert_allclose(maps.swapaxes(0, 3), expected, atol=1e-5)
