"""How a forecaster is trained. Free of JAX, so that a command's help is quick."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from chanlab_common.errors import require
from tsforecast.columns import field_name
from tsforecast.horizons import Horizon, as_horizons, rows_of

TRANSFORM_NAMES = ("rp", "gasf", "gadf", "mtf")
PER_LOG_EPOCHS = {"paper": 120, "cnn1d": 300, "lstm": 300}
"""The recipes that train one model a log, and the paper's epochs for each."""
IMAGE_RECIPES = ("default", "paper")
MAX_INPUTS = 32


@dataclass(frozen=True)
class Task:
    """What to forecast, and how. Settings left as None come from the recipe, or from a trained model."""

    target: str | None = None
    """cqi (the default), snr, rsrp, rsrq, rssi, throughput, or the name of any numeric column."""
    horizon: tuple[Horizon, ...] | Horizon | None = None
    """How far ahead: one or more numbers of rows (1 by default), or times such as 2s and 500ms."""
    transform: str | None = None
    """The image: rp, gasf, gadf (the default) or mtf; several joined by +; or none."""
    recipe: str = "default"
    """The forecaster. "default" pools all logs in one model, as do ridge, lightgbm, smoothing and persistence.
    "paper" trains one image CNN a log; cnn1d and lstm are its baselines. A .py file may define your own."""
    cnn: Literal["compact", "shallow", "resnet20"] | None = None
    """The image network: compact by default, and shallow in the paper's recipe."""
    loss: Literal["quantile", "mse"] | None = None
    """The loss of a model of one log: quantile for the paper's recipe, and mse for its baselines."""
    epochs: float | None = None
    train_windows: int | None = None
    """Train a model of one log on only this many windows: the last before its test rows."""
    seed: int = 0
    inputs: tuple[str, ...] = ()
    """More columns for the default recipe to learn from, by name. It uses the standard ones anyway."""

    @property
    def name(self) -> str:
        """The target's, in a `Schema`."""
        return field_name(self.target or "cqi")

    @property
    def horizons(self) -> tuple[Horizon, ...]:
        return as_horizons(1 if self.horizon is None else self.horizon)

    @property
    def transforms(self) -> tuple[str, ...]:
        names = (self.transform or "gadf").lower()
        return () if names == "none" else tuple(names.split("+"))

    def filled(self) -> "Task":
        """These settings, checked, with defaults in place of each None."""
        paper, per_log, images = self.recipe == "paper", self.recipe in PER_LOG_EPOCHS, self.recipe in IMAGE_RECIPES
        horizons, choices = self.horizons, ", ".join(TRANSFORM_NAMES)
        for name in self.transforms:
            require(name in TRANSFORM_NAMES, f"unknown transform {name!r}; choose from {choices} (joined by +) or none")
        require(self.transforms or not paper, "the paper's recipe sees only the image, so it needs a `transform`")
        for name in ("loss", "train_windows"):
            require(per_log or getattr(self, name) is None, f"`{name}` belongs to the recipes paper, cnn1d and lstm")
        require(not per_log or all(map(rows_of, horizons)), f"`recipe` {self.recipe} takes a `horizon` in rows only")
        unused = self.cnn or self.transforms not in (("gadf",), ())
        require(images or not unused, f"`recipe` {self.recipe} makes no image, so it takes no `transform` or `cnn`")
        require(self.recipe == "default" or not self.inputs, "`inputs` belongs to the default recipe")
        require(len(self.inputs) <= MAX_INPUTS, f"`inputs` takes at most {MAX_INPUTS} columns")
        require(self.train_windows is None or self.train_windows > 0, "`train_windows` must be positive")
        require(self.epochs is None or 0 < self.epochs < math.inf, f"`epochs` must be positive, not {self.epochs}")
        require(0 <= self.seed < 2**32, f"`seed` must be from 0 to 2^32 - 1, not {self.seed}")
        return replace(
            self,
            target=self.name,
            horizon=horizons if len(horizons) > 1 else horizons[0],
            transform="+".join(self.transforms * images) or "none",
            cnn=(self.cnn or ("shallow" if paper else "compact")) if images else None,
            loss=(self.loss or ("quantile" if paper else "mse")) if per_log else None,
            epochs=self.epochs or PER_LOG_EPOCHS.get(self.recipe),
            inputs=tuple(map(field_name, self.inputs)),
        )
