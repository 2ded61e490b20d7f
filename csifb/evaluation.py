"""The one evaluator of CSI methods."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from chanlab_common.batches import map_chunks
from csifb.codec import Codec
from csifb.domains import normalise
from csifb.link import awgn
from csifb.metrics import cosine_similarity, first_tones, relative_error


class Score(NamedTuple):
    """Figures over the channels that are not all zero, and the count of those that are."""

    nmse_db: float
    rho: float
    zero_channels: int


def score(channels: np.ndarray, estimates: np.ndarray, tones: np.ndarray | None = None) -> Score:
    """Score estimates at the benchmark's scale against (sample, angle, delay) channels of any scale.

    rho is taken against `tones`, the response before truncation, if given, or else against the channels' own.
    """
    arrays = (channels, estimates) if tones is None else (channels, estimates, tones)
    error, rho = map_chunks(_per_sample, *arrays, size=128)
    present = np.asarray(channels).any(axis=(1, 2))
    if not present.any():
        return Score(np.nan, np.nan, len(channels))
    mean_error = max(error[present].mean(dtype=np.float64), 1e-30)
    return Score(float(10 * np.log10(mean_error)), float(rho[present].mean(dtype=np.float64)), int(np.sum(~present)))


@jax.jit
def _per_sample(channels: Array, estimates: Array, tones: Array | None = None) -> tuple[Array, Array]:
    channels = normalise(channels)
    truth = first_tones(channels) if tones is None else tones
    return relative_error(channels, estimates), cosine_similarity(truth, first_tones(estimates))


def evaluate(
    codec: Codec,
    channels: np.ndarray,
    key: Array,
    snrs_db: Sequence[float | None] = (None,),
    tones: np.ndarray | None = None,
) -> list[Score]:
    """A codec's score over an analogue link at each SNR; None is a link without noise."""
    reports = codec.encode(channels)
    received = (reports if snr is None else np.asarray(awgn(key, reports, snr)) for snr in snrs_db)
    return [score(channels, codec.decode(arrived), tones) for arrived in received]
