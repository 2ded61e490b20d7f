"""The plots of a forecasting run."""

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chanlab_common.figures import new_figure
from tsforecast.evaluation import LOG
from tsforecast.images import TRANSFORMS, stack_images

SHOWN_LOGS, SHOWN_POINTS = 3, 150


def forecast_plot(table: pd.DataFrame, label: str, title: str) -> Figure:
    """Actual values, forecasts and bands at the start of the longest logs of a `forecast_table`; its first horizon."""
    table = table[table["horizon"] == table["horizon"].iloc[0]]
    longest = table[LOG].value_counts().index[:SHOWN_LOGS]
    figure = new_figure(title, 11, 1 + 2.6 * len(longest))
    axes = figure.subplots(len(longest), squeeze=False)[:, 0]
    for axis, (name, series) in zip(axes, longest, strict=True):
        part = table[(table["log"] == name) & (table["series"] == series)].iloc[:SHOWN_POINTS]
        # Each point has a bar of its own, so that a lone one shows and unscored rows stay empty.
        rows = part["row"].to_numpy()
        half = np.median(np.abs(np.diff(rows))) / 2 if len(rows) > 1 else 0.5
        edges = np.stack([rows - half, rows + half, rows + np.nan], axis=1).ravel()
        lower, upper, forecast = (np.repeat(part[column].to_numpy(), 3) for column in ("lower", "upper", "forecast"))
        if np.isfinite(lower).any():
            axis.fill_between(edges, lower, upper, alpha=0.25, linewidth=0, label="90 % interval")
        axis.plot(edges, forecast, label="forecast")
        axis.plot(rows, part["actual"], ".", color="black", markersize=4, label="actual")
        axis.set_title(f"{name} {series}".strip(), parse_math=False, fontsize=9)
        axis.set_ylabel(label, parse_math=False)
    axes[-1].set_xlabel("row of the file")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def gallery(window: np.ndarray, label: str, title: str) -> Figure:
    """One (length,) window beside its four images."""
    figure = new_figure(title, 15, 3.3)
    series, *axes = figure.subplots(1, 1 + len(TRANSFORMS))
    series.plot(window, ".-")
    series.set_xlabel("row of the window")
    series.set_ylabel(label, parse_math=False)
    images = np.asarray(jax.jit(stack_images, static_argnums=1)(window, tuple(TRANSFORMS)))
    for axis, name, image in zip(axes, TRANSFORMS, np.moveaxis(images, -1, 0), strict=True):
        figure.colorbar(axis.imshow(image, origin="lower"), ax=axis, shrink=0.8)
        axis.set_title(name.upper())
    return figure
