"""Precoders by subband, and SGCS: how well a report lets the base station steer."""

from typing import NamedTuple

import numpy as np

from csifb.channels.grid import BENCHMARK_TONES
from csifb.domains import to_spatial_frequency

SUBBANDS = 13


class Precoders(NamedTuple):
    """What a codebook decodes to: unit (sample, antenna, subband) vectors, with no phase or scale of their own."""

    vectors: np.ndarray


def full_band(channels: np.ndarray) -> np.ndarray:
    """(sample, antenna, tone): the response of (sample, angle, delay) channels on the benchmark's 257 tones."""
    return np.asarray(to_spatial_frequency(channels, max(BENCHMARK_TONES, channels.shape[-1]), xp=np))


def subband_of(tones: int) -> np.ndarray:
    """Each tone's subband. Their widths differ by one tone at most."""
    return np.arange(tones) * SUBBANDS // tones


def dominant_precoders(response: np.ndarray) -> Precoders:
    """The dominant eigenvector of each subband's sum of H^H H, for a (sample, antenna, tone) response."""
    subbands, vectors = subband_of(response.shape[-1]), []
    for subband in range(SUBBANDS):
        columns = response[..., subbands == subband].conj()
        # The tones' Gram matrix has the same leading direction, and is the smaller of the two.
        weights = np.linalg.eigh(columns.conj().mT @ columns)[1][..., -1:]
        vectors.append(columns @ weights)
    return unit_precoders(np.concatenate(vectors, axis=-1))


def unit_precoders(vectors: np.ndarray) -> Precoders:
    return Precoders(vectors / np.maximum(np.linalg.norm(vectors, axis=-2, keepdims=True), 1e-30))


def sgcs(truth: Precoders, estimate: Precoders) -> np.ndarray:
    """Each sample's squared generalised cosine similarity: the mean over subbands of |w^H v|^2."""
    return np.mean(np.abs(np.sum(truth.vectors.conj() * estimate.vectors, axis=-2)) ** 2, axis=-1)


def missed_share(response: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Each sample's relative error, had every tone of the estimate its best complex gain for free.

    Both are (sample, antenna, tone). It is the one NMSE that a precoder can be given.
    """
    truth, direction = response.astype(np.complex128), unit_precoders(estimate.astype(np.complex128)).vectors
    caught = np.sum(np.abs(np.sum(direction.conj() * truth, axis=-2)) ** 2, axis=-1)
    return 1 - caught / np.maximum(np.sum(np.abs(truth) ** 2, axis=(-2, -1)), 1e-300)
