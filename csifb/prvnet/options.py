"""How PRVNet is trained. Free of JAX, so that --help is quick."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from chanlab_common.errors import require
from csifb.codec import parse_ratio

RECIPES: dict[str, dict[str, Any]] = {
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

MOST_STEPS, MOST_EPOCHS = 20_000, 60
"""Where neither is given, training ends at the first of these: a small data set would only be memorised."""


@dataclass(frozen=True)
class Training:
    """The training settings. Those left as None come from the recipe."""

    ratio: str = "1/4"
    """The compression ratio: the codeword's real numbers over the channel's."""
    beta_max: float | Literal["auto"] = 0.3
    """The KL weight that annealing ends at. "auto" runs the paper's search for it first."""
    anneal_share: float = 0.5
    """The share of the steps over which beta rises from 0. Give 0 for no annealing."""
    search_patience: int | None = None
    """With --beta-max auto, stop the search after this many validations in a row that are worse than the best."""
    train_snr_db: float | None = 30.0
    """The link's SNR during training; None trains without noise."""
    recipe: Literal["default", "quick", "long", "paper"] = "default"
    """The default is "quick" (minutes), or "long" (a deeper network, half an hour) for outdoor channels at ratios
    above 1/16. "paper" is the paper's batch 128, constant rate 0.1, 1,000 epochs and L2 decay 1e-4."""
    steps: int | None = None
    """The number of updates: by default 20,000, or 60 epochs if that is fewer."""
    epochs: float | None = None
    """The number of passes over the training set, instead of --steps."""
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    """L2 in the paper's recipe; decoupled (AdamW) in the others."""
    blocks: tuple[int, int] | None = None
    """The number of gated blocks in the encoder and in the decoder."""
    align: bool | None = None
    """Shift each channel to its first strong arrival. By default, wherever that concentrates its energy."""
    seed: int = 0

    def _check(self) -> None:
        parse_ratio(self.ratio)
        for name in ("beta_max", "weight_decay", "seed"):
            value = getattr(self, name)
            valid = value in (None, "auto") or 0 <= value < 2**32
            require(valid, f"{_flag(name)} must be zero or positive (and below 2^32), not {value}")
        for name in ("steps", "epochs", "batch_size", "learning_rate", "search_patience"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{_flag(name)} must be positive, not {value}")
        require(0 <= self.anneal_share <= 1, f"--anneal-share must be from 0 to 1, not {self.anneal_share}")
        require(math.isfinite(self.train_snr_db or 0), "--train-snr-db must be finite; None means no noise")
        require(self.steps is None or self.epochs is None, "give --steps or --epochs, not both")
        require(min(self.blocks or (0,)) >= 0, f"--blocks cannot be negative: {self.blocks}")

    def filled(self, scenario: str = "indoor") -> "Training":
        """These settings, checked, with the recipe's in place of each None."""
        self._check()
        if self.recipe == "default":
            hard = scenario == "outdoor" and parse_ratio(self.ratio) > 1 / 16
            return replace(self, recipe="long" if hard else "quick").filled()
        given = {name for name, value in vars(self).items() if value is not None}
        if given & {"steps", "epochs"}:
            given |= {"steps", "epochs"}
        return replace(self, **{name: value for name, value in RECIPES[self.recipe].items() if name not in given})


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
