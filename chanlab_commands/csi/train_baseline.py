"""`train-baseline`: train CsiNet or CRNet, then score it beside PCA."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from chanlab_commands.csi.options import RunOptions
from csifb.baselines.options import Training


@dataclass(frozen=True)
class Options(RunOptions):
    """Train CsiNet or CRNet, and score it beside PCA. Run it again to resume a killed run."""

    training: Training


def _train(options: Options) -> None:
    from chanlab_commands.csi.training_run import run_training

    run_training({"csinet": "CsiNet", "crnet": "CRNet"}[options.training.network], options, options.training)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments, distributed=True)
