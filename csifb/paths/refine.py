"""Least squares on a set of paths: exact gains, and damped Gauss-Newton steps on angles and delays.

Atoms are real, and their Gram matrix is the elementwise product of one for the angles and one for the delays. Gains are
eliminated (variable projection), which leaves one unknown for each path and axis. All works on one channel's `Planes`.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from csifb.channels.atoms import matmul, synthesise
from csifb.paths.planes import DELAY_MARGIN, Paths, Planes, factors, kernels, periods

DAMPING, MAX_MOVE_BINS, BACKTRACK = 0.015, 0.4, 0.3
MAX_STEPS = 6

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


class _Descent(NamedTuple):
    """The last solution tried; the best positions with their cost, and the move to try from there."""

    solution: Solution
    start: Array
    cost: Array
    move: Array
    steps: Any
    failed: Any
    again: Any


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


def refine(planes: Planes, paths: Paths, ridge: Array, worth_a_step: Array) -> Solution:
    """Move all paths together, while each step leaves less than `worth_a_step` of the cost.

    A step that raises the cost is shortened, and at last taken back.
    """

    def attempt(descent: _Descent) -> _Descent:
        position = _confine(descent.start + descent.move, planes)
        tried = solve_gains(planes.values, paths._replace(position=position), *planes.factors(position), ridge)
        steps, failed = descent.steps + 1, ~(tried.cost <= descent.cost) & descent.move.any()
        onward = (tried.cost < worth_a_step * descent.cost) & (steps < MAX_STEPS)
        shorter = jnp.where(descent.failed, 0, BACKTRACK * descent.move)
        move = jax.lax.cond(onward, lambda: _move(planes, tried), lambda: shorter)
        start, cost = jnp.where(failed, descent.start, position), jnp.fmin(tried.cost, descent.cost)
        return _Descent(tried, start, cost, move, steps, failed, onward | failed)

    unsolved = Solution(paths, planes.values, jnp.eye(len(paths.gain), dtype=np.float32), jnp.float32(np.inf))
    first = _Descent(unsolved, paths.position, unsolved.cost, jnp.zeros_like(paths.position), 0, False, True)
    return jax.lax.while_loop(lambda descent: descent.again, attempt, first).solution


def _move(planes: Planes, solution: Solution) -> Array:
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
    curvature += jnp.eye(len(gain), dtype=gain.dtype) * (DAMPING * jnp.sum(gain**2, axis=1) + 1e-14)
    slope = jnp.sum(gain * correlate(solution.residual, left, right), axis=1)
    move = jnp.clip(cho_solve((_cholesky(curvature), True), slope), -MAX_MOVE_BINS, MAX_MOVE_BINS)
    return move.reshape(axes, size).T


def _confine(position: Array, planes: Planes) -> Array:
    """Positions within one period of each axis. On an angle-delay grid, delays stay near the taps instead."""
    wrapped = position % np.array(periods(planes.grid), np.float32)
    if planes.grid.domain == "frequency":
        return wrapped
    return wrapped.at[:, -1].set(jnp.clip(position[:, -1], -DELAY_MARGIN, len(planes.taps) + DELAY_MARGIN))
