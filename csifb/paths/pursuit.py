"""The greedy fit: add paths where the residual is strongest, refine all, and remember the best set so far."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.channels.grid import BENCHMARK_TONES, Grid
from csifb.paths.matching import Atoms, best_match, correlate_delays, delay_atoms
from csifb.paths.planes import Paths, Planes, centre, periods
from csifb.paths.refine import refine, solve_gains

RIDGE_SHARE, MIN_RIDGE = 0.03, 2e-6
PATIENCE = 2
"""A search ends after this many rounds that do not improve on its best set."""
EXACT_SHARE = 1e-6
"""A search also ends once the residual is this share of the energy: -60 dB."""
WORTH_A_STEP = 0.7, 0.98
"""A step that leaves less than this share of the cost is followed by another: with paths still to add, and without."""
SWAP_PROGRESS = 0.9
"""A round that only replaces a path must leave less than this share of the score."""
GROUP_SHARE = 0.15
"""A round adds no more after a path this much weaker than its first, which may be only what that one's grid left."""
REFIT_GAIN = 2
"""A round's first path tends to remove this many times its match, once the others have moved."""
MAX_NOISE_SHARE = 0.02


class Surcharge(NamedTuple):
    """The squared error that sending a set of paths adds, such as by quantisation, and its factor for one more path."""

    error: Any = np.float32(0)
    growth: Any = np.float32(1)


class Scored(NamedTuple):
    """Paths, the squared error that they leave, and their score: that error with the surcharge and a price a path."""

    paths: Paths
    error: Array
    score: Array


class _Search(NamedTuple):
    """The paths so far with what they leave, are worth and cost to send, and the set with the lowest score."""

    paths: Paths
    residual: Array
    worth: Any
    surcharge: Surcharge
    best: Scored
    stale_rounds: Array


class _Additions(NamedTuple):
    """A round of matching pursuit so far: what its paths leave, its strongest match, and how many more it may add."""

    paths: Paths
    by_delay: Array
    error: Array
    surcharge: Array
    strongest: Array
    left: Array


@partial(jax.jit, static_argnames=("limit", "tones"))
def fit_paths(channel: Array, limit: int, tones: int = BENCHMARK_TONES) -> Paths:
    """At most `limit` paths of one complex (angle, delay) channel, at the benchmark's scale. Batch it with `vmap`."""
    grid = Grid.angle_delay(channel.shape[0], channel.shape[1], tones)
    centred, taps = centre(channel[None], grid, tones)
    return fit(Planes.of(centred[0], taps[0], grid), limit)


def fit(planes: Planes, limit: int) -> Paths:
    """At most `limit` paths. Their gains are differentiable, with the positions that were found held fixed."""
    fixed = jax.lax.stop_gradient(planes)
    paths, error, _ = search(fixed, limit, lambda _: Surcharge())
    return solve_gains(planes.values, paths, *fixed.factors(paths.position), _ridge(error, fixed)).paths


def search(planes: Planes, limit: int, surcharge: Callable[[Paths], Surcharge]) -> Scored:
    """The best set of at most `limit` paths, from rounds of adding and refining."""
    parts, axes, energy = planes.values.shape[1], len(periods(planes.grid)), jnp.sum(planes.values**2)
    empty = Paths(np.zeros((0, parts), np.float32), np.zeros((0, axes), np.float32), np.int32(0))
    stale = jnp.where(energy > 0, np.int32(0), PATIENCE)
    state = _Search(empty, planes.values, np.zeros(0, np.float32), Surcharge(), Scored(empty, energy, energy), stale)
    grow = partial(_round, planes, delay_atoms(planes), limit, surcharge)
    for capacity in _capacities(limit):
        # At the limit itself, rounds go on while they find better paths to swap in.
        unfinished = partial(_unfinished, full=capacity + (capacity == limit))
        state = jax.lax.while_loop(unfinished, grow, _widen(state, capacity))
    return state.best


def _capacities(limit: int) -> list[int]:
    """The sizes through which a search's arrays grow. Each costs compilation, and saves work on simple channels."""
    return [48, limit] if limit > 96 else [limit]


def _unfinished(state: _Search, full: int) -> Array:
    return (state.stale_rounds < PATIENCE) & (state.paths.n_paths < full)


def _widen(state: _Search, capacity: int) -> _Search:
    extra = (0, capacity - len(state.worth))

    def padded(paths: Paths) -> Paths:
        return Paths(jnp.pad(paths.gain, (extra, (0, 0))), jnp.pad(paths.position, (extra, (0, 0))), paths.n_paths)

    best = state.best._replace(paths=padded(state.best.paths))
    return state._replace(
        paths=padded(state.paths), worth=jnp.pad(state.worth, extra, constant_values=np.inf), best=best
    )


def _round(
    planes: Planes, delays: Atoms, limit: int, surcharge: Callable[[Paths], Surcharge], state: _Search
) -> _Search:
    """Add the paths that promise to pay. If there are any, refine all and score the set."""
    count = state.paths.n_paths
    added = _add_paths(planes, delays, state, jnp.minimum(4 + count // 4, 1 + (limit - count) // 4))
    grew = added.paths.n_paths > count

    def refined() -> _Search:
        worth_a_step = jnp.where(added.paths.n_paths < limit, *WORTH_A_STEP)
        solution = refine(planes, added.paths, _ridge(added.error, planes), worth_a_step)
        paths, error, extra = solution.paths, jnp.sum(solution.residual**2), surcharge(solution.paths)
        score = (error + extra.error) * jnp.exp(paths.n_paths * np.float32(_noise_share(planes)))
        best = jax.tree.map(partial(jnp.where, score < state.best.score), Scored(paths, error, score), state.best)
        # More paths mean a coarser step, so once the surcharge alone loses, no later set can win.
        ended = (extra.error > best.score) | (error < EXACT_SHARE * jnp.sum(planes.values**2))
        progress = score < jnp.where(grew, 1, SWAP_PROGRESS) * state.best.score
        stale = jnp.where(ended, PATIENCE, jnp.where(progress, 0, state.stale_rounds + 1))
        return _Search(paths, solution.residual, solution.worth, extra, best, stale)

    changed = grew | _swaps(state, added.strongest)
    return jax.lax.cond(changed, refined, lambda: state._replace(stale_rounds=jnp.int32(PATIENCE)))


def _add_paths(planes: Planes, delays: Atoms, state: _Search, most: Array) -> _Additions:
    """Matching pursuit of up to `most` paths. Before them, one more may replace the weakest path."""
    capacity, growth = len(state.worth), state.surcharge.growth

    def add(so_far: _Additions) -> _Additions:
        position, power, by_delay = best_match(so_far.by_delay, delays, planes.grid)
        paths, first = so_far.paths, so_far.strongest == 0
        price = so_far.surcharge * (growth - 1) + _noise_share(planes) * (so_far.error + so_far.surcharge)
        pays, swap = jnp.where(first, REFIT_GAIN, 1) * power > price, first & _swaps(state, power)
        slot = np.arange(capacity) == jnp.where(swap, jnp.argmin(state.worth), paths.n_paths)
        count = jnp.minimum(paths.n_paths + (pays & ~swap), capacity)
        more = pays & (power >= GROUP_SHARE * so_far.strongest) & (count < capacity)
        return _Additions(
            Paths(paths.gain, jnp.where(slot[:, None], position, paths.position), count),
            by_delay,
            so_far.error - pays * power,
            so_far.surcharge * jnp.where(swap, 1, growth),
            jnp.maximum(so_far.strongest, power),
            more * (so_far.left - ~swap),
        )

    by_delay, error = correlate_delays(state.residual, delays), jnp.sum(state.residual**2)
    start = _Additions(state.paths, by_delay, error, state.surcharge.error, jnp.zeros_like(error), most)
    return jax.lax.while_loop(lambda so_far: so_far.left > 0, add, start)


def _swaps(state: _Search, power: Array) -> Array:
    """Whether a match replaces the weakest path: if it is worth more, or as a trial once there is no room to add it."""
    return (state.worth.min() < power) | (state.paths.n_paths == len(state.worth))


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
