"""The greedy fit: add paths where the residual is strongest, refine all, and remember the best set so far."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.channels.atoms import dirichlet, matmul
from csifb.channels.grid import BENCHMARK_TONES, Grid
from csifb.paths.planes import Paths, Planes, centre, periods
from csifb.paths.refine import confine, refine, solve_gains

ANGLE_OVERSAMPLING = 4
RIDGE_SHARE, MIN_RIDGE = 0.02, 2e-6
PATIENCE = 2
"""A search ends after this many rounds that do not improve on its best set."""
EXACT_SHARE = 1e-6
"""A search also ends once the residual is this share of the energy: -60 dB."""
GROUP_SHARE = 0.15
"""A round adds no more after a path this much weaker than its first, which may be only what that one's grid left."""
SWAP_SHARE = 0.5
"""A new path takes the place of one that is worth less than this share of it."""
MAX_NOISE_SHARE = 0.02
EARLY, POLISH, HOPE = 0.42, 1, 0.5

Surcharge = Callable[[Paths], Array]
"""The squared error that sending these paths will add, such as by quantisation."""


class Search(NamedTuple):
    """The paths so far with what they leave and their surcharge, and the set with the lowest score."""

    paths: Paths
    residual: Array
    worth: Array
    surcharge: Array
    best: Paths
    best_score: Array
    best_error: Array
    stale_rounds: Array
    rounds: Array


@partial(jax.jit, static_argnames=("limit", "tones"))
def fit_paths(channel: Array, limit: int, tones: int = BENCHMARK_TONES) -> Paths:
    """At most `limit` paths of one complex (angle, delay) channel, at the benchmark's scale. Batch it with `vmap`."""
    grid = Grid.angle_delay(*channel.shape, tones)
    centred, taps = centre(channel[None], grid, tones)
    return fit(Planes.of(centred[0], taps[0], grid), limit)


def fit(planes: Planes, limit: int) -> Paths:
    """At most `limit` paths. Their gains are differentiable, with the positions that were found held fixed."""
    fixed = jax.lax.stop_gradient(planes)
    found = search(fixed, limit)
    ridge = _ridge(found.best_error, fixed)
    return solve_gains(planes.values, found.best, *fixed.factors(found.best.position), ridge).paths


def search(planes: Planes, limit: int, surcharge: Surcharge | None = None) -> Search:
    """Rounds of adding and refining, until they stop lowering the score. `best` is then the set to send."""
    (_, parts, _), axes, energy = planes.values.shape, len(periods(planes.grid)), jnp.sum(planes.values**2)
    empty = Paths(np.zeros((0, parts), np.float32), np.zeros((0, axes), np.float32), np.int32(0))
    stale = jnp.where(energy > 0, 0, PATIENCE + 1).astype(np.int32)
    state = Search(empty, planes.values, np.zeros(0, np.float32), energy, empty, energy, energy, stale, 0)
    grow = partial(_round, planes, _candidates(planes), limit, surcharge)
    for capacity in _capacities(limit):

        def unfinished(state: Search, full: int = capacity + (capacity == limit)) -> Array:
            return (state.stale_rounds < PATIENCE + POLISH) & (state.paths.n_paths < full)

        state = jax.lax.while_loop(unfinished, grow, _widen(state, capacity))
    return state


def _capacities(limit: int) -> list[int]:
    """The sizes through which a search's arrays grow. Each costs compilation, and saves work on simple channels."""
    return [*(size for size in (32, 96) if 1.5 * size < limit), limit]


def _widen(state: Search, capacity: int) -> Search:
    extra = (0, capacity - len(state.worth))

    def padded(paths: Paths) -> Paths:
        return Paths(jnp.pad(paths.gain, (extra, (0, 0))), jnp.pad(paths.position, (extra, (0, 0))), paths.n_paths)

    worth = jnp.pad(state.worth, extra, constant_values=np.inf)
    return state._replace(paths=padded(state.paths), best=padded(state.best), worth=worth)


def _round(planes: Planes, candidates: tuple, limit: int, surcharge: Surcharge | None, state: Search) -> Search:
    """Add paths, refine all, and score the set. The last round adds none, and refines the best set."""
    last, count = state.stale_rounds >= PATIENCE, state.paths.n_paths
    most = jnp.maximum(1 + count // 16, jnp.minimum(4 + count // 4, jnp.int32(EARLY * limit) - count))
    paths, rest = _add_paths(planes, candidates, state, jnp.where(last, 0, most))
    paths, rest = jax.tree.map(partial(jnp.where, last), (state.best, state.best_error), (paths, rest))
    solution = refine(planes, paths, _ridge(rest, planes))

    paths, error = solution.paths, jnp.sum(solution.residual**2)
    extra = surcharge(paths) if surcharge else jnp.zeros_like(error)
    score = (error + extra) * jnp.exp(paths.n_paths * np.float32(_noise_share(planes)))
    better, added = score < state.best_score, paths.n_paths - count
    best = jax.tree.map(
        partial(jnp.where, better), (paths, score, error), (state.best, state.best_score, state.best_error)
    )

    # More paths mean a coarser step. Once the next surcharge alone would lose, no later set can win.
    hopeless = extra * jnp.maximum(1, extra / (state.surcharge + 1e-30)) ** (HOPE / jnp.maximum(added, 1)) > best[1]
    ended = hopeless | (error < EXACT_SHARE * jnp.sum(planes.values**2))
    progress = score < jnp.where(added > 0, 1, 0.97) * state.best_score
    stale = jnp.where(ended | (~progress & (added == 0)), PATIENCE, jnp.where(progress, 0, state.stale_rounds + 1))
    return Search(paths, solution.residual, solution.worth, extra, *best, jnp.where(last, PATIENCE + 1, stale), state.rounds + 1)


def _ridge(error: Array, planes: Planes) -> Array:
    """A ridge in step with the error, so that its bias stays far below that error."""
    return jnp.maximum(RIDGE_SHARE * error / (jnp.sum(planes.values**2) + 1e-30), MIN_RIDGE)


def _noise_share(planes: Planes) -> float:
    """A little more than the share of pure noise that the best path could remove. A path must remove more to count.

    For G gains at n places, that is the peak of n Gamma(G) draws. It is capped, as on a small grid any channel would
    pass for noise.
    """
    angles, parts, taps = planes.values.shape
    places, gains = math.log(angles * taps), parts // 2
    return min(MAX_NOISE_SHARE, (places + 2 + gains + math.sqrt(3 * (gains - 1) * places)) / (angles * gains * taps))


@cache
def _angle_grid(sides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Oversampled (candidate, axis) angles, and their (candidate, angle) atoms."""
    steps = [np.arange(side * ANGLE_OVERSAMPLING, dtype=np.float32) / ANGLE_OVERSAMPLING for side in sides]
    atoms = reduce(np.kron, [dirichlet(at, side, side, np) for at, side in zip(steps, sides, strict=True)])
    return np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1).reshape(-1, len(sides)), atoms


def _candidates(planes: Planes) -> tuple[Array, Array]:
    """Delays at each tap and half a tap before it, and their (candidate, tap) atoms at unit norm."""
    delays = jnp.concatenate([planes.taps, planes.taps - 0.5])
    atoms = dirichlet(delays, planes.taps, planes.grid.subcarriers)
    return delays, atoms * jax.lax.rsqrt(jnp.sum(atoms**2, axis=1, keepdims=True))


def _add_paths(planes: Planes, candidates: tuple[Array, Array], state: Search, most: Array) -> tuple[Paths, Array]:
    """Matching pursuit of up to `most` paths on an oversampled grid. Returns the new set, and the energy that it leaves."""
    columns, capacity = planes.grid.panel.columns, len(state.worth)
    angles, angle_atoms = map(jnp.asarray, _angle_grid(periods(planes.grid)[:-1]))
    delays, delay_atoms = candidates

    def add(loop: tuple) -> tuple:
        paths, worth, by_delay, energy, strongest, left = loop
        # To choose the delay, a path between two columns' bins is judged by their sum, which is 4 / pi of its gain.
        # Only that delay then gets the whole correlation over angles.
        bins = by_delay.reshape(columns, -1, len(delays))
        halfway = np.pi / 4 * (bins + jnp.concatenate([bins[1:], (-1) ** (columns - 1) * bins[:1]]))
        row = jnp.argmax(jnp.maximum(jnp.sum(bins**2, axis=1), jnp.sum(halfway**2, axis=1)).max(axis=0))
        match = matmul(angle_atoms, by_delay[:, :, row])
        column = jnp.argmax(jnp.sum(match**2, axis=1))
        gain = match[column]
        power = jnp.sum(gain**2)

        swap = worth.min() < SWAP_SHARE * power
        slot = np.arange(capacity) == jnp.where(swap, jnp.argmin(worth), paths.n_paths)
        position = jnp.where(slot[:, None], jnp.append(angles[column], delays[row]), paths.position)
        paths = Paths(paths.gain, position, jnp.minimum(paths.n_paths + ~swap, capacity))
        by_delay -= angle_atoms[column][:, None, None] * (gain[:, None] * matmul(delay_atoms, delay_atoms[row]))
        left = jnp.where((power < GROUP_SHARE * strongest) | (paths.n_paths == capacity), 0, left - 1)
        return paths, jnp.full_like(worth, np.inf), by_delay, energy - power, jnp.maximum(strongest, power), left

    by_delay, energy = matmul(state.residual, delay_atoms.T), jnp.sum(state.residual**2)
    start = (state.paths, state.worth, by_delay, energy, jnp.zeros_like(energy), most)
    paths, _, _, energy, _, _ = jax.lax.while_loop(lambda loop: loop[-1] > 0, add, start)
    return paths._replace(position=confine(paths.position, planes)), energy
