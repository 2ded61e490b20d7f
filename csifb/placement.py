"""Putting a method of matrices on a grid, in real numbers or in bits, and storing how it was put there."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chanlab_common.errors import InputError, reading, require
from chanlab_common.storage.model_files import MODEL_FILE, ModelHeader, fingerprint
from csifb.bits.arithmetic import TABLE_TOTAL
from csifb.bits.codewords import LENGTHS, STEPS, EntropyModel, quantised
from csifb.bits.entropy_fit import FIT_SAMPLES, fit_entropy_model
from csifb.channels import Channels, Grid, Precoders
from csifb.channels.arrays import with_grid
from csifb.codec import Codec, chained
from csifb.views import View, in_layers, matrices_of, on_grid, taking_arrays

BITS_A_REAL = 2
"""The budget for which a model that was trained without one gets its entropy model."""
DAMAGED = "its entropy model is damaged"


class Placement(NamedTuple):
    """How a stored network was put on its grid."""

    grid: Grid
    view: View | None = None
    """Release 0.2's models and Keras weights state none."""
    entropy: EntropyModel | None = None
    bits: int | None = None
    """Those that the entropy model was fitted for."""
    published: bool = False
    """The weights are their authors', and so learned the benchmark's order of angles."""


def fit_on_grid(fit: Callable[[Any], Any], job: Any) -> Any:
    """`fit` on the matrices of a `methods.Job`'s channels, as a `methods.Fitted` on their grid."""
    view = job.view
    with job.stages("preparing") as progress:
        train, validation = (matrices_of(view, with_grid(part), progress) for part in (job.train, job.validation))
    fitted = fit(job._replace(train=train, validation=validation))
    layered = in_layers(fitted.codec, view.layers)
    # A method's own coder knows one channel, not layers, and has seen no budget.
    own_bits = fitted.in_bits if view.rank is None and job.bits is None else None

    @cache
    def entropy(bits: int) -> EntropyModel:
        codewords = layered.encode(train.reshape(-1, view.layers, *view.shape)[:FIT_SAMPLES])
        return fit_entropy_model(np.asarray(codewords).reshape(len(codewords), -1), bits - view.place_bits)

    def in_bits(bits: int) -> Codec:
        return _in_bits(fitted._replace(in_bits=own_bits), view, None if own_bits else entropy(bits), bits)

    def save(folder: Path) -> None:
        bits = None if own_bits else job.bits or BITS_A_REAL * job.size * view.layers
        notes = {
            "grid": view.grid.as_json(),
            "rank": view.rank,
            "taps": view.taps,
            "bits": bits and bits - view.place_bits,
        }
        fitted.save(folder, extras={"view": json.dumps(notes), **(entropy(bits)._asdict() if bits else {})})

    return fitted._replace(
        codec=on_grid(layered, view) if job.bits is None else in_bits(job.bits),
        macs=fitted.macs and fitted.macs * view.layers,
        encoder_macs=fitted.encoder_macs and (lambda bits: fitted.encoder_macs(bits) * view.layers),
        in_bits=in_bits,
        save=fitted.save and save,
        rank=view.rank,
    )


def stored_on_grid(fitted: Any, placement: Placement, job: Any) -> Any:
    """A stored network's `methods.Fitted`, on the grid and at the budget of a `methods.Job`."""
    (rows, columns, size), grid = fitted.matrix, job.grid
    _, trained, entropy, trained_bits, published = placement
    rank = trained.rank if trained else None
    require(not entropy or len(entropy.bias) == size * (rank or 1), "the model's entropy model is another network's")
    wanted = f"{rank} layers of precoders" if rank else "the channel"
    require(job.rank in (None, rank or 0), f"the model reports {wanted}, so `rank` cannot be {job.rank}")
    require(job.taps in (None, columns) and not (rank and job.taps), f"the model does not take {job.taps} `taps`")
    windowed = not rank and grid.domain == "frequency"
    takes = trained.grid if trained else f"{rows} x {columns}"
    require(not windowed or columns <= grid.subcarriers, f"the channels are {grid}, but the model takes {takes}")
    foreign = windowed and not (trained and trained.place_bits)
    # A folder that does not say what its network learned from may have learned either sign.
    view = View(grid, rank, columns if windowed else None, foreign, unmirror=bool(trained) or published)
    fits = view.shape == (rows, columns) and grid.panel == (trained.grid.panel if trained else (rows, 1, 1))
    require(fits, f"the channels are {grid}, but the model takes {takes}")
    if job.ratio:
        asked = job._replace(rank=rank, taps=view.taps).size
        require(asked == size, f"the model sends {size} real numbers, not the {asked} of `ratio` {job.ratio}")

    def in_bits(bits: int) -> Codec:
        model = entropy
        if model and bits - view.place_bits != trained_bits:
            model = model._replace(steps=np.arange(STEPS, dtype=np.int32))
        return _in_bits(fitted, view, model, bits)

    model_id = bytes.fromhex(fingerprint(bytearray(fitted.model_id), *entropy)) if entropy else fitted.model_id
    codec = on_grid(in_layers(fitted.codec, view.layers), view) if job.bits is None else in_bits(job.bits)
    return fitted._replace(codec=codec, in_bits=in_bits, model_id=model_id, rank=rank)


def as_given(fitted: Any, job: Any) -> Any:
    """A method that learned from bare arrays takes and gives bare arrays."""
    if job.train is None or isinstance(job.train, Channels | Precoders):
        return fitted

    def bare(codec: Codec) -> Codec:
        return replace(taking_arrays(codec, job.grid), decode=chained(codec.decode, _bare))

    return fitted._replace(
        codec=bare(fitted.codec), in_bits=fitted.in_bits and (lambda bits: bare(fitted.in_bits(bits)))
    )


def placement_of(path: Path, header: ModelHeader | None) -> Placement:
    """That of a stored network of matrices, from its file's header. Keras weights have none."""
    if header is None:
        return Placement(Grid.angle_delay(), published=True)
    with reading(path / MODEL_FILE, "model"):
        if "view" not in header.extras:
            return Placement(Grid.angle_delay(header.description["antennas"], header.description["taps"]))
        notes = json.loads(str(header.extras["view"]))
        whole = all(notes[name] is None or type(notes[name]) is int for name in ("rank", "taps", "bits"))
        require(whole, "its view is damaged")
        view = View(Grid.from_json(notes["grid"]), notes["rank"], notes["taps"])
        return Placement(view.grid, view, _entropy_model(header.extras) if notes["bits"] else None, notes["bits"])


def _bare(decoded: Channels | Precoders) -> Any:
    return decoded.values if isinstance(decoded, Channels) else decoded


def _in_bits(fitted: Any, view: View, entropy: EntropyModel | None, bits: int) -> Codec:
    spare = bits - view.place_bits
    if entropy:
        return on_grid(quantised(in_layers(fitted.codec, view.layers), entropy, spare, axes=3), view)
    if not fitted.in_bits:
        raise InputError("this model holds no entropy model, so it sends only real numbers; train it with `bits`")
    return on_grid(in_layers(replace(fitted.in_bits(spare), bits=spare), 1), view)


def _entropy_model(extras: dict[str, np.ndarray]) -> EntropyModel:
    model = EntropyModel(*(extras[name] for name in EntropyModel._fields))
    count, links = model.neighbours.shape
    shapes = (
        (count, links),
        (count, links),
        (count,),
        (count,),
        (len(model.table), LENGTHS),
        (model.steps.size,),
        (count,),
        (),
    )
    kinds = "".join(array.dtype.kind for array in model)
    require(tuple(array.shape for array in model) == shapes and kinds == "iiiiiiff", DAMAGED)
    require(model.table.min() > 0 and (model.table.sum(axis=1) == TABLE_TOTAL).all(), DAMAGED)
    require(((model.neighbours >= -1) & (model.neighbours < np.arange(count)[:, None])).all(), DAMAGED)
    require(model.steps.min() >= 0 and model.steps.max() < STEPS and model.steps.size <= STEPS, DAMAGED)
    require(np.isfinite(model.centre).all() and 0 < model.unit < np.inf, DAMAGED)
    return model
