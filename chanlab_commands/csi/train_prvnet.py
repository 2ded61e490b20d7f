"""`train-prvnet`: train PRVNet, then score it beside PCA."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from chanlab_commands.csi.options import RunOptions
from csifb.prvnet.options import Training


@dataclass(frozen=True)
class Options(RunOptions):
    """Train PRVNet, and score it beside PCA over a clean and a noisy link. Run it again to resume a killed run."""

    training: Training


def _train(options: Options) -> None:
    from chanlab_commands.csi.training_run import run_training

    run_training("PRVNet", options, options.training)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments, distributed=True)
