"""How far to trust a network, and how wide to make its interval, from rows that it did not train on."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

COVERAGE = 0.9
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


def conformal_margin(covered: Callable[[float], np.ndarray], low: float, high: float) -> float:
    """The least margin from `low` to `high` at which an interval covers 90 % of points like these.

    `covered(margin)` says which of n points lie inside; split conformal prediction asks for ceil(0.9 (n + 1)).
    """
    margins = np.linspace(low, high, 2**16)

    def enough(margin: float) -> bool:
        inside = covered(margin)
        return bool(inside.sum() >= min(math.ceil(COVERAGE * (len(inside) + 1)), len(inside)))

    return float(margins[bisect_left(margins, True, hi=len(margins) - 1, key=enough)])
