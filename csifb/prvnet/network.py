"""PRVNet's encoder and decoder (equations 3, 4 and 7)."""

from dataclasses import dataclass
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from chanlab_common.errors import InputError, require
from csifb.channels.arrays import values_of
from csifb.channels.grid import MAX_SIDE
from csifb.domains import normalise
from csifb.link import from_pointer, to_pointer
from csifb.prvnet import alignment
from csifb.prvnet.layers import GatedBlock, complex_matmul, he_normal, log_power, merge_angles, split_angles

START_LOG_VARIANCE, MAX_BLOCKS = -9.0, 64


def code_positions(antennas: int, size: int) -> int:
    """The most places that share the angles and the codeword evenly, with two complex numbers or more at each.

    With one number a place, a place cannot describe a path, and training stalls a decibel short.
    """
    shared = gcd(antennas, size // 2)
    return max(count for count in range(1, min(shared, max(1, size // 4)) + 1) if shared % count == 0)


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network. `size` is M, the real numbers in a codeword; widths count complex features."""

    antennas: int
    taps: int
    size: int
    width: int
    hidden: int
    gate_width: int
    encoder_blocks: int
    decoder_blocks: int
    aligned: bool
    flat: bool = False
    """The whole matrix is one position, for channels whose angles are too tied together for a convolution."""

    def __post_init__(self) -> None:
        blocks = self.encoder_blocks, self.decoder_blocks
        require(
            min(blocks) >= 0 and max(blocks) <= MAX_BLOCKS, f"`blocks` must be from 0 to {MAX_BLOCKS}, not {blocks}"
        )
        require(1 <= self.antennas <= MAX_SIDE, f"there must be from 1 to {MAX_SIDE} rows, not {self.antennas}")

    @property
    def angles(self) -> int:
        """The rows that the layers see."""
        return 1 if self.flat else self.antennas

    @property
    def features(self) -> int:
        """Complex numbers in each of those rows."""
        return self.antennas * self.taps // self.angles

    @property
    def positions(self) -> int:
        """The codeword is convolutional: this many places along the angle axis."""
        return code_positions(self.angles, self.size)

    @property
    def merged(self) -> int:
        """Angles at each position."""
        return self.angles // self.positions

    @property
    def depth(self) -> int:
        """Complex numbers at each position."""
        return self.size // 2 // self.positions


@struct.dataclass
class Model:
    """A pytree of weights with its static architecture, so it passes through `jit` and `grad`."""

    variables: dict[str, Any]
    architecture: Architecture = struct.field(pytree_node=False)


class Posterior(NamedTuple):
    """q(z | H) = N(mean, diag(exp(log_variance))), each (..., M): equation 8."""

    mean: Array
    log_variance: Array


class Network(nn.Module):
    """Gated blocks round a linear code. Works on (sample, angle, delay) and (sample, M)."""

    shape: Architecture

    def setup(self) -> None:
        shape = self.shape
        self.encoder = [GatedBlock(shape.hidden, shape.gate_width) for _ in range(shape.encoder_blocks)]
        self.decoder = [GatedBlock(shape.hidden, shape.gate_width) for _ in range(shape.decoder_blocks)]
        self.to_code = self.param("to_code", he_normal, (2, shape.merged * shape.width, shape.depth))
        self.from_code = self.param("from_code", he_normal, (2, shape.depth, shape.merged * shape.width))
        self.log_variance = nn.Dense(
            shape.depth,
            kernel_init=nn.initializers.zeros,
            bias_init=nn.initializers.constant(START_LOG_VARIANCE),
        )
        # The delay basis stays fixed, since its entries differ in size so widely and Adam steps all alike.
        # The inlet and outlet learn a change to it.
        self.analysis = self.variable("basis", "analysis", jnp.zeros, (2, shape.features, shape.width))
        self.synthesis = self.variable("basis", "synthesis", jnp.zeros, (2, shape.width, shape.features))
        self.inlet = self.param("inlet", _identity, shape.width)
        self.outlet = self.param("outlet", _identity, shape.width)

    def encode(self, channel: Array) -> Posterior:
        if self.shape.aligned:
            shift = alignment.first_arrival(channel)
            channel = alignment.advance(channel, shift)
        channel = channel.reshape(len(channel), self.shape.angles, -1)
        planes = jnp.concatenate([channel.real, channel.imag], axis=-1).swapaxes(0, 1)
        planes = merge_angles(complex_matmul(planes, _compose(self.analysis.value, self.inlet)), self.shape.merged)
        for block in self.encoder:
            planes = block(planes)
        code = complex_matmul(planes, self.to_code)
        log_variance = self.log_variance(log_power(code))
        mean, log_variance = _interleave(code), _interleave(jnp.concatenate([log_variance] * 2, axis=-1))
        if self.shape.aligned:
            rms = jax.lax.stop_gradient(jnp.sqrt(jnp.mean(mean[:, :-2] ** 2, axis=1)))
            mean = mean.at[:, -2:].set(
                to_pointer(shift, self.shape.taps, alignment.pointer_length(self.shape.taps, rms))
            )
            log_variance = log_variance.at[:, -2:].set(START_LOG_VARIANCE)
        return Posterior(mean, log_variance)

    def decode(self, codeword: Array) -> Array:
        shape = self.shape
        if shape.aligned:
            shift = from_pointer(jax.lax.stop_gradient(codeword[:, -2:]), shape.taps)
            codeword = codeword.at[:, -2:].set(0)
        pairs = codeword.reshape(len(codeword), shape.positions, shape.depth, 2)
        code = pairs.transpose(1, 0, 3, 2).reshape(shape.positions, len(codeword), -1)
        planes = complex_matmul(code, self.from_code)
        for block in self.decoder:
            planes = block(planes)
        planes = split_angles(planes, shape.merged)
        planes = complex_matmul(planes, _compose(self.outlet, self.synthesis.value)).swapaxes(0, 1)
        channel = jax.lax.complex(*jnp.split(planes, 2, axis=-1)).reshape(-1, shape.antennas, shape.taps)
        return alignment.advance(channel, -shift) if shape.aligned else channel

    def __call__(self, channel: Array) -> Array:
        return self.decode(self.encode(channel).mean)


def _identity(key: Array, width: int) -> Array:
    return jnp.stack([jnp.eye(width), jnp.zeros((width, width))])


def _compose(first: Array, second: Array) -> Array:
    """The product of two complex weights, so that the data meets one matrix."""
    return jnp.stack(jnp.split(complex_matmul(jnp.concatenate(list(first), axis=1), second), 2, axis=1))


def _interleave(code: Array) -> Array:
    """(position, sample, 2 * depth) planes to (sample, M), each real part beside its imaginary part."""
    positions, samples, _ = code.shape
    return code.reshape(positions, samples, 2, -1).transpose(1, 0, 3, 2).reshape(samples, -1)


@partial(jax.jit, static_argnums=1)
def random_variables(key: Array, architecture: Architecture) -> dict[str, Any]:
    """He-initialised variables, with an empty delay basis that `csifb.prvnet.start` fills in."""
    return dict(Network(architecture).init(key, jnp.ones((1, architecture.antennas, architecture.taps), "complex64")))


# A GPU's default products keep 10 bits, too few for a signal that must come back to -40 dB and beyond.
@jax.jit
@jax.default_matmul_precision("highest")
def encode(model: Model, channel: ArrayLike) -> Posterior:
    """Equation 7: the posterior of complex (..., angle, delay) channels of any scale."""
    shape, channel = model.architecture, jnp.asarray(values_of(channel), jnp.complex64)
    chex.assert_shape(channel, (..., shape.antennas, shape.taps), exception_type=InputError)
    batch = normalise(channel).reshape(-1, shape.antennas, shape.taps)
    posterior = Network(shape).apply(model.variables, batch, method="encode")
    return jax.tree.map(lambda field: field.reshape(*channel.shape[:-2], shape.size), posterior)


@jax.jit
@jax.default_matmul_precision("highest")
def decode(model: Model, codeword: ArrayLike) -> Array:
    """Equation 4: real (..., M) codewords to complex (..., angle, delay) estimates at the benchmark's scale."""
    shape, codeword = model.architecture, jnp.asarray(codeword)
    chex.assert_shape(codeword, (..., shape.size), exception_type=InputError)
    estimate: Any = Network(shape).apply(model.variables, codeword.reshape(-1, shape.size), method="decode")
    return estimate.reshape(*codeword.shape[:-1], shape.antennas, shape.taps)
