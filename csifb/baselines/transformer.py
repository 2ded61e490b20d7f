"""The transformer baseline as a model: its reports, its codec and its files.

A report shares its bits evenly between the layers. Each layer sends its strongest beam's number, then its code.
"""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from chanlab_common.errors import reading, require
from chanlab_common.storage.model_files import check_shapes, read_model, write_model
from csifb.baselines.transformer_network import Transformer, to_bits, to_levels
from csifb.baselines.transformer_tokens import (
    beam_bits,
    from_parts,
    from_tokens,
    inner,
    times_j,
    to_parts,
    to_tokens,
    unit,
)
from csifb.channels import Channels, Precoders
from csifb.channels.grid import Grid, Panel
from csifb.codec import Codec, check_shape, chunked
from csifb.precoding import precoders_of

KIND, CHUNK = "transformer", 128
MAX_PORTS, MAX_SUBBANDS, MAX_LAYER_BITS, MAX_BLOCKS = 256, 128, 4096, 64


@dataclass(frozen=True)
class Design:
    """A model's sizes. It was trained on layers of `fewest_bits` to `most_bits`, the beam's number included."""

    panel: Panel
    subbands: int
    fewest_bits: int
    most_bits: int
    width: int
    blocks: int

    def __post_init__(self) -> None:
        fits = self.panel.ports <= MAX_PORTS and self.subbands <= MAX_SUBBANDS
        require(fits, f"the transformer takes up to {MAX_PORTS} ports and {MAX_SUBBANDS} subbands")
        require(1 <= self.blocks <= MAX_BLOCKS, f"`blocks` must be from 1 to {MAX_BLOCKS}, not {self.blocks}")
        least = beam_bits(self.panel) + 1
        valid = least <= self.fewest_bits <= self.most_bits <= MAX_LAYER_BITS
        require(valid, f"`bits` must give each layer from {least} to {MAX_LAYER_BITS} bits")

    @property
    def network(self) -> Transformer:
        size = -(-(self.most_bits - beam_bits(self.panel)) // 2)
        return Transformer(self.panel.ports, self.subbands, size, self.width, self.blocks)

    def shares(self, bits: int, rank: int) -> np.ndarray:
        """Each layer's bits. The first layers get any that are over."""
        shares = (bits + np.arange(rank)[::-1]) // rank
        low, high = rank * self.fewest_bits, rank * self.most_bits
        require(
            low <= bits <= high, f"at rank {rank}, this model was trained for `bits` from {low} to {high}, not {bits}"
        )
        return shares


@struct.dataclass
class Model:
    """A pytree of weights with its static design. `ending` says why its training stopped."""

    variables: dict[str, Any]
    design: Design = struct.field(pytree_node=False)
    ending: str = struct.field(pytree_node=False, default="")


@partial(jax.jit, static_argnums=1)
def random_variables(key: Array, design: Design) -> dict[str, Any]:
    return dict(design.network.init(key, jnp.zeros((1, design.subbands, 2 * design.panel.ports)), jnp.ones(1)))


def encode(model: Model, vectors: Array, bits: int) -> Array:
    """(sample, layer, subband, 2 * tx) unit vectors, real parts first, to (sample, bits) zeros and ones."""
    design, (samples, rank) = model.design, vectors.shape[:2]
    tokens, beam = to_tokens(vectors.reshape(-1, *vectors.shape[2:]), design.panel)
    code: Any = design.network.apply(model.variables, tokens, method="encode")
    digits = jnp.asarray(_binary(beam_bits(design.panel)))[beam]
    layers = jnp.concatenate([digits, to_bits(code)], axis=1).reshape(samples, rank, -1)
    sent = [layers[:, layer, :share] for layer, share in enumerate(design.shares(bits, rank))]
    return jnp.concatenate(sent, axis=1).astype(jnp.uint8)


def decode(model: Model, reports: Array, rank: int) -> Array:
    """The inverse of `encode`. Each layer is made orthogonal to those before it, as the true ones are."""
    design, (samples, bits) = model.design, reports.shape
    network, head, shares = design.network, beam_bits(design.panel), design.shares(bits, rank)
    parts = jnp.split(reports.astype(jnp.float32), np.cumsum(shares)[:-1], axis=1)
    layers = jnp.concatenate([jnp.pad(part, ((0, 0), (0, head + 2 * network.size - part.shape[1]))) for part in parts])
    beam = (layers[:, :head] * 2.0 ** np.arange(head)[::-1]).sum(axis=1).astype(jnp.int32)
    lengths = jnp.asarray(np.repeat(shares - head, samples), jnp.float32)
    tokens: Any = network.apply(model.variables, to_levels(layers[:, head:], lengths), lengths, method="decode")
    found: list[Array] = []
    for vectors in jnp.split(from_tokens(tokens, beam, design.panel), rank):
        for earlier in found:
            real, imaginary = inner(earlier, vectors)
            vectors -= real * earlier + imaginary * times_j(earlier)
        found.append(unit(vectors))
    return jnp.stack(found, axis=1)


def transformer_codec(model: Model, grid: Grid, bits: int, rank: int = 1) -> Codec:
    """`Channels` or `Precoders` to (..., bits) zeros and ones, and those to `Precoders`."""
    design = model.design
    fits = (grid.panel, grid.subbands) == (design.panel, design.subbands)
    trained, given = (f"a {each.panel} panel in {each.subbands} subbands" for each in (design, grid))
    require(fits, f"the model was trained on {trained}, not {given}")
    require(1 <= rank <= grid.panel.ports, f"`rank` must be from 1 to {grid.panel.ports}, not {rank}")
    design.shares(bits, rank)
    layout = _Layout(grid, bits, rank)
    return Codec(Partial(_encode_any, layout, model), Partial(_decode_any, layout, model), bits=bits)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Layout:
    grid: Grid
    bits: int
    rank: int


def _encode_any(layout: _Layout, model: Model, channels: Channels | Precoders) -> Any:
    grid = layout.grid
    check_shape(
        channels, *((grid.panel.ports, grid.subbands) if isinstance(channels, Precoders) else channels.grid.shape)
    )
    return chunked(_encode_rows, layout, model, size=CHUNK, axes=3)(precoders_of(channels, layout.rank).values)


def _decode_any(layout: _Layout, model: Model, reports: Any) -> Precoders:
    require(reports.shape[-1] == layout.bits, f"a report of this codec has {layout.bits} bits, not {reports.shape[-1]}")
    return Precoders(chunked(_decode_rows, layout, model, size=CHUNK, axes=1)(reports), layout.grid)


@jax.jit
def _encode_rows(layout: _Layout, model: Model, precoders: Array) -> Array:
    return encode(model, to_parts(precoders), layout.bits)


@jax.jit
def _decode_rows(layout: _Layout, model: Model, reports: Array) -> Array:
    return from_parts(decode(model, reports, layout.rank))


def _binary(digits: int) -> np.ndarray:
    """Every number of this many digits, (number, digit), the highest first."""
    return (np.arange(2**digits)[:, None] >> np.arange(digits)[::-1] & 1).astype(np.float32)


def save_model(folder: Path | str, model: Model) -> None:
    write_model(Path(folder), KIND, asdict(model.design) | {"ending": model.ending}, jax.device_get(model.variables))


def load_model(folder: Path | str) -> Model:
    """The transformer in a run folder."""
    description, variables = read_model(Path(folder), KIND)
    with reading(folder, "transformer"):
        ending = str(description.pop("ending"))
        design = Design(panel=Panel(*description.pop("panel")), **description)
        check_shapes(variables, partial(random_variables, design=design))
    return Model(jax.device_put(variables), design, ending)
