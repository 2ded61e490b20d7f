"""Reading `.npz` archives, without pickles, and with the checks that `np.load` leaves out."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np

from chanlab_common.errors import require

ENTRY_MARK = b"PK\1\2"


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[ZipFile, dict[str, ZipInfo]]]:
    """The archive, and its arrays' members by name.

    A zip's directory has no checksum, and damage to it can rename a member or hide those after it.
    """
    with ZipFile(path) as archive:
        for member in archive.infolist():
            require(ENTRY_MARK not in member.extra + member.comment, "its directory is damaged")
            archive.open(member).close()  # which compares the name with its copy before the data
        yield archive, {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}


def read_member(archive: ZipFile, member: ZipInfo, mapped: bool = False) -> np.ndarray | None:
    """A member's array, or None if it holds Python objects. One that is `mapped` is not read, nor its CRC checked."""
    formats = np.lib.format
    with archive.open(member) as file:
        first_version = formats.read_magic(file)[0] == 1
        shape, fortran, dtype = (formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0)(
            file
        )
        if dtype.hasobject:
            return None
        start = file.tell()
        # The CRC is checked only by a read that reaches the end.
        fills = start + math.prod(shape) * dtype.itemsize == member.file_size
        require(fills, f"its {member.filename} is cut short or damaged")
        if not mapped:
            file.seek(0)
            return formats.read_array(file, allow_pickle=False)
    # A member's data follows 30 bytes of header, which end with the lengths of a name and an extra field.
    path, header = str(archive.filename), member.header_offset
    lengths = struct.unpack("<HH", np.fromfile(path, np.uint8, 4, offset=header + 26).tobytes())
    return np.memmap(path, dtype, "r", header + 30 + sum(lengths) + start, shape, "F" if fortran else "C")
