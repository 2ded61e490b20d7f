"""One round of learning: fit the context model and the header's shares to what the encoder sent."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from chanlab_common.compilation import quick_jit
from chanlab_common.optimizers import adam, with_traced
from chanlab_common.training import fit
from csifb.beams.context import FEATURES, SIDE_FEATURES, TERMS, Context
from csifb.beams.examples import Examples, Lesson
from csifb.beams.layout import LINKS
from csifb.beams.network import ContextNetwork, apply_network, float_weights, whole_weights
from csifb.beams.prior import DIRECTIONS, Prior
from csifb.beams.relaxed import size_bits
from csifb.beams.rings import SIZES
from csifb.beams.syntax import CARRIES

BATCH = 1024
ALONE_ODDS = 2
"""The odds given to a report that could use memory and does not, which therefore pays 0.6 bits for saying so."""


def untrained(seed: int = 0, width: int = 48) -> Prior:
    """A prior that expects every coefficient to be small, whatever its context."""
    blank = Context(*(np.zeros(size, np.int32) for size in (FEATURES, SIDE_FEATURES, *[len(LINKS)] * 4, ())))
    context = jax.device_get(quick_jit(ContextNetwork(width).init)(jax.random.key(seed), blank)["params"])
    context["last"]["bias"] = np.pad([0, *-1 - np.log2(np.arange(1, SIZES)) / 2], (0, TERMS))
    modes = np.array([ALONE_ODDS * (len(CARRIES) - 1), *[1] * (len(CARRIES) - 1)], np.int32)
    return Prior(whole_weights(context), np.ones((2, DIRECTIONS), np.int32), modes)


def coding_loss(variables: Any, batch: Examples, key: Array, step: Array) -> Array:
    """The bits of the size classes, plus about those that the distance from the mean costs."""
    logits, mean = apply_network(variables["params"], batch.context)
    change = batch.target - mean
    distance = 2 * jnp.log2(1 + 2 * (change.real**2 + change.imag**2))
    return jnp.mean(batch.weight * (size_bits(logits, batch.size) + distance))


def learn(prior: Prior, lesson: Lesson, steps: int, learning_rate: float, seed: int = 0) -> Prior:
    """The prior after this many updates, with the rate falling to zero."""

    def batch_at(step: int) -> Examples:
        rows = np.random.default_rng([seed, step]).integers(len(lesson.examples.size), size=BATCH)
        return jax.tree.map(lambda leaf: leaf.take(rows, axis=0), lesson.examples)

    optimizer = with_traced(_optimizer, np.float32(learning_rate), np.float32(steps))
    variables, key = {"params": float_weights(prior.context)}, jax.random.key(seed)
    run = fit(coding_loss, optimizer, variables, batch_at, key, steps, every=steps, devices=jax.local_devices()[:1])
    return _with_shares(prior._replace(context=whole_weights(run.last["params"])), lesson)


def _optimizer(rate: Array, steps: Array) -> optax.GradientTransformation:
    return adam(lambda step: rate * jnp.minimum((step + 1) / 50, 1 - step / steps), clip_norm=1.0, b2=0.99)


def _with_shares(prior: Prior, lesson: Lesson) -> Prior:
    """A tenth of each field's shares is spread evenly, so that no direction is costly on another site."""
    bins = [np.rint(turns[np.isfinite(turns)] * DIRECTIONS).astype(int) % DIRECTIONS for turns in lesson.directions.T]
    counts = np.array([np.bincount(seen, minlength=DIRECTIONS) for seen in bins])
    prior = prior._replace(directions=_shares(2 * counts + np.roll(counts, 1, 1) + np.roll(counts, -1, 1)))
    if len(lesson.modes):
        shares = _shares(np.bincount(lesson.modes, minlength=len(CARRIES))[1:])
        prior = prior._replace(modes=np.array([ALONE_ODDS * shares.sum(), *shares], np.int32))
    return prior


def _shares(counts: np.ndarray) -> np.ndarray:
    relative = (counts + 1) / (counts + 1).mean(axis=-1, keepdims=True)
    return np.rint(4 + 36 * relative).astype(np.int32)
