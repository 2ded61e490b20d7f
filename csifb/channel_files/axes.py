"""Which axis of a stored array is which."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from chanlab_common.errors import InputError, require

RESPONSE = ("sample", "time", "rx", "tx", "subcarrier")
PRECODERS = ("sample", "time", "layer", "tx", "subband")
ANGLE_DELAY = ("sample", "angle", "delay")
PART, UNUSED = "part", "_"
"""The axis of real and imaginary parts, and one of length 1."""
BENCHMARK_SIDE = 32
CHOICES = (
    "name its `axes` in their order: from sample,time,rx,tx,subcarrier for a response, from "
    "sample,time,layer,tx,subband for eigenvectors, or sample,angle,delay"
)


class Axes(NamedTuple):
    """The stored array, once reshaped to `lengths`, has axes of these `names`. They are put in the order of `form`."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    form: tuple[str, ...]
    sample_axis: int | None
    """In the array as it is stored."""

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = dict(zip(self.names, self.lengths, strict=True))
        return tuple(lengths.get(name, 1) for name in self.form)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Any number of stored samples as complex numbers, with the axes of `form`."""
        values = values.reshape(
            [-1 if name == "sample" else n for name, n in zip(self.names, self.lengths, strict=True)]
        )
        values = values.transpose([self.names.index(name) for name in (PART, *self.form) if name in self.names])
        values = values[0] + 1j * values[1] if PART in self.names else values
        return values.reshape(-1, *self.shape[1:]).astype(np.result_type(values, np.complex64), copy=False)


def named_axes(text: str, shape: tuple[int, ...], is_complex: bool, ports: int | None) -> Axes:
    """Axes from names such as "sample,rx,tx,subcarrier". Further axes of length 1 need no name if that is clear."""
    given = tuple(name.strip().lower() for name in text.split(","))
    names = tuple(name for name in given if name != UNUSED)
    forms = [form for form in (RESPONSE, PRECODERS, ANGLE_DELAY) if {*names} <= {*form, PART}]
    form = forms[0] if forms else ()
    known = len({*names}) == len(names) and form and ({"angle", "delay"} <= {*names} or "tx" in names)
    require(known, f"{text!r} does not describe channels; {CHOICES}")
    require(is_complex or PART in names, "it is real; name its axis of real and imaginary parts as part, in `axes`")
    # MATLAB drops last axes of length 1.
    padded = shape + (1,) * (len(given) - len(shape))
    wanted = {PART: 1 if is_complex else 2, UNUSED: 1, "tx": ports}
    readings: dict[tuple[int, ...], Axes] = {}
    for kept in combinations(range(len(padded)), len(given)):
        pairs = [(name, axis) for name, axis in zip(given, kept, strict=True)]
        lengths = tuple(padded[axis] for name, axis in pairs if name != UNUSED)
        if math.prod(lengths) == math.prod(shape) and all(wanted.get(n) in (None, padded[axis]) for n, axis in pairs):
            sample_axis = dict(pairs).get("sample", len(shape))
            readings[lengths] = Axes(names, lengths, form, sample_axis if sample_axis < len(shape) else None)
    panel = f", with the panel's {ports} ports as tx" * bool(ports)
    require(readings and not (is_complex and PART in names), f"its shape {shape} is not ({', '.join(given)}){panel}")
    require(len(readings) == 1, f"its shape {shape} fits {text!r} in several ways; name each further axis as _")
    return next(iter(readings.values()))


def usual_axes(shape: tuple[int, ...], is_complex: bool, response: bool, antennas: int | None) -> Axes:
    """Samples first, then a matrix: complex or as two planes, and perhaps flat."""
    rows, columns = ("tx", "subcarrier") if response else ("angle", "delay")
    require(shape, "it holds one number, not channels")
    inner = shape[1:]
    if is_complex and sum(length > 1 for length in inner) == 2:  # simulators keep an axis for the one symbol, ...
        inner = tuple(length for length in inner if length > 1)
    if len(inner) == 1 and (is_complex or inner[0] % 2 == 0):
        entries = inner[0] if is_complex else inner[0] // 2
        require(
            antennas is not None or entries == BENCHMARK_SIDE**2,
            f"its shape {shape} is not (sample, angle, delay), nor flat 32 x 32 channels; "
            "for flat channels of another size, give `antennas`",
        )
        antennas = BENCHMARK_SIDE if antennas is None else antennas
        require(antennas > 0 and entries % antennas == 0, f"rows of {inner[0]} numbers do not fit {antennas} antennas")
        inner = (2,) * (not is_complex) + (antennas, entries // antennas)
    names: tuple[str, ...]
    match inner:
        case (_, _) if is_complex:
            names = (rows, columns)
        case (2, _, _) if not is_complex:
            names = (PART, rows, columns)
        case (_, _, 2) if not is_complex:
            names = (rows, columns, PART)
        case _:
            raise InputError(f"{'complex' if is_complex else 'real'} shape {shape} is not channels as it is; {CHOICES}")
    return Axes(("sample", *names), (shape[0], *inner), RESPONSE if response else ANGLE_DELAY, 0)
