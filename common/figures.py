"""Matplotlib figures, without pyplot's global state."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from chanlab_common.storage.files import atomic_path


def new_figure(title: str, width: float, height: float) -> Figure:
    """A titled figure, sized in inches. The title is plain text, whatever it holds."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(10 * width)), parse_math=False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=110)
