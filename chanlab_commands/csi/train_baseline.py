"""`train-baseline`: train CsiNet or CRNet, then score it beside PCA."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from csifb.baselines.options import Training
from csifb.options import RunOptions


@dataclass(frozen=True)
class Options(RunOptions):
    """Train CsiNet or CRNet, and score it beside PCA. Run it again to resume a killed run."""

    training: Training


def _train(options: Options) -> None:
    from csifb.baselines.run import train_and_evaluate

    train_and_evaluate(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments, distributed=True)
