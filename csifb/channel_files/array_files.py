"""The numeric arrays in `.mat`, `.npy` and `.npz` files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from chanlab_common.errors import require
from chanlab_common.storage.files import open_npz
from csifb.channel_files.mat_tags import check_type_codes

MAX_FILE_VALUES = 2**33
MAX_LOADED_BYTES = 2**32
"""`.npz` and version 5 `.mat` files cannot be read in slices."""


def read_variables(path: Path) -> Mapping[str, Any]:
    """A file's numeric arrays by name, each sliceable along its first axis."""
    require(not path.is_dir(), "it is a folder; name a file")
    require(path.stat().st_size > 0, "the file is empty")
    require(path.suffix.lower() in (".mat", ".npy", ".npz"), "only .mat, .npy and .npz files hold channels")
    if path.suffix.lower() == ".npy":
        return {"array": np.lib.format.open_memmap(path, mode="r")}
    advice = "; save it as .npy or with -v7.3, which are streamed"
    if path.suffix.lower() == ".npz":
        with open_npz(path, MAX_LOADED_BYTES, advice) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    if h5py.is_hdf5(path):
        # MATLAB's compressed chunks span thousands of samples, so the cache must outlast a slice.
        file = h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003)
        return {name: _MatlabDataset(item) for name, item in file.items() if isinstance(item, h5py.Dataset)}
    listed = scipy.io.whosmat(path)
    require(sum(math.prod(shape) for _, shape, _ in listed) <= MAX_LOADED_BYTES // 4, f"it is too large{advice}")
    numeric = [name for name, _, kind in listed if kind in ("double", "single") or "int" in kind]
    if scipy.io.matlab.matfile_version(path)[0] == 1:
        check_type_codes(path)
    loaded = scipy.io.loadmat(path, variable_names=numeric)
    return {name: loaded[name] for name in numeric}


def choose_array(variables: Mapping[str, Any], preferred: str) -> Any:
    """The variable named `preferred`, or else the only one that is more than a vector, or than a scalar."""
    long_axes = {name: sum(length != 1 for length in array.shape) for name, array in variables.items()}
    matrices, vectors = ([name for name, axes in long_axes.items() if axes >= least] for least in (2, 1))
    names = [preferred] if preferred in variables else matrices or vectors
    require(len(names) == 1, f"expected one array, or one named {preferred}; found {', '.join(names) or 'none'}")
    stored = variables[names[0]]
    require(stored.dtype.kind in "fciu", f"it holds {stored.dtype} values, not numbers")
    require(math.prod(stored.shape) > 0, "it holds no samples")
    require(math.prod(stored.shape) <= MAX_FILE_VALUES, f"it holds over {MAX_FILE_VALUES:,} numbers")
    return stored


class _MatlabDataset:
    """A v7.3 variable, whose axes are stored reversed and whose complex numbers are records."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape = dataset, dataset.shape[::-1]
        self.dtype = np.dtype(complex) if dataset.dtype.names == ("real", "imag") else dataset.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self.dataset[..., rows].T
        return values["real"] + 1j * values["imag"] if values.dtype.names else values
