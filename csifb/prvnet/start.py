"""An untrained PRVNet that already is a PCA code."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.errors import require
from csifb.domains import normalise
from csifb.pca import principal_axes
from csifb.prvnet import alignment
from csifb.prvnet.network import Architecture, Model, random_variables

FIT_SAMPLES = 4096
MIN_WIDTH, HIDDEN, MIN_GATE_WIDTH = 16, 32, 48
KEPT_ENERGY = 1 - 1e-5
"""The network is wide enough for the delay components that hold this share of the energy."""


def init_model(
    key: Array,
    channels: np.ndarray,
    size: int,
    *,
    blocks: tuple[int, int] = (2, 3),
    aligned: bool | None = None,
) -> Model:
    """A model with codewords of `size` reals, started from complex (sample, angle, delay) training channels.

    `blocks` counts the encoder's and the decoder's. By default channels are aligned if that concentrates their energy, and the codeword
    can spare two numbers.
    """
    _, antennas, taps = channels.shape
    require(size % 2 == 0 and 0 < size < 2 * antennas * taps, f"a codeword cannot hold {size} numbers")
    plain = normalise(channels[:FIT_SAMPLES])
    shifted = alignment.advance(plain, alignment.first_arrival(plain))
    if aligned is None:
        aligned = size >= 4 * antennas and _lost_share(shifted, size) < 0.7 * _lost_share(plain, size)
    require(not aligned or size > 2, "an aligned codeword needs more than two numbers")
    rows = np.asarray(shifted if aligned else plain).reshape(-1, taps)

    power, axes = principal_axes(rows, taps)
    needed = int(np.searchsorted(np.cumsum(power), KEPT_ENERGY * power.sum())) + 1
    width = max(MIN_WIDTH, needed, -(-size // (2 * antennas)))
    shape = Architecture(
        antennas, taps, size, width, HIDDEN, max(MIN_GATE_WIDTH, 2 * width), *blocks, aligned
    )
    kept = min(width, taps)
    axes, scale = axes[:, :kept], _damping(power[:kept])

    components = np.pad(rows @ axes, ((0, 0), (0, width - kept))).reshape(-1, shape.merged * width)
    code_power, code_axes = principal_axes(components, shape.depth)
    gain = np.tile(np.pad(scale, (0, width - kept), constant_values=scale[0]), shape.merged)[:, None]
    gain = gain / _damping(code_power)

    variables = random_variables(key, shape)
    variables["basis"] = {
        "analysis": _planes(np.pad(axes / scale, ((0, 0), (0, width - kept)))),
        "synthesis": _planes(np.pad((axes * scale).conj().T, ((0, width - kept), (0, 0)))),
    }
    variables["params"] |= {
        "to_code": _planes(code_axes * gain),
        "from_code": _planes((code_axes / gain).conj().T),
    }
    return Model(variables, shape)


def _damping(power: np.ndarray) -> np.ndarray:
    """Half-whitening, power^(1/4): the best linear code for a noisy link. The strongest gets unit power."""
    return (np.maximum(power, 1e-6 * power[0]) * power[0]) ** 0.25


def _lost_share(channels: Array, size: int) -> float:
    """The share of the energy outside the delay components that a linear code of this size would keep."""
    _, antennas, taps = channels.shape
    power = principal_axes(np.asarray(channels).reshape(-1, taps), taps)[0]
    return float(power[size // (2 * antennas) :].sum() / power.sum())


def _planes(matrix: np.ndarray) -> Array:
    return jnp.asarray(np.stack([matrix.real, matrix.imag]), jnp.float32)
