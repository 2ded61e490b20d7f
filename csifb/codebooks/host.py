"""A codebook as a `Codec`. The searches run on the host in NumPy, in blocks on threads, and compile nothing.

Their products are stacks of small matrices. One large product would wake BLAS's own threads, which fight ours.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chanlab_common.batches import Progress, map_blocks
from chanlab_common.errors import require
from csifb.channels import Grid, Precoders
from csifb.channels.arrays import with_grid
from csifb.codec import Codec, check_shape, over_rows
from csifb.precoding import precoders_of

BLOCK_VECTORS, BLOCK_ENTRIES = 64 * 13, 2**22
"""The most precoders, and channel entries, in a block."""


def codebook_codec(
    search: Callable[[np.ndarray], np.ndarray],
    look_up: Callable[[np.ndarray], np.ndarray],
    grid: Grid,
    rank: int,
    bits: int,
    progress: Progress,
    intervals: tuple[int, ...] = (),
) -> Codec:
    """`search` maps (report, *intervals, layer, tx, subband) unit vectors to (report, bit), and `look_up` back."""
    span = int(np.prod(intervals))
    entries = grid.rx * grid.panel.ports * grid.subcarriers
    size = max(1, min(BLOCK_VECTORS // (rank * grid.subbands), BLOCK_ENTRIES // entries) // span)

    def encode(channels: Any) -> np.ndarray:
        channels = with_grid(channels, grid)
        given = channels.grid
        same = (given.panel, given.subbands) == (grid.panel, grid.subbands)
        require(same, f"this codec is for {grid}, not for {given}")
        are_precoders = isinstance(channels, Precoders)
        snapshot = (*channels.shape[-3:-2], grid.panel.ports, grid.subbands) if are_precoders else given.shape

        def encode_block(values: np.ndarray) -> np.ndarray:
            check_shape(values, *intervals, *snapshot)
            block = channels.replace(values=np.asarray(values, np.result_type(values.dtype, np.complex64)))
            return search(precoders_of(block, rank).values.astype(np.complex64))

        blocks = partial(map_blocks, encode_block, size=size, progress=progress)
        return over_rows(blocks, channels.values, len(intervals) + len(snapshot))

    def decode_block(rows: np.ndarray) -> np.ndarray:
        require(np.isin(rows, (0, 1)).all(), "a report holds only zeros and ones")
        return look_up(rows.astype(np.uint8))

    def decode(reports: Any) -> Precoders:
        reports = np.atleast_1d(reports)
        require(reports.shape[-1] == bits, f"a report of this codec has {bits} bits, not {reports.shape[-1]}")
        return Precoders(
            over_rows(partial(map_blocks, decode_block, size=8 * size, progress=progress), reports, 1), grid
        )

    return Codec(encode, decode, bits=bits)
