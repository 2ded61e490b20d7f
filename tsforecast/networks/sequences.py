"""The paper's two baselines. Each maps standardised (sample, WINDOW) readings to (sample, outputs).

The paper gives neither's layers: only that the 1D-CNN has about 29 times the shallow CNN's parameters.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class CNN1D(nn.Module):
    """Unpadded convolutions of 3 rows with 256 and 128 channels, max-pooling by 2, and a dense layer of 412."""

    outputs: int

    @nn.compact
    def __call__(self, windows: Array, training: bool) -> Array:
        features = windows[..., None]
        for width in (256, 128):
            neighbours = jnp.concatenate([features[:, :-2], features[:, 1:-1], features[:, 2:]], axis=-1)
            features = nn.relu(nn.Dense(width)(neighbours.reshape(-1, neighbours.shape[-1])))
            features = features.reshape(len(windows), -1, width)
        pooled = features.reshape(len(windows), -1, 2, 128).max(axis=2).reshape(len(windows), -1)
        return nn.Dense(self.outputs)(nn.relu(nn.Dense(412)(pooled)))


class StatefulLSTM(nn.Module):
    """One LSTM layer, which starts each window from the state in which the one before left it.

    That state is the collection "memory". Gradients stop at the window's start.
    """

    outputs: int
    width: int = 32

    @nn.compact
    def __call__(self, windows: Array, training: bool) -> Array:
        memory = self.variable("memory", "state", jnp.zeros, (2, len(windows), self.width))
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (self.width, 4 * self.width))

        # One matrix for all four gates makes the scan a quarter of the operations of Flax's cell.
        def advance(state: Array, driven: Array) -> tuple[Array, None]:
            cell, hidden = state
            enter, keep, candidate, show = jnp.split(driven + hidden @ recurrent, 4, axis=-1)
            cell = nn.sigmoid(keep + 1) * cell + nn.sigmoid(enter) * jnp.tanh(candidate)
            return jnp.stack([cell, nn.sigmoid(show) * jnp.tanh(cell)]), None

        memory.value = jax.lax.scan(advance, memory.value, nn.Dense(4 * self.width)(windows.T[..., None]))[0]
        return nn.Dense(self.outputs)(memory.value[1])
