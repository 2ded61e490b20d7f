"""The numeric arrays in `.mat`, `.npy` and `.npz` files."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chanlab_common.errors import require
from chanlab_common.storage.archives import open_archive, read_member
from chanlab_common.storage.files import atomic_path
from csifb.channel_files.mat_tags import numeric_sizes

MAX_FILE_VALUES = 2**33
MAX_LOADED_BYTES = 2**32
"""Compressed `.npz` and version 5 `.mat` files cannot be read in slices."""
MAPPED_FROM_BYTES = 2**28
"""A smaller member of an `.npz` is read whole, which checks its CRC."""
NOTE_MARK, MAX_NOTE_BYTES = b"\nchanlab ", 2**12
ADVICE = "; save it as .npy, as an uncompressed .npz or with -v7.3, which are streamed"


def read_variables(path: Path) -> Mapping[str, Any]:
    """A file's numeric arrays by name, each of which can be sliced without reading it whole."""
    require(not path.is_dir(), "it is a folder; name a file")
    require(path.stat().st_size > 0, "the file is empty")
    require(path.suffix.lower() in (".mat", ".npy", ".npz"), "only .mat, .npy and .npz files hold channels")
    if path.suffix.lower() == ".npy":
        array, note = read_npy(path)
        return {name: np.asarray(value) for name, value in note.items()} | {str(note.get("name", "array")): array}
    return _read_npz(path) if path.suffix.lower() == ".npz" else _read_mat(path)


def write_npy(path: Path, array: np.ndarray, note: dict[str, Any]) -> None:
    """An ordinary `.npy`, followed by a line of JSON that says what it holds. NumPy reads the array and stops."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)
        file.write(NOTE_MARK + json.dumps(note).encode() + b"\n")


def read_npy(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """The array, mapped and not read, and the note of `write_npy`, which is empty if there is none."""
    array = np.lib.format.open_memmap(path, mode="r")
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        rest = file.read(MAX_NOTE_BYTES)
    require(not rest or rest.startswith(NOTE_MARK), "more follows its array: it is damaged, or holds several arrays")
    return array, dict(json.loads(rest.removeprefix(NOTE_MARK))) if rest else {}


def _read_npz(path: Path) -> dict[str, Any]:
    with open_archive(path) as (archive, members):
        length = path.stat().st_size
        mapped = {
            name: member.compress_type == zipfile.ZIP_STORED and MAPPED_FROM_BYTES < member.file_size < length
            for name, member in members.items()
        }
        loaded = sum(member.file_size for name, member in members.items() if not mapped[name])
        require(loaded <= MAX_LOADED_BYTES, f"it unpacks to over {MAX_LOADED_BYTES >> 30} GiB{ADVICE}")
        arrays = {name: read_member(archive, member, mapped[name]) for name, member in members.items()}
    numeric = {name: array for name, array in arrays.items() if array is not None}
    require(numeric or not arrays, "it holds only Python objects, which are never unpickled")
    return numeric


def _read_mat(path: Path) -> dict[str, Any]:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        # MATLAB's compressed chunks span thousands of samples, so the cache must outlast a slice.
        file = h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003)
        datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        numeric = {name: item for name, item in datasets.items() if _holds_numbers(item)}
        for name, item in numeric.items():
            # h5py widens a float whose description is damaged, and then writes past the end of its buffer.
            usual = item.dtype.kind not in "fV" or item.id.get_type() == h5py.h5t.py_create(item.dtype)
            require(usual, f"it is damaged: its {name} has an unknown type of number")
        return {name: _MatlabDataset(item) for name, item in numeric.items()}
    version_5 = scipy.io.matlab.matfile_version(path)[0] == 1
    names = list(numeric_sizes(path, MAX_LOADED_BYTES // 4, ADVICE)) if version_5 else None
    loaded = scipy.io.loadmat(path, variable_names=names)
    return {name: array for name, array in loaded.items() if isinstance(array, np.ndarray)}


def _holds_numbers(dataset: Any) -> bool:
    """MATLAB stores text, logicals and objects as whole numbers too, and an empty array as its shape."""
    kind = np.asarray(dataset.attrs.get("MATLAB_class", "double")).astype(str).item()
    numeric = kind in ("double", "single") or kind.removeprefix("u") in ("int8", "int16", "int32", "int64")
    return numeric and not dataset.dtype.hasobject and "MATLAB_empty" not in dataset.attrs


def choose_array(variables: Mapping[str, Any], preferred: tuple[str, ...]) -> str:
    """The first of the `preferred` names, or else that of the only complex matrix, matrix or vector."""
    long_axes = {name: sum(length != 1 for length in array.shape) for name, array in variables.items()}
    matrices, vectors = ([name for name, axes in long_axes.items() if axes >= least] for least in (2, 1))
    complex_matrices = [name for name in matrices if variables[name].dtype.kind == "c"]
    names = [name for name in preferred if name in variables][:1] or complex_matrices or matrices or vectors
    require(len(names) == 1, f"expected one array, and found {', '.join(names) or 'none'}; name one as `variable`")
    stored = variables[names[0]]
    require(stored.dtype.kind in "fciu", f"it holds {stored.dtype} values, not numbers")
    require(math.prod(stored.shape) > 0, "it holds no samples")
    require(math.prod(stored.shape) <= MAX_FILE_VALUES, f"it holds over {MAX_FILE_VALUES:,} numbers")
    return names[0]


class _MatlabDataset:
    """A v7.3 variable, whose axes are stored reversed and whose complex numbers are records."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype
        if dataset.dtype.names == ("real", "imag"):
            self.dtype = np.result_type(dataset.dtype["real"], np.complex64)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[()]

    def __getitem__(self, slices: tuple[slice, ...]) -> np.ndarray:
        values = self.dataset[(..., *slices[::-1])].T
        return values["real"] + 1j * values["imag"] if values.dtype.names else values
