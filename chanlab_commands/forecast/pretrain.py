"""`pretrain-forecaster`: train the model that ships, on the simulator alone."""

import time
from dataclasses import dataclass
from pathlib import Path

from chanlab_commands.cli import run_command
from chanlab_common.errors import require


@dataclass(frozen=True)
class Options:
    """Train the pretrained forecaster on simulated logs. Its model.npz is the one in tsforecast/pretraining/."""

    steps: int = 32_000
    seed: int = 0
    out: Path = Path("runs/pretrained")
    overwrite: bool = False
    """Replace an earlier run in --out."""


def _pretrain(options: Options) -> None:
    require(options.steps > 0, f"`steps` must be positive, not {options.steps}")
    require(0 <= options.seed < 2**32, f"`seed` must be from 0 to 2^32 - 1, not {options.seed}")
    from chanlab_commands.runs import finish, run_folder, settings_of
    from chanlab_commands.terminal import progress_bar, say
    from chanlab_common.storage.checkpoints import Checkpoints
    from chanlab_common.storage.model_files import MODEL_FILE
    from tsforecast.pretraining.training import pretrain

    began = time.monotonic()
    with run_folder(options.out, settings_of(options), ["checkpoints", MODEL_FILE], options.overwrite) as work:
        with progress_bar("training") as progress:
            model, history = pretrain(options.steps, options.seed, Checkpoints(work / "checkpoints"), progress)
        model.save(work)
        finish(work, {"data": "simulated logs", "history": history, "seconds": time.monotonic() - began})
    say(f"Model: {options.out} ({time.monotonic() - began:.0f} s)")


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _pretrain, arguments)
