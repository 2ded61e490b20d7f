"""The encoder's free choices before it quantises: each subband's phase and size, and the step.

SGCS ignores a complex factor on each subband, and the decoder normalises, so none of these is sent.
"""

from typing import Any, NamedTuple

import numpy as np

from csifb.beams.frame import to_delays, to_subbands
from csifb.beams.rings import LIMIT, STEP
from csifb.tracing import array_module

TINY = np.float32(1e-12)
ROUNDING = 0.2
"""The squared error, in steps, of a coefficient that is kept."""


class Tuning(NamedTuple):
    """A coefficient of energy e, in squared steps, takes about `cost` * log2(1 + (e / `knee`)^2) bits."""

    cost: float = 1.2
    knee: float = 0.55
    threshold: float = 0.5
    """The energy at which a coefficient is as likely kept as dropped."""
    freedom: float = 0.2
    """From 0, which holds every subband at one size, to 1."""
    rounds: int = 7


class Aligned(NamedTuple):
    coefficients: Any
    """(..., layer, beam, delay), in steps."""
    need: Any
    """The bits that each is expected to take."""
    carry: Any
    """(...): the factor on the previous coefficients that comes nearest to them."""
    error: Any
    """(...): about the share of their energy that quantising will lose."""


def align(beams: Any, coded: Any, bits: Any, tuning: Tuning, previous: Any = None) -> Aligned:
    """Sparse coefficients that take about (...) `bits`, for (..., layer, beam, subband) unit vectors.

    It alternates between shrinking the small coefficients, and turning each subband toward what is left. `coded` is a
    (layer, beam, delay) mask. Given `previous` coefficients, it is the change from those that is made sparse.
    """
    xp, axes = array_module(beams, previous), (-3, -2, -1)
    conjugate, subbands, memory = beams.conj(), beams.shape[-1], previous is not None
    strongest = _energy(beams).sum(axis=-1, keepdims=True)
    guide = (strongest == strongest.max(axis=-2, keepdims=True)).astype(np.float32)
    if memory:
        mass = _energy(previous).sum(axes, keepdims=True)
        guide, towards = xp.where(mass > 0, to_subbands(previous), guide), previous.conj() / (mass + TINY)
    bits = xp.asarray(bits)[..., None, None, None]
    power = bits / np.float32(4 * beams.shape[-3] * subbands)  # the squared gain
    for _ in range(tuning.rounds):
        inner = (conjugate * guide).sum(axis=-2, keepdims=True) + TINY
        size = xp.abs(inner)
        relative = (size * subbands / size.sum(axis=-1, keepdims=True)) ** tuning.freedom
        coefficients = to_delays(beams * (inner * (relative / size)))
        change = coefficients
        if memory:
            carry = (coefficients * towards).real.sum(axes, keepdims=True)
            change = coefficients - carry * previous
        energy = _energy(change) * coded
        odds = (energy * (power / tuning.knee)) ** 2
        need = tuning.cost * xp.log2(1 + odds)
        slope = 2 * tuning.cost * (odds / (1 + odds)).sum(axes, keepdims=True) + 0.1
        power = power * xp.exp2(xp.minimum(xp.maximum((bits - need.sum(axes, keepdims=True)) / slope, -3), 3))
        power = xp.minimum(power, (0.6 * LIMIT / STEP) ** 2 / subbands)  # no coefficient outgrows the rings
        odds = (energy * (power / tuning.threshold)) ** 2
        guide = to_subbands(coefficients - change / (1 + odds))
    gain = xp.sqrt(power)
    coefficients, kept = coefficients * gain, odds / (1 + odds)
    lost = (_energy(change) * power * (1 - kept) + ROUNDING * kept).sum(axes)
    error = lost / (_energy(coefficients).sum(axes) + TINY)
    return Aligned(coefficients, need, (carry * gain if memory else 0 * gain)[..., 0, 0, 0], error)


def _energy(values: Any) -> Any:
    return values.real**2 + values.imag**2
