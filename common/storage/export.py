"""A pure function with its weights, as StableHLO or ONNX, for programs that are not Python."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from chanlab_common.compilation import as_defined
from chanlab_common.errors import InputError, MissingExtra, require
from chanlab_common.storage.files import atomic_path

Format = Literal["stablehlo", "onnx"]
SUFFIXES = {"stablehlo": (".mlir", ".jaxexport"), "onnx": (".onnx",)}
TOLERANCE = 1e-3
"""Of an output's largest value, between ONNX Runtime and JAX."""


class Program(NamedTuple):
    """`function(*inputs.values())` gives one array for each name in `outputs`. It holds its own weights.

    The inputs are examples, whose shapes are fixed in the files. ONNX has no complex arithmetic, so all are real.
    """

    function: Callable[..., Sequence[Any]]
    inputs: dict[str, np.ndarray]
    outputs: tuple[str, ...]


def paths_of(stem: Path, formats: Sequence[Format]) -> list[Path]:
    """The files that `export` writes."""
    suffixes = [".example.npz", *(suffix for each in dict.fromkeys(formats) for suffix in SUFFIXES[each])]
    return [stem.with_name(stem.name + suffix) for suffix in suffixes]


def export(program: Program, stem: Path, formats: Sequence[Format] = ("stablehlo", "onnx")) -> dict[str, np.ndarray]:
    """Write the program, and beside it the example's inputs and outputs, which are also returned.

    StableHLO is written as text, and as `jax.export.deserialize` reads it. ONNX is run before it is written.
    """
    if "onnx" in formats and not (find_spec("jax2onnx") and find_spec("onnxruntime")):
        raise MissingExtra('ONNX needs a converter: pip install "chanlab[onnx]", or give only stablehlo as `formats`')
    inputs = list(program.inputs.values())
    # Traced here, the converter meets JAX's primitives, and not its own versions of Flax's layers.
    with as_defined(True):
        plain = jax.jit(jaxpr_as_fun(jax.make_jaxpr(program.function)(*inputs)))
    results = dict(zip(program.outputs, jax.device_get(plain(*inputs)), strict=True))
    contents: list[bytes] = []
    for each in dict.fromkeys(formats):
        contents += _stablehlo(plain, inputs) if each == "stablehlo" else [_onnx(plain, program.inputs, results)]
    example, *paths = paths_of(stem, formats)
    for path, content in zip(paths, contents, strict=True):
        with atomic_path(path) as scratch:
            scratch.write_bytes(content)
    arrays: dict[str, Any] = program.inputs | results
    with atomic_path(example) as scratch:
        np.savez(scratch, **arrays)
    return arrays


def _stablehlo(function: Any, inputs: list[np.ndarray]) -> list[bytes]:
    exported = jax.export.export(function, platforms=("cpu",))(*inputs)
    # Without its locations, which name files on this machine, and with its weights in full.
    return [function.lower(*inputs).as_text(debug_info=False).encode(), bytes(exported.serialize())]


def _onnx(function: Any, inputs: dict[str, np.ndarray], results: dict[str, np.ndarray]) -> bytes:
    import jax2onnx
    import onnxruntime

    forms = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in inputs.values()]
    quiet, advice = onnxruntime.SessionOptions(), "give only stablehlo as `formats`"
    quiet.log_severity_level = 4
    try:
        model: Any = jax2onnx.to_onnx(function, forms, input_names=list(inputs), output_names=list(results))
        content = model.SerializeToString()
        found = onnxruntime.InferenceSession(content, quiet, ["CPUExecutionProvider"]).run(list(results), inputs)
    except Exception as error:
        raise InputError(f"the ONNX converter cannot take this model; {advice} ({error})") from error
    for (name, ours), theirs in zip(results.items(), found, strict=True):
        bound = TOLERANCE * np.abs(ours[np.isfinite(ours)].astype(float)).max(initial=0)
        same = ours.shape == theirs.shape and np.allclose(theirs, ours, 0, bound, equal_nan=True)
        require(same, f"the converter's ONNX gives another {name} than JAX does; {advice}")
    return content
