"""Saving and loading a trained PRVNet, and using it as a codec."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import jax

from chanlab_common.batches import Progress, map_chunks, no_progress
from chanlab_common.errors import reading
from chanlab_common.storage.model_files import check_shapes, read_model, write_model
from csifb.codec import Codec
from csifb.prvnet.network import Architecture, Model, decode, encode, random_variables

CHUNK = 128


def save_model(folder: Path | str, model: Model) -> None:
    write_model(Path(folder), "prvnet", asdict(model.architecture), jax.device_get(model.variables))


def load_model(folder: Path | str) -> Model:
    """The model in a run folder, ready for `encode` and `decode`."""
    description, variables = read_model(Path(folder), "prvnet")
    with reading(folder, "PRVNet model"):
        architecture = Architecture(**description)
        check_shapes(variables, partial(random_variables, architecture=architecture))
    return Model(jax.device_put(variables), architecture)


def prvnet_codec(model: Model, progress: Progress = no_progress) -> Codec:
    """The model as a codec. It sends the posterior's mean, not a sample."""
    return Codec(
        encode=lambda channels: map_chunks(
            lambda part: encode(model, part).mean, channels, size=CHUNK, progress=progress
        ),
        decode=lambda codewords: map_chunks(partial(decode, model), codewords, size=CHUNK, progress=progress),
    )
