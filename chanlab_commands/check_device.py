"""`check-device`: run both jobs on this machine's accelerator and on its CPU, and compare."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from chanlab_common.errors import require


@dataclass(frozen=True)
class Options:
    """Check that the present device gives the CPU's results, and time both. It fails if they differ."""

    samples: int = 512
    """The channels and the windows in each check."""
    seed: int = 0


def _check(options: Options) -> None:
    require(64 <= options.samples <= 100_000, f"--samples must be from 64 to 100,000, not {options.samples}")
    from chanlab_commands.device_checks import compare_with_cpu

    compare_with_cpu(options.samples, options.seed)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _check, arguments)
