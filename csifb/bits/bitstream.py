"""The `.csi` container: a header, then reports of one length, packed without gaps. See docs/formats.md."""

import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chanlab_common.errors import reading, require
from chanlab_common.storage.files import atomic_path
from csifb.channel_files import MAX_SIDE
from csifb.channel_files.array_files import MAX_FILE_VALUES

MAGIC, VERSION = b"\x89CSI", 1
METHODS = ("paths", "prvnet")
MODEL_ID_BYTES = 16
_FIELDS = struct.Struct(f">4sBBHHHHI{MODEL_ID_BYTES}s")
HEADER_BYTES = _FIELDS.size + 4


class Header(NamedTuple):
    method: str
    antennas: int
    taps: int
    tones: int
    model_id: bytes
    """The start of the SHA-256 of the weights that decode the reports; zeros for the path codec."""


def write_stream(path: Path | str, header: Header, reports: np.ndarray) -> None:
    """Write (sample, bit) reports."""
    samples, bits = reports.shape
    sizes = (header.antennas, header.taps, header.tones, bits, samples)
    fields = _FIELDS.pack(MAGIC, VERSION, METHODS.index(header.method), *sizes, header.model_id)
    payload = np.packbits(reports).tobytes()
    with atomic_path(Path(path)) as scratch:
        scratch.write_bytes(fields + zlib.crc32(fields + payload).to_bytes(4) + payload)


def read_stream(path: Path | str) -> tuple[Header, np.ndarray]:
    """A stream's header and its (sample, bit) reports, once its length and checksum are right."""
    path = Path(path)
    with reading(path, ".csi stream"), path.open("rb") as file:
        head = file.read(HEADER_BYTES)
        require(head and MAGIC.startswith(head[:4]), "it is not a .csi stream")
        require(len(head) == HEADER_BYTES, "the stream is truncated inside its header")
        _, version, method, antennas, taps, tones, bits, samples, model_id = _FIELDS.unpack(head[:-4])
        require(version <= VERSION, f"its format version {version} needs a newer chanlab")
        expected, found = HEADER_BYTES + -(-samples * bits // 8), path.stat().st_size
        require(found >= expected, f"the stream is truncated: {found:,} bytes of {expected:,}")
        require(found == expected, f"the stream is altered: {found:,} bytes, where its header says {expected:,}")
        require(
            2 * samples * antennas * taps <= MAX_FILE_VALUES,
            f"it is altered or too large: it would decode to over {MAX_FILE_VALUES:,} numbers",
        )
        payload = file.read()
        require(
            zlib.crc32(head[:-4] + payload).to_bytes(4) == head[-4:],
            "the stream is altered: its checksum is wrong",
        )
        sane = (
            version and method < len(METHODS) and samples and bits and 0 < antennas <= MAX_SIDE and 0 < taps <= MAX_SIDE
        )
        require(sane, "its header is not valid")
    reports = np.unpackbits(np.frombuffer(payload, np.uint8), count=samples * bits).reshape(samples, bits)
    return Header(METHODS[method], antennas, taps, tones, model_id), reports
