"""`train_prior.py`: train the prior that ships with `beams`, from scratch."""

from dataclasses import dataclass
from pathlib import Path

from chanlab_commands.cli import run_command


@dataclass(frozen=True)
class Options:
    """Simulate a mix of scenarios with Sionna, and train a prior for `beams` on it, as the shipped one was."""

    out: Path = Path("runs/beams-prior")
    without_scenario: str | None = None
    """Leave this scenario out, such as umi, to see how a prior does where it never trained."""
    without_panel: str | None = None
    """The same for a panel, such as 4x4x2."""
    rounds: int = 4
    """Stop after this many of the recipe's rounds."""
    seed: int = 0
    overwrite: bool = False
    """Replace an earlier run in --out, once the new one is whole."""


def _train(options: Options) -> None:
    from chanlab_commands.runs import finish, run_folder, settings_of
    from chanlab_commands.terminal import progress_bar, say
    from chanlab_common.errors import require
    from chanlab_common.storage.model_files import MODEL_FILE
    from csifb.beams import mix
    from csifb.beams.store import prior_id, save_prior
    from csifb.channels import Panel

    scenarios = sorted({source.scenario for source in mix.SOURCES})
    require(options.without_scenario in (None, *scenarios), f"`without_scenario` is one of {', '.join(scenarios)}")
    require(1 <= options.rounds <= len(mix.ROUNDS), f"`rounds` must be from 1 to {len(mix.ROUNDS)}")
    require(0 <= options.seed < 2**32, "`seed` must be zero or positive (and below 2^32)")
    panel = Panel.parse(options.without_panel) if options.without_panel else None
    with run_folder(options.out, settings_of(options), [MODEL_FILE], options.overwrite) as work:
        data = {}
        for source in (source for source in mix.SOURCES if source.scenario != options.without_scenario):
            with progress_bar(f"simulating {source.scenario} on {source.panel}") as progress:
                data[source] = mix.simulated(source, progress)
        with progress_bar("training") as progress:
            prior = mix.train_prior(data, options.seed, progress, mix.ROUNDS[: options.rounds], panel)
        save_prior(work, prior)
        finish(work, {"model_id": prior_id(prior).hex()})
    say(f"Model: {options.out}")


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _train, arguments)
