"""The greedy fit: add paths where the residual is strongest, refine all, and remember the best set so far."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array

from csifb.channels.atoms import render
from csifb.channels.grid import BENCHMARK_TONES
from csifb.domains import normalise
from csifb.paths.refine import Paths, centred_planes, kernels, matmul, refine, synthesise

ANGLE_OVERSAMPLING, DELAY_OVERSAMPLING = 4, 2
POLISH_STEPS = 1
RIDGE_SHARE, MIN_RIDGE = 0.02, 2e-6
PATIENCE = 2
"""A search ends after this many rounds that do not improve on its best set."""
EXACT_SHARE = 1e-6
"""A search also ends once the residual is this share of the energy: -60 dB."""

Surcharge = Callable[[Paths], Array]
"""The squared error that sending these paths will add, such as by quantisation."""


class Search(NamedTuple):
    """The paths so far with what they leave and their surcharge, and the set with the lowest score."""

    paths: Paths
    residual: Array
    surcharge: Array
    best: Paths
    best_score: Array
    stale_rounds: Array

    @property
    def done(self) -> Array:
        return self.stale_rounds >= PATIENCE


@cache
def capacity_for(count: int) -> int:
    """The array size that holds this many paths: 8, 12, 16, 24, 32, 48, ... Few sizes mean few compilations."""
    return min(
        base << octave for octave in range(count.bit_length() + 1) for base in (8, 12) if base << octave >= count
    )


def schedule(limit: int) -> list[int]:
    """The number of paths after each round: 1 more up to 16, 2 more up to 32, and so on.

    A search that may go far takes its first 7 in two rounds.
    """
    counts = [4, 7] if limit > 12 else [1]
    while counts[-1] < limit:
        counts.append(min(limit, counts[-1] + max(1, (1 << counts[-1].bit_length()) // 16)))
    return counts


def start(planes: Array) -> Search:
    """The search before any path, whose score is the cost of sending nothing."""
    size, energy = capacity_for(1), jnp.sum(planes**2)
    empty = Paths(jnp.zeros((size, 2)), jnp.zeros(size), jnp.zeros(size), jnp.zeros((), jnp.int32))
    return Search(empty, planes, energy, empty, energy, jnp.where(energy > 0, 0, PATIENCE).astype(jnp.int32))


def resize(paths: Paths, capacity: int, xp: Any = jnp) -> Paths:
    """The same paths, with padding added or cut to reach `capacity`. `xp` is NumPy or its JAX twin."""
    gain, angle, delay = (
        paths.gain[..., :capacity, :],
        paths.angle[..., :capacity],
        paths.delay[..., :capacity],
    )
    extra = [(0, 0)] * paths.n_paths.ndim + [(0, capacity - angle.shape[-1])]
    return Paths(xp.pad(gain, [*extra, (0, 0)]), xp.pad(angle, extra), xp.pad(delay, extra), paths.n_paths)


def widen(search: Search, capacity: int, xp: Any = jnp) -> Search:
    return search._replace(paths=resize(search.paths, capacity, xp), best=resize(search.best, capacity, xp))


def grow(planes: Array, search: Search, added: Array | int, tones: int, surcharge: Surcharge | None = None) -> Search:
    """One round: add paths, for which the search must have room, refine all, and score the set.

    A set's score is its error times exp(count (ln n + 3) / n), for n coefficients. That factor is a little more
    than the best path could remove from pure noise, so noise is left unfitted.
    """
    entries, energy = planes.size // 2, jnp.sum(planes**2) + 1e-30
    paths, rest = _add_paths(search.paths, search.residual, added, tones)
    steps = 1 if len(paths.angle) <= 32 else 2
    paths, residual, _, _ = refine(planes, paths, ridge_for(rest, energy), tones, steps)
    error, extra = jnp.sum(residual**2), surcharge(paths) if surcharge else jnp.zeros(())
    score = (error + extra) * jnp.exp(paths.n_paths * (np.log(entries) + 3) / entries)
    better = (score < search.best_score) & ~search.done
    best, best_score = jax.tree.map(partial(jnp.where, better), (paths, score), (search.best, search.best_score))

    # More paths mean a coarser step. Once the next surcharge alone would lose, no later set can win.
    hopeless = extra * jnp.maximum(1, extra / (search.surcharge + 1e-30)) ** (0.5 / added) > best_score
    stale = jnp.where(
        hopeless | (error < EXACT_SHARE * energy), PATIENCE, jnp.where(better, 0, search.stale_rounds + 1)
    )
    return Search(paths, residual, extra, best, best_score, stale)


def polish(planes: Array, paths: Paths, tones: int) -> Paths:
    """One more step on the chosen set."""
    ridge = ridge_for(jnp.sum(residual_of(planes, paths, tones) ** 2), jnp.sum(planes**2) + 1e-30)
    polished = refine(planes, paths, ridge, tones, POLISH_STEPS)
    return jax.tree.map(partial(jnp.where, jnp.isfinite(polished.cost)), polished.paths, paths)


def ridge_for(error: Array, energy: Array) -> Array:
    """A ridge in step with the error, so that its bias stays far below that error."""
    return jnp.maximum(RIDGE_SHARE * error / energy, MIN_RIDGE)


def residual_of(planes: Array, paths: Paths, tones: int) -> Array:
    return planes - synthesise(paths.gain, *kernels(planes, paths.angle, paths.delay, tones))


@partial(jax.jit, static_argnames=("limit", "tones"))
def fit_paths(channel: Array, limit: int, tones: int = BENCHMARK_TONES) -> Paths:
    """At most `limit` paths of one complex (angle, delay) channel, at the benchmark's scale. Batch it with `vmap`."""
    planes = centred_planes(normalise(channel), tones)
    search = start(planes)
    counts = np.array([0, *schedule(limit)])
    capacities = np.array([capacity_for(int(count)) for count in counts[1:]])
    for capacity in np.unique(capacities).tolist():
        additions = np.diff(counts)[capacities == capacity]
        search, _ = jax.lax.scan(
            lambda state, added: (grow(planes, state, added, tones), None), widen(search, capacity), additions
        )
    return resize(polish(planes, search.best, tones), limit)


def channel_of(paths: Paths, antennas: int, taps: int, tones: int = BENCHMARK_TONES) -> Array:
    """The complex (angle, delay) channel of one set of paths."""
    return render(jax.lax.complex(*paths.gain.T), paths.angle, paths.delay, antennas, taps, tones)


@cache
def _grid(first: int, size: int, period: int, oversampling: int) -> tuple[np.ndarray, np.ndarray]:
    """Oversampled positions along one axis, and their kernels at unit norm."""
    positions = np.arange(first, first + size * oversampling, dtype=np.float32) / oversampling
    offsets = np.arange(size) - positions[:, None]
    kernel = scipy.special.diric(2 * np.pi * offsets / period, period)
    return positions, (kernel / np.linalg.norm(kernel, axis=1, keepdims=True)).astype(np.float32)


def _add_paths(paths: Paths, residual: Array, added: Array | int, tones: int) -> tuple[Paths, Array]:
    """Matching pursuit on an oversampled grid. Returns the longer set, and the energy that it leaves."""
    antennas, taps = residual.shape[0], residual.shape[1] // 2
    angles, angle_atoms = map(jnp.asarray, _grid(0, antennas, antennas, ANGLE_OVERSAMPLING))
    delays, delay_atoms = _grid(-1, taps, tones, DELAY_OVERSAMPLING)
    delay_overlaps = jnp.asarray(delay_atoms @ delay_atoms.T)

    def add(_: int, state: tuple[Paths, Array, Array]) -> tuple[Paths, Array, Array]:
        paths, by_delay, energy = state
        # To choose the delay, a path between two bins is judged by their sum, which is 4 / pi of its gain.
        # Only that delay then gets the whole correlation over angles.
        halfway = np.pi / 4 * (by_delay + jnp.concatenate([by_delay[1:], (-1) ** (antennas - 1) * by_delay[:1]]))
        power = jnp.maximum(by_delay[:, 0] ** 2 + by_delay[:, 1] ** 2, halfway[:, 0] ** 2 + halfway[:, 1] ** 2)
        row = jnp.argmax(power.max(axis=0))
        match = matmul(by_delay[:, :, row].T, angle_atoms.T)
        column = jnp.argmax(match[0] ** 2 + match[1] ** 2)
        gain, slot = match[:, column], jnp.arange(len(paths.angle)) == paths.n_paths
        angle = jnp.where(slot, angles[column], paths.angle)
        delay = jnp.where(slot, jnp.asarray(delays)[row], paths.delay)
        by_delay -= angle_atoms[column][:, None, None] * (gain[:, None] * delay_overlaps[row])
        return Paths(paths.gain, angle, delay, paths.n_paths + 1), by_delay, energy - jnp.sum(gain**2)

    by_delay = matmul(residual.reshape(antennas, 2, taps), delay_atoms.T)
    paths, _, energy = jax.lax.fori_loop(0, added, add, (paths, by_delay, jnp.sum(residual**2)))
    return paths, energy
