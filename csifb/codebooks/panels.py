"""What the codebooks share: the standard's panels, and their oversampled DFT beams."""

from typing import NamedTuple

import numpy as np

from chanlab_common.errors import require
from csifb.channels import Panel

STANDARD = ((2, 1), (2, 2), (4, 1), (3, 2), (6, 1), (4, 2), (8, 1), (4, 3), (6, 2), (12, 1), (4, 4), (8, 2), (16, 1))
"""(N1, N2) of TS 38.214, Table 5.2.2.2.1-2."""
OVERSAMPLING, MAX_RANK = 4, 4


class Array(NamedTuple):
    """The standard's N1 and N2: one polarisation's columns and rows."""

    columns: int
    rows: int

    @classmethod
    def of(cls, panel: Panel) -> "Array":
        """A standard panel's. The halves of a single-polarised line stand for two polarisations, as an adaptation."""
        if panel[1:] == (1, 1):
            valid = panel.columns >= 4 and panel.columns % 2 == 0
            require(valid, f"a codebook needs a line of an even number of antennas, 4 or more, not {panel.columns}")
            return cls(panel.columns // 2, 1)
        panels = ", ".join(str(Panel(*sizes, 2)) for sizes in STANDARD)
        valid = panel.polarisations == 2 and panel[:2] in STANDARD
        require(valid, f"TS 38.214 has no codebook for a `panel` of {panel}, only for {panels}")
        return cls(panel.columns, panel.rows)

    @property
    def elements(self) -> int:
        return self.columns * self.rows

    @property
    def oversampling(self) -> tuple[int, int]:
        """O1 and O2."""
        return OVERSAMPLING, OVERSAMPLING if self.rows > 1 else 1

    def beams(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """Unit (..., element) beams v(m1, m2): entry a N2 + c is exp(2j pi (a m1 / (O1 N1) + c m2 / (O2 N2)))."""
        column, row = np.divmod(np.arange(self.elements), self.rows)
        steps = np.multiply(self.oversampling, self)
        turns = across[..., None] * column / steps[0] + down[..., None] * row / steps[1]
        return (np.exp(2j * np.pi * turns) / np.sqrt(self.elements)).astype(np.complex64)
