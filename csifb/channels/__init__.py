"""What a channel is: its geometry, its arrays, and the simulators that make them."""

from csifb.channels.arrays import Channels, Precoders
from csifb.channels.grid import Grid, Panel

__all__ = ["Channels", "Grid", "Panel", "Precoders"]
