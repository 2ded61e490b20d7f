"""Writing channels and precoders in files that describe themselves."""

from pathlib import Path
from typing import Any

import numpy as np

from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from chanlab_common.storage.files import atomic_path
from csifb.channel_files.array_files import MAX_FILE_VALUES, write_npy
from csifb.channels import Precoders
from csifb.channels.arrays import with_grid
from csifb.domains import response_of

MAT_V5_BYTES, BLOCK_VALUES = 2**31 - 2**10, 2**21


def check_channel_output(path: Path, values: int) -> None:
    """Refuse a name, or a count of complex values, that `write_channels` cannot write."""
    require(path.suffix.lower() in (".mat", ".npy", ".npz"), f"{path}: channels are written as .npz, .npy or .mat")
    require(values <= MAX_FILE_VALUES, f"{path} would hold over {MAX_FILE_VALUES:,} numbers")
    require(path.suffix.lower() != ".mat" or 8 * values < MAT_V5_BYTES, f"{path}: .mat holds 2 GiB; use .npz")


def write_channels(path: Path | str, channels: Any, ahead: int = 0) -> None:
    """Write `Channels`, `Precoders` or bare (sample, angle, delay) channels. docs/formats.md has the forms.

    `ahead` records that snapshot t stands for snapshot t + ahead.
    """
    path, channels = Path(path), with_grid(channels)
    grid, suffix = channels.grid, path.suffix.lower()
    values: Any = np.asarray(channels.values, np.complex64)
    check_channel_output(path, values.size)
    facts: dict[str, Any] = {"panel": grid.panel, "subbands": grid.subbands, "ahead": ahead or None}
    facts |= {"subcarrier_spacing": grid.subcarrier_spacing, "snapshot_interval": grid.snapshot_interval}
    name = "precoders" if isinstance(channels, Precoders) else "response"
    if name == "precoders":
        facts["subbands"] = values.shape[-1]
    elif grid.domain == "angle-delay":
        facts["mirrored"] = int(grid.mirrored)
        if suffix == ".npz":
            each = grid.panel.ports * grid.subcarriers
            check_channel_output(path, len(values) * each)
            size = max(1, BLOCK_VALUES // each)
            values = map_blocks(lambda part: response_of(part).astype(np.complex64), channels, size=size)
            facts["taps"] = grid.taps
        else:
            name, facts = "HT", facts | {"panel": None, "antennas": grid.panel.ports, "tones": grid.subcarriers}
    if name != "HT":
        values = values.reshape(len(values), -1, *values.shape[-3:])
    elif suffix == ".mat":
        values, facts["offset"] = np.stack([values.real, values.imag], axis=1).reshape(len(values), -1) + 0.5, 0.5
    facts = {key: fact for key, fact in facts.items() if fact is not None}
    if suffix == ".npy":
        return write_npy(path, values, facts | {"name": name})
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, **{name: values}, **facts)
        else:
            import scipy.io

            # The array goes last, so that a file cut between two variables does not read as another.
            scipy.io.savemat(file, {**facts, name: values})
