"""Finding a codec by the name that `--model` gives."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax

from chanlab_common.batches import Progress
from csifb.bitstream import MODEL_ID_BYTES, Header
from csifb.codec import Codec


class Method(NamedTuple):
    """A method for channels of one shape. Its factories take a size, in reals or in bits, and a `Progress`."""

    header: Header
    own_size: int | None
    """The codeword's length, if the method fixes it."""
    real_codec: Callable[[int, Progress], Codec]
    bit_codec: Callable[[int, Progress], Codec]


def find_method(name: str, antennas: int, taps: int, tones: int) -> Method:
    """The path codec for these sizes if the name is "paths", or else the PRVNet in that folder, with its own."""
    return _paths(antennas, taps, tones) if name == "paths" else _prvnet(Path(name))


def _paths(antennas: int, taps: int, tones: int) -> Method:
    from csifb.paths.codec import bit_codec, real_codec

    return Method(
        Header("paths", antennas, taps, tones, bytes(MODEL_ID_BYTES)),
        None,
        lambda size, progress: real_codec(size, antennas, taps, tones, progress),
        lambda bits, progress: bit_codec(bits, antennas, taps, tones, progress),
    )


def _prvnet(folder: Path) -> Method:
    from chanlab_common.model_files import fingerprint
    from csifb.prvnet.bits import bit_codec
    from csifb.prvnet.store import load_model, prvnet_codec

    model = load_model(folder)
    shape, model_id = model.architecture, bytes.fromhex(fingerprint(*jax.tree.leaves(model)))[:MODEL_ID_BYTES]
    header = Header("prvnet", shape.antennas, shape.taps, 0, model_id)
    return Method(header, shape.size, lambda size, progress: prvnet_codec(model, progress), partial(bit_codec, model))
