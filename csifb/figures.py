"""The plots of a training run."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from chanlab_common.figures import new_figure
from chanlab_common.training import History
from csifb.channels import Channels, Precoders
from csifb.channels.arrays import with_grid
from csifb.domains import normalise
from csifb.precoding import precoders_of
from csifb.views import to_beams

FLOOR_DB = -60


def training_curves(histories: dict[str, History], title: str, label: str = "NMSE (dB)") -> Figure:
    """The error against the step, and below it KL and beta where they are recorded; a column for each phase."""
    others = {"kl": "KL (nats)", "beta": "beta"} if "kl" in histories["training"][0] else {}
    figure = new_figure(title, 7 * len(histories), 4.4 + 1.3 * len(others))
    heights = [3] + [1] * len(others)
    grid = figure.subplots(len(heights), len(histories), sharex="col", squeeze=False, height_ratios=heights)
    for (phase, history), (error, *below) in zip(histories.items(), grid.T, strict=True):
        curve = {name: [record[name] for record in history] for name in history[0]}
        error.plot(curve["step"], curve["nmse_db"], ".", alpha=0.6, label="one batch, as in training")
        error.plot(curve["step"], curve["score"], ".-", label="validation, without noise")
        error.set(title=phase, ylabel=label)
        error.legend()
        for axis, (name, meaning) in zip(below, others.items(), strict=True):
            axis.plot(curve["step"], curve[name], color="C2")
            axis.set_ylabel(meaning)
        (error, *below)[-1].set_xlabel("step")
    return figure


def reconstructions(channels: Any, estimates: Any, title: str) -> Figure:
    """Channels or precoders above their estimates and errors, by beam and delay, in dB below the peak."""
    channels, estimates = _as_matrices(with_grid(channels), with_grid(estimates))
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


def _as_matrices(channels: Channels | Precoders, estimates: Channels | Precoders) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's first snapshot and layer, with what feedback leaves free, a scale or phases, matched."""
    if isinstance(estimates, Channels) and estimates.grid.domain == "angle-delay":
        return normalise(channels), np.asarray(estimates)
    if isinstance(estimates, Precoders):
        truth, found = (precoders_of(each).values.conj() for each in (channels, estimates))
        gain = np.sum(found.conj() * truth, axis=-2, keepdims=True)
    else:
        truth, found = normalise(channels, 3), normalise(estimates, 3)
        overlap, power = (np.sum(found.conj() * each, (-3, -2, -1), keepdims=True).real for each in (truth, found))
        gain = overlap / (power + 1e-30)
    first = (each.reshape(len(each), -1, *each.shape[-3:])[:, 0] for each in (truth, gain * found))
    pair = np.stack([to_beams(each, channels.grid.panel) for each in first])
    truth, found = pair / (2 * np.abs(pair[0]).max(axis=(1, 2), keepdims=True) + 1e-30)
    return truth, found
