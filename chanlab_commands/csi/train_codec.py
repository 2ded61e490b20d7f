"""`train-codec`: fit `beams` to a site."""

from chanlab_commands.cli import run_command
from chanlab_commands.csi.options import SiteOptions


def _train(options: SiteOptions) -> None:
    from chanlab_commands.csi.train_codec_run import run

    run(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(SiteOptions, _train, arguments)
