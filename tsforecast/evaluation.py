"""One table of forecasts for every forecaster, and its scores beside persistence."""

import re
from typing import Any

import numpy as np
import pandas as pd

from tsforecast.forecast import Forecast
from tsforecast.losses import pinball
from tsforecast.windows import Points, Pool, actual_values

CSV_COLUMNS = ["log", "row", "actual", "forecast", "lower", "upper", "persistence"]
SERVICES = {"Download": "download", "Netflix": "netflix", "Amazon Prime": "amazon"}
MOBILITIES = {"static": "static", "driving": "driving|vehicular"}


def forecast_table(pool: Pool, points: Points, result: Forecast, target: str, horizon: int) -> pd.DataFrame:
    """One row a point: the `CSV_COLUMNS`, the median, and `span`, the target's range in that log."""
    at = pool.positions(points) + horizon
    spans = np.array([np.nanmax(log.column(target)) - np.nanmin(log.column(target)) for log in pool.logs])
    return pd.DataFrame(
        {
            "log": np.array([log.name for log in pool.logs], object)[points.log],
            "row": np.concatenate([log.file_rows for log in pool.logs])[at],
            "actual": actual_values(pool, points, target, horizon),
            **result._asdict(),
            "span": spans[points.log],
        }
    )


def persistence_rows(table: pd.DataFrame, offsets: np.ndarray) -> pd.DataFrame:
    """The same points under persistence, whose quantiles are the last reading plus (..., quantile) offsets."""
    lower, median, upper = (table["persistence"].to_numpy()[:, None] + offsets).T
    return table.assign(forecast=table["persistence"], lower=lower, median=median, upper=upper)


def nrmse_by_log(table: pd.DataFrame) -> pd.Series:
    """Each log's RMSE over the target's range in it. A constant log's range counts as 1."""
    span = table["span"].where(table["span"] > 0, 1)
    return (((table["actual"] - table["forecast"]) / span).astype(float) ** 2).groupby(table["log"]).mean() ** 0.5


def scores(table: pd.DataFrame) -> dict[str, Any]:
    """RMSE, pinball loss and coverage pooled over points; NRMSE as its mean and deviation over logs."""
    actual, nrmse = table["actual"].astype(float), nrmse_by_log(table)
    quantiles = table[["lower", "median", "upper"]].to_numpy()
    has_interval = bool(np.isfinite(quantiles).all())
    return {
        "rmse": float(np.sqrt(np.mean((actual - table["forecast"]) ** 2))),
        "nrmse": float(nrmse.mean()),
        "nrmse_deviation": float(nrmse.std(ddof=0)),
        "pinball": float(pinball(actual.to_numpy(), quantiles)) if has_interval else None,
        "coverage": float(actual.between(table["lower"], table["upper"]).mean()) if has_interval else None,
    }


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
            "logs": table[chosen]["log"].nunique(),
            "points": len(table[chosen]),
            "model": ours,
            "persistence": last,
            "ratio": ratios,
        }

    groups = table["log"].map({name: group_of(name) for name in table["log"].unique()})
    return both(slice(None)) | {"groups": {name: both(groups == name) for name in sorted(set(groups) - {""})}}
