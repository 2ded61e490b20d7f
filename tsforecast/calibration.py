"""How far to trust a network, and how wide to make its interval, from rows that it did not train on."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

COVERAGE = 0.9
TAILS = np.geomspace(1e-4, 0.25, 1024).tolist()
MIN_HELD_OUT = 50
"""Fewer held-out points can neither show that a network helps nor place a 90 % interval."""
EVIDENCE_DEVIATIONS = 2.5


def trust(change: np.ndarray, predicted: np.ndarray) -> float:
    """The share, 0 to 1, of a predicted change to apply.

    It is the least-squares slope a of the change on its prediction, shrunk to a (1 - (2.5 se / a)^2), where se
    is a's robust standard error. So a network that has not shown its worth gives way to persistence.
    """
    power = float(predicted @ predicted)
    if len(change) < MIN_HELD_OUT or power == 0:
        return 0.0
    slope = float(change @ predicted) / power
    doubt = EVIDENCE_DEVIATIONS * float(np.linalg.norm(predicted * (change - slope * predicted))) / power
    return min(1.0, slope - doubt**2 / slope) if slope > doubt else 0.0


def conformal_tail(covered: Callable[[float], np.ndarray]) -> float:
    """The most probability to leave out on each side, so that the interval covers 90 % of points like these.

    `covered(tail)` says which of n points lie inside; split conformal prediction asks for ceil(0.9 (n + 1)).
    """

    def too_narrow(tail: float) -> bool:
        inside = covered(tail)
        return inside.sum() < min(math.ceil(COVERAGE * (len(inside) + 1)), len(inside))

    return TAILS[max(0, bisect_left(TAILS, True, key=too_narrow) - 1)]
