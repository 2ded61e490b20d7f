"""The plots of a PRVNet run."""

import numpy as np
from matplotlib.figure import Figure

from chanlab_common.figures import new_figure
from chanlab_common.training import History

FLOOR_DB = -60


def training_curves(histories: dict[str, History], title: str) -> Figure:
    """NMSE, KL and beta against the step, a column for each phase."""
    figure = new_figure(title, 7 * len(histories), 7)
    grid = figure.subplots(3, len(histories), sharex="col", squeeze=False, height_ratios=(3, 1, 1))
    for (phase, history), (error, kl, beta) in zip(histories.items(), grid.T, strict=True):
        curve = {name: [record[name] for record in history] for name in history[0]}
        error.plot(curve["step"], curve["nmse_db"], ".", alpha=0.6, label="one training batch: sample, link noise")
        error.plot(curve["step"], curve["score"], ".-", label="validation: mean, no noise")
        error.set(title=phase, ylabel="NMSE (dB)")
        error.legend()
        kl.plot(curve["step"], curve["kl"], color="C2")
        kl.set(ylabel="KL (nats)")
        beta.plot(curve["step"], curve["beta"], color="C3")
        beta.set(ylabel="beta", xlabel="step")
    return figure


def reconstructions(channels: np.ndarray, estimates: np.ndarray, title: str) -> Figure:
    """Complex (sample, angle, delay) channels above their estimates and errors, in dB below the peak."""
    figure = new_figure(title, 2.6 * len(channels) + 1.5, 7.5)
    grid = figure.subplots(3, len(channels), sharex=True, sharey=True, squeeze=False)
    rows = {"channel": channels, "reconstruction": estimates, "error": channels - estimates}
    for axes, (name, matrices) in zip(grid, rows.items(), strict=True):
        for axis, matrix in zip(axes, matrices, strict=True):
            image = axis.imshow(20 * np.log10(2 * np.abs(matrix) + 1e-9), vmin=FLOOR_DB, vmax=0, aspect="auto")
        axes[0].set_ylabel(f"{name}\nangle bin")
    for axis in grid[-1]:
        axis.set_xlabel("delay tap")
    figure.colorbar(image, ax=grid, label="magnitude (dB below the channel's peak)", shrink=0.6)
    return figure
