"""A CsiNet or CRNet as a model: encoding, decoding, and its files."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from chanlab_common.batches import Progress, map_chunks, no_progress
from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import MAX_MODEL_BYTES, check_shapes, read_model, write_model
from csifb.baselines.networks import NETWORKS, Autoencoder
from csifb.codec import Codec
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


@partial(jax.jit, static_argnums=1)
def random_variables(key: Array, network: Autoencoder) -> dict[str, Any]:
    return dict(network.init(key, jnp.zeros((2, network.antennas, network.taps, 1))))


@jax.jit
def encode(model: Model, channels: Array) -> Array:
    """Complex (sample, angle, delay) channels to (sample, M) codewords."""
    antennas, taps = model.network.antennas, model.network.taps
    require(channels.shape[1:] == (antennas, taps), f"the model takes {antennas} x {taps}, not {channels.shape}")
    codewords: Any = model.network.apply(model.variables, to_maps(channels), method="encode")
    return codewords


@jax.jit
def decode(model: Model, codewords: Array) -> Array:
    """(sample, M) codewords to complex estimates at the benchmark's scale."""
    maps: Any = model.network.apply(model.variables, codewords, method="decode")
    return from_planes(maps.transpose(3, 0, 1, 2) - 0.5)


def autoencoder_codec(model: Model, progress: Progress = no_progress) -> Codec:
    return Codec(*(partial(map_chunks, partial(f, model), size=CHUNK, progress=progress) for f in (encode, decode)))


def save_model(folder: Path | str, model: Model) -> None:
    network = model.network
    sizes = {"antennas": network.antennas, "taps": network.taps, "size": network.size}
    description = {"network": type(network).__name__.lower(), **sizes}
    write_model(Path(folder), KIND, description, jax.device_get(model.variables))


def load_model(folder: Path | str) -> Model:
    """The CsiNet or CRNet in a run folder."""
    description, variables = read_model(Path(folder), KIND)
    with reading(folder, "CsiNet or CRNet model"):
        return _checked(variables, NETWORKS[description.pop("network")](**description))


def import_keras_csinet(path: Path | str) -> Model:
    """CsiNet from its authors' Keras weights, such as `model_CsiNet_indoor_dim128.h5`."""
    with reading(path, "file of Keras CsiNet weights"), h5py.File(path) as file:

        def read(layer: str, **names: str) -> dict[str, np.ndarray]:
            stored = {ours: file[f"{layer}/{layer}/{theirs}:0"] for ours, theirs in names.items()}
            require(all(array.nbytes <= MAX_MODEL_BYTES for array in stored.values()), "it is over 1 GiB")
            return {name: np.asarray(array, np.float32) for name, array in stored.items()}

        linear = {f"conv2d_{n}": f"conv2d_{n}" for n in range(1, 9)} | {"to_code": "dense_1", "from_code": "dense_2"}
        norms = [f"batch_normalization_{n}" for n in range(1, 8)]
        params = {ours: read(theirs, kernel="kernel", bias="bias") for ours, theirs in linear.items()}
        variables = {
            "params": params | {name: read(name, scale="gamma", bias="beta") for name in norms},
            "batch_stats": {name: read(name, mean="moving_mean", var="moving_variance") for name in norms},
        }
        return _checked(variables, NETWORKS["csinet"](32, 32, len(params["to_code"]["bias"])))


def _checked(variables: dict[str, Any], network: Autoencoder) -> Model:
    check_shapes(variables, partial(random_variables, network=network))
    return Model(jax.device_put(variables), network)
