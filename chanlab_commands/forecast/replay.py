"""`forecast-cqi --replay`: choose a CQI index from each forecast, and show what that earns."""

from pathlib import Path
from typing import Any

import pandas as pd

from chanlab_commands.terminal import say, show_table
from chanlab_common.figures import save_figure
from chanlab_common.storage.files import atomic_path
from tsforecast import decision_replay
from tsforecast.decision_replay import FIXED, FORECAST, OUTER_LOOP
from tsforecast.distribution import Distribution
from tsforecast.evaluation import as_text

REPLAY_PRODUCTS = ["decisions.csv", "replay.csv", "replay.png"]


def replay(
    table: pd.DataFrame, distribution: Distribution, folder: Path, failure_rate: float = 0.05, cqi_table: str = "64qam"
) -> dict[str, Any]:
    """Write the `REPLAY_PRODUCTS`, print the scores, and return them."""
    result = decision_replay.replay(table, distribution, failure_rate, cqi_table)
    choices = result.choices.assign(log=as_text(result.choices["log"]), series=as_text(result.choices["series"]))
    for name, rows in {"decisions.csv": choices, "replay.csv": result.curves}.items():
        with atomic_path(folder / name) as scratch:
            rows.to_csv(scratch, index=False, errors="backslashreplace")
    save_figure(decision_replay.replay_plot(result), folder / "replay.png")
    _show(result.scores)
    return result.scores


def _show(scores: dict[str, Any]) -> None:
    asked = f"{100 * scores['failure_rate']:.3g} %"
    choices = {
        "steered": f"forecast, steered to {asked} failures",
        "best_expected_rate": "forecast, best expected rate",
        "last_cqi": "the last CQI",
        "true_cqi": "the true CQI",
    }
    say(f"\nChoosing the CQI index ({scores['cqi_table'].upper()} table); {scores['points']:,} points")
    rows = [
        [label, f"{scores[name]['efficiency']:.3f}", f"{scores[name]['failures']:.1%}"]
        for name, label in choices.items()
    ]
    show_table(["Choice", "bit/s/Hz", "Failures"], rows)
    earned = scores["at_failure_rate"]
    say(
        f"At no more than {asked} failures: forecast {earned[FORECAST]:.3f} bit/s/Hz, best fixed back-off "
        f"{earned[FIXED]:.3f}, best outer loop {earned[OUTER_LOOP]:.3f}"
    )
