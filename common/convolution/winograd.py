"""Winograd's padded 3x3 convolution, F(4x4, 3x3): a quarter of the products, for a rounding error near 1e-5.

Along one axis, 6 entries x give a tile of 4 outputs as A^T (G k * B x). Maps are (channel, height, width, sample), and
transformed ones (point, point, channel, tile, tile, sample).
"""

from functools import reduce
from itertools import starmap

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.convolution.products import adjoints, apart, at_each_point

TAPS, TILE, POINTS = 3, 4, (0, 1, -1, 2, -2)


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at `POINTS` and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Rounded, so that the zeros are exact and their terms can be left out.
B, G, A = np.linalg.inv(_evaluation(TILE + TAPS - 1)).T.round(12), _evaluation(TAPS), _evaluation(TILE)
BLOCKS = {
    "inputs": dict(zip((-1, 0, 1), np.hsplit(np.pad(B, ((0, 0), (TILE - 1, TILE - 1))), 3), strict=True)),
    "outputs": {0: A},
}
"""B and A as (point, place in a tile) blocks, by how many tiles ahead each one reads."""


def winograd(maps: Array, kernel: Array) -> Array:
    """The correlation of maps, whose sides are multiples of `TILE`, with a (3, 3, in, out) kernel."""
    inputs, outputs = kernel.shape[2:]
    points = _into_tiles(maps, "inputs")
    products = at_each_point(np.kron(G, G), kernel, points.reshape(len(G) ** 2, inputs, -1))
    return _out_of_tiles(products.reshape(*points.shape[:2], outputs, *points.shape[3:]), "outputs")


def _cut(maps: Array, side: str) -> Array:
    channels, _, width, samples = maps.shape
    by_rows = _mix(maps.reshape(channels, -1, TILE, width, samples), BLOCKS[side], source=2, along=1, target=0)
    return _mix(by_rows.reshape(*by_rows.shape[:3], -1, TILE, samples), BLOCKS[side], source=4, along=3, target=1)


def _join(points: Array, side: str) -> Array:
    """The transpose of `_cut`."""
    blocks = {-ahead: block.T for ahead, block in BLOCKS[side].items()}
    by_rows = _mix(points, blocks, source=1, along=3, target=4)
    maps = _mix(by_rows.reshape(*by_rows.shape[:3], -1, points.shape[-1]), blocks, source=0, along=1, target=2)
    return maps.reshape(len(maps), -1, *maps.shape[3:])


_into_tiles, _out_of_tiles = adjoints(_cut, _join)


def _mix(array: Array, blocks: dict[int, np.ndarray], source: int, along: int, target: int) -> Array:
    """out[o, t] = sum over (j, i) of blocks[j][o, i] array[i, t + j], with zeros past the ends, in one pass.

    i is the axis `source`, t the axis `along` of the others, and o becomes the axis `target`.
    """

    def term(ahead: int, index: int, weights: np.ndarray) -> Array:
        part = jax.lax.index_in_dim(array, index, source, keepdims=False)
        edges = [(-ahead, ahead, 0) if axis == along else (0, 0, 0) for axis in range(part.ndim)]
        shifted = jax.lax.pad(part, np.zeros((), part.dtype), edges) if ahead else part
        return weights.astype(part.dtype).reshape(-1, *[1] * (part.ndim - target)) * jnp.expand_dims(shifted, target)

    columns = [(ahead, *column) for ahead, block in blocks.items() for column in enumerate(block.T) if column[1].any()]
    return apart(lambda: reduce(jnp.add, starmap(term, columns)))
