"""Trained models on disk: `model.npz`, with a JSON description beside the arrays and no pickle."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from chanlab_common.errors import reading, require
from chanlab_common.storage.archives import open_archive, read_member
from chanlab_common.storage.files import atomic_path

MODEL_FILE = "model.npz"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 2**30
EXTRA = "+"
"""Members whose names begin with this are no part of the network."""


class ModelHeader(NamedTuple):
    """All that a model's file holds but its weights."""

    kind: str
    description: dict[str, Any]
    extras: dict[str, np.ndarray]


def write_model(
    folder: Path, kind: str, description: dict[str, Any], arrays: dict[str, Any], extras: dict[str, Any] | None = None
) -> None:
    """`arrays` are the nested weights. `extras` are further arrays or texts by name, which `read_header` gives back."""
    header = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, "description": description})
    members = flatten_dict(arrays, sep="/") | {EXTRA + name: value for name, value in (extras or {}).items()}
    with atomic_path(folder / MODEL_FILE) as scratch:
        np.savez(scratch, header=header, **members)


def read_header(folder: Path) -> ModelHeader:
    return _read(folder, None)[0]


def read_model(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the nested arrays of the model of this kind in `folder`."""
    header, arrays = _read(folder, kind)
    return header.description, arrays


def _read(folder: Path, kind: str | None) -> tuple[ModelHeader, dict[str, Any]]:
    """The weights are read only if a `kind` is asked for."""
    path = folder / MODEL_FILE
    require(path.is_file(), f"{folder} is not a trained model's folder: it has no {MODEL_FILE}")
    with reading(path, "model"), open_archive(path) as (archive, members):
        size = sum(member.file_size for member in members.values())
        require(size <= MAX_MODEL_BYTES, f"it unpacks to over {MAX_MODEL_BYTES >> 30} GiB")
        require("header" in members, "it has no header, so chanlab did not write it")

        def take(name: str) -> Any:
            array = read_member(archive, members.pop(name))
            require(array is not None, f"its {name} holds Python objects, which are never unpickled")
            return array

        header = json.loads(str(take("header")))
        found = header["format_version"]
        require(found <= FORMAT_VERSION, f"its format version {found} needs a newer chanlab")
        require(kind in (None, header["kind"]), f"it is a {header['kind']} model, and a {kind} model is needed")
        extras = {name.removeprefix(EXTRA): take(name) for name in list(members) if name.startswith(EXTRA)}
        # Release 0.2 under NumPy 2.1 or older also stored an option of `savez` as an array.
        arrays = {name: take(name) for name in list(members) if kind and name != "allow_pickle"}
        require(all(np.isfinite(array).all() for array in arrays.values()), "its weights are not all finite")
        return ModelHeader(str(header["kind"]), dict(header["description"]), extras), unflatten_dict(arrays, sep="/")


def check_shapes(variables: Any, initialise: Callable[[jax.Array], Any]) -> None:
    """Refuse stored variables whose shapes or kinds of number are not those that `initialise(key)` gives.

    Their precision is free, since it follows JAX_ENABLE_X64.
    """
    expected = jax.eval_shape(lambda: initialise(jax.random.key(0)))  # a real key would be compiled
    forms = [jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype.kind), tree) for tree in (expected, variables)]
    require(forms[0] == forms[1], "its weights do not fit its description")


def fingerprint(*arrays: Any) -> str:
    """A SHA-256 of arrays' contents, which tells one model or data set from another."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
