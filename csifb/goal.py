"""What a network is trained for: which error, and over which kind of link."""

from typing import Any, NamedTuple

import numpy as np

from csifb.bits.codewords import relaxed
from csifb.domains import normalise
from csifb.metrics import relative_error
from csifb.precoding import sgcs
from csifb.tracing import array_module

RELAXED_SHARE = 0.8
"""The share of a budget that `relaxed` is given: its rate leaves out the cost of saying where the zeros are."""


class Goal(NamedTuple):
    precoders: bool = False
    """Each matrix stands for one layer's precoders, as in `csifb.views`."""
    bits: float | None = None
    """Each matrix's share of a report, for quantisation-aware training."""

    def errors(self, matrices: Any, estimates: Any) -> Any:
        """Each (..., row, column) matrix's relative error, or for precoders, 1 - SGCS."""
        if not self.precoders:
            return relative_error(normalise(matrices), estimates)
        # Beams keep inner products as they are, so only the taps need transforming.
        to_subbands = np.fft.fft(np.eye(matrices.shape[-1])).astype(np.complex64)
        return 1 - sgcs(matrices @ to_subbands, estimates @ to_subbands)

    def error(self, matrices: Any, estimates: Any) -> Any:
        """The mean of `errors` over the matrices that are not all zero."""
        xp = array_module(matrices, estimates)
        return xp.mean(self.errors(matrices, estimates), where=xp.any(matrices != 0, axis=(-2, -1)))

    def rounded(self, codewords: Any) -> Any:
        return relaxed(codewords, RELAXED_SHARE * self.bits) if self.bits else codewords


NMSE = Goal()
"""The papers' goal: the channel itself, from real numbers."""
