"""How CsiNet, CRNet and the transformer are trained. Free of JAX, so that a command's help is quick."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from chanlab_common.errors import require
from csifb.baselines.transformer_options import TransformerTraining
from csifb.options import Schedule

RECIPES: dict[tuple[str, str], dict[str, Any]] = {
    ("quick", "csinet"): {"batch_size": 32, "learning_rate": 1e-3, "steps": 10_000},
    ("quick", "crnet"): {"batch_size": 32, "learning_rate": 1e-3, "steps": 10_000},
    ("paper", "csinet"): {"batch_size": 200, "learning_rate": 1e-3, "epochs": 1000},
    ("paper", "crnet"): {"batch_size": 200, "learning_rate": 2e-3, "epochs": 2500},
}


@dataclass(frozen=True)
class Training(Schedule):
    """The training settings. Those left as None come from the recipe."""

    network: Literal["csinet", "crnet", "transformer"] = "csinet"
    recipe: Literal["quick", "paper"] = "quick"
    """"quick" is 10,000 steps of 32 channels. "paper" is the authors' schedule, which takes days on a CPU."""
    minutes: float | None = None
    """The transformer's time limit (default 60). It stops sooner if validation stops improving."""

    def check(self) -> None:
        super().check()
        if self.network == "transformer":
            own = not self.epochs and self.recipe == "quick"
            require(own, "the transformer takes `minutes` or `steps`, not `epochs` or `recipe`")
            self.own_options().check()
        else:
            require(self.minutes is None, "`minutes` is for the transformer; give `steps` or `epochs`")

    def own_options(self) -> Any:
        """These settings, as the network's method takes them."""
        if self.network != "transformer":
            return self
        given = {name: getattr(self, name) for name in ("minutes", "steps", "batch_size", "learning_rate", "seed")}
        return TransformerTraining(every_payload=False, **{name: n for name, n in given.items() if n is not None})

    def filled(self, scenario: str = "indoor", benchmark: bool = False) -> "Training":
        """These settings, checked, with the recipe's in place of each None."""
        self.check()
        return replace(self, **self.missing(RECIPES.get((self.recipe, self.network), {})))
