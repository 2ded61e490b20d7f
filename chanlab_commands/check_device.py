"""`check-device`: run every method on this machine's accelerator and on its CPU, and compare."""

from dataclasses import dataclass

from chanlab_commands.cli import run_command
from chanlab_common.errors import require


@dataclass(frozen=True)
class Options:
    """Check that the present device gives the CPU's results, and time both. It fails if they differ."""

    samples: int = 512
    """The simulated channels in each check."""
    only: tuple[str, ...] = ()
    """These checks alone, by their names in the table, such as beams."""
    seed: int = 0


def _check(options: Options) -> None:
    require(64 <= options.samples <= 10_000, f"--samples must be from 64 to 10,000, not {options.samples}")
    require(0 <= options.seed < 2**31, f"--seed must be from 0 to 2^31 - 1, not {options.seed}")
    from chanlab_commands.device_comparison import Plan, compare_with_cpu

    compare_with_cpu(Plan(options.samples, options.seed, options.only))


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _check, arguments)
