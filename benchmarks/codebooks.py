"""The NR codebooks and the channel predictor, which have no peer here. The channels come from Sionna."""

from collections.abc import Iterator
from functools import partial

from timing import median_seconds, seconds_of

from csifb.channels import Channels
from csifb.channels.tr38901 import simulate_nr
from csifb.codebooks.etype2 import etype2_codec
from csifb.codebooks.type1 import type1_codec
from csifb.temporal.prediction import init, predict, step

HEADINGS = ["ms a report", "Reports a second", "First call (s)"]


def rows() -> Iterator[list[str]]:
    """Encoding starts from channels, so it includes their eigenvectors."""
    still = simulate_nr("uma", 512)
    moving = simulate_nr("uma", 8, rx=2, snapshots=32, speed_kmh=15, estimation_snr_db=20)
    codecs = {f"Type II, combination {number}": etype2_codec(still.grid, number) for number in (1, 4, 8)}
    codecs |= {"Type II, combination 4, rank 4": etype2_codec(still.grid, 4, 4), "Type I": type1_codec(still.grid)}
    works = {f"{name}: encode": (partial(codec.encode, still), len(still)) for name, codec in codecs.items()}
    works["Prediction, 8 streams"] = partial(predict, moving), 8 * 32
    works["Prediction, one stream"] = partial(_follow, moving[0]), 32
    for name, (work, reports) in works.items():
        first, (later,) = seconds_of(work), median_seconds(work)
        yield [name, f"{1e3 * later / reports:.2f}", f"{reports / later:,.0f}", f"{first:.2f}"]


def _follow(stream: Channels) -> None:
    state = init(stream.grid)
    for time in range(len(stream)):
        state, _ = step(state, stream[time])
