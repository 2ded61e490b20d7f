"""What `csi-codec score` does, and how a score is printed."""

import json
import math
from typing import Any

from chanlab_commands.csi import codec_options
from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.errors import require
from csifb.channel_files.reading import open_channels, open_estimates
from csifb.evaluation import Score, is_benchmark, score, spectral_efficiency


def score_files(options: codec_options.Score) -> None:
    channels = open_channels(options.source, options.file_options())
    estimates = open_estimates(options.estimates, channels)
    stated = estimates.ahead - channels.ahead
    require(
        not stated or options.ahead in (None, stated), f"{options.estimates} is {stated} ahead, not {options.ahead}"
    )
    ahead = stated or options.ahead or 0
    require(ahead >= 0, f"the estimates must be zero or more snapshots `ahead`, not {ahead}")
    with progress_bar("scoring") as progress:
        result = score(channels, estimates, None, options.sgcs, options.rank, ahead, progress)
    scored = math.prod(channels.shape[:-3] or channels.shape[:1]) - len(channels) * ahead - result.zero_channels
    require(scored, "all the channels are zero, so there is nothing to score")
    rates = options.snr_db and spectral_efficiency(
        channels.read(), estimates.read(), options.snr_db, options.users, options.rank, ahead
    )
    if options.json:
        layers = {"sgcs": list(result.sgcs_by_layer), "mean_sgcs": result.sgcs} if result.sgcs_by_layer else {}
        figures = {name: value for name, value in _finite(result.as_row()).items() if not name.startswith("sgcs_layer")}
        figures |= {"spectral_efficiency": [_finite(row) for row in rates]} if rates else {}
        print(json.dumps(figures | layers | {"channels": scored, "ahead": ahead, "shape": str(channels)}))
        return
    say(f"{options.source}: {channels}\n{options.estimates}: {estimates}")
    if is_benchmark(channels.grid) and not math.isnan(result.nmse_db):
        say("rho is on the benchmark's 125 tones.")
    say(described(result, scored) + f", {ahead} snapshots ahead" * bool(ahead))
    if rates:
        line = "{snr_db:g}|{rate:.2f} +- {rate_margin:.2f}|{perfect_rate:.2f}|{share:.3f} +- {share_margin:.3f}"
        header = ["SNR (dB)", f"bit/s/Hz, {options.users} at once", "With perfect knowledge", "Share"]
        show_table(header, [line.format(**row).split("|") for row in rates])


def _finite(figures: dict[str, float]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def described(result: Score, scored: int) -> str:
    """One line. Brackets and +- are 95 % confidence intervals."""
    parts = []
    if not math.isnan(result.nmse_db):
        low, high = result.nmse_interval_db
        parts += [
            f"NMSE {result.nmse_db:.2f} dB" + f" ({low:.2f} to {high:.2f})" * (low < high),
            f"rho {result.rho:.4f}",
        ]
    if result.sgcs_by_layer:
        layers = f" (by layer: {', '.join(f'{each:.4f}' for each in result.sgcs_by_layer)})"
        margin = f" +- {result.sgcs_margin:.4f}" * (result.sgcs_margin > 0)
        parts.append(f"SGCS {result.sgcs:.4f}{margin}" + layers * (len(result.sgcs_by_layer) > 1))
    zeros = f"; {result.zero_channels:,} all-zero channels left out" * bool(result.zero_channels)
    return f"{', '.join(parts)} over {scored:,} channels{zeros}"
