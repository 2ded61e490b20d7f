"""The numeric arrays of a version 5 `.mat` file, from its tags.

SciPy cannot list a file that holds a MATLAB object, and it looks up each array's type code unchecked, so damage can
crash it.
"""

import math
import struct
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from chanlab_common.errors import require

HEADER_BYTES, TAG_BYTES, BLOCK_BYTES, MAX_LABEL_BYTES = 128, 8, 2**14, 4096
FLAGS_TYPE, ARRAY, COMPRESSED, COMPLEX_FLAG, LOGICAL_FLAG = 6, 14, 15, 0x800, 0x200
NUMERIC_CLASSES = range(6, 16)
NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}

Read = Callable[[int, int], bytes]
"""So many bytes at this offset in an array's element."""


def numeric_sizes(path: Path, max_numbers: int, advice: str) -> dict[str, int]:
    """How many numbers each named numeric array holds. It refuses one whose parts are not tagged as numbers."""
    sizes: dict[str, int] = {}
    with path.open("rb") as file:
        order = "<" if file.read(HEADER_BYTES).endswith(b"IM") else ">"
        while tag := file.read(TAG_BYTES):
            (kind, size), start = struct.unpack(f"{order}II", tag), file.tell()
            require(start + size <= path.stat().st_size, "it is cut short or damaged")
            if kind == COMPRESSED and size <= BLOCK_BYTES:
                zlib.decompress(file.read(size))  # for its checksum: a damaged `panel` would only be passed over
            read = partial(_inflated, file, start) if kind == COMPRESSED else partial(_plain, file, start - TAG_BYTES)
            # An array is its own tag, then tagged elements: flags, shape, name, real part and perhaps imaginary part.
            array, _, flags_type, _, flags = struct.unpack(f"{order}5I", read(0, 20))
            require((array, flags_type) == (ARRAY, FLAGS_TYPE), "it is damaged: one of its parts is not an array")
            if flags & 0xFF in NUMERIC_CLASSES and not flags & LOGICAL_FLAG:
                shape, offset = _label(read, order, 3 * TAG_BYTES)
                name, offset = _label(read, order, offset)
                sizes[name.decode("latin-1")] = math.prod(np.frombuffer(shape, f"{order}u4").tolist())
                require(sum(sizes.values()) <= max_numbers, f"it is too large{advice}")
                for _ in range(2 if flags & COMPLEX_FLAG else 1):
                    code, _, _, offset = _element(read, order, offset)
                    require(code in NUMBER_TYPES, f"it is damaged: {code} is not a type of number")
            file.seek(start + size)
    return {name: size for name, size in sizes.items() if name}  # the nameless array is the objects' workspace


def _element(read: Read, order: str, offset: int) -> tuple[int, int, int, int]:
    """An element's type code, the offset and size of its data, and the offset of the next."""
    tag = read(offset, TAG_BYTES)
    require(len(tag) == TAG_BYTES, "it is cut short or damaged")
    code, size = struct.unpack(f"{order}II", tag)
    if code >> 16:  # up to four bytes lie inside their tag
        return code & 0xFFFF, offset + 4, code >> 16, offset + TAG_BYTES
    return code, offset + TAG_BYTES, size, offset + TAG_BYTES + size + -size % TAG_BYTES


def _label(read: Read, order: str, offset: int) -> tuple[bytes, int]:
    _, start, size, following = _element(read, order, offset)
    require(size <= MAX_LABEL_BYTES, "it is damaged: an array's name or shape is too long")
    return read(start, size), following


def _plain(file: BinaryIO, start: int, offset: int, count: int) -> bytes:
    file.seek(start + offset)
    return file.read(count)


def _inflated(file: BinaryIO, start: int, offset: int, count: int) -> bytes:
    """The same in a zlib stream, of which one block at a time is held."""
    file.seek(start)
    inflater, kept = zlib.decompressobj(), b""
    while len(kept) < offset + count and not inflater.eof and (block := file.read(BLOCK_BYTES)):
        kept += inflater.decompress(block)
        passed = min(offset, len(kept))
        kept, offset = kept[passed:], offset - passed
    return kept[offset : offset + count]
