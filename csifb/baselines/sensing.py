"""Compressive sensing as a codec: M Gaussian projections at the phone, and a tuned solver at the base station."""

from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import require
from csifb.baselines.bm3d import bm3d
from csifb.baselines.recovery import denoising_amp, lasso, tval3
from csifb.codec import Codec, chunked
from csifb.domains import from_planes, normalise, to_planes
from csifb.metrics import energy

GRIDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "lasso": {"weight": (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7)},
    "tval3": {"penalty": (0.01, 0.03, 0.1, 0.3, 1.0), "isotropic": (True, False)},
    "bm3d-amp": {"patch": (2, 3, 4), "threshold": (2.3, 2.9, 3.6)},
}
"""Each solver's settings, and the values that tuning tries."""
MAX_MATRIX_ENTRIES = 2**27
CHUNKS = {"lasso": 64, "tval3": 32, "bm3d-amp": 8}


class Sensing(NamedTuple):
    """A solver with its (M, N) matrix and settings. Estimates are multiplied by `gain`."""

    solver: str
    matrix: Array
    shape: tuple[int, int]
    settings: dict[str, Any]
    gain: float = 1.0


def gaussian_matrix(size: int, entries: int, seed: int) -> Array:
    """(size, entries) Gaussian rows, made orthonormal. They measure what the raw rows would."""
    require(size * entries <= MAX_MATRIX_ENTRIES, f"a {size} x {entries} sensing matrix is over the limit of 2^27")
    columns = np.random.default_rng(seed).standard_normal((entries, size), np.float32)
    return jnp.asarray(np.linalg.qr(columns)[0].T)


def tune(solver: str, validation: np.ndarray, size: int, seed: int = 0, progress: Progress = no_progress) -> Sensing:
    """The settings of the solver's grid, and the gain, that give these channels the lowest NMSE."""
    _, antennas, taps = validation.shape
    start = Sensing(solver, gaussian_matrix(size, 2 * antennas * taps, seed), (antennas, taps), {})
    truth, measured = np.asarray(normalise(validation)), sensing_codec(start).encode(validation)
    weight = 1 / np.asarray(energy(truth))[:, None, None]
    grid, tried = list(product(*GRIDS[solver].values())), []
    for values in grid:
        candidate = start._replace(settings=dict(zip(GRIDS[solver], values, strict=True)))
        estimates = sensing_codec(candidate).decode(measured).astype(np.complex128)
        gain = np.vdot(weight * estimates, truth).real / (np.vdot(weight * estimates, estimates).real + 1e-30)
        error = np.sum(weight * np.abs(truth - gain * estimates) ** 2)
        tried.append((np.nan_to_num(error, nan=np.inf), candidate._replace(gain=float(gain))))
        progress(len(tried), len(grid))
    return min(tried, key=lambda pair: pair[0])[1]


def sensing_codec(sensing: Sensing) -> Codec:
    decode = chunked(partial(recover, sensing), size=CHUNKS[sensing.solver], axes=1)
    return Codec(chunked(measure, sensing.matrix, size=512, axes=2), decode)


@jax.jit
def measure(matrix: Array, channels: Array) -> Array:
    """(sample, M) projections of the real and imaginary planes, at the benchmark's scale."""
    return jnp.matmul(to_planes(normalise(channels)).reshape(len(channels), -1), matrix.T, precision="highest")


def recover(sensing: Sensing, measured: Array) -> Array:
    """Complex (sample, angle, delay) estimates from (sample, M) projections."""
    return _recover(sensing.solver, sensing.shape, sensing.matrix, measured, sensing.gain, **sensing.settings)


@partial(jax.jit, static_argnums=(0, 1), static_argnames="patch")
def _recover(
    solver: str, shape: tuple[int, int], matrix: Array, measured: Array, gain: Array, **settings: Any
) -> Array:
    def solve(one: Array) -> Array:
        if solver == "bm3d-amp":  # the planes lie one above the other, as one image
            return denoising_amp(jax.random.key(0), matrix, one, (2 * shape[0], shape[1]), partial(bm3d, **settings))
        return (lasso if solver == "lasso" else tval3)(matrix, one, (2, *shape), **settings)

    return gain * from_planes(jax.vmap(solve)(measured).reshape(-1, 2, *shape))
