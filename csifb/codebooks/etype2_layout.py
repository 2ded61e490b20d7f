"""The configurations of the enhanced Type II codebook, and the sizes that follow from them."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from chanlab_common.errors import require
from csifb.channels import Grid
from csifb.codebooks.panels import MAX_RANK, Array

COMBINATIONS = {
    1: (2, 1 / 4, 1 / 8, 1 / 4),
    2: (2, 1 / 4, 1 / 8, 1 / 2),
    3: (4, 1 / 4, 1 / 8, 1 / 4),
    4: (4, 1 / 4, 1 / 8, 1 / 2),
    5: (4, 1 / 4, 1 / 4, 3 / 4),
    6: (4, 1 / 2, 1 / 4, 1 / 2),
    7: (6, 1 / 4, 0, 1 / 2),
    8: (6, 1 / 4, 0, 3 / 4),
}
"""L, p at ranks 1 and 2, p at ranks 3 and 4, and beta of Release 16: TS 38.214, Table 5.2.2.2.5-1."""
DOPPLER_COMBINATIONS = {
    1: (2, 1 / 8, 1 / 16, 1 / 4),
    2: (2, 1 / 4, 1 / 8, 1 / 2),
    3: (4, 1 / 4, 1 / 8, 1 / 4),
    4: (4, 1 / 4, 1 / 4, 1 / 4),
    5: (4, 1 / 4, 1 / 4, 1 / 2),
    6: (4, 1 / 4, 1 / 4, 3 / 4),
    7: (4, 1 / 2, 1 / 4, 1 / 2),
    8: (6, 1 / 4, 0, 1 / 2),
    9: (6, 1 / 4, 0, 3 / 4),
}
"""The same of Release 18's Doppler codebook: Table 5.2.2.2.10-1."""
MIN_SUBBANDS, MAX_SUBBANDS, MAX_UNWINDOWED = 3, 36, 19


class Layout(NamedTuple):
    """The standard's (N1, N2), N3, rank, L, M, K0 and N4."""

    array: Array
    subbands: int
    rank: int
    beams: int
    taps: int
    layer_coefficients: int
    intervals: int = 1

    @property
    def shifts(self) -> int:
        """Q, the Doppler shifts of a layer."""
        return min(self.intervals, 2)

    @property
    def shape(self) -> tuple[int, int, int]:
        """A report's (layer, row, tap) coefficients. Row 2 L shift + L polarisation + beam."""
        return self.rank, self.shifts * 2 * self.beams, self.taps

    @property
    def coefficients(self) -> int:
        """The most that all layers can send together."""
        return min(min(self.rank, 2) * self.layer_coefficients, math.prod(self.shape))

    @property
    def windowed(self) -> bool:
        """Whether all taps must lie among 2 M neighbours."""
        return self.subbands > MAX_UNWINDOWED


def layout_of(
    grid: Grid, combination: int = 4, rank: int = 1, precoders_per_subband: int = 1, intervals: int = 1
) -> Layout:
    """The sizes of a configuration; see `etype2_codec`. Those that the standard bars are refused."""
    require(intervals in (1, 2, 4, 8), f"a report covers 1, 2, 4 or 8 `intervals`, not {intervals}")
    table = COMBINATIONS if intervals == 1 else DOPPLER_COMBINATIONS
    require(combination in table, f"the `combination` must be from 1 to {len(table)}, not {combination}")
    require(rank in range(1, MAX_RANK + 1), f"enhanced Type II has a `rank` of 1 to {MAX_RANK}, not {rank}")
    require(precoders_per_subband in (1, 2), f"`precoders_per_subband` must be 1 or 2, not {precoders_per_subband}")
    array, subbands, ports = Array.of(grid.panel), grid.subbands, grid.panel.ports
    in_range = MIN_SUBBANDS <= subbands <= MAX_SUBBANDS
    require(in_range, f"enhanced Type II needs {MIN_SUBBANDS} to {MAX_SUBBANDS} `subbands`, not {subbands}")

    beams, low_rank_share, high_rank_share, coefficient_share = table[combination]
    barred = f"TS 38.214 bars `combination` {combination}"
    require(beams <= array.elements, f"{barred} at {ports} ports")
    if not high_rank_share:
        require(ports >= 32, f"{barred} at {ports} ports: it needs 32")
        require(rank <= 2, f"{barred} at `rank` {rank}: it has ranks 1 and 2")
        require(precoders_per_subband == 1, f"{barred} with 2 `precoders_per_subband`")
    low_rank_taps, high_rank_taps = (
        math.ceil(share * subbands / precoders_per_subband) for share in (low_rank_share, high_rank_share)
    )
    most = math.ceil(coefficient_share * 2 * beams * low_rank_taps * min(intervals, 2))
    require(rank <= 2 * most, f"`combination` {combination} has too few coefficients for `rank` {rank} on this band")
    return Layout(array, subbands, rank, beams, low_rank_taps if rank <= 2 else high_rank_taps, most, intervals)


@cache
def rotated_beams(array: Array) -> np.ndarray:
    """(rotation, beam, element): rotation O2 q1 + q2 and beam N1 n2 + n1 are v(O1 n1 + q1, O2 n2 + q2)."""
    across, down = array.oversampling
    q1, q2 = np.divmod(np.arange(across * down)[:, None], down)
    n2, n1 = np.divmod(np.arange(array.elements), array.columns)
    return array.beams(across * n1 + q1, down * n2 + q2)


@cache
def harmonics(size: int) -> np.ndarray:
    """exp(2j pi t n / size) for all n and t: Wf^H of every tap, and likewise the Doppler vectors."""
    return np.exp(2j * np.pi * np.outer(np.arange(size), np.arange(size)) / size).astype(np.complex64)
