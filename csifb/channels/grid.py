"""The geometry of a channel. It is static: a jitted function is compiled once for each grid."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from chanlab_common.errors import require

BENCHMARK_TONES, DEFAULT_SUBBANDS = 257, 13
MAX_SIDE, MAX_SUBCARRIERS = 1024, 2**16 - 1
"""The most ports, rx antennas or taps, and the most subcarriers."""
MAX_SNAPSHOT = 2**25
"""The most complex numbers in one snapshot's response. A decoder holds several copies, whatever a header asks for."""


class Panel(NamedTuple):
    """The base station's array. Port (polarisation * columns + column) * rows + row, as in TS 38.214 and Sionna."""

    columns: int
    rows: int = 1
    polarisations: int = 1

    @classmethod
    def parse(cls, text: str) -> "Panel":
        """A panel from text such as "8x2x2"."""
        sizes = text.lower().split("x")
        valid = len(sizes) == 3 and all(size.isdecimal() for size in sizes)
        require(valid, f"a panel is columns x rows x polarisations, such as 8x2x2, not {text!r}")
        return cls(*map(int, sizes))

    @property
    def ports(self) -> int:
        return self.columns * self.rows * self.polarisations

    def __str__(self) -> str:
        return "x".join(map(str, self))


@dataclass(frozen=True)
class Grid:
    """Where a channel is sampled, and in which domain it is held.

    A "frequency" snapshot is (rx, tx, subcarrier), with y = H x and a delay as exp(-2j pi f tau). An "angle-delay"
    snapshot is the benchmark's (angle, delay): a line of antennas, one rx antenna, and the first `taps` taps.
    """

    panel: Panel
    rx: int = 1
    subcarriers: int = BENCHMARK_TONES
    subbands: int = DEFAULT_SUBBANDS
    subcarrier_spacing: float | None = None
    """In Hz."""
    snapshot_interval: float | None = None
    """In seconds."""
    domain: Literal["frequency", "angle-delay"] = "frequency"
    taps: int | None = None
    mirrored: bool = False
    """The angle axis came from a forward DFT over the antennas, where the benchmark's is an inverse one."""

    def __post_init__(self) -> None:
        panel, tones = self.panel, self.subcarriers
        sizes = (*panel, self.rx, tones, self.subbands, self.taps or 0)
        whole = all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes)
        require(whole, f"a grid's sizes must be whole numbers, not {sizes}")
        require(self.domain in ("frequency", "angle-delay"), f"{self.domain!r} is not frequency or angle-delay")
        require(self.mirrored in (False, True), f"`mirrored` must be true or false, not {self.mirrored}")
        require(min(panel) >= 1 and panel.polarisations <= 2, f"{panel} is not a panel of one or two polarisations")
        require(panel.ports <= MAX_SIDE, f"{panel.ports} ports are over the limit of {MAX_SIDE}")
        require(1 <= self.rx <= MAX_SIDE, f"there must be from 1 to {MAX_SIDE} rx antennas, not {self.rx}")
        require(1 <= tones <= MAX_SUBCARRIERS, f"{tones} subcarriers are outside the limit of {MAX_SUBCARRIERS}")
        require(1 <= self.subbands <= tones, f"{tones} subcarriers cannot make {self.subbands} subbands")
        numbers = self.rx * panel.ports * tones
        require(numbers <= MAX_SNAPSHOT, f"rx x ports x subcarriers is {numbers:,}, over the limit of {MAX_SNAPSHOT:,}")
        for name in ("subcarrier_spacing", "snapshot_interval"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"the {name} must be positive, not {value}")
        if self.domain == "angle-delay":
            require((self.taps or 0) <= MAX_SIDE, f"{self.taps} taps are over the limit of {MAX_SIDE}")
            most = min(tones, MAX_SIDE)
            require(1 <= (self.taps or 0) <= most, f"{tones} `tones` hold 1 to {most} taps, not {self.taps}")
            require(panel[1:] == (1, 1) and self.rx == 1, "angle-delay channels have a line and one rx antenna")
        else:
            require(not (self.taps or self.mirrored), "only angle-delay channels have `taps`, or are `mirrored`")

    @classmethod
    def angle_delay(cls, antennas: int = 32, taps: int = 32, tones: int | None = None) -> "Grid":
        """The benchmark's kind of grid, and by default its sizes."""
        tones = max(BENCHMARK_TONES, taps) if tones is None else tones
        return cls(Panel(antennas), 1, tones, min(DEFAULT_SUBBANDS, tones), domain="angle-delay", taps=taps)

    @property
    def shape(self) -> tuple[int, ...]:
        """One snapshot's."""
        if self.domain == "angle-delay":
            return self.panel.ports, self.taps or 0
        return self.rx, self.panel.ports, self.subcarriers

    @property
    def subband_of(self) -> np.ndarray:
        """Each subcarrier's subband. Their widths differ by one subcarrier at most."""
        return np.arange(self.subcarriers) * self.subbands // self.subcarriers

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Grid":
        fields = dict(fields)
        return cls(Panel(*fields.pop("panel")), **fields)

    def __str__(self) -> str:
        if self.domain == "angle-delay":
            angles = f"{self.panel.ports} angles" + " (by a forward DFT)" * self.mirrored
            return f"{angles} x {self.taps} delay taps of {self.subcarriers} tones"
        return f"{self.rx} rx x {self.panel} panel x {self.subcarriers} subcarriers in {self.subbands} subbands"
