"""The plots of a forecasting run."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chanlab_common.figures import new_figure
from tsforecast.images import TRANSFORMS

SHOWN_LOGS, SHOWN_POINTS = 3, 150


def forecast_plot(table: pd.DataFrame, label: str, title: str) -> Figure:
    """Actual values, forecasts and bands at the start of the longest logs of a `forecast_table`."""
    names = table["log"].value_counts().index[:SHOWN_LOGS]
    figure = new_figure(title, 11, 1 + 2.6 * len(names))
    axes = figure.subplots(len(names), squeeze=False)[:, 0]
    for axis, name in zip(axes, names, strict=True):
        part = table[table["log"] == name].iloc[:SHOWN_POINTS].set_index("row")
        part = part.reindex(range(part.index[0], part.index[-1] + 1))  # so that lines break at unscored rows
        if part["lower"].notna().any():
            axis.fill_between(part.index, part["lower"], part["upper"], step="mid", alpha=0.25, label="90 % interval")
        axis.step(part.index, part["forecast"], where="mid", label="forecast")
        axis.plot(part.index, part["actual"], ".", color="black", markersize=4, label="actual")
        axis.set_title(name, parse_math=False, fontsize=9)
        axis.set_ylabel(label)
    axes[-1].set_xlabel("row of the log")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def gallery(window: np.ndarray, label: str, title: str) -> Figure:
    """One (length,) window beside its four images."""
    figure = new_figure(title, 15, 3.3)
    series, *axes = figure.subplots(1, 1 + len(TRANSFORMS))
    series.plot(window, ".-")
    series.set(xlabel="row of the window", ylabel=label)
    for axis, (name, transform) in zip(axes, TRANSFORMS.items(), strict=True):
        figure.colorbar(axis.imshow(transform(window), origin="lower"), ax=axis, shrink=0.8)
        axis.set_title(name.upper())
    return figure
