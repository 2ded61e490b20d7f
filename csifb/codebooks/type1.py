"""The Type I single-panel codebook (TS 38.214, 5.2.2.2.1) in codebook mode 1: beams for the band, a phase a subband.

A report is i11, i12 and i13, then each subband's i2.
"""

import numpy as np

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import require
from csifb.channels import Grid
from csifb.codebooks.fields import FieldReader, width, write_fields
from csifb.codebooks.host import codebook_codec
from csifb.codebooks.panels import MAX_RANK, STANDARD, Array
from csifb.codec import Codec

MAX_SUBBANDS = 19
OFFSETS = {
    (2, 1): [(1, 0)],
    (4, 1): [(1, 0), (2, 0), (3, 0)],
    (6, 1): [(1, 0), (2, 0), (3, 0), (4, 0)],
    (2, 2): [(1, 0), (0, 1), (1, 1)],
    (3, 2): [(1, 0), (0, 1), (1, 1), (2, 0)],
}
"""(k1 / O1, k2 / O2) of each i13 at ranks 3 and 4, under 16 ports: Table 5.2.2.2.1-4."""


def type1_codec(grid: Grid, rank: int = 1, *, progress: Progress = no_progress) -> Codec:
    """`Channels` or `Precoders` to (..., bit) zeros and ones, and those to `Precoders`. Every entry is tried."""
    array = Array.of(grid.panel)
    require(array in STANDARD, f"Type I has no codebook for a line of {grid.panel.ports} antennas")
    require(rank in range(1, MAX_RANK + 1), f"our Type I has a `rank` of 1 to {MAX_RANK}, not {rank}")
    require(grid.subbands <= MAX_SUBBANDS, f"Type I has at most {MAX_SUBBANDS} `subbands`, not {grid.subbands}")
    table = type1_precoders(array, rank)
    wideband, phases = table.shape[:3], table.shape[3]
    bits = int(width(wideband).sum() + grid.subbands * width(phases))
    adjoint = np.moveaxis(table.conj().reshape(len(table), -1, rank, grid.panel.ports), 2, 0).copy()

    def search(targets: np.ndarray) -> np.ndarray:
        score = (
            np.square(np.abs(adjoint @ targets[:, :, None]))
            .sum(axis=1)
            .reshape(len(targets), -1, phases, grid.subbands)
        )
        best = score.max(axis=2).sum(axis=-1).argmax(axis=-1)
        indices = np.stack(np.unravel_index(best, wideband), axis=1)
        turns = score[np.arange(len(best)), best].argmax(axis=1)
        return write_fields([(indices, width(wideband)), (turns, width(phases))], bits)

    def look_up(rows: np.ndarray) -> np.ndarray:
        read = FieldReader(rows).read
        return np.moveaxis(table[*read(wideband, 3).T[..., None], read(phases, grid.subbands)], 1, -1)

    return codebook_codec(search, look_up, grid, rank, bits, progress)


def type1_macs(grid: Grid, rank: int) -> int:
    """The real multiply-accumulates of trying every entry on every subband."""
    return 4 * type1_precoders(Array.of(grid.panel), rank).size * grid.subbands


def type1_precoders(array: Array, rank: int) -> np.ndarray:
    """(i11, i12, i13, i2, layer, port) unit vectors: Tables 5.2.2.2.1-5 to 8."""
    steps = array.oversampling
    across, down = np.ogrid[: steps[0] * array.columns, : steps[1] * array.rows]
    if rank > 2 and array not in OFFSETS:
        # From 16 ports, the second beam is the first with the far half of the panel negated.
        half = Array(array.columns // 2, array.rows).beams(across[: len(across) // 2], down)[:, :, None]
        far = half * np.exp(1j * np.pi * np.arange(4) / 4)[:, None]
        first, second = (np.concatenate(np.broadcast_arrays(half, end), axis=-1) / np.sqrt(2) for end in (far, -far))
    else:
        offsets = np.multiply(_offsets(array, rank), steps).T
        second = array.beams(across[..., None] + offsets[0], down[..., None] + offsets[1])
        first = np.broadcast_to(array.beams(across, down)[:, :, None], second.shape)
    beams = np.stack([first, second, first, second][:rank], axis=-2)[:, :, :, None]
    signs = [1, -1] if rank == 2 else [1, 1, -1, -1][:rank]
    turns = np.outer(1j ** np.arange(4 if rank == 1 else 2), signs)[..., None]
    return (np.concatenate(np.broadcast_arrays(beams, beams * turns), axis=-1) / np.sqrt(2)).astype(np.complex64)


def _offsets(array: Array, rank: int) -> list[tuple[int, int]]:
    """Where the second beam lies from the first, for each i13. Rank 2 is Table 5.2.2.2.1-3."""
    if rank != 2:
        return [(0, 0)] if rank == 1 else OFFSETS[array]
    if array.rows == 1:
        return [(step, 0) for step in range(min(array.columns, 4))]
    return [(0, 0), (1, 0), (0, 1), (1, 1) if array.columns == array.rows else (2, 0)]
