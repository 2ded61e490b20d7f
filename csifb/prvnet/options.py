"""How PRVNet is trained. Free of JAX, so that a command's help is quick."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from chanlab_common.errors import require
from csifb.options import DEFAULT_RATIO, Schedule, parse_ratio

RECIPES: dict[str, dict[str, Any]] = {
    "fast": {
        "batch_size": 64,
        "learning_rate": 8e-3,
        "weight_decay": 0.02,
        "blocks": (2, 3),
    },
    "quick": {
        "batch_size": 64,
        "learning_rate": 3e-3,
        "weight_decay": 0.02,
        "blocks": (2, 3),
    },
    "long": {
        "batch_size": 64,
        "learning_rate": 2e-3,
        "weight_decay": 0.02,
        "blocks": (3, 6),
    },
    "paper": {
        "batch_size": 128,
        "learning_rate": 0.1,
        "weight_decay": 1e-4,
        "epochs": 1000,
        "blocks": (2, 3),
    },
}

MOST_STEPS, FAST_STEPS, MOST_EPOCHS = 20_000, 6000, 60
"""Where neither is given, training ends at the first of these: a small data set would only be memorised."""


@dataclass(frozen=True)
class Training(Schedule):
    """The training settings. Those left as None come from the recipe."""

    beta_max: float | Literal["auto"] = 0.3
    """The KL weight that annealing ends at. "auto" runs the paper's search for it first."""
    anneal_share: float = 0.5
    """The share of the steps over which beta rises from 0. Give 0 for no annealing."""
    search_patience: int | None = None
    """With the search for beta, stop the search after this many validations in a row that are worse than the best."""
    train_snr_db: float | None = 30.0
    """The link's SNR during training; None trains without noise."""
    recipe: Literal["default", "fast", "quick", "long", "paper"] = "default"
    """The default is "quick", or "long" (a deeper network) for outdoor channels at ratios above 1/16. Both take 20,000
    steps of Adam, or 60 epochs if that is fewer. For the indoor benchmark at 1/4 it is "fast", 6,000 steps of Muon,
    unless you set the schedule. "paper" is the paper's batch 128, constant rate 0.1, 1,000 epochs and L2 decay 1e-4."""
    variational: bool = True
    """Without it, a plain autoencoder is trained: no sampling, and no KL term."""
    weight_decay: float | None = None
    """L2 in the paper's recipe; decoupled (AdamW) in the others."""
    blocks: tuple[int, int] | None = None
    """The number of gated blocks in the encoder and in the decoder."""
    align: bool | None = None
    """Shift each channel to its first strong arrival. By default, wherever that concentrates its energy."""

    def check(self) -> None:
        super().check()
        self.require_not_negative("beta_max", "weight_decay")
        self.require_positive("search_patience")
        require(self.variational or self.beta_max != "auto", "a plain autoencoder has no beta to search for")
        require(0 <= self.anneal_share <= 1, f"`anneal_share` must be from 0 to 1, not {self.anneal_share}")
        require(math.isfinite(self.train_snr_db or 0), "`train_snr_db` must be finite; None means no noise")
        require(min(self.blocks or (0,)) >= 0, f"`blocks` cannot be negative: {self.blocks}")

    def filled(self, scenario: str = "indoor", benchmark: bool = False) -> "Training":
        """These settings, checked, with the recipe's in place of each None.

        The "fast" recipe is tuned as a whole to the indoor `benchmark`, so any other schedule gets the general one.
        """
        self.check()
        if self.recipe == "default":
            ratio = parse_ratio(self.ratio or DEFAULT_RATIO)
            tuned = benchmark and not (self.steps or self.epochs or self.learning_rate or self.batch_size)
            easy, hard = tuned and scenario == "indoor" and ratio == 1 / 4, scenario == "outdoor" and ratio > 1 / 16
            return replace(self, recipe="fast" if easy else "long" if hard else "quick").filled()
        return replace(self, **self.missing(RECIPES[self.recipe]))
