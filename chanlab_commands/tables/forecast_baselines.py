"""`forecast-baselines`: Tables I and II of the forecasting paper, with persistence, regressions and our default."""

from functools import reduce

import pandas as pd

from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.forecast_bench import Bench, figures_of
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import require
from chanlab_common.figures import new_figure
from tsforecast.evaluation import LOG
from tsforecast.forecasters import FORECASTERS
from tsforecast.options import PER_LOG_EPOCHS

COLUMNS = {"method": "", "nrmse": ".4f", "nrmse_deviation": ".4f", "rmse": ".3f", "rmse_ratio": ".3f", "pinball": ".3f"}
COLUMNS |= {
    "coverage": ".1%",
    "rmse_ratio_all_logs": ".3f",
    "parameters": ",.0f",
    "macs": ",.0f",
    "budget": "",
    "note": "",
}


def table(study: Study, store: Store) -> Table:
    bench, names = Bench(study, store), list(dict.fromkeys(study.methods or FORECASTERS))
    windows = {"train_windows": 4 * (bench.budget.grid_windows or 0)} if study.quick else {}
    tasks = [
        bench.task(name, **(windows if name in PER_LOG_EPOCHS else {}), transform="mtf" if name == "paper" else "gadf")
        for name in names
    ]
    results = bench.run(tasks)
    tables = {
        name: each.table.set_index([*LOG, "row"])
        for name, each in zip(names, results, strict=True)
        if each.table is not None
    }
    require(tables, f"no forecaster could run: {results[0].facts.get('note')}")
    shared = reduce(pd.MultiIndex.intersection, (each.index for each in tables.values()))
    require(len(shared), "the forecasters have no test point in common: the logs' last rows span gaps")
    records = []
    for name, (forecasts, facts) in zip(names, results, strict=True):
        records.append({"method": name, **facts})
        if forecasts is not None:
            records[-1] |= figures_of(tables[name].loc[shared].reset_index())
            records[-1]["rmse_ratio_all_logs"] = None if name in PER_LOG_EPOCHS else figures_of(forecasts)["rmse_ratio"]
    rows = pd.DataFrame(records).reindex(columns=list(COLUMNS))

    title = f"Forecasters of the next CQI, {study.budget} budget, {bench.source}"
    figure = new_figure(title, 13, 4.2)
    panels = {
        "rmse_ratio": ("RMSE over persistence's", "%.3f"),
        "parameters": ("parameters", "{:,.0f}"),
        "macs": ("MACs a forecast", "{:,.0f}"),
    }
    for axis, (column, (label, style)) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        axis.bar_label(axis.barh(rows["method"], rows[column].astype(float)), fmt=style, padding=3, fontsize=9)
        axis.set_xlabel(label)
        axis.margins(x=0.25)
        axis.locator_params(axis="x", nbins=4)
    notes = [
        f"Scored on the {len(shared):,} test points that all share, in {shared.droplevel('row').nunique()} of "
        f"{len(bench.logs().usable)} logs. Pooled methods train on all, and rmse_ratio_all_logs scores them there.",
        '"paper" is its best choice: MTF, the shallow CNN and the quantile loss. A tree\'s leaves count as parameters.',
    ]
    return Table(title, rows, COLUMNS, notes, figure)
