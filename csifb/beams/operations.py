"""The work of the encoder of `beams`, counted as a network's is: matrix products alone."""

from typing import Any

import numpy as np

from chanlab_common.complexity import count_macs
from csifb.beams.alignment import align
from csifb.beams.coder import Coder
from csifb.beams.frame import choose_frame, frame_matrix


def encoder_macs(coder: Coder) -> int:
    """The real multiply-accumulates from eigenvectors to a report that stands alone.

    They are the transforms', and the context model's: for each coefficient, its side layer once and the rest on each
    path of the search.
    """
    panel, kernels = coder.grid.panel, {name: layer["kernel"].size for name, layer in coder.prior.context.items()}

    def transforms(vectors: Any) -> Any:
        vectors = coder.ports @ vectors
        beams = frame_matrix(choose_frame(vectors, panel), panel)[:, None] @ vectors
        return align(beams, 1, coder.bits, coder.tuning)

    context = kernels.pop("side") + coder.paths * sum(kernels.values())
    return count_macs(transforms, coder.shape, np.complex64) + len(coder.layout.positions) * context
