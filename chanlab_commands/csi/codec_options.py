"""The options of `csi-codec`'s subcommands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from csifb.methods import METHODS
from csifb.options import FileOptions

READY = "; ".join(f"{name}: {method.summary}" for name, method in METHODS.items() if method.needs == "nothing")
Model = Annotated[str, arg(help=f"A trained model's folder, CsiNet's Keras .h5, or a method's name. {READY}.")]


@dataclass(frozen=True, kw_only=True)
class Coding(FileOptions):
    source: Positional[Path]
    model: Model
    rank: int | None = None
    """Report this many layers of precoders. The default is 1, or for a method that rebuilds it, the channel."""
    taps: int | None = None
    """The delay taps of a response that --ratio counts (default 32). A trained model has its own."""
    seed: int = 0
    """Seeds the link's noise. Encoding and decoding are not random."""


@dataclass(frozen=True, kw_only=True)
class Encode(Coding):
    """Channels (.npz, .npy or .mat) to a bitstream (.csi), or to real codewords (.npy)."""

    out: Positional[Path]
    ratio: str | None = None
    """Real numbers a codeword over real numbers a channel. A network has its own."""
    bits: int | None = None
    """Bits a report: every layer, and all side information."""
    combination: int | None = None
    """Enhanced Type II's parameter combination, from 1 to 8 (default 4). It sets the bits."""
    precoders_per_subband: int | None = None
    """Enhanced Type II's R (default 1). At 2, each pair of --subbands is one subband of CQI."""
    ahead: int = 0
    """Report t is made from snapshots up to t, and stands for snapshot t + AHEAD."""
    refresh: int | None = None
    """For beams with several snapshots: every REFRESH-th report stands alone. 1 turns memory off."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Decode:
    """A bitstream (.csi) or codewords (.npy) to channels or precoders (.npz, .npy or .mat)."""

    source: Positional[Path]
    out: Positional[Path]
    model: Model
    antennas: int | None = None
    """For path codewords that were saved again without their note: the channels' antennas (default 32)."""
    taps: int | None = None
    """Likewise, their delay taps (default 32)."""
    tones: int | None = None
    """Likewise, the subcarriers behind their delay axis (default 257)."""
    seed: int = 0
    """Decoding is not random."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Vectors:
    """A bitstream of beams or etype2 to conformance vectors: each report with its symbols and precoders, as JSON."""

    source: Positional[Path]
    out: Positional[Path]
    model: str
    """beams, a folder of train-codec, or etype2."""
    samples: int = 16
    """Write the reports of this many samples, from the first."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Link(Coding):
    """Send channels as PAM symbols with a CRC over a noisy link, and score what arrives."""

    snr_db: float
    ratio: str | None = None
    """Real channel uses over real numbers a channel: 1/4 is 512 uses for 32 x 32. A network has its own."""
    symbol_bits: int | None = None
    """Bits a symbol. By default, the most that lose under 1 report in 100,000."""


@dataclass(frozen=True, kw_only=True)
class Score(FileOptions):
    """Score decoded channels or precoders against the whole of the true ones. The file options describe the latter."""

    source: Positional[Path]
    estimates: Positional[Path]
    sgcs: bool = False
    """Print SGCS for angle-delay channels too. Responses and precoders always have it."""
    rank: int | None = None
    """The layers that SGCS scores. By default, those that were reported, or 1."""
    ahead: int | None = None
    """Estimate t stands for snapshot t + AHEAD. A decoded file says so itself."""
    snr_db: tuple[float, ...] = ()
    """Print the spectral efficiency at these SNRs too, beside that with perfect knowledge."""
    users: int = 1
    """For --snr-db: serve this many samples at once, by regularised zero-forcing."""
    json: bool = False
    """Print one JSON object, with nmse_db or sgcs (a list, by layer)."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write a network's encoder and decoder, or a forecaster's step, as StableHLO and ONNX."""

    out: Positional[Path]
    """The folder for the files."""
    model: str
    """A trained model's folder, CsiNet's Keras .h5, or pretrained for the shipped forecaster."""
    formats: tuple[Literal["stablehlo", "onnx"], ...] = ("stablehlo", "onnx")
    batch: int = 1
    """The samples in each call."""
    bits: int | None = None
    """For the transformer: bits a report."""
    rank: int | None = None
    """For the transformer: layers a report (default 1)."""
    overwrite: bool = False
    """Replace the files if they exist."""
