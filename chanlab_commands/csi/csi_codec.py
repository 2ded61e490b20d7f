"""`csi-codec`: apply the path codec or a trained network to files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, subcommand

from chanlab_commands.cli import run_command


@dataclass(frozen=True, kw_only=True)
class Coding:
    source: Positional[Path]
    model: str
    """A run folder of PRVNet, CsiNet or CRNet; CsiNet's Keras .h5; or paths for the path codec."""
    antennas: int | None = None
    """Antennas in each row of a flat channel file, or behind path codewords (default 32)."""
    taps: int | None = None
    """Delay taps to keep with --spatial-frequency, or behind path codewords (default 32). A model has its own."""
    tones: int | None = None
    """The subcarriers behind the delay axis, on which the path codec's delay kernel depends. By default 257, or
    with --spatial-frequency, the file's."""
    seed: int = 0
    """Seeds the link's noise. Encoding and decoding are not random."""


@dataclass(frozen=True, kw_only=True)
class Domain:
    spatial_frequency: bool = False
    """The source holds (antenna, subcarrier) responses, not (angle, delay) channels."""


@dataclass(frozen=True, kw_only=True)
class Encode(Domain, Coding):
    """Channels (.mat, .npy or .npz) to codewords (.npy) or, with --bits, to a bitstream (.csi)."""

    out: Positional[Path]
    ratio: str | None = None
    """Real numbers a codeword over real numbers a channel. A PRVNet has its own."""
    bits: int | None = None
    """Bits a report, side information included."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Decode(Coding):
    """Codewords (.npy) or a bitstream (.csi) to channels (.mat or .npy) at the benchmark's scale."""

    out: Positional[Path]
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Link(Domain, Coding):
    """Send channels as PAM symbols with a CRC over a noisy link, and score what arrives."""

    snr_db: float
    ratio: str | None = None
    """Real channel uses over real numbers a channel: 1/4 is 512 uses for 32 x 32. A PRVNet has its own."""
    symbol_bits: int | None = None
    """Bits a symbol. By default, the most that lose under 1 report in 100,000."""


@dataclass(frozen=True, kw_only=True)
class Score(Domain):
    """Print the NMSE and rho of decoded channels."""

    source: Positional[Path]
    estimates: Positional[Path]
    antennas: int | None = None
    """Antennas in each row of a flat channel file."""
    sgcs: bool = False
    """Print SGCS over 13 subbands too."""


Options = (
    Annotated[Encode, subcommand("encode")]
    | Annotated[Decode, subcommand("decode")]
    | Annotated[Link, subcommand("link")]
    | Annotated[Score, subcommand("score")]
)


def _dispatch(options: Encode | Decode | Link | Score) -> None:
    from chanlab_commands.csi import codec_jobs

    match options:
        case Encode():
            codec_jobs.encode_file(options)
        case Decode():
            codec_jobs.decode_file(options)
        case Link():
            codec_jobs.link_file(options)
        case Score():
            codec_jobs.score_files(options)


def main(arguments: list[str] | None = None) -> None:
    run_command(Options, _dispatch, arguments, training=False)
