"""What the networks learn from: the coefficients that the encoder itself sends, each with its context."""

from typing import Any, NamedTuple

import jax
import numpy as np

from csifb.beams.coder import Coder, beams_of, better, candidates, each
from csifb.beams.context import Context, complex_of, contexts_of, hindsight, side_features
from csifb.beams.frame import to_delays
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
    coding: Examples
    """For the context model."""
    refining: Examples
    """For the refiner: the context in hindsight, and the value that would raise SGCS most."""
    directions: Any
    """(report, 2): the column and row directions in turns; NaN where none was sent."""
    modes: Any
    """Those of the reports that used memory."""


def lesson_of(coder: Coder, vectors: np.ndarray, seed: Any = 0) -> Lesson:
    """Encode (sample, time, layer, port, subband) vectors, with memory from one snapshot to the next."""
    rng, last, lessons = np.random.default_rng(seed), None, []
    for snapshot in vectors.swapaxes(0, 1):
        tried = candidates(coder, snapshot, last)
        previous = last.cells if last else np.zeros_like(tried[0][1].cells)
        rows = _examples(coder, *tried[-1], previous, rng)
        chosen = better(coder, tried, last)[0]
        mode, counts = chosen.header[:, 0], np.count_nonzero(coder.tables[0, 2:], axis=1)
        directions = np.where(counts > 1, chosen.header[mode == 0, 2:] / counts, np.nan)
        lessons.append(Lesson(*rows, directions, mode[mode > 0]))
        last = chosen
    return joined(lessons)


def joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _examples(coder: Coder, goal: Goal, found: Found, previous: np.ndarray, rng: np.random.Generator) -> list[Examples]:
    symbols, size = Symbols(goal.header, found.cells), found.cells & 15
    coding, refining = each(_contexts, (coder.layout, np.int32(coder.bits)), symbols, found.left, previous)
    weight = np.where(size > 0, 1, (rng.random(size.shape) < ZEROS_KEPT) / ZEROS_KEPT).astype(np.float32)
    pairs = (coding, goal.target), (refining, _ideal(coder, goal, complex_of(found.cells)))
    return [jax.tree.map(lambda leaf: leaf[weight > 0], Examples(*pair, size, weight)) for pair in pairs]


def _contexts(layout: Layout, bits: Any, symbols: Symbols, left: Any, previous: Any) -> tuple[Context, Context]:
    mode = symbols.header[0]
    carry, previous = lookup(CARRIES, mode), carried(previous, mode)
    coding = contexts_of(layout, symbols.cells, left, side_features(layout, bits, carry, previous), previous)
    has_mean = ~(layout.anchor & (mode == 0))[:, None]
    coding = coding._replace(real=coding.real * has_mean, imag=coding.imag * has_mean)
    both = coding, hindsight(layout, symbols.cells, bits, carry)
    return jax.tree.map(lambda leaf: leaf.astype(np.int16) if leaf.ndim > 1 else leaf, both)


def _ideal(coder: Coder, goal: Goal, values: np.ndarray) -> np.ndarray:
    """The decoded values after one Newton step on the report's SGCS."""
    decoded = beams_of(coder, values)
    inner = (goal.beams.conj() * decoded).sum(axis=-2, keepdims=True)
    power = (np.abs(decoded) ** 2).sum(axis=-2, keepdims=True) + 1e-3
    similarity, typical = np.abs(inner) ** 2 / power, power.mean(axis=-1, keepdims=True)
    gradient = (inner * goal.beams - similarity * decoded) * np.minimum(typical / power, 3)
    change = to_delays(gradient / np.maximum(similarity.mean(axis=-1, keepdims=True), 0.4))
    return values + change.reshape(len(values), -1)[:, coder.layout.positions]
