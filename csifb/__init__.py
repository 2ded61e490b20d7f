"""CSI feedback: compress a channel at the phone, and rebuild it at the base station.

    channels = csifb.simulate("indoor", 1000)
    codec = csifb.load_codec("paths", channels.grid, bits=256)
    print(csifb.evaluate(codec, channels))

These names are imported on first use, so that a command's help needs no JAX.
"""

from pkgutil import resolve_name
from typing import Any

_HOMES = {
    "simulate": "front:simulate",
    "read_channels": "channel_files.reading:load_channels",
    "as_channels": "channel_files.reading:as_channels",
    "write_channels": "channel_files.writing:write_channels",
    "load_codec": "front:load_codec",
    "train": "front:train",
    "evaluate": "front:evaluate",
    "score": "evaluation:score",
    "spectral_efficiency": "evaluation:spectral_efficiency",
    "nmse_db": "metrics:nmse_db",
    "sgcs": "precoding:sgcs",
    "precoders_of": "precoding:precoders_of",
    "awgn": "link:awgn",
    "variational_loss": "prvnet.objective:variational_loss",
    "Panel": "channels:Panel",
    "Grid": "channels:Grid",
    "Channels": "channels:Channels",
    "Precoders": "channels:Precoders",
    "Codec": "codec:Codec",
    "StreamCodec": "codec:StreamCodec",
    "Method": "methods:Method",
    "METHODS": "methods:METHODS",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'csifb' has no attribute {name!r}")
    return resolve_name(f"csifb.{_HOMES[name]}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
