"""What `csi-codec` does to encode, decode and send files."""

import math
from fractions import Fraction
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_commands.csi.codec_options import Decode, Encode, Link
from chanlab_commands.csi.scoring import described
from chanlab_commands.terminal import progress_bar, say
from chanlab_common.batches import map_blocks
from chanlab_common.errors import reading, require
from chanlab_common.storage.files import check_output
from csifb.bits import digital_link
from csifb.bits.bitstream import MODEL_ID_BYTES, Header, read_stream, write_stream
from csifb.channel_files.array_files import read_npy, write_npy
from csifb.channel_files.reading import ChannelFile, open_channels
from csifb.channel_files.writing import check_channel_output, write_channels
from csifb.channels import Grid, Precoders
from csifb.codec import Codec
from csifb.domains import normalise
from csifb.evaluation import score
from csifb.methods import METHODS, Fitted, Job, method_of, open_method
from csifb.placement import stored_grid
from csifb.temporal.ahead import reporting_ahead

BLOCK_SNAPSHOTS, BLOCK_VALUES = 1024, 2**23
OWN_OPTIONS = ("combination", "precoders_per_subband", "refresh")


def encode_file(options: Encode) -> None:
    check_output(options.out, options.overwrite, options.source)
    require(not (options.bits and options.ratio), "give `ratio` or `bits`, not both")
    channels = _open(options)
    own = {name: getattr(options, name) for name in OWN_OPTIONS if getattr(options, name) is not None}
    job = _job(options, channels)._replace(bits=options.bits, options=own)
    method, fitted = open_method(options.model, job)
    codec, suffix = reporting_ahead(fitted.codec, options.ahead), options.out.suffix.lower()
    require(codec.bits or suffix == ".npy", f"{options.out}: codewords are written as .npy; a .csi stream needs `bits`")
    require(not codec.bits or suffix not in (".npy", ".npz", ".mat"), f"{options.out}: bits are written as .csi")
    require(fitted.rank or not channels.holds_precoders, f"{options.source} holds precoders; the model takes channels")
    say(f"{options.source}: {channels}")
    reports = _encoded(codec, channels)
    settings = {"rank": fitted.rank, "taps": options.taps, "ahead": options.ahead + channels.ahead, **fitted.settings}
    header = Header(method.name, channels.grid, _model_id(fitted), {name: n for name, n in settings.items() if n})
    if codec.bits:
        write_stream(options.out, header, reports)
    else:
        one_each = math.prod(reports.shape[1:-1]) == 1
        write_npy(options.out, reports.reshape(len(reports), -1) if one_each else reports, header.as_json())
    unit = "bits" if codec.bits else "real numbers"
    say(f"Wrote {math.prod(reports.shape[:-1]):,} reports of {reports.shape[-1]} {unit} to {options.out}")


def decode_file(options: Decode) -> None:
    check_output(options.out, options.overwrite, options.source)
    in_bits = options.source.suffix.lower() != ".npy"
    header, reports = read_stream(options.source) if in_bits else _read_codewords(options)
    grid, settings = header.grid, header.settings
    stated = {"antennas": grid.panel.ports, "taps": grid.taps or settings.get("taps"), "tones": grid.subcarriers}
    for name, value in stated.items():
        given = getattr(options, name)
        require(given in (None, value) or value is None, f"{options.source} has {value} {name}; `{name}` says {given}")
    fitted = _decoder(options, header, reports.shape[-1], in_bits)
    each = fitted.rank * grid.panel.ports * grid.subbands if fitted.rank else math.prod(grid.shape)
    check_channel_output(options.out, math.prod(reports.shape[:-1]) * each)
    with progress_bar("decoding") as progress:
        estimates = map_blocks(fitted.codec.decode, reports, size=_block(reports.shape[1:-1], each), progress=progress)
    require(np.isfinite(estimates.values.sum()), f"{options.source} does not decode to finite channels")
    write_channels(options.out, estimates, settings.get("ahead", 0))
    kind = "precoders" if isinstance(estimates, Precoders) else "channels"
    say(f"Wrote {len(estimates):,} samples of {kind}, shape {estimates.shape}, to {options.out}")


def link_file(options: Link) -> None:
    require(math.isfinite(options.snr_db) and abs(options.snr_db) <= 200, "`snr_db` must be from -200 to 200")
    most = digital_link.MAX_SYMBOL_BITS
    require(options.symbol_bits in (None, *range(1, most + 1)), f"`symbol_bits` must be from 1 to {most}")
    file = _open(options)
    job = _job(options, file)
    require(
        options.ratio or Path(options.model).exists(), f"{options.model} needs `ratio`, which sets the channel uses"
    )
    method, fitted = open_method(options.model, job)
    require(fitted.in_bits, f"{method.name} has no real codeword to set the channel uses")
    assert fitted.in_bits
    uses = (fitted.matrix[2] if fitted.matrix else job.size) * (fitted.rank or 1)
    symbol_bits = options.symbol_bits or digital_link.choose_symbol_bits(uses, options.snr_db)
    codec = fitted.in_bits(bits := digital_link.report_bits(uses, symbol_bits))
    say(f"{options.source}: {file}")
    key = jax.random.key(options.seed)
    estimates, arrived = digital_link.send(key, codec, _encoded(codec, file), symbol_bits, options.snr_db)
    say(f"{uses} channel uses of {2**symbol_bits}-PAM at {options.snr_db:g} dB carry {bits} bits and a CRC")
    say(f"{np.sum(~arrived):,} reports were lost, and count as estimates of zero")
    result = score(file.read(rescale=True), estimates)
    require(arrived.size > result.zero_channels, "all the channels are zero, so there is nothing to score")
    say(described(result, arrived.size - result.zero_channels))


def _open(options: Encode | Link) -> ChannelFile:
    trained = stored_grid(Path(options.model))
    return open_channels(options.source, options.file_options(), flat_antennas=trained.panel.ports if trained else None)


def _job(options: Encode | Link, channels: ChannelFile) -> Job:
    return Job(ratio=options.ratio, rank=options.rank, taps=options.taps, grid=channels.grid)


def _encoded(codec: Codec, channels: ChannelFile) -> np.ndarray:
    def encode(part: Any) -> np.ndarray:
        # Before the cast, since a path loss can lie outside single precision.
        return codec.encode(part.replace(values=normalise(part, len(part.shape) - 1).astype(np.complex64)))

    size = _block(channels.shape[1:-3], math.prod(channels.shape[1:][-3:]))
    with progress_bar("encoding") as progress:
        return map_blocks(encode, channels, size=size, progress=progress)


def _block(snapshots: tuple[int, ...], values: int) -> int:
    """The samples to work on at a time, given the axes before a snapshot's, and its size."""
    return max(1, min(BLOCK_SNAPSHOTS, BLOCK_VALUES // values) // math.prod(snapshots))


def _model_id(fitted: Fitted) -> bytes:
    return fitted.model_id[:MODEL_ID_BYTES].ljust(MODEL_ID_BYTES, b"\0")


def _decoder(options: Decode, header: Header, size: int, in_bits: bool) -> Fitted:
    """The model, once it is known to be the one that wrote the reports."""
    needed = f"the {header.method} model that wrote it ({header.model_id.hex()[:12]})" if any(header.model_id) else None
    wrong = f"wrong model: {options.source} needs {needed or f'`model` {header.method}'}, not {options.model}"
    method, settings = method_of(options.model), header.settings
    require(
        header.method in ("", method.name) or METHODS.get(header.method, method).kind == method.kind == "baseline",
        wrong,
    )
    own = {name: settings[name] for name in OWN_OPTIONS if name in settings}
    job = Job(options=own, rank=settings.get("rank"), taps=settings.get("taps"), grid=header.grid)
    if in_bits:
        job = job._replace(bits=size)
    elif method.name == "paths":
        job = job._replace(ratio=str(Fraction(size, 2 * math.prod(job.view.shape) * job.view.layers)))
    source: str | Path = options.model
    if source == "beams":  # whichever shipped prior wrote the reports
        from csifb.beams.store import shipped_folder

        source = shipped_folder(header.model_id) or source
    fitted = open_method(source, job)[1]
    require(not header.method or _model_id(fitted) == header.model_id, wrong)
    if fitted.matrix and not in_bits:
        sent = fitted.matrix[2] * (fitted.rank or 1) + job.view.place_reals
        require(size == sent, f"{options.source}: its codewords hold {size} numbers, but the model sends {sent}")
    return fitted


def _read_codewords(options: Decode) -> tuple[Header, np.ndarray]:
    """Codewords with their header. Those with no note get one from the model and the options, naming no method."""
    with reading(options.source, "file of codewords"):
        stored, note = read_npy(options.source)
        real = stored.ndim in (2, 3) and stored.size and stored.dtype.kind in "fiu"
        require(real, f"codewords are real (sample, M), not {stored.dtype} {stored.shape}")
        require(np.isfinite(stored).all(), "it holds NaN or infinity")
        if note:
            header = Header.from_json(note)
        else:
            antennas, taps = (32 if size is None else size for size in (options.antennas, options.taps))
            header = Header(
                "", stored_grid(Path(options.model)) or Grid.angle_delay(antennas, taps, options.tones), b"", {}
            )
            if options.model == "paths" and stored.shape[-1] >= 4:
                _check_paths(stored[..., 2::4], stored[..., 3::4], *header.grid.shape)
        timed = header.grid.domain == "frequency"
        require(timed or stored.ndim == 2, f"codewords are real (sample, M), not {stored.shape}")
        return header, stored.astype(np.float32, copy=False).reshape(len(stored), *[-1] * timed, stored.shape[-1])


def _check_paths(angles: np.ndarray, delays: np.ndarray, antennas: int, taps: int) -> None:
    """Bare codewords name neither their method nor their size, but their values can show a mistake, even with noise."""
    require(angles.min() >= -angles.max() / 2, "its angles are negative; decode a PRVNet's codewords with its `model`")
    inside = angles.max() <= 1.2 * antennas and delays.max() <= 1.2 * taps + 2
    require(inside, f"its paths lie outside {antennas} x {taps}; give the channels' `antennas` and `taps`")
