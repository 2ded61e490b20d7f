"""`forecast-grid`: Figures 3 and 4 of the forecasting paper, and our default recipe with each image and none."""

from itertools import product

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.forecast_bench import Bench, figures_of
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.figures import new_figure
from tsforecast.columns import TARGETS
from tsforecast.evaluation import group_of
from tsforecast.options import TRANSFORM_NAMES, Task

IMAGES = (*TRANSFORM_NAMES, "gasf+gadf+mtf")
COLUMNS = {"recipe": "", "target": "", "cnn": "", "loss": "", "transform": "", "seed": ".0f", "group": ""}
COLUMNS |= {"logs": ".0f", "points": ",.0f", "nrmse": ".4f", "nrmse_deviation": ".4f", "persistence_nrmse": ".4f"}
COLUMNS |= {"rmse_ratio": ".4f", "coverage": ".1%", "budget": "", "note": ""}
MARKERS = dict(zip(IMAGES, "osD^*", strict=True))
ALL = "all"


def table(study: Study, store: Store) -> Table:
    bench = Bench(study, store)
    tasks, records = _tasks(bench), []
    for task, (forecasts, facts) in zip(tasks, bench.run(tasks), strict=True):
        row = vars(task) | facts | {"group": ALL}
        records.append(row if forecasts is None else row | figures_of(forecasts))
        if forecasts is not None:
            groups = forecasts.groupby(forecasts["log"].map(group_of))
            records += [row | {"group": name} | figures_of(part) for name, part in groups if name]
    rows = pd.DataFrame(records).reindex(columns=list(COLUMNS))
    notes = [
        f"The paper's recipe trains a model for each of {len(bench.sample())} of {len(bench.logs().usable)} logs. The "
        "default recipe pools them all, so compare the two by their ratios to persistence.",
        "NRMSE is a log's RMSE over the target's range in it: the mean and the deviation over logs.",
        "The default recipe without an image runs at two seeds, to show how large a difference chance makes.",
    ]
    title = f"Images, networks, losses and indicators, {study.budget} budget, {bench.source}"
    return Table(title, rows, COLUMNS, notes, _figure(rows, title), shown=rows["group"] == ALL)


def _tasks(bench: Bench) -> list[Task]:
    images = ("gadf", "mtf") if bench.study.quick else IMAGES
    choices = [
        *product(("cqi",), ("shallow", "resnet20"), ("mse", "quantile"), images),
        *product(TARGETS[1:], ("shallow",), ("quantile",), images[:4]),
    ]
    return [
        *(
            bench.task(
                "paper", target=target, cnn=cnn, loss=loss, transform=image, train_windows=bench.budget.grid_windows
            )
            for target, cnn, loss, image in choices
        ),
        *(bench.task("default", transform=image) for image in (*images[:4], "none")),
        bench.task("default", transform="none", seed=bench.study.seed + 1),
    ]


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(title, 15, 8.5)
    grid = figure.subplots(2, 3)
    paper, pooled = (rows[(rows["recipe"] == name) & rows["nrmse"].notna()] for name in ("paper", "default"))
    by_group = paper[paper["group"] != ALL] if (paper["group"] != ALL).any() else paper
    pairs = list(product(("shallow", "resnet20"), ("mse", "quantile")))
    for axis, (cnn, loss) in zip(grid[:, :2].flat, pairs, strict=True):
        _scatter(axis, by_group[(by_group[["target", "cnn", "loss"]] == ["cqi", cnn, loss]).all(axis=1)], "group")
        axis.set_title(f"CQI, {cnn}, {loss}")
    overall = paper[(paper[["group", "cnn", "loss"]] == [ALL, "shallow", "quantile"]).all(axis=1)]
    _scatter(grid[0, 2], overall, "target")
    grid[0, 2].set_title("each indicator, shallow, quantile")
    pooled = pooled[pooled["group"] == ALL]
    bars = grid[1, 2].barh(
        [f"{row.transform}, seed {row.seed}" for row in pooled.itertuples()], pooled["rmse_ratio"].astype(float)
    )
    grid[1, 2].bar_label(bars, fmt="%.4f", label_type="center", color="white")
    grid[1, 2].axvline(1, color="black")
    grid[1, 2].set(title="our default recipe, by image", xlabel="RMSE over persistence's")
    markers = [Line2D([], [], marker=marker, color="grey", linestyle="") for marker in MARKERS.values()]
    figure.legend(markers, MARKERS, loc="outside lower center", ncols=len(MARKERS))
    return figure


def _scatter(axis: Axes, rows: pd.DataFrame, coloured_by: str) -> None:
    """The mean against the deviation, a marker for each image. A dotted line is persistence's mean."""
    for index, (name, part) in enumerate(rows.groupby(coloured_by)):
        axis.axvline(part["persistence_nrmse"].iloc[0], color=f"C{index}", linestyle=":", label=str(name))
        for row in part.itertuples():
            axis.plot(row.nrmse, row.nrmse_deviation, MARKERS[row.transform], color=f"C{index}", alpha=0.8)
    axis.set(xlabel="mean NRMSE (dotted: persistence)", ylabel="deviation over logs")
    if len(rows):
        axis.legend(fontsize=7)
