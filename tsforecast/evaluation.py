"""One table of forecasts for every forecaster, and its scores beside persistence."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tsforecast.distribution import Distribution
from tsforecast.forecast import Forecast
from tsforecast.horizons import Horizon
from tsforecast.losses import QUANTILES, pinball_by_point
from tsforecast.windows import Points, Pool, actual_values

CSV_COLUMNS = ["log", "row", "actual", "forecast", "lower", "upper", "persistence"]
CSV_COLUMNS += ["series", "time", "horizon", "median"]
LOG = ["log", "series"]
"""The columns that tell one log from another: the file, and the phone in it."""
SERVICES = {"Download": "download", "Netflix": "netflix", "Amazon Prime": "amazon"}
MOBILITIES = {"static": "static", "driving": "driving|vehicular"}


class Outcome(NamedTuple):
    """What a recipe gives."""

    table: pd.DataFrame
    """A `forecast_table`, one horizon after another."""
    offsets: np.ndarray
    """(point, quantile): persistence's quantiles, less the last reading."""
    facts: dict[str, Any]
    """The training "budget", "parameters" and "macs" a forecast, where they are known."""
    distribution: Distribution | None = None
    next: pd.DataFrame | None = None
    """The forecasts past each log's last row."""


def forecast_table(pool: Pool, points: Points, result: Forecast, target: str, horizon: Horizon) -> pd.DataFrame:
    """One row a point: the `CSV_COLUMNS`, and `span`, the target's range in that log. `row` and `time` are the
    target's."""
    at, stamps = pool.positions(points) + points.ahead, [log.stamps() for log in pool.logs]
    readings = pool.column(target)
    spans = np.fmax.reduceat(readings, pool.starts) - np.fmin.reduceat(readings, pool.starts)
    columns = {
        "log": np.array([log.name for log in pool.logs], object)[points.log],
        "series": np.array([log.series for log in pool.logs], object)[points.log],
        "row": np.concatenate([log.file_rows for log in pool.logs])[at],
        "time": stamps[0].append(stamps[1:])[at],
        "actual": actual_values(pool, points, target),
    }
    return pd.DataFrame(columns | result._asdict()).assign(horizon=horizon)[CSV_COLUMNS].assign(span=spans[points.log])


def as_text(names: pd.Series) -> pd.Series:
    """Names for a CSV. "./" keeps "=a.csv" the same path, and stops a spreadsheet from running it as a formula."""
    return names.astype(str).str.replace(r"^([-=+@\s])", r"./\1", regex=True)


def persistence_offsets(changes: Iterable[np.ndarray], points: Iterable[int]) -> np.ndarray:
    """(point, quantile): the quantiles of each horizon's changes, for each of its so many points."""
    quantiles = [np.quantile(each, QUANTILES) if len(each) else 0 * QUANTILES for each in changes]
    return np.repeat(quantiles, list(points), axis=0)


def persistence_rows(table: pd.DataFrame, offsets: np.ndarray) -> pd.DataFrame:
    """The same points under persistence, whose quantiles are the last reading plus (..., quantile) offsets."""
    lower, median, upper = (table["persistence"].to_numpy()[:, None] + offsets).T
    return table.assign(forecast=table["persistence"], lower=lower, median=median, upper=upper)


def nrmse_by_log(table: pd.DataFrame) -> pd.Series:
    """Each log's RMSE over the target's range in it. A constant log's range counts as 1.

    A table without `span`, such as forecasts.csv, gives the range of its own rows.
    """
    logs = [table[name] for name in LOG if name in table]
    actual = table["actual"].groupby(logs, dropna=False)
    span = table["span"] if "span" in table else actual.transform("max") - actual.transform("min")
    errors = (table["actual"].astype(float) - table["forecast"]) / span.where(span > 0, 1)
    return (errors**2).groupby(logs, dropna=False).mean() ** 0.5


def scores(table: pd.DataFrame) -> dict[str, Any]:
    """Figures pooled over a table's points, and NRMSE as its mean and deviation over logs. None where there is none.

    "coverage_on_change" counts only the points whose reading is not the last one.
    """
    means, nrmse = _by_point(table).mean(), nrmse_by_log(table)
    found = {"rmse": means["squared"] ** 0.5, "nrmse": nrmse.mean(), "nrmse_deviation": nrmse.std(ddof=0)}
    found |= means[["pinball", "coverage", "coverage_on_change"]].to_dict()
    return {name: None if np.isnan(value) else float(value) for name, value in found.items()}


def scores_by_log(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each log and horizon, with persistence's RMSE on the same points."""
    groups = _by_point(table).groupby([table[name] for name in (*LOG, "horizon")], sort=False)
    means = groups.mean()
    rmse, last = means.pop("squared") ** 0.5, means.pop("squared_change") ** 0.5
    first = {"points": groups.size(), "rmse": rmse, "persistence_rmse": last, "rmse_ratio": rmse / last.where(last > 0)}
    return pd.DataFrame(first).join(means).reset_index()


def _by_point(table: pd.DataFrame) -> pd.DataFrame:
    actual, changed = table["actual"].astype(float), table["actual"] != table["persistence"]
    covered = actual.between(table["lower"], table["upper"]).astype(float).where(table["lower"].notna())
    return pd.DataFrame(
        {
            "squared": (actual - table["forecast"]) ** 2,
            "squared_change": (actual - table["persistence"]) ** 2,
            "pinball": pinball_by_point(actual.to_numpy(), table[["lower", "median", "upper"]].to_numpy(float)),
            "coverage": covered,
            "coverage_on_change": covered.where(changed),
            "changed": changed,
        }
    )


def group_of(log_name: str) -> str:
    """The service and mobility that a log's path names, such as "Netflix, static"; empty if it names neither."""
    found = [
        next((label for label, pattern in kinds.items() if re.search(pattern, log_name, re.IGNORECASE)), None)
        for kinds in (SERVICES, MOBILITIES)
    ]
    return ", ".join(filter(None, found))


def summary(table: pd.DataFrame, persistence: pd.DataFrame) -> dict:
    """The `scores` of a forecaster and of persistence, over all logs and by service and mobility."""

    def both(chosen: pd.Series | slice) -> dict:
        ours, last = scores(table[chosen]), scores(persistence[chosen])
        ratios = {
            name: ours[name] / last[name] if ours[name] is not None and last[name] else None
            for name in ("rmse", "pinball")
        }
        return {
            "logs": len(table[chosen][LOG].drop_duplicates()),
            "points": len(table[chosen]),
            "model": ours,
            "persistence": last,
            "ratio": ratios,
        }

    groups = table["log"].map({name: group_of(name) for name in table["log"].unique()})
    return both(slice(None)) | {"groups": {name: both(groups == name) for name in sorted(set(groups) - {""})}}
