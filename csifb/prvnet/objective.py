"""The partially regularised objective (equation 10) and its parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from chanlab_common.training import Loss, Metrics, Variables
from csifb.channels.arrays import values_of
from csifb.goal import NMSE, Goal
from csifb.link import awgn
from csifb.metrics import FLOOR
from csifb.prvnet.network import Model, Posterior, decode, encode


def sample(key: Array, posterior: Posterior) -> Array:
    """The reparameterised draw z = mean + sigma * eps, with eps ~ N(0, I): (..., M)."""
    mean, log_variance = posterior
    return mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)


def kl_divergence(posterior: Posterior) -> Array:
    """KL(q(z | H) || N(0, I)) = sum(mean^2 + sigma^2 - 1 - log sigma^2) / 2, in nats: (...,)."""
    mean, log_variance = posterior
    return 0.5 * jnp.sum(mean**2 + jnp.expm1(log_variance) - log_variance, axis=-1)


def objective(
    model: Model, key: Array, channel: Array, beta: ArrayLike, snr_db: ArrayLike | None = None, sampled: bool = True
) -> tuple[Array, Metrics]:
    """Equation 10 on complex (..., angle, delay) channels, in nats up to a constant, and its parts.

        (N / 2) log NMSE + beta KL,    N = 2 * angles * taps.

    The first term is -log p(H | z) for a Gaussian whose variance is the batch's own error, so beta means the
    same at every ratio. The sampled z crosses the link at `snr_db`, if one is given. Without
    `sampled` the mean is sent, and with beta 0 as well, this is a plain autoencoder.
    """
    return _objective(partial(encode, model), partial(decode, model), key, values_of(channel), beta, snr_db, sampled)


def variational_loss(
    encoder: Callable[[Variables, Array], Any],
    decoder: Callable[[Variables, Array], Array],
    beta_max: float = 0.3,
    anneal_steps: int = 0,
    snr_db: float | None = None,
    sampled: bool = True,
    goal: Goal = NMSE,
) -> Loss:
    """`objective` with annealing, for any network, as a loss for `fit`; over N / 2, to keep gradients near 1.

    `encoder(variables, channels)` gives a mean and a log-variance, each (sample, M), and `decoder(variables,
    codewords)` gives complex estimates at the benchmark's scale. The `goal` may put 1 - SGCS in place of the NMSE,
    and a quantiser in place of the link.
    """

    def loss(variables: Variables, channels: Any, key: Array, step: Array) -> tuple[Array, Metrics]:
        channels, beta = values_of(channels), annealed_beta(step + 1, beta_max, anneal_steps)
        halves = partial(encoder, variables), partial(decoder, variables)
        value, parts = _objective(*halves, key, channels, beta, snr_db, sampled, goal)
        return value / (channels.shape[-2] * channels.shape[-1]), {**parts, "beta": beta}

    return loss


def annealed_beta(step: ArrayLike, beta_max: ArrayLike, anneal_steps: ArrayLike) -> Array:
    """beta_max * min(1, step / anneal_steps). With no annealing steps, beta_max from the start."""
    return jnp.where(jnp.greater_equal(step, anneal_steps), 1, step / jnp.maximum(anneal_steps, 1)) * beta_max


def _objective(
    encoder: Callable[[Array], Any],
    decoder: Callable[[Array], Array],
    key: Array,
    channel: Array,
    beta: ArrayLike,
    snr_db: ArrayLike | None,
    sampled: bool,
    goal: Goal = NMSE,
) -> tuple[Array, Metrics]:
    sample_key, link_key = jax.random.split(key)
    posterior = Posterior(*encoder(channel))
    codeword = goal.rounded(sample(sample_key, posterior) if sampled else posterior.mean)
    if snr_db is not None and not goal.bits:
        codeword = awgn(link_key, codeword, snr_db)
    error, kl = jnp.maximum(goal.error(channel, decoder(codeword)), FLOOR), jnp.mean(kl_divergence(posterior))
    half_n = channel.shape[-2] * channel.shape[-1]
    return half_n * jnp.log(error) + beta * kl, {"nmse_db": 10 * jnp.log10(error), "kl": kl}
