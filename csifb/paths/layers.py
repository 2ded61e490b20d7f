"""Precoders as a small channel of few paths: each layer stands for an rx antenna, and each subband for a tone.

A precoder needs none of the rest of the channel, so this spends far fewer bits on it.
"""

from typing import Any

from csifb.channels import Channels, Grid, Precoders
from csifb.codec import check_shape
from csifb.paths.planes import periods
from csifb.precoding import precoders_of, unit_vectors

TURNS = 4


def layer_grid(grid: Grid, rank: int) -> Grid:
    return Grid(grid.panel, rank, grid.subbands, grid.subbands)


def to_layers(channels: Channels | Precoders, rank: int, xp: Any) -> Any:
    """The (..., layer, tx, subband) precoders, with each one's free phase chosen to make their spectrum sparse.

    Each subband is turned toward the one before it, and then all toward the strong part of the spectrum.
    """
    grid = channels.grid
    check_shape(channels, *((grid.panel.ports, grid.subbands) if isinstance(channels, Precoders) else grid.shape))
    vectors, sizes = precoders_of(channels, rank).values, periods(layer_grid(grid, rank))
    axes = range(-len(sizes), 0)
    vectors = vectors * xp.cumprod(_turn(vectors, xp.roll(vectors, 1, axis=-1)), axis=-1)
    for _ in range(TURNS):
        spectrum = xp.fft.fftn(vectors.reshape(*vectors.shape[:-3], -1, *sizes), axes=axes)
        spectrum *= xp.sqrt(xp.sum(spectrum.real**2 + spectrum.imag**2, axis=-1 - len(sizes), keepdims=True) + 1e-9)
        vectors = vectors * _turn(vectors, xp.fft.ifftn(spectrum, axes=axes).reshape(vectors.shape))
    return vectors.conj()


def from_layers(layers: Any, grid: Grid) -> Precoders:
    return Precoders(unit_vectors(layers.conj()), grid)


def _turn(vectors: Any, toward: Any) -> Any:
    """The unit phasor that brings each (..., tx, subband) column nearest to its target."""
    inner = (vectors.conj() * toward).sum(axis=-2, keepdims=True) + 1e-9
    return inner / abs(inner)
