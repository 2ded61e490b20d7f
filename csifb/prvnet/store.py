"""Saving and loading a trained PRVNet, and using it as a codec."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jax
from jax import Array

from chanlab_common.errors import reading, require
from chanlab_common.storage.checkpoints import kept_steps, variables_at
from chanlab_common.storage.model_files import check_shapes, read_model, write_model
from csifb.codec import Codec, chunked
from csifb.prvnet.network import Architecture, Model, decode, encode, random_variables

CHUNK = 128
ARCHITECTURE = "architecture.json"
"""Beside a training's checkpoints."""


def save_model(folder: Path | str, model: Model, extras: Any = None) -> None:
    write_model(Path(folder), "prvnet", asdict(model.architecture), jax.device_get(model.variables), extras)


def load_model(folder: Path | str, phase: Literal["search", "annealing", "training"] | None = None) -> Model:
    """The model in a run folder, ready for `encode` and `decode`.

    By default it is the one that validated best. With a `phase`, it is the checkpoint from that phase's last step.
    """
    if phase:
        return _at_end_of(phase, Path(folder))
    description, variables = read_model(Path(folder), "prvnet")
    with reading(folder, "PRVNet model"):
        architecture = Architecture(**description)
        check_shapes(variables, partial(random_variables, architecture=architecture))
    return Model(jax.device_put(variables), architecture)


def prvnet_codec(model: Model) -> Codec:
    """The model as a codec of (..., angle, delay) matrices. It sends the posterior's mean, not a sample."""
    return Codec(chunked(_mean, model, size=CHUNK, axes=2), chunked(decode, model, size=CHUNK, axes=1))


def _mean(model: Model, channels: Array) -> Array:
    return encode(model, channels).mean


def _at_end_of(phase: str, run: Path) -> Model:
    require(
        phase in ("search", "annealing", "training"), f"the `phase` is search, annealing or training, not {phase!r}"
    )
    root = run / "checkpoints"
    folder = root / ("search" if phase == "search" else "training")
    steps = kept_steps(folder)
    require(steps, f"{run} holds no checkpoint of its {phase}")
    with reading(root, "folder of checkpoints"):
        described = (root / ARCHITECTURE).exists()
        shape = Architecture(**json.loads((root / ARCHITECTURE).read_text())) if described else None
        history = json.loads((folder / str(steps[-1]) / "notes/metadata").read_text())["history"]
    shape = shape or load_model(run).architecture
    step = steps[-1]
    if phase == "annealing":
        step = int(next(record["step"] for record in history if record["beta"] == history[-1]["beta"]))
        require(step in steps, f"{run} has no annealing: its beta never rose")
    like = random_variables(jax.random.key(0), shape)
    return Model(jax.device_put(variables_at(folder, step, like)), shape)
