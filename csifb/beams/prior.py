"""All that `beams` has learned."""

from typing import Any, NamedTuple

import numpy as np

from csifb.beams.frame import frame_counts
from csifb.beams.syntax import CARRIES
from csifb.channels.grid import Panel

DIRECTIONS = 32


class Site(NamedTuple):
    """What one base station's array was found to be."""

    panel: Panel
    ports: np.ndarray
    """(port, port): from its ports to those of an ideal panel, in vertical and horizontal polarisation."""
    steered: bool = True
    """Whether reports carry a frame. If not, `ports` holds a basis learned where the directions never move."""


class Prior(NamedTuple):
    context: dict[str, Any]
    """The context model's whole weights; see `csifb.beams.network`."""
    directions: np.ndarray
    """(2, DIRECTIONS): the whole shares of a frame's column and row directions, round the circle."""
    modes: np.ndarray
    """The whole shares of the modes of a report that may use memory."""
    site: Site | None = None


def header_tables(prior: Prior, panel: Panel, memory: bool) -> np.ndarray:
    """(4, symbol): the shares of the mode and of the frame's three numbers, padded with zeros."""
    pols, *sides = frame_counts(panel) if prior.site is None or prior.site.steered else (1, 1, 1)
    fields = [prior.modes if memory else [1], [1] * pols]
    for shares, count in zip(prior.directions, sides, strict=True):
        fields.append(shares[(np.arange(count) * DIRECTIONS + count // 2) // count % DIRECTIONS])
    width = max(len(CARRIES), DIRECTIONS, *sides)
    return np.array([np.pad(shares, (0, width - len(shares))) for shares in fields], np.int32)
