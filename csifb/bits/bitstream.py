"""The `.csi` container: a header, then reports of one length, packed without gaps. See docs/formats.md."""

import json
import math
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chanlab_common.errors import reading, require
from chanlab_common.storage.files import atomic_path
from csifb.channel_files.array_files import MAX_FILE_VALUES
from csifb.channels import Grid, Panel

MAGIC, VERSION = b"\x89CSI", 2
MODEL_ID_BYTES, CRC_BYTES = 16, 4
SETTINGS = ("rank", "taps", "ahead", "combination", "precoders_per_subband", "refresh")
"""What a decoder must be told beside the grid. Each is 0 where it does not apply."""
_FIELDS = {
    1: struct.Struct(f">4sBBHHHHI{MODEL_ID_BYTES}s"),
    2: struct.Struct(f">4sB12sHHBHHHHBddHII{len(SETTINGS)}H{MODEL_ID_BYTES}s"),
}
HEADER_BYTES = _FIELDS[VERSION].size + CRC_BYTES


class Header(NamedTuple):
    """All that a decoder needs beside the reports and the model."""

    method: str
    grid: Grid
    model_id: bytes = bytes(MODEL_ID_BYTES)
    """The start of the SHA-256 of the weights that decode the reports; zeros where there are none."""
    settings: Any = None
    """Those of `SETTINGS` that apply, by name."""

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"grid": self.grid.as_json(), "model_id": self.model_id.hex()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Header":
        settings = {name: value for name, value in fields["settings"].items() if name in SETTINGS}
        require(all(type(value) is int and value > 0 for value in settings.values()), "its note is not valid")
        return cls(str(fields["method"]), Grid.from_json(fields["grid"]), bytes.fromhex(fields["model_id"]), settings)


def write_stream(path: Path | str, header: Header, reports: np.ndarray) -> None:
    """Write (sample, time, bit) reports, or on an angle-delay grid, (sample, bit)."""
    grid, settings = header.grid, header.settings or {}
    require(max(settings.values(), default=0) < 2**16, f"a setting is over 65,535: {json.dumps(settings)}")
    fields = _FIELDS[VERSION].pack(
        *(MAGIC, VERSION, header.method.encode(), *grid.panel, grid.rx, grid.subcarriers, grid.subbands),
        *(grid.taps or 0, grid.mirrored, grid.subcarrier_spacing or 0, grid.snapshot_interval or 0),
        *(reports.shape[-1], len(reports), math.prod(reports.shape[1:-1])),
        *(settings.get(name, 0) for name in SETTINGS),
        header.model_id,
    )
    payload = np.packbits(reports).tobytes()
    with atomic_path(Path(path)) as scratch:
        scratch.write_bytes(fields + zlib.crc32(fields + payload).to_bytes(CRC_BYTES) + payload)


def read_stream(path: Path | str) -> tuple[Header, np.ndarray]:
    """A stream's header and its reports, once its length and checksum are right."""
    path = Path(path)
    with reading(path, ".csi stream"), path.open("rb") as file:
        head = file.read(len(MAGIC) + 1)
        require(head and MAGIC.startswith(head[:4]), "it is not a .csi stream")
        require(len(head) > len(MAGIC), "the stream is truncated inside its header")
        require(head[-1] <= VERSION, f"its format version {head[-1]} needs a newer chanlab")
        require(head[-1] in _FIELDS, "the stream is altered: it has no format version")
        layout = _FIELDS[head[-1]]
        head += file.read(layout.size + CRC_BYTES - len(head))
        require(len(head) == layout.size + CRC_BYTES, "the stream is truncated inside its header")
        _, version, *fields = layout.unpack(head[:-CRC_BYTES])
        name, *sizes, spacing, interval, bits, samples, snapshots = (fields := _as_version_2(version, fields))[:14]
        expected, found = len(head) + -(-samples * snapshots * bits // 8), path.stat().st_size
        require(found >= expected, f"the stream is truncated: {found:,} bytes of {expected:,}")
        require(found == expected, f"the stream is altered: {found:,} bytes, where its header says {expected:,}")
        *panel, rx, subcarriers, subbands, taps, mirrored = sizes
        settings = {name: value for name, value in zip(SETTINGS, fields[14:-1], strict=True) if value}
        each = settings["rank"] * subbands if "rank" in settings else rx * (taps or subcarriers)
        require(
            max(samples * snapshots * math.prod(panel) * each, samples * snapshots * bits) <= MAX_FILE_VALUES,
            f"it is altered or too large: it would decode to over {MAX_FILE_VALUES:,} numbers",
        )
        payload = file.read()
        checksum = zlib.crc32(head[:-CRC_BYTES] + payload).to_bytes(CRC_BYTES)
        require(checksum == head[-CRC_BYTES:], "the stream is altered: its checksum is wrong")
        require(samples and bits and (snapshots == 1 if taps else snapshots), "its header is not valid")
        domain: Any = "angle-delay" if taps else "frequency"
        grid = Grid(
            Panel(*panel),
            rx,
            subcarriers,
            subbands,
            spacing or None,
            interval or None,
            domain,
            taps or None,
            bool(mirrored),
        )
        header = Header(name.rstrip(b"\0").decode("ascii"), grid, fields[-1], settings)
    reports = np.unpackbits(np.frombuffer(payload, np.uint8), count=samples * snapshots * bits)
    return header, reports.reshape(samples, *[snapshots] * (not taps), bits)


def _as_version_2(version: int, fields: list[Any]) -> list[Any]:
    if version == 2:
        return fields
    method, antennas, taps, tones, bits, samples, model_id = fields
    tones = tones or max(257, taps)
    sizes = [antennas, 1, 1, 1, tones, min(13, tones), taps, 0, 0.0, 0.0]
    name = {0: b"paths", 1: b"prvnet"}.get(method, b"unknown")
    return [name, *sizes, bits, samples, 1, *[0] * len(SETTINGS), model_id]
