"""The greedy fit: add paths where the residual is strongest, refine all, and remember the best set so far."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array
from jax.typing import ArrayLike

from csifb.atoms import BENCHMARK_TONES, render
from csifb.domains import normalise
from csifb.paths.refine import Paths, centred_planes, correlate, kernels, matmul, refine, synthesise

OVERSAMPLING = 2
ROUND_STEPS, POLISH_STEPS = 1, 3
RIDGE_SHARE, MIN_RIDGE = 0.02, 2e-6
PATIENCE = 2
"""A search ends after this many rounds that do not improve on its best set."""
EXACT_SHARE = 1e-6
"""A search also ends once the residual is this share of the energy: -60 dB."""

Surcharge = Callable[[Paths], Array]
"""The squared error that sending these paths will add, such as by quantisation."""


class Search(NamedTuple):
    """The paths so far, and the set with the lowest score."""

    paths: Paths
    best: Paths
    best_score: Array
    stale_rounds: Array

    @property
    def done(self) -> Array:
        return self.stale_rounds >= PATIENCE


def capacities(limit: int) -> list[int]:
    """The array sizes through which a search grows: 8, 12, 16, 24, 32, 48, ..., until one holds `limit`."""
    ladder = [base << octave for octave in range(limit.bit_length()) for base in (8, 12)]
    return ladder[: bisect_left(ladder, limit) + 1]


def start(planes: Array) -> Search:
    """The search before any path, whose score is the cost of sending nothing."""
    empty = Paths(jnp.zeros((0, 2)), jnp.zeros(0), jnp.zeros(0), jnp.zeros((), jnp.int32))
    energy = jnp.sum(planes**2)
    return Search(empty, empty, energy, jnp.where(energy > 0, 0, PATIENCE).astype(jnp.int32))


def resize(paths: Paths, capacity: int, xp: Any = jnp) -> Paths:
    """The same paths, with padding added or cut to reach `capacity`. `xp` is NumPy or its JAX twin."""
    gain, angle, delay = (
        paths.gain[..., :capacity, :],
        paths.angle[..., :capacity],
        paths.delay[..., :capacity],
    )
    extra = [(0, 0)] * paths.count.ndim + [(0, capacity - angle.shape[-1])]
    return Paths(xp.pad(gain, [*extra, (0, 0)]), xp.pad(angle, extra), xp.pad(delay, extra), paths.count)


def grow(
    planes: Array,
    search: Search,
    capacity: int,
    limit: ArrayLike,
    tones: int,
    surcharge: Surcharge | None = None,
) -> Search:
    """Go on until the search holds `capacity` paths, or `limit`: one a round up to 16, and then a few.

    A set's score is its error times exp(count (ln n + 3) / n), for n coefficients. That factor is a little more
    than the best path could remove from pure noise, so noise is left unfitted.
    """
    held, entries, energy = len(search.paths.angle), planes.size // 2, jnp.sum(planes**2) + 1e-30
    each_round = max(1, (1 << (capacity - 1).bit_length()) // 16)

    def one_round(_: int, carry: tuple[Search, Array]) -> tuple[Search, Array]:
        search, residual = carry
        paths, rest = jax.lax.fori_loop(
            0, each_round, lambda _, state: _add_path(*state, limit, tones), (search.paths, residual)
        )
        paths, residual, *_ = refine(
            planes, paths, ridge_for(jnp.sum(rest**2), energy), tones, ROUND_STEPS + each_round // 2
        )
        error = jnp.sum(residual**2)
        score = (error + (surcharge(paths) if surcharge else 0)) * jnp.exp(
            paths.count * (np.log(entries) + 3) / entries
        )
        better = (score < search.best_score) & ~search.done
        best, best_score = jax.tree.map(
            partial(jnp.where, better), (paths, score), (search.best, search.best_score)
        )
        stale = jnp.where(
            better, jnp.where(error < EXACT_SHARE * energy, PATIENCE, 0), search.stale_rounds + 1
        )
        return Search(paths, best, best_score, stale), residual

    search = search._replace(paths=resize(search.paths, capacity), best=resize(search.best, capacity))
    rounds = -(-(jnp.minimum(capacity, limit) - held) // each_round)
    return jax.lax.fori_loop(0, rounds, one_round, (search, residual_of(planes, search.paths, tones)))[0]


def polish(planes: Array, paths: Paths, tones: int) -> Paths:
    """A few more steps on the chosen set."""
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
    for capacity in capacities(limit):
        search = grow(planes, search, capacity, limit, tones)
    return resize(polish(planes, search.best, tones), limit)


def channel_of(paths: Paths, antennas: int, taps: int, tones: int = BENCHMARK_TONES) -> Array:
    """The complex (angle, delay) channel of one set of paths."""
    return render(jax.lax.complex(*paths.gain.T), paths.angle, paths.delay, antennas, taps, tones)


@cache
def _grid(first: int, size: int, period: int) -> tuple[np.ndarray, np.ndarray]:
    """Oversampled positions along one axis, and their kernels at unit norm."""
    positions = np.arange(first, size * OVERSAMPLING, dtype=np.float32) / OVERSAMPLING
    offsets = np.arange(size) - positions[:, None]
    kernel = scipy.special.diric(2 * np.pi * offsets / period, period)
    return positions, (kernel / np.linalg.norm(kernel, axis=1, keepdims=True)).astype(np.float32)


def _add_path(paths: Paths, residual: Array, limit: ArrayLike, tones: int) -> tuple[Paths, Array]:
    """Append the atom of an oversampled grid that best matches the residual, and subtract it."""
    antennas, taps = residual.shape[0], residual.shape[1] // 2
    angles, across = _grid(0, antennas, antennas)
    delays, along = _grid(-1, taps, tones)
    # Both products have the constant on the right, so under vmap each is one large matrix product.
    by_delay = matmul(residual.reshape(antennas, 2, taps), along.T)
    match = jnp.einsum("apd,au->pdu", by_delay, across.T, precision="highest")
    power = match[0] ** 2 + match[1] ** 2
    row = jnp.argmax(power.max(axis=1))
    angle, delay = jnp.asarray(angles)[jnp.argmax(power[row])], jnp.asarray(delays)[row]

    across, along = kernels(residual, angle[None], delay[None], tones)
    gain = correlate(matmul(across, residual), along) / jnp.sum(along**2)
    slot = (jnp.arange(len(paths.angle)) == paths.count) & (paths.count < limit)
    added = Paths(
        paths.gain,
        jnp.where(slot, angle, paths.angle),
        jnp.where(slot, delay, paths.delay),
        paths.count + slot.any(),
    )
    return added, residual - synthesise(gain, across, along)
