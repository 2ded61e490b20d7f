"""A check of version 5 `.mat` files. SciPy looks up each array's type code unchecked, so damage can crash it."""

import struct
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from chanlab_common.errors import require

HEADER_BYTES, TAG_BYTES, BLOCK_BYTES = 128, 8, 2**14
COMPRESSED, COMPLEX_FLAG = 15, 0x800
NUMERIC_CLASSES = range(6, 16)
NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}


def check_type_codes(path: Path) -> None:
    """Refuse a file in which the real or imaginary part of a numeric array is not tagged as numbers."""
    with path.open("rb") as file:
        words = struct.Struct("<II" if file.read(HEADER_BYTES).endswith(b"IM") else ">II")
        while tag := file.read(TAG_BYTES):
            (kind, size), start = words.unpack(tag), file.tell()
            read = partial(_inflated, file, start) if kind == COMPRESSED else partial(_plain, file, start - TAG_BYTES)
            _check_array(read, words)
            file.seek(start + size)


def _check_array(read: Callable[[int], bytes], words: struct.Struct) -> None:
    """An array is its own tag, then tagged elements: flags, shape, name, real part and perhaps imaginary part."""
    flags, offset = words.unpack(read(2 * TAG_BYTES))[0], 3 * TAG_BYTES
    if flags & 0xFF not in NUMERIC_CLASSES:
        return
    for holds_numbers in (False, False, True, True)[: 4 if flags & COMPLEX_FLAG else 3]:
        tag = read(offset)
        require(len(tag) == TAG_BYTES, "it is cut short or damaged")
        code, size = words.unpack(tag)
        if code >> 16:  # up to four bytes lie inside their tag
            code, size = code & 0xFFFF, 0
        require(not holds_numbers or code in NUMBER_TYPES, f"it is damaged: {code} is not a type of number")
        offset += TAG_BYTES + size + -size % TAG_BYTES


def _plain(file: BinaryIO, start: int, offset: int) -> bytes:
    file.seek(start + offset)
    return file.read(TAG_BYTES)


def _inflated(file: BinaryIO, start: int, offset: int) -> bytes:
    """The tag at this offset in a zlib stream, of which one block at a time is held."""
    file.seek(start)
    inflater, kept = zlib.decompressobj(), b""
    while len(kept) < offset + TAG_BYTES and not inflater.eof and (block := file.read(BLOCK_BYTES)):
        kept += inflater.decompress(block)
        passed = min(offset, len(kept))
        kept, offset = kept[passed:], offset - passed
    return kept[offset : offset + TAG_BYTES]
