"""Least squares on a set of paths: exact gains, and Levenberg-Marquardt steps on angles and delays.

All works on one *centred* channel (see `csifb.channels.atoms`), held as real (angle, 2 * delay) planes. Atoms are then
real, and their Gram matrix is the elementwise product of one for the angles and one for the delays. Gains are
eliminated (variable projection), which leaves a system of 2 unknowns a path.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from csifb.channels.atoms import dirichlet, grid_phase

DELAY_MARGIN = 2
"""Paths may lie this many taps outside the kept ones, since their side lobes reach in."""
START_DAMPING, MIN_DAMPING, MAX_MOVE_BINS = 1e-2, 1e-5, 0.5

# A GPU's default products keep 10 bits, too few for a fit to -60 dB.
matmul = partial(jnp.matmul, precision="highest")


class Paths(NamedTuple):
    """Centred gains, (path, real/imaginary); angles in bins and delays in taps, (path,); the count in use.

    The paths past `n_paths` are padding, with zero gain.
    """

    gain: Array
    angle: Array
    delay: Array
    n_paths: Array

    @property
    def used(self) -> Array:
        return jnp.arange(self.angle.shape[-1]) < self.n_paths[..., None]


class Solution(NamedTuple):
    """Paths with their best gains, what they leave of the planes, and the Cholesky factor of their Gram matrix."""

    paths: Paths
    residual: Array
    factor: Array
    cost: Array


def _one_by_one_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under vmap on a CPU, loop over the batch instead.

    jaxlib's batched LAPACK calls wait on the thread pool that they run in, so concurrent ones can deadlock.
    """
    return partial(jax.lax.platform_dependent, cpu=jax.custom_batching.sequential_vmap(function), default=function)


@_one_by_one_on_cpu
def _factor_and_solve(matrix: Array, right: Array) -> tuple[Array, Array]:
    """The Cholesky factor of a positive definite matrix, and the matrix's inverse times `right`."""
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return factor, cho_solve((factor, True), right)


_solve_lower = _one_by_one_on_cpu(partial(solve_triangular, lower=True))


def centred_planes(channel: Array, tones: int) -> Array:
    centred = channel * grid_phase(channel.shape[0], channel.shape[1], tones).conj()
    return jnp.concatenate([centred.real, centred.imag], axis=1)


def kernels(planes: Array, angle: Array, delay: Array, tones: int) -> tuple[Array, Array]:
    """Each path's (path, angle) and (path, delay) factors."""
    antennas, taps = planes.shape[0], planes.shape[1] // 2
    return dirichlet(angle, antennas, antennas), dirichlet(delay, taps, tones)


def correlate(projected: Array, along: Array) -> Array:
    """(path, 2) inner products of the planes with atoms, given `across @ planes`."""
    return jnp.sum(projected.reshape(len(along), 2, -1) * along[:, None], axis=-1)


def synthesise(gain: Array, across: Array, along: Array) -> Array:
    return matmul(across.T, (gain[:, :, None] * along[:, None]).reshape(len(gain), -1))


def solve_gains(planes: Array, paths: Paths, ridge: Array, tones: int) -> Solution:
    """The gains that minimise |residual|^2 + ridge |gain|^2.

    The ridge stops near-equal paths from cancelling each other with huge gains, which would ruin quantisation.
    """
    across, along = kernels(planes, paths.angle, paths.delay, tones)
    across *= paths.used[:, None]
    gram = matmul(across, across.T) * matmul(along, along.T) + ridge * jnp.eye(len(across))
    factor, gain = _factor_and_solve(gram, correlate(matmul(across, planes), along))
    residual = planes - synthesise(gain, across, along)
    return Solution(paths._replace(gain=gain), residual, factor, jnp.sum(residual**2) + ridge * jnp.sum(gain**2))


def refine(planes: Array, paths: Paths, ridge: Array, tones: int, steps: int) -> Solution:
    """Move all paths together, keeping each step only if it lowers the cost."""

    def step(_: int, carry: tuple[Solution, Array]) -> tuple[Solution, Array]:
        current, damping = carry
        moved = solve_gains(planes, _move(current, damping, tones), ridge, tones)
        better = moved.cost < current.cost
        kept = jax.tree.map(partial(jnp.where, better), moved, current)
        return kept, jnp.maximum(jnp.where(better, damping / 10, damping * 20), MIN_DAMPING)

    start = solve_gains(planes, paths, ridge, tones)
    return jax.lax.fori_loop(0, steps, step, (start, jnp.float32(START_DAMPING)))[0]


def _move(solution: Solution, damping: Array, tones: int) -> Paths:
    """One damped Gauss-Newton step, with Kaufman's Jacobian of the projected residual."""
    paths, residual = solution.paths, solution.residual
    size, ones = len(paths.angle), jnp.ones_like(paths.angle)
    (across, along), (across_slope, along_slope) = jax.jvp(
        lambda angle, delay: kernels(residual, angle, delay, tones), (paths.angle, paths.delay), (ones, ones)
    )
    # Row i of these two is the derivative of an atom: by angle for the first half, by delay for the second.
    left, right = jnp.concatenate([across_slope, across]), jnp.concatenate([along, along_slope])
    left_gram, right_gram = matmul(left, left.T), matmul(right, right.T)
    overlap = left_gram[size:] * right_gram[:size] * paths.used[:, None]
    explained = _solve_lower(solution.factor, overlap)

    gain = jnp.concatenate([paths.gain, paths.gain])
    coupling = gain[:, None, 0] * gain[:, 0] + gain[:, None, 1] * gain[:, 1]
    curvature = coupling * (left_gram * right_gram - matmul(explained.T, explained))
    curvature += jnp.diag(damping * jnp.sum(gain**2, axis=1) + 1e-14)
    slope = jnp.sum(gain * correlate(matmul(left, residual), right), axis=1)
    move = jnp.clip(_factor_and_solve(curvature, slope)[1], -MAX_MOVE_BINS, MAX_MOVE_BINS)

    antennas, taps = residual.shape[0], residual.shape[1] // 2
    delay = jnp.clip(paths.delay + move[size:], -DELAY_MARGIN, taps + DELAY_MARGIN)
    return paths._replace(angle=(paths.angle + move[:size]) % antennas, delay=delay)
