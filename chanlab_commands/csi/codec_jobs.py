"""What `csi-codec` does with files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_commands.csi.csi_codec import Decode, Encode, Link, Score
from chanlab_commands.terminal import progress_bar, say
from chanlab_common.errors import reading, require
from chanlab_common.storage.files import atomic_path, check_output
from csifb.bits import digital_link
from csifb.bits.bitstream import Header, read_stream, write_stream
from csifb.channel_files import (
    ChannelFile,
    check_channel_output,
    open_channels,
    write_channels,
)
from csifb.evaluation import score
from csifb.file_codecs import Method, find_method
from csifb.options import codeword_size

BENCHMARK_SIZES = (32, 32, 257)
"""Antennas, taps and tones."""


def encode_file(options: Encode) -> None:
    check_output(options.out, options.overwrite, options.source)
    channels, method = _channels_and_method(options)
    in_bits, suffix = options.bits is not None, options.out.suffix.lower()
    require(not (in_bits and options.ratio), "give --ratio or --bits, not both")
    require(in_bits or options.ratio or method.own_size, "the path codec needs --ratio or --bits")
    require(
        in_bits or suffix == ".npy",
        f"{options.out}: codewords are written as .npy; a .csi stream needs --bits",
    )
    require(not in_bits or suffix not in (".npy", ".mat"), f"{options.out}: --bits writes a .csi stream")
    with progress_bar("encoding") as progress:
        if options.bits is None:
            reports = method.real_codec(_size(method, options.ratio), progress).encode(channels)
        else:
            reports = method.bit_codec(options.bits, progress).encode(channels)
    if in_bits:
        write_stream(options.out, method.header, reports)
    else:
        with atomic_path(options.out) as scratch, scratch.open("wb") as file:
            np.save(file, reports)
    say(
        f"Wrote {len(reports):,} reports of {reports.shape[1]} {'bits' if in_bits else 'real numbers'} to {options.out}"
    )
    _, antennas, taps, tones, _ = method.header
    if not in_bits and not method.own_size and (antennas, taps, tones) != BENCHMARK_SIZES:
        say(
            f"Codewords do not hold the channel's size: decode with --antennas {antennas} --taps {taps} --tones {tones}"
        )


def decode_file(options: Decode) -> None:
    check_output(options.out, options.overwrite, options.source)
    if options.source.suffix.lower() == ".npy":
        sizes = zip((options.antennas, options.taps, options.tones), BENCHMARK_SIZES, strict=True)
        method = find_method(options.model, *(usual if given is None else given for given, usual in sizes))
        reports, make_codec = _read_codewords(options.source, method), method.real_codec
    else:
        header, reports = read_stream(options.source)
        method = find_method(options.model, header.antennas, header.taps, header.tones)
        needed = (
            "--model paths" if header.method == "paths" else f"the PRVNet that wrote it ({header.model_id.hex()[:12]})"
        )
        require(method.header == header, f"wrong model: {options.source} needs {needed}, not {options.model}")
        make_codec = method.bit_codec
    check_channel_output(options.out, len(reports) * method.header.antennas * method.header.taps)
    with progress_bar("decoding") as progress:
        estimates = make_codec(reports.shape[1], progress).decode(reports)
    require(np.isfinite(estimates.sum()), f"{options.source} does not decode to finite channels")
    write_channels(options.out, estimates)
    say(f"Wrote {len(estimates):,} channels to {options.out}")


def link_file(options: Link) -> None:
    require(math.isfinite(options.snr_db) and abs(options.snr_db) <= 200, "--snr-db must be from -200 to 200")
    require(
        options.symbol_bits in (None, *range(1, digital_link.MAX_SYMBOL_BITS + 1)),
        "--symbol-bits must be from 1 to 8",
    )
    file, method = _channels_and_method(options)
    require(options.ratio or method.own_size, "the path codec needs --ratio, which sets the channel uses")
    uses = _size(method, options.ratio)
    symbol_bits = options.symbol_bits or digital_link.choose_symbol_bits(uses, options.snr_db)
    bits = digital_link.report_bits(uses, symbol_bits)
    channels = file.read()
    with progress_bar("coding") as progress:
        codec = method.bit_codec(bits, progress)
        estimates, arrived = digital_link.send(
            jax.random.key(options.seed), codec, codec.encode(channels), symbol_bits, options.snr_db
        )
    say(f"{uses} channel uses of {2**symbol_bits}-PAM at {options.snr_db:g} dB carry {bits} bits and a CRC")
    say(f"{np.sum(~arrived):,} reports were lost, and count as estimates of zero")
    _say_score(channels, estimates)


def score_files(options: Score) -> None:
    channels = None if options.spatial_frequency else open_channels(options.source, options.antennas)
    estimates = open_channels(options.estimates, channels.antennas if channels else options.antennas)
    channels = channels or open_channels(options.source, options.antennas, estimates.taps)
    require(
        channels.shape == estimates.shape,
        f"the channels have shape {channels.shape}, but the estimates {estimates.shape}",
    )
    _say_score(channels, replace(estimates, rescale=False), options.sgcs)


def _say_score(channels: Any, estimates: Any, precoding: bool = False) -> None:
    result = score(channels, estimates, precoding=precoding)
    scored = len(channels) - result.zero_channels
    require(scored, f"all {len(channels):,} channels are zero, so there is no NMSE")
    zeros = f"; {result.zero_channels:,} all-zero channels left out" if result.zero_channels else ""
    steering = f", SGCS {result.sgcs:.4f}" * precoding
    say(f"NMSE {result.nmse_db:.2f} dB, rho {result.rho:.4f}{steering} over {scored:,} channels{zeros}")


def _channels_and_method(options: Encode | Link) -> tuple[ChannelFile, Method]:
    trained = None if options.model == "paths" else find_method(options.model, 0, 0, 0)
    taps = options.taps if options.taps is not None else trained.header.taps if trained else BENCHMARK_SIZES[1]
    require(options.spatial_frequency or options.taps is None, "--taps belongs to --spatial-frequency here")
    antennas = options.antennas or (trained and trained.header.antennas)
    channels = open_channels(options.source, antennas, taps if options.spatial_frequency else None)
    tones = options.tones if options.tones is not None else channels.subcarriers or BENCHMARK_SIZES[2]
    method = trained or find_method(options.model, channels.antennas, channels.taps, tones)
    found, needed = (f"{sizes.antennas} x {sizes.taps}" for sizes in (channels, method.header))
    require(found == needed, f"{options.source} holds channels of {found}, but the model takes {needed}")
    return channels, method


def _size(method: Method, ratio: str | None) -> int:
    """The codeword's length. A ratio that a trained model does not have is refused."""
    size = codeword_size(ratio, method.header.antennas, method.header.taps) if ratio else method.own_size
    require(
        method.own_size in (None, size),
        f"the model sends {method.own_size} real numbers, not the {size} of --ratio {ratio}",
    )
    return size or 0


def _read_codewords(path: Path, method: Method) -> np.ndarray:
    with reading(path, "file of codewords"):
        stored = np.lib.format.open_memmap(path, mode="r")
        require(
            stored.ndim == 2 and stored.size and stored.dtype.kind in "fiu",
            f"codewords are real (sample, M), not {stored.dtype} {stored.shape}",
        )
        require(
            method.own_size in (None, stored.shape[1]),
            f"its codewords hold {stored.shape[1]} numbers, but the model sends {method.own_size}",
        )
        require(np.isfinite(stored).all(), "it holds NaN or infinity")
        if method.header.method == "paths" and stored.shape[1] >= 4:
            _check_paths(stored[:, 2::4], stored[:, 3::4], method.header)
        return stored.astype(np.float32, copy=False)


def _check_paths(angles: np.ndarray, delays: np.ndarray, sizes: Header) -> None:
    """Codewords name neither their method nor their size, but their values can show a mistake, even with noise."""
    require(angles.min() >= -angles.max() / 2, "its angles are negative; decode a PRVNet's codewords with its --model")
    inside = angles.max() <= 1.2 * sizes.antennas and delays.max() <= 1.2 * sizes.taps + 2
    require(inside, f"its paths lie outside {sizes.antennas} x {sizes.taps}; give the channels' --antennas and --taps")
