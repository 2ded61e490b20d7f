"""`beams`, which has no peer here: one report at a time, in batches, and as a stream. The channels come from Sionna."""

from collections.abc import Iterator
from functools import partial

from timing import median_seconds, seconds_of

from csifb.beams.codec import beams_codec
from csifb.beams.store import load_prior
from csifb.channels import Channels
from csifb.channels.tr38901 import simulate_nr
from csifb.codec import StreamCodec
from csifb.temporal import prediction
from csifb.temporal.memory import stream_codec

HEADINGS = ["ms a report", "Reports a second", "First call (s)"]


def rows() -> Iterator[list[str]]:
    """Encoding starts from channels, so it includes their eigenvectors. All are at rank 1."""
    prior, still = load_prior(), simulate_nr("uma", 512)
    moving = simulate_nr("uma", 1, rx=2, snapshots=32, speed_kmh=15, estimation_snr_db=20)
    for bits in (111, 279):
        codec = beams_codec(prior, still.grid, bits)
        for channels in (still[:1], still):
            name = f"beams, {bits} bits, {len(channels)} at a time"
            yield _row(f"{name}: encode", partial(codec.encode, channels), len(channels))
            yield _row(f"{name}: decode", partial(codec.decode, codec.encode(channels)), len(channels))
    stream = stream_codec(prior, moving.grid, 111)
    yield _row("One stream, 111 bits: encode with memory", partial(_follow, stream, moving, 0), 32)
    yield _row("One stream, 111 bits: predict, and encode with memory", partial(_follow, stream, moving, 1), 32)


def _row(name: str, work: partial, reports: int) -> list[str]:
    first, (later,) = seconds_of(work), median_seconds(work)
    return [name, f"{1e3 * later / reports:.2f}", f"{reports / later:,.0f}", f"{first:.2f}"]


def _follow(codec: StreamCodec, channels: Channels, ahead: int) -> None:
    phone, predictor = codec.init(1), prediction.init(channels.grid, 1, (1,))
    for time in range(channels.shape[1]):
        snapshot = channels[:, time]
        if ahead:
            predictor, snapshot = prediction.step(predictor, snapshot)
        phone, _ = codec.encode(phone, snapshot)
