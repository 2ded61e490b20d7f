"""Reports in bits over the analogue link's channel: Gray-coded PAM with a CRC, and no error correction."""

import binascii
import hashlib
import math
from typing import Any

import numpy as np
from jax import Array

from chanlab_common.errors import InputError
from csifb.channels.arrays import values_of
from csifb.codec import Codec
from csifb.link import awgn

CRC_BITS = 16
TARGET_LOSS = 1e-5
MAX_SYMBOL_BITS = 8


def symbol_error_rate(symbol_bits: int, snr_db: float) -> float:
    """2 (1 - 1/Q) Qf(sqrt(3 SNR / (Q^2 - 1))) for Q = 2^symbol_bits levels, with Qf the Gaussian tail."""
    levels = 2**symbol_bits
    return (1 - 1 / levels) * math.erfc(math.sqrt(1.5 * 10 ** (snr_db / 10) / (levels**2 - 1)))


def choose_symbol_bits(uses: int, snr_db: float) -> int:
    """The densest PAM that loses under 1 report in 100,000, or else 2-PAM."""
    safe = (bits for bits in range(1, MAX_SYMBOL_BITS + 1) if uses * symbol_error_rate(bits, snr_db) < TARGET_LOSS)
    return max(safe, default=1)


def report_bits(uses: int, symbol_bits: int) -> int:
    """The bits that `uses` real channel uses carry beside the CRC."""
    return uses * symbol_bits - CRC_BITS


def modulate(reports: np.ndarray, symbol_bits: int) -> np.ndarray:
    """(sample, bit) reports, each followed by its CRC, as (sample, use) amplitudes -(Q - 1), ..., -1, 1, ..., Q - 1."""
    groups = _scrambled(np.hstack([reports, _crc(reports)])).reshape(len(reports), -1, symbol_bits)
    level = np.bitwise_xor.accumulate(groups, axis=-1) @ (1 << np.arange(symbol_bits)[::-1])
    return (2 * level - (2**symbol_bits - 1)).astype(np.float32)


def demodulate(received: np.ndarray, symbol_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The (sample, bit) reports nearest to received amplitudes, and whether each one's CRC holds."""
    top = 2**symbol_bits - 1
    level = np.clip(np.round((received + top) / 2), 0, top).astype(np.uint8)
    frames = np.unpackbits((level ^ level >> 1)[..., None], axis=-1)[..., -symbol_bits:].reshape(len(level), -1)
    frames = _scrambled(frames)
    reports = frames[:, :-CRC_BITS]
    return reports, (frames[:, -CRC_BITS:] == _crc(reports)).all(axis=1)


def send(key: Array, codec: Codec, reports: np.ndarray, symbol_bits: int, snr_db: float) -> tuple[Any, np.ndarray]:
    """The estimates at the base station, and which (..., bit) reports arrived. A lost one gives an estimate of zero."""
    sent = reports.reshape(-1, reports.shape[-1])
    received, arrived = demodulate(np.asarray(awgn(key, modulate(sent, symbol_bits), snr_db)), symbol_bits)
    # One damaged frame in 65,536 passes its CRC. It is lost all the same if it does not parse.
    for index in np.flatnonzero(arrived & (received != sent).any(axis=1)):
        try:
            codec.decode(received[index : index + 1])
        except InputError:
            arrived[index] = False
    estimates = codec.decode(np.where(arrived[:, None], received, sent).reshape(reports.shape))
    arrived = arrived.reshape(reports.shape[:-1])
    values_of(estimates)[~arrived] = 0
    return estimates, arrived


def _scrambled(frames: np.ndarray) -> np.ndarray:
    """XOR with a fixed sequence, which undoes itself.

    A report's padding of zeros would otherwise go out at the largest amplitude, and the noise rises with the power.
    """
    sequence = np.frombuffer(hashlib.shake_128().digest(-(-frames.shape[1] // 8)), np.uint8)
    return frames ^ np.unpackbits(sequence, count=frames.shape[1])


def _crc(reports: np.ndarray) -> np.ndarray:
    """CRC-16/CCITT-FALSE of each report, padded with zeros to whole bytes."""
    checks = np.array([binascii.crc_hqx(row.tobytes(), 0xFFFF) for row in np.packbits(reports, axis=1)], ">u2")
    return np.unpackbits(checks.view(np.uint8)).reshape(-1, CRC_BITS)
