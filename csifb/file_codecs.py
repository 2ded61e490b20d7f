"""The codec behind `csi-codec --model`, with the header that its streams carry."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import jax

from chanlab_common.batches import Progress
from chanlab_common.errors import InputError
from csifb.bits.bitstream import MODEL_ID_BYTES, Header
from csifb.codec import Codec


class Method(NamedTuple):
    """A method for channels of one shape. Its factories take a size, in reals or in bits, and a `Progress`."""

    header: Header
    own_size: int | None
    """The codeword's length, if the method fixes it."""
    real_codec: Callable[[int, Progress], Codec]
    bit_codec: Callable[[int, Progress], Codec]


def find_method(name: str, antennas: int, taps: int, tones: int) -> Method:
    """The path codec for these sizes if the name is "paths", or else the network at that path, with its own."""
    if name == "paths":
        return _paths(antennas, taps, tones)
    from chanlab_common.storage.model_files import model_kind

    path = Path(name)
    return _baseline(path) if path.suffix == ".h5" or model_kind(path) == "baseline" else _prvnet(path)


def _paths(antennas: int, taps: int, tones: int) -> Method:
    from csifb.paths.codec import bit_codec, real_codec

    return Method(
        Header("paths", antennas, taps, tones, bytes(MODEL_ID_BYTES)),
        None,
        lambda size, progress: real_codec(size, antennas, taps, tones, progress),
        lambda bits, progress: bit_codec(bits, antennas, taps, tones, progress),
    )


def _prvnet(folder: Path) -> Method:
    from chanlab_common.storage.model_files import fingerprint
    from csifb.prvnet.bits import bit_codec
    from csifb.prvnet.store import load_model, prvnet_codec

    model = load_model(folder)
    shape, model_id = model.architecture, bytes.fromhex(fingerprint(*jax.tree.leaves(model)))[:MODEL_ID_BYTES]
    header = Header("prvnet", shape.antennas, shape.taps, 0, model_id)
    return Method(header, shape.size, lambda size, progress: prvnet_codec(model, progress), partial(bit_codec, model))


def _baseline(path: Path) -> Method:
    from csifb.baselines.autoencoder import autoencoder_codec, import_keras_csinet, load_model

    def no_bits(bits: int, progress: Progress) -> NoReturn:
        raise InputError("CsiNet and CRNet send real numbers; for bits, use a PRVNet or --model paths")

    model = import_keras_csinet(path) if path.suffix == ".h5" else load_model(path)
    header = Header("baseline", model.network.antennas, model.network.taps, 0, bytes(MODEL_ID_BYTES))
    return Method(header, model.network.size, lambda size, progress: autoencoder_codec(model, progress), no_bits)
