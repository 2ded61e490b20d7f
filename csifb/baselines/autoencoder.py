"""A CsiNet or CRNet as a model: encoding, decoding, and its files."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from chanlab_common.compilation import with_plain_derivatives
from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import check_shapes, read_model, write_model
from csifb.baselines.keras_csinet import read_keras_csinet
from csifb.baselines.networks import NETWORKS, Autoencoder
from csifb.codec import Codec, chunked
from csifb.domains import from_planes, normalise, to_planes

KIND, CHUNK = "baseline", 32


@struct.dataclass
class Model:
    """A pytree of weights with its static network."""

    variables: dict[str, Any]
    network: Autoencoder = struct.field(pytree_node=False)


def to_maps(channels: Array) -> Array:
    """Complex (sample, angle, delay) channels of any scale, as the networks' maps."""
    return to_planes(normalise(channels)).transpose(1, 2, 3, 0) + 0.5


def from_maps(maps: Array) -> Array:
    """The networks' maps as complex (sample, angle, delay) estimates at the benchmark's scale."""
    return from_planes(maps.transpose(3, 0, 1, 2) - 0.5)


@partial(jax.jit, static_argnums=1)
def random_variables(key: Array, network: Autoencoder) -> dict[str, Any]:
    return dict(network.init(key, jnp.zeros((2, network.antennas, network.taps, 1))))


@jax.jit
@with_plain_derivatives
def encode(model: Model, channels: Array) -> Array:
    """Complex (sample, angle, delay) channels to (sample, M) codewords."""
    antennas, taps = model.network.antennas, model.network.taps
    require(channels.shape[1:] == (antennas, taps), f"the model takes {antennas} x {taps}, not {channels.shape}")
    codewords: Any = model.network.apply(model.variables, to_maps(channels), method="encode")
    return codewords


@jax.jit
@with_plain_derivatives
def decode(model: Model, codewords: Array) -> Array:
    """(sample, M) codewords to complex estimates at the benchmark's scale."""
    maps: Any = model.network.apply(model.variables, codewords, method="decode")
    return from_maps(maps)


def autoencoder_codec(model: Model) -> Codec:
    """The model as a codec of complex (..., angle, delay) arrays."""
    return Codec(chunked(encode, model, size=CHUNK, axes=2), chunked(decode, model, size=CHUNK, axes=1))


def save_model(folder: Path | str, model: Model, extras: dict[str, Any] | None = None) -> None:
    network = model.network
    sizes = {
        field.name: getattr(network, field.name) for field in fields(network) if field.name not in ("parent", "name")
    }
    description = {"network": type(network).__name__.lower(), **sizes}
    write_model(Path(folder), KIND, description, jax.device_get(model.variables), extras)


def load_model(folder: Path | str) -> Model:
    """The CsiNet or CRNet in a run folder."""
    description, variables = read_model(Path(folder), KIND)
    with reading(folder, "CsiNet or CRNet model"):
        return _checked(variables, NETWORKS[description.pop("network")](**description))


def import_keras_csinet(path: Path | str) -> Model:
    """CsiNet from its authors' Keras weights, such as `model_CsiNet_indoor_dim128.h5`."""
    with reading(path, "file of Keras CsiNet weights"):
        return _checked(*read_keras_csinet(path))


def _checked(variables: dict[str, Any], network: Autoencoder) -> Model:
    check_shapes(variables, partial(random_variables, network=network))
    return Model(jax.device_put(variables), network)
