"""What `csi-codec` does to encode, decode and send files."""

import math
from fractions import Fraction
from typing import Any

import jax
import numpy as np

from chanlab_commands.csi.codec_options import Decode, Encode, Link, Vectors
from chanlab_commands.csi.scoring import described
from chanlab_commands.terminal import progress_bar, say
from chanlab_common.batches import map_blocks
from chanlab_common.errors import require
from chanlab_common.storage.files import check_output
from csifb.bits import digital_link
from csifb.bits.bitstream import MODEL_ID_BYTES, Header, read_stream, write_stream
from csifb.channel_files.reading import ChannelFile, open_channels
from csifb.channel_files.writing import check_channel_output, write_channels
from csifb.channels import Channels, Grid, Precoders
from csifb.codec import Codec
from csifb.codeword_files import read_codewords, write_codewords
from csifb.conformance import write_vectors
from csifb.domains import normalise
from csifb.evaluation import score
from csifb.methods import METHODS, Fitted, Job, Source, source_of
from csifb.temporal.ahead import reporting_ahead

BLOCK_SNAPSHOTS, BLOCK_VALUES = 1024, 2**23


def encode_file(options: Encode) -> None:
    check_output(options.out, options.overwrite, options.source)
    require(not (options.bits and options.ratio), "give `ratio` or `bits`, not both")
    source = source_of(options.model)
    channels = _open(options, source)
    given = {name: getattr(options, name) for method in METHODS.values() for name in method.settings}
    own = {name: value for name, value in given.items() if value is not None}
    fitted = source.open(_job(options, channels)._replace(bits=options.bits, options=own))
    codec, suffix = reporting_ahead(fitted.codec, options.ahead), options.out.suffix.lower()
    require(codec.bits or suffix == ".npy", f"{options.out}: codewords are written as .npy; a .csi stream needs `bits`")
    require(not codec.bits or suffix not in (".npy", ".npz", ".mat"), f"{options.out}: bits are written as .csi")
    require(fitted.rank or not channels.holds_precoders, f"{options.source} holds precoders; the model takes channels")
    say(f"{options.source}: {channels}")
    reports = _encoded(codec, channels)
    settings = {"rank": fitted.rank, "taps": options.taps, "ahead": options.ahead + channels.ahead, **fitted.settings}
    header = Header(
        source.method.name, channels.grid, _model_id(fitted), {name: n for name, n in settings.items() if n}
    )
    (write_stream if codec.bits else write_codewords)(options.out, header, reports)
    unit = "bits" if codec.bits else "real numbers"
    say(f"Wrote {math.prod(reports.shape[:-1]):,} reports of {reports.shape[-1]} {unit} to {options.out}")


def decode_file(options: Decode) -> None:
    check_output(options.out, options.overwrite, options.source)
    in_bits = options.source.suffix.lower() != ".npy"
    source = source_of(options.model)
    header, reports = read_stream(options.source) if in_bits else _read_codewords(options, source)
    grid, settings = header.grid, header.settings
    stated = {"antennas": grid.panel.ports, "taps": grid.taps or settings.get("taps"), "tones": grid.subcarriers}
    for name, value in stated.items():
        given = getattr(options, name)
        require(given in (None, value) or value is None, f"{options.source} has {value} {name}; `{name}` says {given}")
    fitted = _decoder(options, source, header, reports.shape[-1], in_bits)
    each = fitted.rank * grid.panel.ports * grid.subbands if fitted.rank else math.prod(grid.shape)
    check_channel_output(options.out, math.prod(reports.shape[:-1]) * each)
    with progress_bar("decoding") as progress:
        estimates = map_blocks(fitted.codec.decode, reports, size=_block(reports.shape[1:-1], each), progress=progress)
    require(np.isfinite(estimates.values.sum()), f"{options.source} does not decode to finite channels")
    write_channels(options.out, estimates, settings.get("ahead", 0))
    kind = "precoders" if isinstance(estimates, Precoders) else "channels"
    say(f"Wrote {len(estimates):,} samples of {kind}, shape {estimates.shape}, to {options.out}")


def vectors_file(options: Vectors) -> None:
    check_output(options.out, options.overwrite, options.source)
    require(options.out.suffix.lower() == ".json", f"{options.out}: vectors are written as .json")
    require(options.samples > 0, f"`samples` must be positive, not {options.samples}")
    header, reports = read_stream(options.source)
    reports = reports.reshape(len(reports), -1, reports.shape[-1])[: options.samples]
    fitted = _decoder(options, source_of(options.model), header, reports.shape[-1])
    written = write_vectors(options.out, header, fitted, reports)
    say(f"Wrote {math.prod(reports.shape[:-1]):,} reports of {header.method} to {' and '.join(map(str, written))}")


def link_file(options: Link) -> None:
    require(math.isfinite(options.snr_db) and abs(options.snr_db) <= 200, "`snr_db` must be from -200 to 200")
    most = digital_link.MAX_SYMBOL_BITS
    require(options.symbol_bits in (None, *range(1, most + 1)), f"`symbol_bits` must be from 1 to {most}")
    source = source_of(options.model)
    file = _open(options, source)
    job = _job(options, file)
    require(source.method.works_on != "precoders", f"{source.method.name} has no real codeword to set the channel uses")
    require(options.ratio or source.path, f"{options.model} needs `ratio`, which sets the channel uses")
    fitted = source.open(job)
    assert fitted.in_bits
    uses = (fitted.matrix[2] if fitted.matrix else job.size) * (fitted.rank or 1)
    symbol_bits = options.symbol_bits or digital_link.choose_symbol_bits(uses, options.snr_db)
    codec = fitted.in_bits(bits := digital_link.report_bits(uses, symbol_bits))
    say(f"{options.source}: {file}")
    key, channels = jax.random.key(options.seed), file.read(rescale=True)
    estimates, arrived = digital_link.send(key, codec, _encoded(codec, channels), symbol_bits, options.snr_db)
    say(f"{uses} channel uses of {2**symbol_bits}-PAM at {options.snr_db:g} dB carry {bits} bits and a CRC")
    say(f"{np.sum(~arrived):,} reports were lost, and count as estimates of zero")
    result = score(channels, estimates)
    require(arrived.size > result.zero_channels, "all the channels are zero, so there is nothing to score")
    say(described(result, arrived.size - result.zero_channels))


def _open(options: Encode | Link, source: Source) -> ChannelFile:
    ports = source.grid.panel.ports if source.grid else None
    return open_channels(options.source, options.file_options(), flat_antennas=ports)


def _job(options: Encode | Link, channels: ChannelFile) -> Job:
    return Job(ratio=options.ratio, rank=options.rank, taps=options.taps, grid=channels.grid)


def _encoded(codec: Codec, channels: ChannelFile | Channels | Precoders) -> np.ndarray:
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


def _decoder(options: Decode | Vectors, source: Source, header: Header, size: int, in_bits: bool = True) -> Fitted:
    """The model, once it is known to be the one that wrote these reports of `size` bits or numbers."""
    needed = f"the {header.method} model that wrote it ({header.model_id.hex()[:12]})" if any(header.model_id) else None
    wrong = f"wrong model: {options.source} needs {needed or f'`model` {header.method}'}, not {options.model}"
    require(source.could_write(header.method) if header.method else not in_bits, wrong)
    method, settings = source.method, header.settings
    require(in_bits or method.works_on != "precoders", f"{options.source} holds real numbers; {method.name} sends bits")
    own = {name: settings[name] for name in method.settings if name in settings}
    job = Job(options=own, rank=settings.get("rank"), taps=settings.get("taps"), grid=header.grid)
    if in_bits:
        job = job._replace(bits=size)
    elif source.path is None:  # only a stored network has a length of its own
        job = job._replace(ratio=str(Fraction(size, 2 * math.prod(job.view.shape) * job.view.layers)))
    fitted = source.as_released(header.model_id).open(job)
    require(not header.method or _model_id(fitted) == header.model_id, wrong)
    if fitted.matrix and not in_bits:
        sent = fitted.matrix[2] * (fitted.rank or 1) + job.view.place_reals
        require(size == sent, f"{options.source}: its codewords hold {size} numbers, but the model sends {sent}")
    return fitted


def _read_codewords(options: Decode, source: Source) -> tuple[Header, np.ndarray]:
    """Those with no note are on the model's grid, or on that of the options."""
    antennas, taps = (32 if size is None else size for size in (options.antennas, options.taps))
    header, codewords = read_codewords(options.source, source.grid or Grid.angle_delay(antennas, taps, options.tones))
    if not header.method:
        source.check_bare(codewords, header.grid)
    return header, codewords
