"""The one evaluator of CSI methods. Every figure is against the whole of what came in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from chanlab_common.batches import Progress, map_blocks, no_progress
from chanlab_common.errors import require
from csifb.channels import Channels, Grid, Precoders
from csifb.channels.arrays import samples_in, with_grid
from csifb.codec import Codec
from csifb.domains import normalise, response_of
from csifb.intervals import half_width
from csifb.link import awgn
from csifb.metrics import RHO_TONES, cosine_similarity, decibels, energy, errors_by_scale, first_tones
from csifb.precoding import precoders_of, sgcs, unit_vectors

BLOCK_VALUES = 2**18


class Score(NamedTuple):
    """Means over the snapshots that are not all zero, and the count of those that are. An absent figure is NaN."""

    nmse_db: float
    """Precoders do not rebuild the channel, so they have none."""
    rho: float
    zero_channels: int
    sgcs: float = np.nan
    """The mean over layers."""
    gain_free_nmse_db: float = np.nan
    """The NMSE that would remain if each tone's best complex gain were free, for one rx antenna."""
    sgcs_by_layer: tuple[float, ...] = ()
    sgcs_margin: float = np.nan
    """Half the width of a 95 % confidence interval; see `csifb.intervals`."""
    nmse_interval_db: tuple[float, float] = (np.nan, np.nan)

    def as_row(self) -> dict[str, float]:
        """The figures as one flat record."""
        row = self._asdict()
        layers, (low, high) = row.pop("sgcs_by_layer"), row.pop("nmse_interval_db")
        by_layer = {f"sgcs_layer_{number}": each for number, each in enumerate(layers, 1)} if len(layers) > 1 else {}
        return {"nmse_db": self.nmse_db, "nmse_db_low": low, "nmse_db_high": high} | row | by_layer


def score(
    channels: Any,
    estimates: Any,
    tones: np.ndarray | None = None,
    precoding: bool = False,
    rank: int | None = None,
    ahead: int = 0,
    progress: Progress = no_progress,
) -> Score:
    """Score estimates against channels: `Channels`, `Precoders`, open files of them, or bare (sample, angle, delay).

    `metrics.errors_by_scale` says how scales are matched. `tones` is the benchmark's record of the test channels
    before truncation, for rho. Estimates of angle-delay channels get an SGCS only with `precoding` or a `rank`, since
    it takes 2 ms a sample. With `ahead`, estimate t is scored against snapshot t + ahead.
    """
    require(
        len(channels) == len(estimates),
        f"the channels have shape {channels.shape}, but the estimates {estimates.shape}",
    )
    # One list of samples serves all three, which may be files.
    measure = partial(_figures, channels, estimates, tones, precoding or rank is not None, rank, ahead)
    figures = map_blocks(measure, np.arange(len(channels)), size=samples_in(BLOCK_VALUES, channels), progress=progress)
    present = figures.pop("present").ravel()
    kept = {name: each.reshape(len(present), -1)[present].astype(float) for name, each in figures.items()}
    error, rho, by_layer, missed = (
        kept[name] if name in kept and present.any() else np.full((1, 1), np.nan)
        for name in ("error", "rho", "sgcs", "missed")
    )
    error = error[:, error.mean(axis=0).argmin()]
    low, high = decibels(error.mean() + half_width(error) * np.array([-1, 1]))
    return Score(
        float(decibels(error.mean())),
        float(rho.mean()),
        int(np.sum(~present)),
        float(by_layer.mean()),
        float(decibels(missed.mean())),
        tuple(by_layer.mean(axis=0).tolist()) if "sgcs" in kept else (),
        half_width(by_layer.mean(axis=1)),
        (float(low), float(high)),
    )


def evaluate(
    codec: Codec,
    channels: Any,
    key: Array,
    snrs_db: Sequence[float | None] = (None,),
    tones: np.ndarray | None = None,
    precoding: bool = False,
    ahead: int = 0,
) -> list[Score]:
    """A codec's score over an analogue link at each SNR; None is a link without noise."""
    noisy = any(snr is not None for snr in snrs_db)
    require(not (noisy and codec.bits), "reports in bits need `csifb.bits.digital_link`, not an analogue link")
    reports = codec.encode(channels)
    received = (reports if snr is None else np.asarray(awgn(key, reports, snr)) for snr in snrs_db)
    return [score(channels, codec.decode(arrived), tones, precoding, ahead=ahead) for arrived in received]


def spectral_efficiency(
    channels: Any, estimates: Any, snrs_db: Sequence[float], users: int = 1, rank: int | None = None, ahead: int = 0
) -> list[dict[str, float]]:
    """At each SNR: the bit/s/Hz with the estimates' precoders, that with perfect knowledge, and the share.

    Every `users` samples in a row are served at once; see `csifb.throughput`. Margins are of 95 % confidence.
    """
    from csifb.throughput import rates

    truth = with_grid(channels)
    require(isinstance(truth, Channels), "spectral efficiency needs the true channels, not only their eigenvectors")
    require(np.all(np.abs(snrs_db) <= 200), "`snr_db` must be from -200 to 200")
    truth, found = (_with_time(each) for each in _alike(truth, with_grid(estimates, truth.grid), ahead))
    layers = rank or (found.shape[-3] if isinstance(found, Precoders) else 1)
    precoders = map_blocks(partial(precoders_of, rank=layers), found, size=samples_in(BLOCK_VALUES, found))
    assert isinstance(truth, Channels)
    ours, perfect = (each.mean(axis=1).T for each in rates(truth, precoders, np.array(snrs_db, float), users))
    shares = ours.mean(axis=1) / perfect.mean(axis=1)
    return [
        {"snr_db": snr, "rate": rate.mean(), "rate_margin": half_width(rate), "perfect_rate": best.mean()}
        | {"share": share, "share_margin": half_width(rate - share * best) / best.mean()}
        for snr, rate, best, share in zip(snrs_db, ours, perfect, shares, strict=True)
    ]


def _figures(
    channels: Any, estimates: Any, tones: Any, precoding: bool, rank: int | None, ahead: int, samples: np.ndarray
) -> dict[str, np.ndarray]:
    """Each snapshot's figures, for a run of samples."""
    rows = slice(samples[0], samples[-1] + 1)
    truth = with_grid(channels[rows])
    found = with_grid(estimates[rows], truth.grid)
    benchmark = truth.grid.domain == found.grid.domain and is_benchmark(truth.grid)
    truth, found = _alike(truth, found, ahead)
    axes, grid = 2 if isinstance(truth, Channels) and truth.grid.domain == "angle-delay" else 3, truth.grid
    figures = {"present": truth.values.any(axis=tuple(range(-axes, 0)))}
    both_channels = isinstance(truth, Channels) and isinstance(found, Channels)
    if both_channels:
        figures["error"] = errors_by_scale(truth, found)
    truth, found = (each.replace(values=_single_precision(each)) for each in (truth, found))
    if both_channels and benchmark:
        figures["rho"] = cosine_similarity(first_tones(truth) if tones is None else tones[rows], first_tones(found))
    elif both_channels:
        figures["rho"] = cosine_similarity(*(_by_tone(each) for each in (truth, found)))
    if precoding or not both_channels or grid.domain == "frequency":
        layers = rank or (found.shape[-3] if isinstance(found, Precoders) else 1)
        figures["sgcs"] = sgcs(precoders_of(truth, layers), precoders_of(found, layers))
        if isinstance(truth, Channels) and grid.rx == 1:
            response = _by_tone(truth)
            steering = _by_tone(found) if both_channels else found.values[..., 0, :, grid.subband_of].conj()
            steering = steering if both_channels else np.moveaxis(steering, 0, -1)
            caught = np.sum(np.abs(np.sum(unit_vectors(steering).conj() * response, axis=-2)) ** 2, axis=-1)
            figures["missed"] = np.maximum(1 - caught / np.maximum(energy(response), 1e-30), 0)
            band = slice(RHO_TONES if benchmark else None)
            figures.setdefault("rho", cosine_similarity(response[..., band], steering[..., band]))
    return figures


def is_benchmark(grid: Grid) -> bool:
    """Whether rho is taken as the benchmark takes it, on 125 of 257 tones."""
    return grid.domain == "angle-delay" and (*grid.shape, grid.subcarriers) == (32, 32, 257)


def _alike(truth: Any, found: Any, ahead: int) -> tuple[Any, Any]:
    """The two in one domain, with the snapshots that belong together."""
    shapes = f"the channels have shape {truth.shape[1:]} a sample, but the estimates {found.shape[1:]}"
    angle_delay = [isinstance(each, Channels) and each.grid.domain == "angle-delay" for each in (truth, found)]
    if all(angle_delay):
        require(truth.shape == found.shape and not ahead, shapes)
        return truth, found.replace(grid=truth.grid)
    if any(angle_delay) or ahead:
        truth, found = (_with_time(each) for each in (truth, found))
    require(truth.shape[:-3] == found.shape[:-3] and truth.shape[-2] == found.shape[-2], shapes)
    if isinstance(truth, Channels) and isinstance(found, Channels):
        require(truth.shape == found.shape, shapes)
    # Precoders come by subband, and a channel can be divided into any.
    subbands = [each.shape[-1] for each in (truth, found) if isinstance(each, Precoders)] or [truth.grid.subbands]
    require(len(set(subbands)) == 1, shapes)
    truth, found = (each.replace(grid=replace(each.grid, subbands=subbands[0])) for each in (truth, found))
    if ahead:
        require(ahead < truth.shape[1], f"{truth.shape[1]} snapshots hold none that is {ahead} ahead of another")
        truth, found = truth[:, ahead:], found[:, :-ahead]
    return truth, found


def _with_time(each: Channels | Precoders) -> Channels | Precoders:
    if isinstance(each, Channels):
        each = Channels(response_of(each), replace(each.grid, domain="frequency", taps=None, mirrored=False))
    return each.replace(values=each.values.reshape(len(each), -1, *each.shape[-3:]))


def _single_precision(each: Channels | Precoders) -> np.ndarray:
    return normalise(each, 3 if isinstance(each, Precoders) else len(each.grid.shape)).astype(np.complex64)


def _by_tone(channels: Channels) -> np.ndarray:
    """(..., rx and tx, tone)"""
    response = response_of(channels)
    return response.reshape(*response.shape[:-3], -1, response.shape[-1])
