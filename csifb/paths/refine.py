"""Least squares on a set of paths: exact gains, and Levenberg-Marquardt steps on angles and delays.

Atoms are real, and their Gram matrix is the elementwise product of one for the angles and one for the delays. Gains are
eliminated (variable projection), which leaves one unknown for each path and axis. All works on one channel's `Planes`.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from csifb.channels.atoms import matmul, synthesise
from csifb.paths.planes import DELAY_MARGIN, Paths, Planes, factors, kernels, periods

START_DAMPING, MIN_DAMPING, MAX_MOVE_BINS = 1e-2, 1e-5, 0.5
MAX_STEPS, WORTH_A_STEP = 6, 0.7
"""A step that leaves less than this share of the cost is followed by another."""

_cholesky = partial(jax.lax.linalg.cholesky, symmetrize_input=False)


class Solution(NamedTuple):
    """Paths with their best gains, what they leave of the planes, and the inverse of their Gram matrix's factor."""

    paths: Paths
    residual: Array
    whitener: Array
    cost: Array

    @property
    def worth(self) -> Array:
        """How much the cost would rise without each path."""
        rise = jnp.sum(self.paths.gain**2, axis=1) / jnp.sum(self.whitener**2, axis=0)
        return jnp.where(self.paths.used, rise, jnp.inf)


def correlate(values: Array, across: Array, along: Array) -> Array:
    """(path, part) inner products of (angle, part, tap) values with atoms."""
    projected = matmul(across, values.reshape(len(values), -1)).reshape(len(across), *values.shape[1:])
    return jnp.sum(projected * along[:, None], axis=-1)


def solve_gains(values: Array, paths: Paths, across: Array, along: Array, ridge: Array | float) -> Solution:
    """The gains that minimise |residual|^2 + ridge |gain|^2, given the paths' factors.

    The ridge stops near-equal paths from cancelling each other with huge gains, which would ruin quantisation.
    """
    across, identity = across * paths.used[:, None], jnp.eye(len(across), dtype=values.dtype)
    gram = matmul(across, across.T) * matmul(along, along.T) + ridge * identity
    whitener = solve_triangular(_cholesky(gram), identity, lower=True)
    gain = matmul(whitener.T, matmul(whitener, correlate(values, across, along)))
    residual = values - synthesise(gain, across, along)
    return Solution(paths._replace(gain=gain), residual, whitener, jnp.sum(residual**2) + ridge * jnp.sum(gain**2))


def refine(planes: Array, paths: Paths, ridge: Array) -> Solution:
    """Move all paths together while that pays, keeping each step only if it lowers the cost."""

    def attempt(state: tuple) -> tuple:
        current, trial, damping, steps, _ = state
        tried = solve_gains(planes.values, trial, *planes.factors(trial.position), ridge)
        better = tried.cost < current.cost
        again = (tried.cost < WORTH_A_STEP * current.cost) | (~better & (steps < RETRY))
        again &= steps < MAX_STEPS
        damping = jnp.maximum(jnp.where(better, damping / 10, damping * 20), MIN_DAMPING)
        current = jax.tree.map(partial(jnp.where, better), tried, current)
        trial = jax.lax.cond(again, lambda: _move(planes, current, damping), lambda: trial)
        return current, trial, damping, steps + 1, again

    unsolved = Solution(paths, planes.values, jnp.eye(len(paths.gain), dtype=np.float32), np.float32(np.inf))
    start = (unsolved, paths, jnp.float32(10 * START_DAMPING), 0, True)
    return jax.lax.while_loop(lambda state: state[-1], attempt, start)[0]

RETRY = 0

def _move(planes: Planes, solution: Solution, damping: Array) -> Paths:
    """One damped Gauss-Newton step, with Kaufman's Jacobian of the projected residual."""
    paths, grid = solution.paths, planes.grid
    size, axes = paths.position.shape
    values, slopes = jax.jvp(
        lambda position: kernels(position, planes.taps, grid), (paths.position,), (jnp.ones_like(paths.position),)
    )
    # Block i of these two is the atoms' derivative along axis i, so the last and the first are the atoms' own factors.
    blocks = [factors([*values[:axis], slopes[axis], *values[axis + 1 :]]) for axis in range(axes)]
    left, right = map(jnp.concatenate, zip(*blocks, strict=True))
    left_gram, right_gram = matmul(left, left.T), matmul(right, right.T)
    explained = matmul(solution.whitener, left_gram[-size:] * right_gram[:size] * paths.used[:, None])

    gain = jnp.concatenate([paths.gain] * axes)
    curvature = matmul(gain, gain.T) * (left_gram * right_gram - matmul(explained.T, explained))
    curvature += jnp.eye(len(gain), dtype=gain.dtype) * (damping * jnp.sum(gain**2, axis=1) + 1e-14)
    slope = jnp.sum(gain * correlate(solution.residual, left, right), axis=1)
    move = jnp.clip(cho_solve((_cholesky(curvature), True), slope), -MAX_MOVE_BINS, MAX_MOVE_BINS)
    return paths._replace(position=confine(paths.position + move.reshape(axes, size).T, planes))


def confine(position: Array, planes: Planes) -> Array:
    """Positions within one period of each axis. On an angle-delay grid, delays stay near the taps instead."""
    wrapped = position % np.float32(periods(planes.grid))
    if planes.grid.domain == "frequency":
        return wrapped
    return jnp.where(np.array([True, False]), wrapped, jnp.clip(position, -DELAY_MARGIN, len(planes.taps) + DELAY_MARGIN))
