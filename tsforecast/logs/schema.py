"""The fields of a set of logs. Every log and every model carries its own `Schema`."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chanlab_common.errors import require

IDENTITY_MODULUS = 2**24 - 3
"""The largest prime that float32 holds exactly."""
_LARGEST = 1e30


class Field(NamedTuple):
    """One quantity. A value outside `low`..`high` is missing."""

    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    """Its readings are whole numbers."""
    identity: bool = False
    """A label, such as a cell's: only its changes mean anything. Kept modulo `IDENTITY_MODULUS`."""

    @property
    def label(self) -> str:
        """For an axis or a headline: "RSRP (dBm)"."""
        name = self.name.upper() if self.name in ("cqi", "snr", "rsrp", "rsrq", "rssi") else self.name
        return f"{name} ({self.unit})" if self.unit else name

    def legal(self, values: ArrayLike) -> np.ndarray:
        """float32 readings, with NaN for those outside the range."""
        values = np.asarray(values, np.float64)
        values = np.where((values >= max(self.low, -_LARGEST)) & (values <= min(self.high, _LARGEST)), values, np.nan)
        return (values % IDENTITY_MODULUS if self.identity else values).astype(np.float32)


@dataclass(frozen=True)
class Schema:
    """Fields in the order of a row's last axis. Hashable, so it can be static under `jit`."""

    fields: tuple[Field, ...]

    def __post_init__(self) -> None:
        require(len(set(self.names)) == len(self), f"a field is named twice among {', '.join(self.names)}")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Field:
        return self.fields[self.index(name)]

    def index(self, name: str) -> int:
        require(name in self, f"unknown field {name!r}; choose from {', '.join(self.names)}")
        return self.names.index(name)

    def with_fields(self, *fields: Field) -> "Schema":
        """These fields in place of those of the same name, or else at the end."""
        return Schema(tuple({field.name: field for field in (*self.fields, *fields)}.values()))

    def rows(self, /, **readings: ArrayLike) -> np.ndarray:
        """float32 (..., field) from readings by name. What is not given, or is not legal, is NaN."""
        rows = np.full((*np.broadcast_shapes(*map(np.shape, readings.values())), len(self)), np.nan, np.float32)
        for name, values in readings.items():
            rows[..., self.index(name)] = self[name].legal(values)
        return rows

    def to_json(self) -> list[dict[str, Any]]:
        """Plain values; an open end of a range is null."""
        return [
            {key: None if value in (-math.inf, math.inf) else value for key, value in field._asdict().items()}
            for field in self.fields
        ]

    @classmethod
    def from_json(cls, records: list[dict[str, Any]]) -> "Schema":
        fields = tuple(Field(**{k: v for k, v in record.items() if v is not None}) for record in records)
        for field in fields:
            typed = all(map(isinstance, field, (str, str, Real, Real, bool, bool)))
            require(typed and field.low < field.high, f"its field {field.name!r} is damaged")
        return cls(fields)


STANDARD = Schema(
    (
        Field("cqi", "", 0, 15),
        Field("snr", "dB", -30, 60),
        Field("rsrp", "dBm", -156, -31),
        Field("rsrq", "dB", -43, 20),
        Field("rssi", "dBm", -130, -10),
        Field("neighbour_rsrp", "dBm", -156, -31),
        Field("neighbour_rsrq", "dB", -43, 20),
        Field("speed", "km/h", 0, 600),
        Field("downlink", "kbit/s", 0, 2e7),
        Field("uplink", "kbit/s", 0, 2e7),
        Field("cell", "", 0, 2**53, whole=True, identity=True),
        Field("elapsed", "s"),
    )
)
"""The fields that every read log starts with, and those of `make_rows`. "elapsed" is the time since the row before."""
THROUGHPUT = Field("throughput", "Mbit/s", 0, 2e4)
"""The download rate as a target: "downlink" in another unit."""
