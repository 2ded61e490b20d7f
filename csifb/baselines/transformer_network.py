"""A transformer autoencoder with one token a subband, and a scalar quantiser of two bits between its halves.

Its code is nested: the first n bits of a long report are a report of n bits.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

HEAD_WIDTH = 32
GAUSSIAN_STEP = 0.56
"""tanh(0.56 x) puts the quantiser's thresholds where they are best for a Gaussian x."""


class Block(nn.Module):
    """Self-attention over the subbands, then a gated layer on each. Both start by adding nothing."""

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        width, zeros = tokens.shape[-1], nn.initializers.zeros
        attend = nn.MultiHeadDotProductAttention(width // HEAD_WIDTH, use_bias=False, out_kernel_init=zeros)
        tokens += attend(nn.RMSNorm()(tokens))
        rows = nn.RMSNorm()(tokens).reshape(-1, width)
        hidden = nn.silu(nn.Dense(2 * width, use_bias=False)(rows)) * nn.Dense(2 * width, use_bias=False)(rows)
        return tokens + nn.Dense(width, use_bias=False, kernel_init=zeros)(hidden).reshape(tokens.shape)


class Transformer(nn.Module):
    """Works on (sample, subband, 2 * ports) tokens, and on (sample, size) numbers that take two bits each."""

    ports: int
    subbands: int
    size: int
    width: int
    blocks: int

    @nn.compact
    def encode(self, tokens: Array) -> Array:
        """Numbers from -1 to 1."""
        places = self.param("places", nn.initializers.normal(0.1), (self.subbands, self.width))
        tokens = nn.Dense(self.width, name="inlet")(tokens * (2 * self.ports) ** 0.5) + places
        for number in range(self.blocks):
            tokens = Block(name=f"encoder_{number}")(tokens)
        code = nn.Dense(self.size, name="to_code")(tokens.reshape(len(tokens), -1))
        return jnp.tanh(GAUSSIAN_STEP * nn.RMSNorm(use_scale=False, name="code_norm")(code))

    @nn.compact
    def decode(self, levels: Array, lengths: Array) -> Array:
        """Tokens of any norm, from the levels that each sample's first `lengths` bits give."""
        code = jnp.concatenate([2 * levels, jnp.log(lengths[:, None] / self.size)], axis=1)
        tokens = nn.Dense(self.subbands * self.width, name="from_code")(code).reshape(-1, self.subbands, self.width)
        for number in range(self.blocks):
            tokens = Block(name=f"decoder_{number}")(tokens)
        return nn.Dense(2 * self.ports, name="outlet")(tokens)

    def __call__(self, tokens: Array, lengths: Array) -> Array:
        """Through the quantiser, whose gradient is taken to be 1 wherever a number is sent."""
        code = self.encode(tokens)
        through = (code - jax.lax.stop_gradient(code)) * (2 * np.arange(self.size) < lengths[:, None])
        return self.decode(to_levels(to_bits(code), lengths) + through, lengths)


def to_bits(code: Array) -> Array:
    """(sample, 2 * size) zeros and ones: each number's half of -1 to 1, and then its half of that."""
    upper = (code >= 0).astype(code.dtype)
    return jnp.stack([upper, (code >= upper - 0.5).astype(code.dtype)], axis=-1).reshape(len(code), -1)


def to_levels(bits: Array, lengths: Array) -> Array:
    """The middle of the range in which the first `lengths` bits put each number."""
    signs = (2 * bits - 1) * (np.arange(bits.shape[1]) < lengths[:, None])
    return signs[:, ::2] / 2 + signs[:, 1::2] / 4
