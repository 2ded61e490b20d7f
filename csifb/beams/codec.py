"""`beams` as a `Codec`, each snapshot alone. `csifb.temporal.memory` codes each given the last."""

from functools import partial
from typing import Any

import numpy as np

from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from csifb.beams.coder import Coder, coder_of, find, goal_of, parse, reports_of, vectors_of
from csifb.beams.prior import Prior
from csifb.channels import Channels, Grid, Precoders
from csifb.channels.arrays import with_grid
from csifb.codec import Codec, check_shape, over_rows
from csifb.precoding import precoders_of
from csifb.tracing import is_traced

BLOCK_VALUES, BLOCK_REPORTS = 2**18, 64


def beams_codec(prior: Prior, grid: Grid, bits: int, rank: int = 1, paths: int | None = None) -> Codec:
    """`Channels` or `Precoders`, with any leading axes, to (..., bits) zeros and ones, and those to `Precoders`.

    `bits` is the whole report. More `paths` in the encoder's search give a better report for more time; any decoder
    reads it.
    """
    coder = coder_of(prior, grid, bits, rank, paths)
    return Codec(partial(_encode, coder), partial(_decode, coder), bits=bits)


def checked(coder: Coder, snapshots: Any) -> tuple[Channels | Precoders, int]:
    """The snapshots with their grid, if the coder can take them, and how many axes one has."""
    require(not is_traced(snapshots), "beams writes its bits on the host; under `jit`, use `csifb.beams.relaxed`")
    given, grid = with_grid(snapshots, coder.grid), coder.grid
    alike = (given.grid.panel, given.grid.subbands) == (grid.panel, grid.subbands)
    require(alike, f"the channels are {given.grid}, but the codec takes {grid}")
    shape = coder.shape[1:] if isinstance(given, Precoders) else given.grid.shape
    check_shape(given, *shape)
    return given.replace(values=np.asarray(given.values)), len(shape) + isinstance(given, Precoders)


def block_size(coder: Coder) -> int:
    """The reports that one thread takes at a time."""
    return int(np.clip(BLOCK_VALUES // np.prod(coder.shape), 1, BLOCK_REPORTS))


def _encode(coder: Coder, snapshots: Any) -> np.ndarray:
    def block(rows: Channels | Precoders) -> np.ndarray:
        return reports_of(coder, find(coder, goal_of(coder, precoders_of(rows, coder.rank).values)))

    return over_rows(partial(map_blocks, block, size=block_size(coder)), *checked(coder, snapshots))


def _decode(coder: Coder, reports: Any) -> Precoders:
    def block(rows: np.ndarray) -> np.ndarray:
        return vectors_of(coder, parse(coder, rows))

    return Precoders(over_rows(partial(map_blocks, block, size=block_size(coder)), np.asarray(reports), 1), coder.grid)
