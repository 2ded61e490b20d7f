"""Complex principal components: the linear code to beat, and PRVNet's starting point."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from chanlab_common.batches import map_chunks
from csifb.codec import Codec
from csifb.domains import normalise

MAX_FIT_SAMPLES = 20_000


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest mean powers of complex (row, feature) data, and their (feature, count) axes.

    `rows @ axes` are the components. No mean is removed: a channel's phase is uniform.
    """
    moments = (rows.conj().T @ rows).astype(np.complex128) / len(rows)
    power, axes = scipy.linalg.eigh(moments, subset_by_index=(len(moments) - count, len(moments) - 1))
    return np.maximum(power[::-1], 0), axes[:, ::-1].astype(np.complex64)


def unit_energy(channels: np.ndarray) -> np.ndarray:
    """Scale each sample to energy 1, which weights it as the NMSE does."""
    return channels / np.maximum(np.linalg.norm(channels, axis=(1, 2), keepdims=True), 1e-30)


def pca_codec(channels: np.ndarray, size: int) -> Codec:
    """The code of the size / 2 strongest complex components of these training channels."""
    shape = channels.shape[1:]
    rows = unit_energy(channels[:MAX_FIT_SAMPLES]).reshape(-1, shape[0] * shape[1])
    axes = jnp.asarray(principal_axes(rows, size // 2)[1])
    return Codec(
        encode=lambda batch: map_chunks(partial(_project, axes), batch, size=512),
        decode=lambda codewords: map_chunks(partial(_expand, axes), codewords, size=512).reshape(-1, *shape),
    )


@jax.jit
def _project(axes: Array, channels: Array) -> Array:
    components = jnp.matmul(normalise(channels).reshape(len(channels), -1), axes, precision="highest")
    return jnp.concatenate([components.real, components.imag], axis=1)


@jax.jit
def _expand(axes: Array, codewords: Array) -> Array:
    return jnp.matmul(jax.lax.complex(*jnp.split(codewords, 2, axis=1)), axes.conj().T, precision="highest")
