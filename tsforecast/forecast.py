"""The shape that every forecaster's result has."""

from typing import Any, NamedTuple


class Forecast(NamedTuple):
    """In the target's unit; each field is (point,), or a scalar for one window.

    `forecast` is the point forecast. `lower`, `median` and `upper` are the 5, 50 and 95 % quantiles, NaN where
    a method gives none. `persistence` is the last reading.
    """

    forecast: Any
    lower: Any
    median: Any
    upper: Any
    persistence: Any
