"""The one evaluator of CSI methods."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from chanlab_common.batches import map_blocks, map_chunks
from csifb.baselines.line_precoding import Precoders, dominant_precoders, full_band, missed_share, sgcs, subband_of
from csifb.codec import Codec
from csifb.domains import normalise
from csifb.link import awgn
from csifb.metrics import RHO_TONES, cosine_similarity, first_tones, relative_error


class Score(NamedTuple):
    """Figures over the channels that are not all zero, and the count of those that are."""

    nmse_db: float
    """NaN for precoders, which do not rebuild the channel."""
    rho: float
    zero_channels: int
    sgcs: float = np.nan
    gain_free_nmse_db: float = np.nan
    """See `precoding.missed_share`."""


def score(
    channels: np.ndarray, estimates: np.ndarray | Precoders, tones: np.ndarray | None = None, precoding: bool = False
) -> Score:
    """Score estimates at the benchmark's scale, or precoders, against (sample, angle, delay) channels of any scale.

    rho is taken against `tones`, the response before truncation, if given, or else against the channels' own.
    SGCS and the gain-free NMSE take 2 ms a sample, so estimates get them only with `precoding`.
    """
    figures: dict[str, np.ndarray] = {}
    if not isinstance(estimates, Precoders):
        figures |= map_chunks(_reconstruction, channels, estimates, tones, size=128)
    if precoding or not figures:
        figures = map_blocks(_steering, channels, estimates, tones, size=64) | figures
    present = figures.pop("present")
    mean = {name: float(each[present].mean(dtype=np.float64)) for name, each in figures.items() if present.any()}
    error_db, missed_db = (
        float(10 * np.log10(np.maximum(mean.get(name, np.nan), 1e-30))) for name in ("error", "missed")
    )
    return Score(error_db, mean.get("rho", np.nan), int(np.sum(~present)), mean.get("sgcs", np.nan), missed_db)


@jax.jit
def _reconstruction(channels: Array, estimates: Array, tones: Array | None) -> dict[str, Array]:
    channels = normalise(channels)
    return {
        "present": channels.any(axis=(1, 2)),
        "error": relative_error(channels, estimates),
        "rho": cosine_similarity(first_tones(channels) if tones is None else tones, first_tones(estimates)),
    }


def _steering(channels: np.ndarray, estimates: np.ndarray | Precoders, tones: np.ndarray | None) -> dict:
    truth = full_band(np.asarray(normalise(channels)))
    if isinstance(estimates, Precoders):
        precoders, response = estimates, estimates.vectors.conj()[..., subband_of(truth.shape[-1])]
    else:
        response = full_band(estimates)
        precoders = dominant_precoders(response)
    by_angle = np.fft.fftshift(np.fft.ifft(np.stack([truth, response])[..., :RHO_TONES], axis=-2), axes=-2)
    return {
        "present": channels.any(axis=(1, 2)),
        "rho": np.asarray(cosine_similarity(by_angle[0] if tones is None else tones, by_angle[1])),
        "sgcs": sgcs(dominant_precoders(truth), precoders),
        "missed": missed_share(truth, response),
    }


def evaluate(
    codec: Codec,
    channels: np.ndarray,
    key: Array,
    snrs_db: Sequence[float | None] = (None,),
    tones: np.ndarray | None = None,
    precoding: bool = False,
) -> list[Score]:
    """A codec's score over an analogue link at each SNR; None is a link without noise."""
    reports = codec.encode(channels)
    received = (reports if snr is None else np.asarray(awgn(key, reports, snr)) for snr in snrs_db)
    return [score(channels, codec.decode(arrived), tones, precoding) for arrived in received]
