"""Files of channels. `reading` gives them with their grid, and `writing` writes them."""

from pathlib import Path

import numpy as np

from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from csifb.channel_files.reading import open_channels
from csifb.channels import Channels
from csifb.domains import normalise, to_angle_delay
from csifb.metrics import energy
from csifb.options import FileOptions


def read_channels(path: Path | str, antennas: int | None = None, kept_taps: int | None = None) -> np.ndarray:
    """A file's channels as the benchmark's networks take them: bare (sample, angle, delay), at the benchmark's scale.

    With `kept_taps`, the file holds (sample, antenna, subcarrier), and its first taps are kept. That is a lossy copy;
    to score against the response itself, use `csifb.read_channels`.
    """
    file = open_channels(path, FileOptions(antennas=antennas, spatial_frequency=kept_taps is not None))
    if file.grid.domain == "angle-delay":
        return file.read(rescale=True).values
    is_line = kept_taps is not None and file.shape[1:3] == (1, 1) and not file.holds_precoders
    require(is_line, f"{path} holds {file}; read it with `csifb.read_channels`")

    def truncate(part: Channels) -> tuple[np.ndarray, np.ndarray]:
        response = normalise(part.values[:, 0, 0])
        kept = to_angle_delay(response, kept_taps or 0)
        return normalise(kept).astype(np.complex64), 1 - (energy(response) - energy(kept)) / (energy(response) + 1e-30)

    channels, shares = map_blocks(truncate, file, size=file.rows())
    require(
        shares.mean() > 0.5,
        f"{path}: its first {kept_taps} delay taps hold only {shares.mean():.0%} of the energy; raise `kept_taps`, or "
        "read it whole with `csifb.read_channels`",
    )
    return channels
