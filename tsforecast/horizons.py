"""How far ahead to forecast: a number of rows, or a time such as "2s"."""

import re
from collections.abc import Iterable

from chanlab_common.errors import require

Horizon = int | str
MAX_ROWS, MAX_HORIZONS = 1000, 16
EARLY = 1e-3
"""A row this share of a horizon early counts as on time, since times are rounded."""


def as_horizons(given: Horizon | Iterable[Horizon]) -> tuple[Horizon, ...]:
    """Checked, and in one spelling: 5 and "5" give 5, and "500ms" gives "0.5s"."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    horizons = tuple(dict.fromkeys(_spelled(str(each)) for each in several))
    require(1 <= len(horizons) <= MAX_HORIZONS, f"`horizon` takes from 1 to {MAX_HORIZONS} values")
    return horizons


def rows_of(horizon: Horizon) -> int:
    """0 for a time."""
    return 0 if isinstance(horizon, str) else horizon


def seconds_of(horizon: Horizon) -> float:
    """0 for a number of rows."""
    return float(horizon[:-1]) if isinstance(horizon, str) else 0.0


def in_words(horizon: Horizon) -> str:
    return f"{horizon[:-1]} s" if isinstance(horizon, str) else f"{horizon} row{'s' * (horizon > 1)}"


def _spelled(text: str) -> Horizon:
    if time := re.fullmatch(r"(\d{0,9}\.?\d{1,9}) ?(m?)s", text):
        seconds = float(time[1]) / (1000 if time[2] else 1)
        require(seconds > 0, f"`horizon` must be more than {text}")
        return f"{seconds:g}s"
    rows = int(text) if re.fullmatch(r"\d{1,9}", text) else 0
    require(1 <= rows <= MAX_ROWS, f"`horizon` must be from 1 to {MAX_ROWS} rows, or a time such as 2s, not {text}")
    return rows
