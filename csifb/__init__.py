"""CSI feedback: compress a channel at the phone, and rebuild it at the base station.

    channels = csifb.simulate("indoor", 1000)
    codec = csifb.load_codec("paths", channels.grid, bits=256)
    print(csifb.evaluate(codec, channels))

These names are imported on first use, so that a command's help needs no JAX.
"""

from chanlab_common.registry import lazy_names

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
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
