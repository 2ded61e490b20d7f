"""Memory: arrays that may outgrow it, and keeping what XLA frees."""

import ctypes
import math
import os
import platform
import shutil
import tempfile
from typing import Any

import numpy as np
import platformdirs

from chanlab_common.errors import require

MAX_RESIDENT_BYTES = 2**31


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, but above 2 GiB backed by a nameless file in the user's cache folder, which vanishes with it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MAX_RESIDENT_BYTES:
        return np.empty(shape, dtype)
    folder = platformdirs.user_cache_path("chanlab", ensure_exists=True)
    lack = f"{folder} lacks the {size / 2**30:.1f} GiB of scratch space needed"
    require(size < shutil.disk_usage(folder).free, lack)
    with tempfile.TemporaryFile(dir=folder) as file:
        # Unless the space is taken now, a disk that fills later kills the process at its next write to the array.
        if hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                raise OSError(f"{lack}: {error}") from error
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def keep_freed_memory(training: bool = True) -> None:
    """Stop glibc from returning XLA's scratch memory after every step: mapping it anew can take half the time.

    It holds for the whole process, so only commands call it. In a notebook, call it before JAX first computes.
    For `training`, all threads share the main arena, which alone can keep a block of over 64 MiB. That slows the
    codecs, whose threads allocate often.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, arenas = -1, -2, -3, -8
        # glibc 2.34 and older refuse a threshold over 32 MiB, and would be left at 128 KiB.
        options = [(trim_threshold, 2**30), (top_pad, 2**26), (mmap_threshold, 2**25), (mmap_threshold, 2**29)]
        for option, value in options + [(arenas, 1)] * training:
            ctypes.CDLL(None).mallopt(option, value)
