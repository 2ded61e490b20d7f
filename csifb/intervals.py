"""Confidence intervals of means over channels."""

import numpy as np

BLOCKS = 30


def half_width(values: np.ndarray) -> float:
    """Half the width of a 95 % confidence interval for the mean of a sequence; NaN for fewer than two values.

    It is Student's interval of the means of 30 runs of values, so it holds where neighbours are alike, as on a route.
    """
    from scipy.special import stdtrit

    if len(values) < 2 or not np.isfinite(values).all():
        return np.nan
    means = [block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))]
    return float(stdtrit(len(means) - 1, 0.975) * np.std(means, ddof=1) / np.sqrt(len(means)))
