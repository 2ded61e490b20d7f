"""PRVNet's part in a training run."""

from functools import partial
from pathlib import Path

from chanlab_commands.csi.train_prvnet import Options
from chanlab_commands.csi.training_run import Outcome, run_training
from chanlab_commands.terminal import progress_bar
from chanlab_common.complexity import count_parameters
from csifb.datasets import Splits
from csifb.prvnet.store import prvnet_codec, save_model
from csifb.prvnet.training import train_prvnet, validation_figures


def train_and_evaluate(options: Options) -> Path:
    """Do what `train-prvnet` does, and return the run folder."""
    training = options.training.filled(options.scenario)

    def train(splits: Splits, checkpoints: Path) -> Outcome:
        model, beta, settings, histories = train_prvnet(
            training, splits.train, splits.validation, checkpoints, progress_bar
        )
        kl, chosen = validation_figures(model, splits.test)["kl"], ", chosen by the search" * ("search" in histories)
        sizes = {"steps": settings.steps, "parameters": count_parameters(model.variables)}
        return Outcome(
            prvnet_codec(model),
            partial(save_model, model=model),
            histories,
            {"beta": beta, **sizes, "sent": "mean", "kl_nats": kl},
            f"beta {beta:.3g}{chosen}; KL {kl:.0f} nats a codeword; the mean is sent.",
        )

    return run_training("PRVNet", options, training, train)
