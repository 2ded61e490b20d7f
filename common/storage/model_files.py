"""Trained models on disk: `model.npz`, with a JSON description beside the arrays and no pickle."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from chanlab_common.errors import reading, require
from chanlab_common.storage.files import atomic_path, open_npz

MODEL_FILE = "model.npz"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 2**30
EXTRA = "+"
"""Members whose names begin with this are no part of the network."""


def write_model(folder: Path, kind: str, description: dict[str, Any], arrays: dict[str, Any]) -> None:
    header = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, "description": description})
    with atomic_path(folder / MODEL_FILE) as scratch:
        np.savez(scratch, header=header, **flatten_dict(arrays, sep="/"))


def read_model(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the nested arrays of the model of this kind in `folder`."""
    with _opened(folder) as (header, stored):
        require(header["kind"] == kind, f"it is a {header['kind']} model, and a {kind} model is needed")
        # Release 0.2 under NumPy 2.1 or older also stored an option of `savez` as an array.
        names = [name for name in stored if name not in ("header", "allow_pickle") and not name.startswith(EXTRA)]
        arrays = {name: stored[name] for name in names}
        require(all(np.isfinite(array).all() for array in arrays.values()), "its weights are not all finite")
        return header["description"], unflatten_dict(arrays, sep="/")


def model_kind(folder: Path) -> str:
    with _opened(folder) as (header, _):
        return header["kind"]


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    path = folder / MODEL_FILE
    require(path.is_file(), f"{folder} is not a trained model's folder: it has no {MODEL_FILE}")
    with reading(path, "model"), open_npz(path, MAX_MODEL_BYTES) as stored:
        header = json.loads(str(stored["header"]))
        found = header["format_version"]
        require(found <= FORMAT_VERSION, f"its format version {found} needs a newer chanlab")
        yield header, stored


def check_shapes(variables: Any, initialise: Callable[[jax.Array], Any]) -> None:
    """Refuse stored variables whose shapes or kinds of number are not those that `initialise(key)` gives.

    Their precision is free, since it follows JAX_ENABLE_X64.
    """
    expected = jax.eval_shape(initialise, jax.random.key(0))
    forms = [jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype.kind), tree) for tree in (expected, variables)]
    require(forms[0] == forms[1], "its weights do not fit its description")


def fingerprint(*arrays: Any) -> str:
    """A SHA-256 of arrays' contents, which tells one model or data set from another."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
