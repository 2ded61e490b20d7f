"""Complex principal components: the linear code to beat, and PRVNet's starting point."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from flax import struct
from jax import Array

from chanlab_common.batches import map_blocks
from csifb.codec import Codec, chunked
from csifb.domains import normalise

MAX_FIT_SAMPLES, MAX_FIT_VALUES = 20_000, 2**27
MAX_DENSE = 2048
"""The most coefficients that are analysed jointly, since that is cubic."""


@struct.dataclass
class Pca:
    """The components of H are `(rows.T @ H @ columns).flat[kept] @ axes`, and `power` is their mean square.

    Up to `MAX_DENSE` coefficients, this is the exact PCA, and `axes` alone. A larger matrix is first cut down to the
    strongest products of its rows' and its columns' own components; a code of more than that has no `axes`.
    """

    shape: tuple[int, int] = struct.field(pytree_node=False)
    power: Any
    axes: Any
    rows: Any = None
    columns: Any = None
    kept: Any = None

    def dense(self) -> np.ndarray:
        """(coefficient, component): all the steps as one matrix."""
        if self.kept is None:
            return self.axes
        row, column = np.divmod(self.kept, self.shape[1])
        products = (self.rows[:, None, row] * self.columns[None, :, column]).reshape(-1, len(self.kept))
        return products if self.axes is None else products @ self.axes


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest mean powers of complex (row, feature) data, and their (feature, count) axes.

    `rows @ axes` are the components. No mean is removed: a channel's phase is uniform.
    """
    return _leading((rows.conj().T @ rows).astype(np.complex128) / len(rows), count)


def fit_pca(channels: np.ndarray, count: int) -> Pca:
    """The `count` strongest components of (sample, row, column) matrices, each weighted as the NMSE weights it."""
    shape, channels = channels.shape[1:], channels[: samples_used(channels)]
    if channels[0].size <= MAX_DENSE:
        return Pca(shape, *principal_axes(_unit_energy(channels).reshape(len(channels), -1), count))
    blocks = [channels[start : start + 256] for start in range(0, len(channels), 256)]
    rows, columns = (_leading(_moments_along(axis, blocks), shape[axis - 1])[1] for axis in (1, 2))

    def products(block: np.ndarray) -> np.ndarray:
        return (rows.T @ _unit_energy(block) @ columns).reshape(len(block), -1)

    power = np.sum([np.sum(np.abs(products(block)) ** 2, axis=0) for block in blocks], axis=0) / len(channels)
    kept = np.argsort(-power)[: max(count, MAX_DENSE)]
    if count >= MAX_DENSE:
        return Pca(shape, power[kept], None, rows, columns, kept)
    coefficients = map_blocks(lambda block: products(block)[:, kept], channels, size=256)
    return Pca(shape, *principal_axes(coefficients, count), rows, columns, kept)


def samples_used(channels: np.ndarray) -> int:
    return min(len(channels), MAX_FIT_SAMPLES, MAX_FIT_VALUES // channels[0].size)


def linear_codec(pca: Pca) -> Codec:
    """Codewords of each component's real and imaginary part."""
    chunk, pca = max(8, 2**19 // pca.shape[0] // pca.shape[1]), jax.device_put(pca)
    return Codec(chunked(_project, pca, size=chunk, axes=2), chunked(_expand, pca, size=chunk, axes=1))


def pca_codec(channels: np.ndarray, size: int) -> Codec:
    """The code of the size / 2 strongest complex components of these training matrices."""
    return linear_codec(fit_pca(channels, size // 2))


def _leading(moments: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    power, axes = scipy.linalg.eigh(moments, subset_by_index=(len(moments) - count, len(moments) - 1))
    return np.maximum(power[::-1], 0), axes[:, ::-1].astype(np.complex64)


def _moments_along(axis: int, blocks: list[np.ndarray]) -> Any:
    lines = (np.moveaxis(_unit_energy(block), axis, -1).reshape(-1, block.shape[axis]) for block in blocks)
    return sum(each.conj().T @ each for each in lines)


def _unit_energy(channels: np.ndarray) -> np.ndarray:
    return channels / np.maximum(np.linalg.norm(channels, axis=(1, 2), keepdims=True), 1e-30)


@jax.jit
@jax.default_matmul_precision("highest")
def _project(pca: Pca, channels: Array) -> Array:
    components = normalise(channels).reshape(len(channels), -1)
    if pca.kept is not None:
        components = (pca.rows.T @ components.reshape(channels.shape) @ pca.columns).reshape(len(channels), -1)[
            :, pca.kept
        ]
    components = components if pca.axes is None else components @ pca.axes
    return jnp.stack([components.real, components.imag], axis=-1).reshape(len(channels), -1)


@jax.jit
@jax.default_matmul_precision("highest")
def _expand(pca: Pca, codewords: Array) -> Array:
    components = jax.lax.complex(codewords[:, ::2], codewords[:, 1::2])
    components = components if pca.axes is None else components @ pca.axes.conj().T
    if pca.kept is None:
        return components.reshape(-1, *pca.shape)
    flat = jnp.zeros((len(codewords), pca.shape[0] * pca.shape[1]), components.dtype).at[:, pca.kept].set(components)
    return pca.rows.conj() @ flat.reshape(-1, *pca.shape) @ pca.columns.conj().T
