"""How CsiNet and CRNet are trained. Free of JAX, so that a command's help is quick."""

from dataclasses import dataclass, replace
from typing import Any, Literal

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

    network: Literal["csinet", "crnet"] = "csinet"
    recipe: Literal["quick", "paper"] = "quick"
    """"quick" is 10,000 steps of 32 channels. "paper" is the authors' schedule, which takes days on a CPU."""

    def filled(self, scenario: str = "indoor") -> "Training":
        """These settings, checked, with the recipe's in place of each None."""
        self.check()
        return replace(self, **self.missing(RECIPES[self.recipe, self.network]))
