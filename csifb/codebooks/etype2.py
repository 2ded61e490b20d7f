"""The enhanced Type II codebook of Release 16 (TS 38.214, 5.2.2.2.5), and Release 18's for Doppler (5.2.2.2.10)."""

import numpy as np

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import require
from csifb.channels import Grid
from csifb.codebooks.etype2_layout import Layout, layout_of
from csifb.codebooks.etype2_report import precoders, read_reports, report_bits, write_reports
from csifb.codebooks.etype2_search import search
from csifb.codebooks.host import codebook_codec
from csifb.codec import Codec


def etype2_codec(
    grid: Grid, combination: int = 4, rank: int = 1, *, precoders_per_subband: int = 1, progress: Progress = no_progress
) -> Codec:
    """`Channels` or `Precoders` to (..., bit) zeros and ones, padded to the longest report, and those to `Precoders`.

    There is a precoder for each of the grid's subbands, whose number is the standard's N3. `precoders_per_subband` is
    its R: at 2, each pair of the grid's subbands makes one subband of CQI, and a report has half the taps.
    """
    return _codec(grid, layout_of(grid, combination, rank, precoders_per_subband), progress)


def doppler_codec(
    grid: Grid,
    combination: int = 3,
    rank: int = 1,
    *,
    intervals: int = 4,
    precoders_per_subband: int = 1,
    progress: Progress = no_progress,
) -> Codec:
    """`etype2_codec` with one report for N4 = `intervals` snapshots in a row, and Release 18's combinations.

    The axis before a snapshot's holds the intervals, which a phone fills with its predictions.
    """
    require(intervals != 1, "a Doppler report covers 2, 4 or 8 `intervals`; for one, use enhanced Type II")
    return _codec(grid, layout_of(grid, combination, rank, precoders_per_subband, intervals), progress)


def _codec(grid: Grid, layout: Layout, progress: Progress) -> Codec:
    intervals = (layout.intervals,) if layout.intervals > 1 else ()
    shape = (layout.rank, grid.panel.ports, layout.subbands)

    def encode(targets: np.ndarray) -> np.ndarray:
        return write_reports(search(targets.reshape(-1, layout.intervals, *shape), layout), layout)

    def decode(rows: np.ndarray) -> np.ndarray:
        return precoders(read_reports(rows, layout), layout).reshape(-1, *intervals, *shape)

    return codebook_codec(encode, decode, grid, layout.rank, int(report_bits(layout)), progress, intervals)
