"""What `forecast-cqi` puts in its metrics, and prints."""

from typing import Any

import numpy as np

from chanlab_commands.cli import with_flags
from chanlab_commands.forecast.options import Options
from chanlab_commands.terminal import say, show_table
from tsforecast.evaluation import Outcome, persistence_rows, summary
from tsforecast.forecast import Forecast
from tsforecast.horizons import as_horizons, in_words
from tsforecast.logs.schema import Field
from tsforecast.logs.summary import SHOWN_LINES, summary_lines
from tsforecast.options import IMAGE_RECIPES, Task
from tsforecast.windows import WINDOW, Pool

FIGURES = {"rmse": ".3f", "nrmse": ".4f", "pinball": ".3f", "coverage": ".1%", "coverage_on_change": ".1%"}


def headline(task: Task, field: Field, source: str, model: str | None) -> str:
    image = f", image {task.transform}" * (task.recipe in IMAGE_RECIPES)
    method = f"model {model}" if model else f"{task.recipe} recipe{image}"
    return f"{field.label}, {' and '.join(map(in_words, task.horizons))} ahead, {method}: {source}"


def results(outcome: Outcome, task: Task, pool: Pool) -> dict[str, Any]:
    """Under "horizons", each one's "test" scores and "next" forecasts by log; the first one's are also at the top."""
    table, last, found = outcome.table, persistence_rows(outcome.table, outcome.offsets), {}
    for horizon in task.horizons:
        own = table["horizon"] == horizon
        found[str(horizon)] = entry = {"test": summary(table[own], last[own])} if own.any() else {}
        if outcome.next is not None:
            ahead = outcome.next.loc[outcome.next["horizon"] == horizon, list(Forecast._fields)].to_dict("records")
            pairs = zip(pool.logs, ahead, strict=True)
            entry["next"] = {log.label: one if np.isfinite(one["forecast"]) else None for log, one in pairs}
    return found[str(task.horizons[0])] | {"horizons": found}


def show_reading(metrics: dict[str, Any], options: Options) -> None:
    first, *rest = summary_lines(metrics["read"])
    say(f"Data: {metrics['data']}: {first}")
    advice = "For real figures, pass --data ucc5g (downloads the paper's traces, 2 MB) or --data YOUR_LOGS."
    say(advice if options.data is None else with_flags("\n".join(rest), options))


def show_results(metrics: dict[str, Any], title: str, field: Field, pool: Pool) -> None:
    say(f"\n{title}")
    if metrics.get("trained") is False:
        say("These are the pretrained model's forecasts: the logs are too short to train on, or training did not help.")
    for horizon, entry in metrics["horizons"].items():
        ahead = in_words(as_horizons(horizon)[0])
        if test := entry.get("test"):
            say(f"{ahead} ahead: {test['points']:,} points")
            _show_scores(test, groups=test is metrics.get("test"))
        else:
            say(f"{ahead} ahead: nothing to score, as no reading follows {WINDOW} rows without a long gap")
        for log in pool.logs[:SHOWN_LINES] if "next" in entry else ():
            told = _next_value(entry["next"][log.label], log.ends_elsewhere)
            say(f"Next {field.label}, {ahead} after the last row of {log.label}: {told}")
    if "next" in metrics and len(pool.logs) > SHOWN_LINES:
        say(f"The next values of the other {len(pool.logs) - SHOWN_LINES:,} logs are in metrics.json.")


def _next_value(ahead: dict[str, float] | None, ends_elsewhere: bool) -> str:
    if ahead:
        style = ".2f" if max(abs(ahead["lower"]), abs(ahead["upper"])) >= 0.1 else ".3g"
        return "{forecast:{0}} (90 % interval {lower:{0}} to {upper:{0}})".format(style, **ahead)
    if ends_elsewhere:
        return "none, as the log ends on another network"
    return f"none, as the last {WINDOW} rows span a gap or have no reading"


def _show_scores(test: dict[str, Any], groups: bool) -> None:
    labels = {"model": "forecast", "persistence": "persistence", "ratio": "ratio"}
    show_table(
        ["", "RMSE", "NRMSE", "Pinball loss", "90 % coverage", "where it changes"],
        [
            [label]
            + [_cell(test[row].get(name), ".3f" if row == "ratio" else style) for name, style in FIGURES.items()]
            for row, label in labels.items()
            if any(value is not None for value in test[row].values())
        ],
    )
    if groups and test["groups"]:
        pairs = [(row, figure) for row in ("model", "persistence") for figure in ("nrmse", "nrmse_deviation")]
        show_table(
            ["Service, mobility", "Logs", "NRMSE mean", "deviation", "Persistence mean", "deviation"],
            [
                [name, str(group["logs"]), *(f"{group[row][figure]:.4f}" for row, figure in pairs)]
                for name, group in test["groups"].items()
            ],
        )


def _cell(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)
