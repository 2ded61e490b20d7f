"""An untrained PRVNet that already is a PCA code."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.errors import require
from csifb.baselines.pca import Pca, principal_axes
from csifb.channels.arrays import values_of
from csifb.domains import normalise
from csifb.prvnet import alignment
from csifb.prvnet.network import Architecture, Model, code_positions, random_variables

FIT_SAMPLES = 4096
MIN_FEATURES = 16
DROPPED_SHARE = 0.003
"""The delay components that the network drops hold at most this share of what a linear code would lose."""


def init_model(
    key: Array,
    channels: np.ndarray,
    size: int,
    *,
    blocks: tuple[int, int] = (2, 3),
    aligned: bool | None = None,
    whitened: bool = True,
) -> Model:
    """A model with codewords of `size` reals, started from complex (sample, angle, delay) training channels.

    `blocks` counts the encoder's and the decoder's. By default channels are aligned if that concentrates their
    energy, and the codeword can spare two numbers. A code for a quantiser is not `whitened`.
    """
    channels = values_of(channels)
    _, antennas, taps = channels.shape
    require(size % 2 == 0 and 0 < size < 2 * antennas * taps, f"a codeword cannot hold {size} numbers")
    plain, shifted = (np.asarray(form).reshape(-1, taps) for form in _plain_and_shifted(channels[:FIT_SAMPLES]))
    if aligned is None:
        aligned = size >= 4 * antennas and _lost_share(shifted, antennas, size) < 0.7 * _lost_share(
            plain, antennas, size
        )
    require(not aligned or size > 2, "an aligned codeword needs more than two numbers")
    rows = shifted if aligned else plain

    power, axes = principal_axes(rows, taps)
    needed = 1 + int(
        np.sum(1 - np.cumsum(power)[:-1] / power.sum() > DROPPED_SHARE * _lost_share(rows, antennas, size) + 1e-7)
    )
    merged = antennas // code_positions(antennas, size)
    width = max(needed, math.ceil(MIN_FEATURES / merged), math.ceil(size / (2 * antennas)))
    hidden, gate_width = (32, max(48, 2 * width)) if merged == 1 else (48, 96)
    shape = Architecture(antennas, taps, size, width, hidden, gate_width, *blocks, aligned)
    kept = min(width, taps)
    axes, scale = axes[:, :kept], _damping(power[:kept])

    components = np.pad(rows @ axes, ((0, 0), (0, width - kept))).reshape(-1, shape.merged * width)
    code_power, code_axes = principal_axes(components, shape.depth)
    gain = np.tile(np.pad(scale, (0, width - kept), constant_values=scale[0]), shape.merged)[:, None]
    gain = gain / (_damping(code_power) if whitened else np.sqrt(code_power[0]))

    return _linear_model(key, shape, axes, scale, code_axes, gain)


def pca_model(key: Array, pca: Pca, blocks: tuple[int, int], whitened: bool = True) -> Model:
    """An untrained model that is exactly this PCA of whole matrices."""
    count, scale = len(pca.power), _damping(pca.power)
    shape = Architecture(*pca.shape, 2 * count, count, 48, 96, *blocks, aligned=False, flat=True)
    gain = np.ones((count, 1)) if whitened else scale[:, None] / scale[0]
    return _linear_model(key, shape, pca.dense(), scale, np.eye(count), gain)


def _linear_model(
    key: Array, shape: Architecture, axes: np.ndarray, scale: np.ndarray, code_axes: np.ndarray, gain: np.ndarray
) -> Model:
    """A row's features are its components on `axes`, over `scale`. The code is theirs on `code_axes`, by `gain`."""
    variables, spare = random_variables(key, shape), shape.width - len(scale)
    variables["basis"] = {
        "analysis": _planes(np.pad(axes / scale, ((0, 0), (0, spare)))),
        "synthesis": _planes(np.pad((axes * scale).conj().T, ((0, spare), (0, 0)))),
    }
    variables["params"] |= {"to_code": _planes(code_axes * gain), "from_code": _planes((code_axes / gain).conj().T)}
    return Model(variables, shape)


@jax.jit
def _plain_and_shifted(channels: Array) -> tuple[Array, Array]:
    plain = normalise(channels)
    return plain, alignment.advance(plain, alignment.first_arrival(plain))


def _damping(power: np.ndarray) -> np.ndarray:
    """Half-whitening, power^(1/4): the best linear code for a noisy link. The strongest gets unit power."""
    return (np.maximum(power, 1e-6 * power[0]) * power[0]) ** 0.25


def _lost_share(rows: np.ndarray, antennas: int, size: int) -> float:
    """The share of the energy of (row, delay) data outside the components that a linear code would keep."""
    power = principal_axes(rows, rows.shape[1])[0]
    return float(power[size // (2 * antennas) :].sum() / power.sum())


def _planes(matrix: np.ndarray) -> Array:
    return jnp.asarray(np.stack([matrix.real, matrix.imag]), jnp.float32)
