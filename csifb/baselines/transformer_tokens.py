"""From one layer's eigenvectors to the transformer's tokens, and back.

A network learns slowly what a fixed step can take out. The panel is steered to the layer's strongest beam, whose number
is sent; ports become DFT beams; and each subband's free phase is fixed. A complex vector is held as its real parts
and then its imaginary parts, which any runtime can compute with.
"""

from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from csifb.channels.grid import Panel

OVERSAMPLING, PHASE_PASSES = 4, 2


def to_parts(precoders: Any) -> Any:
    """Complex (..., tx, subband) to real (..., subband, 2 * tx)."""
    return precoders.__array_namespace__().concat([precoders.real, precoders.imag], axis=-2).mT


def from_parts(parts: Array) -> Array:
    real, imaginary = jnp.split(parts.mT, 2, axis=-2)
    return real + 1j * imaginary


def beam_bits(panel: Panel) -> int:
    """The bits that name a beam."""
    return len(_steering(panel)).bit_length() - 1


def to_tokens(vectors: Array, panel: Panel) -> tuple[Array, Array]:
    """The (sample, subband, 2 * tx) tokens of unit vectors of that shape, and each sample's strongest beam."""
    steering = _steering(panel)
    by_polarisation = vectors.reshape(len(vectors), -1, 2, panel.polarisations, steering.shape[1]).swapaxes(2, 3)
    gains = by_polarisation.reshape(len(vectors), -1, 2 * steering.shape[1]) @ _real_form(steering.T)
    beam = jnp.argmax(jnp.square(gains).reshape(len(vectors), -1, len(steering)).sum(axis=1), axis=1)
    tokens = _steered(vectors, beam, panel, 1) @ _real_form(_basis(panel))

    ports, power = panel.ports, jnp.square(tokens).sum(axis=1, keepdims=True)
    strongest = jnp.argmax(power[..., :ports] + power[..., ports:], axis=2, keepdims=True)
    tokens = _in_phase(tokens, (strongest == np.arange(2 * ports)).astype(tokens.dtype))
    for _ in range(PHASE_PASSES):
        tokens = _in_phase(tokens, tokens.mean(axis=1, keepdims=True))
    return tokens, beam


def from_tokens(tokens: Array, beam: Array, panel: Panel) -> Array:
    """The inverse of `to_tokens`, up to each subband's phase."""
    return _steered(tokens @ _real_form(_basis(panel)).T, beam, panel, -1)


def inner(first: Array, second: Array) -> tuple[Array, Array]:
    """The real and imaginary parts of first^H second, each (..., 1)."""
    return (first * second).sum(axis=-1, keepdims=True), (times_j(first) * second).sum(axis=-1, keepdims=True)


def times_j(vectors: Array) -> Array:
    real, imaginary = jnp.split(vectors, 2, axis=-1)
    return jnp.concatenate([-imaginary, real], axis=-1)


def unit(vectors: Array) -> Array:
    return vectors / jnp.sqrt(jnp.square(vectors).sum(axis=-1, keepdims=True) + 1e-20)


def _in_phase(tokens: Array, reference: Array) -> Array:
    """Each token, turned until its product with the reference is positive."""
    real, imaginary = inner(tokens, reference)
    return unit((real + 1e-6) * tokens + imaginary * times_j(tokens))


def _steered(vectors: Array, beam: Array, panel: Panel, sign: int) -> Array:
    weights = np.tile(_steering(panel), 2 * panel.polarisations)
    cosine, sine = (jnp.asarray(part)[beam][:, None] for part in (weights.real, sign * weights.imag))
    return cosine * vectors + sine * times_j(vectors)


@cache
def _steering(panel: Panel) -> np.ndarray:
    """(beam, element of one polarisation). The beams along each side are a power of two."""
    sides = [_dft(1 << (OVERSAMPLING * side - 1).bit_length() if side > 1 else 1)[:, :side] for side in panel[:2]]
    return np.kron(*sides).astype(np.complex64)


@cache
def _basis(panel: Panel) -> np.ndarray:
    """The unitary DFT over columns, rows and polarisations. The last turns two slants into vertical and horizontal."""
    return np.kron(_dft(panel.polarisations), np.kron(_dft(panel.columns), _dft(panel.rows))) / np.sqrt(panel.ports)


def _dft(size: int) -> np.ndarray:
    return np.fft.fft(np.eye(size))


def _real_form(matrix: np.ndarray) -> np.ndarray:
    return np.block([[matrix.real, matrix.imag], [-matrix.imag, matrix.real]]).astype(np.float32)
