"""`train-baseline`: train CsiNet, CRNet or the transformer, then score it beside PCA."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from chanlab_commands.csi.options import RunOptions
from chanlab_common.errors import require
from csifb.baselines.options import Training

LABELS = {"csinet": "CsiNet", "crnet": "CRNet", "transformer": "Transformer"}


@dataclass(frozen=True)
class Options(RunOptions):
    """Train CsiNet, CRNet or a transformer, and score it beside PCA. Run it again to resume a killed run."""

    training: Training


def _train(options: Options) -> None:
    from chanlab_commands.csi.training_run import run_training

    training = options.training
    in_bits = options.bits and not training.ratio
    require(training.network != "transformer" or in_bits, "the transformer sends bits: give `bits`, and no `ratio`")
    run_training(LABELS[training.network], options, training, Training.own_options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments, distributed=True)
