"""Spectral efficiency in bit/s/Hz: what reported precoders are worth on the true channel.

On each subcarrier y = H W x + z, which is the PRVNet paper's Equation 1 with any number of antennas and layers. The
symbols are Gaussian, and the streams share the power equally. Each snapshot is scaled to unit mean power, so the SNR
is what one rx antenna would have from one port sending all the power. The functions are pure and differentiable.
"""

import math
from typing import Any

import numpy as np

from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from csifb.channels import Channels, Precoders
from csifb.domains import response_of
from csifb.precoding import precoders_of, unit_vectors
from csifb.tracing import array_module, is_traced

BLOCK_ENTRIES = 2**20


def single_user_rate(channels: Channels, precoders: Precoders, snr_db: Any) -> Any:
    """The mean over subcarriers of log2 det(I + SNR / rank (H W)^H H W), for W of unit columns.

    The result has the leading axes of the channels, then those of `snr_db`.
    """
    response, vectors, snr = _prepared(channels, precoders, snr_db)
    received = _apply(response, vectors, channels)
    rate = _log_det(received[..., None, :, :, :] * _root(snr / vectors.shape[-1])).mean(axis=-1)
    return rate.reshape((*rate.shape[:-1], *np.shape(snr_db)))


def multi_user_rate(channels: Channels, precoders: Precoders, snr_db: Any) -> Any:
    """The sum rate of users who are served at once, by regularised zero-forcing on their reports.

    The users are the last leading axis: channels are (..., user, rx, tx, subcarrier), and the result has the axes
    before that, then those of `snr_db`. With V as all S reported layers, the base station sends the unit columns of
    V (V^H V + S / (SNR ports) I)^-1, and each user treats the others' streams as coloured noise.
    """
    xp = array_module(channels, precoders, snr_db)
    response, vectors, snr = _prepared(channels, precoders, snr_db)
    require(vectors.ndim >= 4, f"expected an axis of users, not precoders of shape {precoders.shape}")
    users, _, ports, rank = vectors.shape[-4:]
    streams = users * rank
    require(streams <= ports, f"{ports} ports cannot serve {users} `users` of `rank` {rank} at once")
    reported = xp.moveaxis(vectors, -4, -2).reshape(*vectors.shape[:-4], 1, -1, ports, streams)
    # The floor keeps the system solvable where two users report the same beam.
    loading = xp.maximum(streams / (snr * ports), 100 * np.finfo(vectors.dtype).eps)[:, None, None, None]
    gram = reported.conj().mT @ reported + loading * xp.eye(streams, dtype=vectors.dtype)
    sent = unit_vectors(xp.linalg.solve(gram, reported.conj().mT).conj().mT)
    received = _apply(response[..., None, :, :, :, :], sent[..., None, :, :, :], channels)
    received = received * _root(snr / streams)[..., None]
    others = np.arange(streams) // rank != np.arange(users)[:, None, None, None]
    rate = (_log_det(received) - _log_det(received * others)).mean(axis=-1).sum(axis=-1)
    return rate.reshape((*rate.shape[:-1], *np.shape(snr_db)))


def rates(channels: Channels, precoders: Precoders, snr_db: Any, users: int = 1) -> tuple[Any, Any]:
    """The rates that the precoders give, and those that the true eigenvectors of the same rank give.

    Every `users` samples in a row are served together, and any left over are dropped. Both results are (group, ...):
    the share of perfect knowledge is the ratio of their means, and the groups are independent, for an interval.
    """
    require(1 <= users <= len(channels), f"{len(channels)} samples cannot make a group of {users} `users`")
    require(len(precoders) == len(channels), f"{len(precoders)} precoders do not match {len(channels)} channels")

    def grouped(arrays: Any) -> Any:
        groups = arrays.values[: len(arrays) // users * users].reshape(-1, users, *arrays.shape[1:])
        groups = array_module(groups).moveaxis(groups, 1, precoders.values.ndim - 3)
        return arrays if users == 1 else arrays.replace(values=groups)

    def both(truth: Channels, reported: Precoders) -> tuple[Any, Any]:
        rate = single_user_rate if users == 1 else multi_user_rate
        return rate(truth, reported, snr_db), rate(truth, precoders_of(truth, reported.shape[-3]), snr_db)

    if is_traced(channels, precoders, snr_db):
        return both(grouped(channels), grouped(precoders))
    entries = users * np.size(snr_db) * math.prod(precoders.shape[1:-1]) * channels.grid.subcarriers
    return map_blocks(both, grouped(channels), grouped(precoders), size=max(1, BLOCK_ENTRIES // (users * entries)))


def _prepared(channels: Channels, precoders: Precoders, snr_db: Any) -> tuple[Any, Any, Any]:
    """(..., subcarrier, rx, tx) at unit mean power, (..., subband, tx, layer) unit columns, and linear SNRs."""
    xp, response, grid = array_module(channels, precoders, snr_db), response_of(channels), channels.grid
    wanted = (*response.shape[:-3], *precoders.shape[-3:-2], grid.panel.ports, grid.subbands)
    require(precoders.shape == wanted, f"these channels need precoders of shape {wanted}, not {precoders.shape}")
    flat = unit_vectors(xp.asarray(response).reshape(*response.shape[:-3], -1, 1), xp)
    # On the host, doubles keep the small terms of a determinant at any SNR.
    kind = np.complex128 if xp is np else flat.dtype
    response = flat.reshape(response.shape).astype(kind) * flat.shape[-2] ** 0.5
    vectors = xp.swapaxes(unit_vectors(xp.asarray(precoders.values), xp), -1, -3).astype(kind)
    return xp.moveaxis(response, -1, -3), vectors, 10 ** (xp.ravel(xp.asarray(snr_db)) / 10)


def _apply(response: Any, vectors: Any, channels: Channels) -> Any:
    """H W on each subcarrier, with its subband's W."""
    return response @ vectors[..., channels.grid.subband_of, :, :]


def _root(powers: Any) -> Any:
    return powers[:, None, None, None] ** 0.5


def _log_det(matrix: Any) -> Any:
    """log2 det(I + A^H A), from the smaller of the two Gram matrices."""
    xp = array_module(matrix)
    matrix = matrix if matrix.shape[-1] <= matrix.shape[-2] else matrix.mT
    factor = xp.linalg.cholesky(xp.eye(matrix.shape[-1], dtype=matrix.dtype) + matrix.conj().mT @ matrix)
    return 2 * xp.log2(xp.linalg.diagonal(factor).real).sum(axis=-1)
