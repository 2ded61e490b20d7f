"""How the transformer baseline is built and trained. Free of JAX, so that a command's help is quick."""

import math
from dataclasses import dataclass

from chanlab_common.errors import require


@dataclass(frozen=True)
class TransformerTraining:
    """Training ends when validation stops improving, or at the first limit that it meets."""

    minutes: float = 60
    """The time limit, over all the sittings of a resumed run."""
    steps: int | None = None
    """A limit on the updates."""
    every_payload: bool = True
    """Train one model for all the usual payloads and ranks, not just for those asked for."""
    width: int = 64
    """Features of each subband's token; a multiple of 32."""
    blocks: int = 2
    """Transformer blocks in the encoder, and again in the decoder."""
    batch_size: int = 128
    learning_rate: float = 2e-3
    seed: int = 0

    def check(self) -> None:
        for name in ("minutes", "steps", "width", "blocks", "batch_size", "learning_rate"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"`{name}` must be positive, not {value}")
        require(self.width % 32 == 0, f"`width` must be a multiple of 32, not {self.width}")
        require(0 <= self.seed < 2**32, f"`seed` must be zero or positive (and below 2^32), not {self.seed}")
