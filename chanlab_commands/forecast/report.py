"""What `forecast-cqi` prints."""

from typing import Any

import numpy as np

from chanlab_commands.terminal import say, show_table
from tsforecast.columns import COLUMNS
from tsforecast.logs.sources import Logs
from tsforecast.options import IMAGE_RECIPES, Task


def headline(task: Task, source: str) -> str:
    ahead = f"{task.horizon} row{'s' * (task.horizon > 1)} ahead"
    image = f", image {task.transform}" * (task.recipe in IMAGE_RECIPES)
    return f"{task.target.upper()}, {ahead}, {task.recipe} recipe{image}: {source}"


def what_was_read(logs: Logs) -> dict[str, Any]:
    """Rows kept and dropped, the columns used, and how many of their values count as missing."""
    columns: dict[str, dict[str, Any]] = {}
    for log in logs.usable:
        for field, name in log.sources.items():
            entry = columns.setdefault(field, {"names": [], "missing": 0})
            entry["names"] = sorted({*entry["names"], name})
            entry["missing"] += int(np.isnan(log.column(field)).sum()) if field in COLUMNS else 0
    return {
        "logs": len(logs.usable),
        "rows": sum(len(log.values) for log in logs.usable),
        "network": logs.network,
        "rows_of_other_networks": sum(log.dropped for log in logs.usable),
        "columns": columns,
        "skipped": logs.skipped,
    }


def show_reading(metrics: dict[str, Any], simulated: bool) -> None:
    read = metrics["read"]
    others = read["rows_of_other_networks"]
    dropped = f"; {others:,} rows that are not {read['network']} dropped" if others else ""
    say(f"Data: {metrics['data']}: {read['logs']} log{'s' * (read['logs'] > 1)}, {read['rows']:,} rows kept{dropped}")
    if simulated:
        say("For real figures, pass --data ucc5g (downloads the paper's traces, 2 MB) or --data YOUR_LOGS.")
        return
    used = (
        f"{field} = {' or '.join(entry['names'])}" + f" ({entry['missing']:,} missing)" * (entry["missing"] > 0)
        for field, entry in read["columns"].items()
    )
    say(f"Columns: {', '.join(used)}")
    for line in read["skipped"]:
        say(f"Skipped {line}")


def show_results(metrics: dict[str, Any], task: Task) -> None:
    if test := metrics.get("test"):
        say(f"\n{headline(task, metrics['data'])}; {test['points']:,} points")
        figures = {"rmse": ".3f", "nrmse": ".4f", "pinball": ".3f", "coverage": ".1%"}
        labels = {"model": "forecast", "persistence": "persistence", "ratio": "ratio"}
        show_table(
            ["", "RMSE", "NRMSE", "Pinball loss", "90 % coverage"],
            [
                [label]
                + [_cell(test[row].get(name), ".3f" if row == "ratio" else style) for name, style in figures.items()]
                for row, label in labels.items()
            ],
        )
        if test["groups"]:
            show_table(
                ["Service, mobility", "Logs", "NRMSE mean", "deviation", "Persistence mean", "deviation"],
                [
                    [name, str(group["logs"])]
                    + [
                        f"{group[row][figure]:.4f}"
                        for row in ("model", "persistence")
                        for figure in ("nrmse", "nrmse_deviation")
                    ]
                    for name, group in test["groups"].items()
                ],
            )
    if metrics.get("trust") == 0:
        say("Held-out rows did not show the network to beat persistence, so the forecast is the last reading.")
    for name, ahead in metrics.get("next", {}).items():
        told = (
            "{forecast:.2f} (90 % interval {lower:.2f} to {upper:.2f})".format(**ahead)
            if ahead
            else "none, as the last window spans a gap or has no reading"
        )
        say(f"Next {task.target.upper()}, {task.horizon} after the last row of {name}: {told}")


def _cell(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)
