"""What the context model learns from: the coefficients that the encoder itself sends, each with its context."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from csifb.beams.coder import Coder, choose, each, with_frame
from csifb.beams.context import Context, contexts_of, side_features
from csifb.beams.layout import Layout
from csifb.beams.rings import lookup
from csifb.beams.search import Found, Goal
from csifb.beams.syntax import CARRIES, Symbols, carried

ZEROS_KEPT = 0.25
"""Most coefficients are zero, and teach little. This share of them is kept, at a greater weight."""


class Examples(NamedTuple):
    """One row a coefficient."""

    context: Context
    target: Any
    """Its complex value, in steps."""
    size: Any
    """The size class that was sent."""
    weight: Any


class Lesson(NamedTuple):
    examples: Examples
    directions: Any
    """(report, 2): the column and row directions in turns; NaN where none was sent."""
    modes: Any
    """Those of the reports that used memory."""


def lesson_of(coder: Coder, vectors: np.ndarray, seed: Any = 0) -> Lesson:
    """Encode (sample, time, layer, port, subband) vectors, with memory from one snapshot to the next."""
    rng, last, lessons = np.random.default_rng(seed), None, []
    for snapshot in vectors.swapaxes(0, 1):
        goal, found = choose(coder, snapshot, last)
        rows = _examples(coder, goal, found, last.cells if last else np.zeros_like(found.cells), rng)
        chosen = with_frame(Symbols(goal.header, found.cells), last)
        mode, counts = chosen.header[:, 0], np.count_nonzero(coder.tables[0, 2:], axis=1)
        directions = np.where(counts > 1, chosen.header[mode == 0, 2:] / counts, np.nan)
        lessons.append(Lesson(rows, directions, mode[mode > 0]))
        last = chosen
    return joined(lessons)


def joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _examples(coder: Coder, goal: Goal, found: Found, previous: np.ndarray, rng: np.random.Generator) -> Examples:
    symbols, size = Symbols(goal.header, found.cells), found.cells & 15
    context = each(_all_contexts, (coder.on_device[1], np.int32(coder.bits)), symbols, found.left, previous)
    weight = np.where(size > 0, 1, (rng.random(size.shape) < ZEROS_KEPT) / ZEROS_KEPT).astype(np.float32)
    return jax.tree.map(lambda leaf: leaf[weight > 0], Examples(context, goal.target, size, weight))


def _all_contexts(layout: Layout, bits: Any, *reports: Any) -> Context:
    return jax.tree.map(jnp.transpose, jax.vmap(partial(_contexts, layout, bits), -1)(*reports))


def _contexts(layout: Layout, bits: Any, symbols: Symbols, left: Any, previous: Any) -> Context:
    mode = symbols.header[0]
    carry, previous = lookup(CARRIES, mode), carried(previous, mode)
    context = contexts_of(layout, symbols.cells, left, side_features(layout, bits, carry, previous), previous)
    has_mean = ~(layout.anchor & (mode == 0))[:, None]
    context = context._replace(real=context.real * has_mean, imag=context.imag * has_mean)
    return jax.tree.map(lambda leaf: leaf.astype(np.int16) if leaf.ndim > 1 else leaf, context)
