"""Replaying logs: what choosing the CQI index by the forecast earns, beside rules that need no forecast."""

from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from chanlab_common.errors import require
from chanlab_common.figures import new_figure
from tsforecast import decision
from tsforecast.decision import EFFICIENCIES, Trials
from tsforecast.distribution import Distribution

FORECAST, FIXED, OUTER_LOOP = "forecast", "fixed back-off", "outer loop"
RATES = (0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.13, 0.2)
"""The targets that trace each loop's curve, with the one that was asked for."""
LOOP_STARTS, LOOP_STEPS, LOOP_LEAST = (0, 1, 1.5, 2, 3, 4), (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2), (-2, 0.49)
"""The outer loop is run with each of these, and is credited with the best in hindsight."""


class Replay(NamedTuple):
    choices: pd.DataFrame
    """The forecasts' log, series, row, time and actual CQI, with the `index` chosen and the bit/s/Hz `earned`."""
    curves: pd.DataFrame
    """Each `rule`'s best trade-offs: the share of `failures`, and the mean `efficiency` in bit/s/Hz."""
    scores: dict[str, Any]


def replay(
    table: pd.DataFrame, distribution: Distribution, failure_rate: float = 0.05, cqi_table: str = "64qam"
) -> Replay:
    """Choose an index for each row of a table of CQI forecasts of one horizon, from `predict_distribution`."""
    require(0 < failure_rate < 1, f"`failure_rate` is a share between 0 and 1, such as 0.05, not {failure_rate}")
    require(cqi_table in EFFICIENCIES, f"`cqi_table` must be {' or '.join(EFFICIENCIES)}, not {cqi_table!r}")
    require(len(table), "there is no forecast to replay")
    horizon, *others = map(str, table["horizon"].unique())
    require(horizon.isdecimal() and not others, "a replay needs one `horizon`, in rows")
    require(table["actual"].between(0, 15).all(), "a replay needs forecasts of CQI")
    efficiency, delay = EFFICIENCIES[cqi_table], int(horizon)
    at_least = np.asarray(jax.jit(decision.chances)(distribution))
    logs = table.groupby(["log", "series"], dropna=False, observed=True).ngroup().to_numpy()
    last, actual = table[["persistence", "actual"]].to_numpy(np.float32).T
    trials = jax.device_put(Trials(at_least, last, actual, np.diff(logs, prepend=-1) != 0))
    rates = np.array([failure_rate, *RATES], np.float32)

    def earns(indices: Any) -> np.ndarray:
        """(..., 2): the share of failures and the mean efficiency of (..., point) choices."""
        failed = actual < np.asarray(indices)
        return np.stack([failed.mean(-1), np.mean(efficiency[np.asarray(indices)] * ~failed, -1, np.float64)], -1)

    steered = np.asarray(jax.vmap(lambda rate: decision.steered_indices(trials, rate, delay, efficiency))(rates))
    loops = (
        earns(jax.vmap(lambda rate, loop=loop: decision.outer_loop_indices(trials, rate, *loop, delay))(rates))
        for loop in np.array([*product(LOOP_STARTS, LOOP_STEPS, LOOP_LEAST)], np.float32)
    )
    fixed = np.asarray(jax.jit(decision.backed_off)(last, np.arange(0, 16, 0.5, dtype=np.float32)[:, None]))
    points = {
        FORECAST: earns(steered),
        FIXED: earns(fixed),
        OUTER_LOOP: np.concatenate(list(loops)),
    }
    fronts = {rule: best_front(found) for rule, found in points.items()}
    single = {
        "steered": steered[0],
        "best_expected_rate": jax.jit(decision.best_index)(at_least, 0.0, efficiency),
        "last_cqi": fixed[0],
        "true_cqi": np.floor(actual).astype(int),
    }
    scores = {
        "points": len(table),
        "failure_rate": failure_rate,
        "cqi_table": cqi_table,
        "at_failure_rate": {rule: float(np.interp(failure_rate, *front.T)) for rule, front in fronts.items()},
        **{
            name: dict(zip(("failures", "efficiency"), earns(one).tolist(), strict=True))
            for name, one in single.items()
        },
    }
    choices = table[["log", "series", "row", "time", "actual"]].assign(
        index=steered[0], earned=efficiency[steered[0]] * (actual >= steered[0])
    )
    curves = [
        pd.DataFrame(front, columns=["failures", "efficiency"]).assign(rule=rule) for rule, front in fronts.items()
    ]
    return Replay(choices, pd.concat(curves, ignore_index=True), scores)


def replay_plot(result: Replay) -> Figure:
    """Spectral efficiency against failures."""
    scores = result.scores
    figure = new_figure(f"Choosing the CQI index, replayed on {scores['points']:,} rows", 7.5, 5)
    axis = figure.subplots()
    for rule, curve in result.curves.groupby("rule", sort=False):
        axis.plot(curve["failures"], curve["efficiency"], ".-", label=rule)
    asked = scores["steered"]
    axis.plot(asked["failures"], asked["efficiency"], "*", color="C0", markersize=13, label="forecast, as asked")
    axis.axhline(scores["true_cqi"]["efficiency"], color="black", linestyle=":", label="the true CQI")
    axis.axvline(scores["failure_rate"], color="grey", linewidth=0.8)
    axis.set(xlabel="failures", ylabel="spectral efficiency (bit/s/Hz)", xlim=(0, None))
    axis.set_ylim(0.6 * min(scores["at_failure_rate"].values()), None)
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(loc="lower right")
    return figure


def best_front(points: np.ndarray) -> np.ndarray:
    """The best (failures, efficiency) that sharing time between these points, or sending nothing, can reach."""
    front = [np.zeros(2)]
    for point in points[np.lexsort((points[:, 1], points[:, 0]))]:
        if point[1] <= front[-1][1]:
            continue
        while front and (front[-1][0] == point[0] or (len(front) > 1 and _is_under(front[-1], front[-2], point))):
            front.pop()
        front.append(point)
    return np.array(front)


def _is_under(point: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    return bool(point[1] <= np.interp(point[0], *np.transpose([left, right])))
