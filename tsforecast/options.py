"""How a forecaster is trained. Free of JAX, so that --help is quick."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from chanlab_common.errors import require
from tsforecast.columns import TARGETS

TRANSFORM_NAMES = ("rp", "gasf", "gadf", "mtf")
MAX_HORIZON = 1000


@dataclass(frozen=True)
class Task:
    """What to forecast, and how. Settings left as None come from the recipe."""

    target: str = "cqi"
    """cqi, snr, rsrp, rsrq or rssi."""
    horizon: int = 1
    """How many rows ahead."""
    transform: str = "gadf"
    """rp, gasf, gadf or mtf; several joined by +; or none, for no image."""
    recipe: Literal["default", "paper"] = "default"
    """"default" pools all logs in one model with side inputs. "paper" trains one image CNN a log."""
    cnn: Literal["compact", "shallow", "resnet20"] | None = None
    """The image network: compact by default, and shallow in the paper's recipe."""
    loss: Literal["quantile", "mse"] | None = None
    """The loss of the paper's recipe; quantile by default."""
    epochs: float | None = None
    seed: int = 0

    @property
    def transforms(self) -> tuple[str, ...]:
        names = self.transform.lower()
        return () if names == "none" else tuple(names.split("+"))

    def filled(self) -> "Task":
        """These settings, checked, with defaults in place of each None."""
        paper = self.recipe == "paper"
        target, horizon = self.target.lower(), self.horizon
        require(target in TARGETS, f"unknown target {self.target!r}; choose from {', '.join(TARGETS)}")
        require(1 <= horizon <= MAX_HORIZON, f"--horizon must be from 1 to {MAX_HORIZON}, not {horizon}")
        for name in self.transforms:
            choices = ", ".join(TRANSFORM_NAMES)
            require(
                name in TRANSFORM_NAMES,
                f"unknown transform {name!r}; choose from {choices} (joined by +) or none",
            )
        require(self.transforms or not paper, "the paper's recipe sees only the image, so it needs a --transform")
        require(
            paper or self.loss is None,
            "--loss belongs to --recipe paper; the default recipe uses both losses",
        )
        require(self.epochs is None or 0 < self.epochs < math.inf, f"--epochs must be positive, not {self.epochs}")
        require(0 <= self.seed < 2**32, f"--seed must be from 0 to 2^32 - 1, not {self.seed}")
        return replace(
            self,
            target=target,
            horizon=horizon,
            transform="+".join(self.transforms) or "none",
            cnn=self.cnn or ("shallow" if paper else "compact"),
            loss=(self.loss or "quantile") if paper else None,
            epochs=self.epochs or (120 if paper else None),
        )
