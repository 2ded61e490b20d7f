"""Fitting the entropy model of `csifb.bits.codewords` to a method's codewords."""

from functools import partial

import numpy as np

from chanlab_common.batches import map_chunks
from csifb.bits.arithmetic import frequencies
from csifb.bits.codewords import CHUNK, LENGTHS, ROUND_UP_FROM, STEPS, EntropyModel, bit_lengths, quantise, rounded

CONTEXTS, NEIGHBOURS, FITTED_STEPS, FIT_SAMPLES = 96, 12, 16, 4096


def fit_entropy_model(codewords: np.ndarray, bits: int) -> EntropyModel:
    """A model for reports of about `bits` bits, from a method's (sample, M) codewords of training channels.

    Each number's log magnitude is regressed on the step and on the lengths of the earlier numbers most like it. The
    regression and the steps that fill the budget are found in turns.
    """
    codewords = np.asarray(codewords[:: -(-len(codewords) // FIT_SAMPLES)], np.float32)
    centre = np.median(codewords, axis=0)
    values, jitter = np.abs(codewords - centre), np.random.default_rng(0).integers(-6, 7, len(codewords))
    blank = np.zeros(0, np.int32)
    model = EntropyModel(
        blank, blank, blank, blank, blank, np.arange(STEPS, dtype=np.int32), centre, values.max() / 16 + 1e-30
    )
    # The first guess prices a number at three times its length.
    rates = [bit_lengths(rounded(values[:256] / model.step_size(step))).sum(axis=1).mean() for step in model.steps]
    steps = np.full(len(values), min(np.searchsorted(rates, bits / 3), STEPS - 1))
    for _ in range(3):
        model = _regress(model, values, np.clip(steps + jitter, 0, STEPS - 1))
        steps = map_chunks(partial(quantise, 1, model, bits), codewords, size=CHUNK).step
    low, high = np.quantile(steps, [0.01, 0.97])
    # The coarsest is for a codeword unlike any in training.
    chosen = np.r_[max(0, low - 24), np.linspace(low, high, FITTED_STEPS - 1)]
    return model._replace(steps=chosen.round().astype(np.int32))


def _regress(model: EntropyModel, values: np.ndarray, steps: np.ndarray) -> EntropyModel:
    multiples, size = values / model.step_size(steps)[:, None], values.shape[1]
    lengths = np.pad(np.minimum(bit_lengths(rounded(multiples)), LENGTHS - 1), ((0, 0), (0, 1)))
    target = 6 * (np.log2(multiples + 0.1) + 3.5)
    # Likeness is judged apart from the step, which all numbers share.
    spread = np.log2(values + 0.1 * np.median(model.step_size(steps)))
    spread = (spread - spread.mean(axis=0)) / (spread.std(axis=0) + 1e-6)
    neighbours, solved = np.full((size, NEIGHBOURS), -1, np.int32), np.zeros((size, NEIGHBOURS + 1))
    bias = np.zeros(size)
    for number in range(size):
        first = max(0, number - 512)
        alike = first + np.argsort(-np.abs(spread[:, number] @ spread[:, first:number]))[:NEIGHBOURS]
        neighbours[number, : len(alike)] = alike
        inputs = np.column_stack([steps, lengths[:, neighbours[number]]]).astype(float)
        centred = inputs - inputs.mean(axis=0)
        solved[number] = np.linalg.solve(
            centred.T @ centred + 4 * np.eye(NEIGHBOURS + 1), centred.T @ target[:, number]
        )
        solved[number, 0] = max(solved[number, 0], 0.02)  # so that the coarsest step makes zeros cheap
        bias[number] = target[:, number].mean() - inputs.mean(axis=0) @ (np.round(256 * solved[number]) / 256)
    whole = np.round(256 * np.column_stack([bias, solved])).astype(np.int32)
    model = model._replace(neighbours=neighbours, bias=whole[:, 0], slope=whole[:, 1], weights=whole[:, 2:])
    model = model._replace(table=np.zeros((CONTEXTS, LENGTHS)))
    counts = _usual_lengths()
    for start in range(0, len(steps), 256):
        part = slice(start, start + 256)
        np.add.at(counts, (model.contexts(steps[part], lengths[part]), lengths[part, :-1]), 1)
    return model._replace(table=frequencies(np.ceil(1000 * counts).astype(np.int64)).astype(np.int32))


def _usual_lengths() -> np.ndarray:
    """Ten counts a context, as a Laplace distribution would give them, for the contexts that a fit seldom sees."""
    scale = 1.5 * np.maximum(2 ** ((np.arange(CONTEXTS)[:, None] + 0.5) / 6 - 3.5) - 0.1, 0.02)
    edges = np.r_[0, 2.0 ** np.arange(LENGTHS) - 1 + ROUND_UP_FROM]
    return -10 * np.diff(np.exp(-edges / scale), axis=1)
