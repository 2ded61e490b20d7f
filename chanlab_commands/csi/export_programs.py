"""Each kind of stored network as programs of real arrays. A complex matrix is (real/imaginary, row, column) planes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from chanlab_common.errors import require
from chanlab_common.storage.export import Program
from chanlab_common.storage.model_files import read_header
from csifb.baselines import autoencoder, transformer
from csifb.baselines.transformer_tokens import unit
from csifb.domains import to_planes
from csifb.methods import METHODS
from csifb.prvnet import store as prvnet_store
from csifb.prvnet.network import Network
from tsforecast import store as forecaster_store
from tsforecast import streaming
from tsforecast.forecast import Forecast
from tsforecast.windows import WINDOW

Programs = dict[str, Program]


def programs_of(source: str, batch: int, bits: int | None, rank: int | None) -> Programs:
    """From a run folder, CsiNet's Keras `.h5`, or "pretrained" for the shipped forecaster."""
    path, shipped = Path(source), source == forecaster_store.PRETRAINED
    named = source in METHODS and METHODS[source].needs == "nothing"
    require(not named, f"{source} is no plain network; for beams and etype2, `csi-codec vectors` checks a port")
    kind = "forecaster" if shipped else "baseline" if path.suffix == ".h5" else read_header(path).kind
    if kind == transformer.KIND:
        require(bits, "the transformer needs `bits`, the length of a report")
        return _transformer(transformer.load_model(path), batch, bits or 0, 1 if rank is None else rank)
    makers = {"prvnet": _prvnet, "baseline": _autoencoder, "forecaster": _forecaster}
    require(
        kind in makers, f"a {kind} model is no plain network; PRVNet, CsiNet, CRNet, transformers and forecasters are"
    )
    require(bits is None and rank is None, "`bits` and `rank` are for the transformer; this network gives real numbers")
    return makers[kind](source, batch)


def _prvnet(source: str, batch: int) -> Programs:
    model = prvnet_store.load_model(source)
    shape, apply = model.architecture, partial(Network(model.architecture).apply, model.variables)

    def encode(planes: Array) -> Array:
        planes = _at_benchmark_scale(planes)
        posterior: Any = apply(jax.lax.complex(planes[:, 0], planes[:, 1]), method="encode")
        return posterior.mean

    def decode(codewords: Array) -> Array:
        estimates: Any = apply(codewords, method="decode")
        return to_planes(estimates)

    return _halves(encode, decode, _noise(batch, 2, shape.antennas, shape.taps), "channels", "codewords")


def _autoencoder(source: str, batch: int) -> Programs:
    model = (autoencoder.import_keras_csinet if source.endswith(".h5") else autoencoder.load_model)(source)
    network = model.network
    apply: Any = partial(network.apply, model.variables)
    return _halves(
        lambda planes: apply(jnp.moveaxis(_at_benchmark_scale(planes), 0, 3) + 0.5, method="encode"),
        lambda codewords: jnp.moveaxis(apply(codewords, method="decode"), 3, 0) - 0.5,
        _noise(batch, 2, network.antennas, network.taps),
        "channels",
        "codewords",
    )


def _transformer(model: transformer.Model, batch: int, bits: int, rank: int) -> Programs:
    design = model.design
    require(1 <= rank <= design.panel.ports, f"`rank` must be from 1 to {design.panel.ports}, not {rank}")
    return _halves(
        lambda vectors: transformer.encode(model, unit(vectors), bits),
        partial(transformer.decode, model, rank=rank),
        _noise(batch, rank, design.subbands, 2 * design.panel.ports),
        "precoders",
        "reports",
    )


def _forecaster(source: str, batch: int) -> Programs:
    """`streaming.step`, with its memory as arrays. Where `first` is 1, they are ignored and a new log begins."""
    require(batch == 1, "a forecaster follows one phone, so `batch` must be 1")
    start = streaming.init(forecaster_store.load_model(source))
    blank, structure = jax.tree.flatten(start.memory)

    def step(row: Array, first: Array, *memory: Array) -> list[Array]:
        kept = [jnp.where(first > 0, new, old) for new, old in zip(blank, memory, strict=True)]
        state, forecast = streaming.step(start._replace(memory=jax.tree.unflatten(structure, kept)), row)
        return [*forecast, *jax.tree.leaves(state.memory)]

    # The example lies far enough into a log to have a forecast.
    rows, state = np.round(8 + _noise(2 * WINDOW, len(start.model.design.schema.names))), start
    rows[:, start.model.design.schema.names.index("elapsed")] = 1
    for row in rows[:-1]:
        state, _ = streaming.step(state, row)
    memory = {f"memory_{number}": np.asarray(leaf) for number, leaf in enumerate(jax.tree.leaves(state.memory))}
    inputs = {"row": rows[-1], "first": np.zeros((), np.float32), **memory}
    return {"step": Program(step, inputs, (*Forecast._fields, *(f"next_{name}" for name in memory)))}


def _halves(encode: Callable[..., Any], decode: Callable[..., Any], example: Any, whole: str, sent: str) -> Programs:
    """The decoder's example is what the encoder's gives."""
    return {
        "encoder": Program(lambda array: [encode(array)], {whole: example}, (sent,)),
        "decoder": Program(lambda array: [decode(array)], {sent: np.asarray(jax.jit(encode)(example))}, (whole,)),
    }


def _at_benchmark_scale(planes: Array) -> Array:
    """`csifb.domains.normalise`, without complex numbers."""
    planes /= jnp.maximum(jnp.abs(planes).max(axis=(1, 2, 3), keepdims=True), np.finfo(np.float32).tiny)
    return planes / (2 * jnp.sqrt(jnp.maximum(jnp.square(planes).sum(axis=1).max(axis=(1, 2)), 1)))[:, None, None, None]


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)
