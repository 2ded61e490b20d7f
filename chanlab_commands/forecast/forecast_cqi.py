"""`forecast-cqi`: forecast a column of some logs."""

from chanlab_commands.cli import run_command
from chanlab_commands.forecast.options import Options
from chanlab_common.errors import require


def _forecast(options: Options) -> None:
    options.task.filled()  # refuses bad settings before the slow imports
    require(0 < options.failure_rate < 1, f"`failure_rate` must be between 0 and 1, not {options.failure_rate}")
    require(not (options.replay and options.task.recipe != "default"), "`replay` needs the default recipe")
    if options.follow:
        require(not (options.out or options.replay), "`follow` writes to standard output, with no `out` or `replay`")
        from chanlab_commands.forecast.follow import follow
        from chanlab_commands.forecast.sources import chosen_model

        model = chosen_model(options.model or "pretrained", options.task)
        follow(model, options.data, model.reading(**options.reading))
    else:
        from chanlab_commands.forecast.run import forecast_and_evaluate

        forecast_and_evaluate(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _forecast, arguments, distributed=True)
