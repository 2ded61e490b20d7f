"""CsiNet's and CRNet's part in a training run."""

from functools import partial
from pathlib import Path

from chanlab_commands.csi.train_baseline import Options
from chanlab_commands.csi.training_run import Outcome, run_training
from chanlab_commands.terminal import progress_bar
from chanlab_common.complexity import count_parameters
from csifb.baselines.autoencoder import autoencoder_codec, save_model
from csifb.baselines.networks import NETWORKS
from csifb.baselines.training import train_baseline
from csifb.datasets import Splits


def train_and_evaluate(options: Options) -> Path:
    """Do what `train-baseline` does, and return the run folder."""
    training = options.training.filled()

    def train(splits: Splits, checkpoints: Path) -> Outcome:
        with progress_bar("training") as progress:
            model, history = train_baseline(training, splits.train, splits.validation, checkpoints, progress)
        steps = int(history[-1]["step"])
        epochs = steps * (training.batch_size or 0) / len(splits.train)
        return Outcome(
            autoencoder_codec(model),
            partial(save_model, model=model),
            {"training": history},
            {"steps": steps, "parameters": count_parameters(model.variables)},
            f"Trained for {epochs:.3g} epochs; the quoted figure took 1,000 or more.",
        )

    return run_training(NETWORKS[training.network].__name__, options, training, train)
