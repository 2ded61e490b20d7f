"""A file or an array as `Channels` or `Precoders`, slice by slice, so that one larger than memory can be streamed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import reading, require
from chanlab_common.memory import empty
from csifb.channel_files import evidence
from csifb.channel_files.array_files import choose_array, read_variables
from csifb.channel_files.axes import ANGLE_DELAY, PRECODERS, RESPONSE, Axes, named_axes, usual_axes
from csifb.channels import Channels, Grid, Panel, Precoders
from csifb.channels.grid import DEFAULT_SUBBANDS
from csifb.domains import mirror, normalise, to_angle_delay
from csifb.options import FileOptions

FORMS = {"response": RESPONSE, "precoders": PRECODERS}
BLOCK_VALUES, HEAD_VALUES = 2**20, 2**18
SAFE_PEAKS = (1e-15, 1e15)
"""Outside these, a sample's energy would leave single precision."""


@dataclass(frozen=True)
class ChannelFile:
    """`file[a:b]` is `Channels` or `Precoders`, at the file's own scale and precision."""

    source: Path | str
    stored: Any
    axes: Axes
    grid: Grid
    offset: float = 0
    ahead: int = 0
    """Snapshot t of the file stands for snapshot t + ahead."""

    def __len__(self) -> int:
        return self.axes.shape[0]

    @property
    def holds_precoders(self) -> bool:
        return self.axes.form == PRECODERS

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.grid.shape) if self.grid.domain == "angle-delay" else self.axes.shape

    def rows(self, values: int = BLOCK_VALUES) -> int:
        """How many samples hold about this many values."""
        return max(1, values // math.prod(self.axes.shape[1:]))

    def __str__(self) -> str:
        samples = _counted(len(self), "sample")
        if self.grid.domain == "angle-delay":
            return f"{samples} of {self.grid}" + f", less an offset of {self.offset:g}" * bool(self.offset)
        _, snapshots, layers, _, subbands = self.shape
        precoders = f"precoders for {_counted(layers, 'layer')} x {self.grid.panel} panel x {subbands} subbands"
        return f"{samples} x {_counted(snapshots, 'snapshot')} of {precoders if self.holds_precoders else self.grid}"

    def __getitem__(self, rows: slice) -> Channels | Precoders:
        with reading(self.source, "channel file"):
            values = _arranged(self.stored, self.axes, rows)
            with np.errstate(over="ignore", invalid="ignore"):  # twice a sample's peak, its scale, must be finite too
                finite = np.isfinite(4 * values).reshape(len(values), -1).all(axis=1)
            require(finite.all(), f"sample {(rows.start or 0) + finite.argmin()} holds NaN or infinity, or nearly")
        values = values - self.offset * (1 + 1j) if self.offset else values
        if self.grid.domain == "angle-delay" and self.axes.form == RESPONSE:
            values = to_angle_delay(values[:, 0, 0], self.shape[2])
            values = mirror(values) if self.grid.mirrored else values
        return (Precoders if self.holds_precoders else Channels)(values, self.grid)

    def read(
        self, order: np.ndarray | None = None, progress: Progress = no_progress, rescale: bool = False
    ) -> Channels | Precoders:
        """`file[:][order]` in single precision, in one pass over the file. A large result is backed by disk.

        Samples go to the benchmark's scale with `rescale`, or if single precision could not hold their own.
        """
        whole, rows = empty(self.shape, np.complex64), self.rows()
        places = np.arange(len(self)) if order is None else np.argsort(order)
        for start in range(0, len(self), rows):
            block = self[start : start + rows]
            peaks = np.abs(block.values).reshape(len(block), -1).max(axis=1)
            unsafe = rescale or ((peaks > 0) & (peaks < SAFE_PEAKS[0]) | (peaks > SAFE_PEAKS[1])).any()
            whole[places[start : start + rows]] = normalise(block, whole.ndim - 1) if unsafe else block.values
            progress(min(start + rows, len(self)), len(self))
        return block.replace(values=whole)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def open_channels(
    path: Path | str, options: FileOptions | None = None, flat_antennas: int | None = None
) -> ChannelFile:
    """Open a `.mat` (v5 or v7.3), `.npy` or `.npz` file. `options` say what the file does not say itself.

    A flat file that they leave open is folded into `flat_antennas` rows.
    """
    with reading(path, "channel file"):
        return _open(path, read_variables(Path(path)), options or FileOptions(), flat_antennas)


def open_estimates(path: Path | str, channels: ChannelFile) -> ChannelFile:
    """Open estimates of these channels: a file that describes itself, one laid out as theirs is, or angle-delay."""
    with reading(path, "channel file"):
        return _estimates(path, read_variables(Path(path)), channels)


def load_channels(path: Path | str, **options: Any) -> Channels | Precoders:
    """A file's channels, whole and with their grid. The options are the fields of `csifb.options.FileOptions`."""
    return open_channels(path, FileOptions(**options)).read()


def as_channels(array: Any, **options: Any) -> Channels | Precoders:
    """`load_channels` for an array, such as `as_channels(h, axes="sample,rx,tx,subcarrier", panel="8x2x2")`."""
    return _open("the array", {"array": np.asarray(array)}, FileOptions(**options)).read()


def _estimates(path: Path | str, variables: Mapping[str, Any], like: ChannelFile) -> ChannelFile:
    name = choose_array(variables, (*FORMS, "HT"))
    if name in FORMS and "panel" in variables:
        return _open(path, variables, FileOptions(), estimates=True)
    stored = variables[name]
    same_form = stored.shape == like.stored.shape and (stored.dtype.kind == "c") == (like.stored.dtype.kind == "c")
    if same_form and "tones" not in variables:
        head = _arranged(stored, like.axes, slice(like.rows(HEAD_VALUES)))
        ambiguous = like.axes.form == RESPONSE and like.axes.shape[1:3] == (1, 1)
        if not ambiguous or evidence.is_response(head[:, 0, 0]) or not evidence.is_response(like[:8].values[:, 0, 0]):
            offset = like.offset if like.offset not in (0, 0.5) else evidence.find_offset(head, estimates=True)
            return replace(like, source=path, stored=stored, offset=offset)
    file = _open(path, variables, FileOptions(), like.grid.panel.ports, estimates=True)
    if file.grid.domain == "frequency":
        return file
    tones = _stated(variables, "tones") or max(like.grid.subcarriers, file.shape[2])
    grid = replace(file.grid, subcarriers=tones, subbands=min(tones, like.grid.subbands), mirrored=like.grid.mirrored)
    return replace(file, grid=grid)


def _open(
    source: Path | str,
    variables: Mapping[str, Any],
    given: FileOptions,
    flat_antennas: int | None = None,
    estimates: bool = False,
) -> ChannelFile:
    def setting(name: str, option: Any = None) -> Any:
        stated, option = _stated(variables, name), getattr(given, name, None) if option is None else option
        agree = stated is None or option is None or stated == option
        require(agree, f"it says that its {name} is {stated}, and `{name}` says {option}")
        return option if stated is None else stated

    require(
        given.variable in (None, *variables), f"it has no array named {given.variable}, only {', '.join(variables)}"
    )
    name = choose_array(variables, (given.variable or "", *FORMS, "HT"))
    stored, is_complex = variables[name], variables[name].dtype.kind == "c"
    panel = setting("panel", Panel.parse(given.panel) if isinstance(given.panel, str) else given.panel)
    panel = panel and Panel(*panel)
    described = name in FORMS and ("panel" in variables or len(stored.shape) == len(RESPONSE))
    if given.axes or described:
        axes = named_axes(given.axes or ",".join(FORMS[name]), stored.shape, is_complex, panel and panel.ports)
    else:
        axes = usual_axes(stored.shape, is_complex, given.spatial_frequency, setting("antennas") or flat_antennas)
    ports, columns = axes.shape[-2:]
    require(given.antennas in (None, ports), f"it has {ports} antennas, and `antennas` says {given.antennas}")
    require(not panel or panel.ports == ports, f"it has {ports} ports, and a {panel} panel has {panel and panel.ports}")

    if axes.form == ANGLE_DELAY:
        require(not panel or panel == Panel(ports), "angle-delay channels have no panel; name a response's `axes`")
        require(not given.spatial_frequency, "its `axes` are angle and delay, so it is not `spatial_frequency`")
        grid = Grid.angle_delay(ports, columns, setting("tones"))
    else:
        require(given.tones in (None, columns), f"it has {columns} subcarriers, and `tones` says {given.tones}")
        rx, subbands = axes.shape[2], columns if axes.form == PRECODERS else min(DEFAULT_SUBBANDS, columns)
        spacing, interval = setting("subcarrier_spacing"), setting("snapshot_interval")
        grid = Grid(panel or Panel(ports), rx, columns, subbands, spacing or None, interval or None)
        if taps := _stated(variables, "taps"):  # angle-delay channels, written as their response
            require(axes.shape[1:3] == (1, 1), "it states its taps, so it must have one snapshot and one rx antenna")
            grid = Grid.angle_delay(ports, taps, columns)
    # The division into subbands is a choice, not a fact of the file.
    subbands = _stated(variables, "subbands") if given.subbands is None else given.subbands
    if subbands is not None:
        require(axes.form != PRECODERS or subbands == columns, f"it has {columns} subbands, not {subbands}")
        grid = replace(grid, subbands=subbands)

    file = ChannelFile(source, stored, axes, grid, ahead=_stated(variables, "ahead") or 0)
    head, offset = _arranged(stored, axes, slice(file.rows(HEAD_VALUES))), setting("offset")
    if offset is None:
        offset = 0 if described else evidence.find_offset(head, estimates)
    require(math.isfinite(offset), f"the `offset` must be finite, not {offset}")
    head = (head - offset * (1 + 1j)).reshape(-1, ports, columns)
    if not (given.axes or described or estimates or "tones" in variables):
        (evidence.check_response if given.spatial_frequency else evidence.check_angle_delay)(head)
    mirrored = setting("mirrored")
    require(not mirrored or grid.domain == "angle-delay", "a response has no antenna DFT, so it cannot be `mirrored`")
    if mirrored is None:
        mirrored = axes.form == ANGLE_DELAY and evidence.is_mirrored(head)
    return replace(file, offset=offset, grid=replace(grid, mirrored=bool(mirrored)))


def _stated(variables: Mapping[str, Any], name: str) -> Any:
    """A size or setting that the file holds beside its array, or None."""
    if name not in variables:
        return None
    count, whole = 3 if name == "panel" else 1, name not in ("subcarrier_spacing", "snapshot_interval", "offset")
    wanted = "columns, rows and polarisations" if name == "panel" else f"one {'whole ' * whole}number"
    fits = math.prod(variables[name].shape) == count and variables[name].dtype.kind in "fiub"
    values = np.ravel(variables[name]).astype(float) if fits else np.array([np.nan])
    valid = np.isfinite(values).all() and not (whole and ((values % 1).any() or (values < 0).any()))
    require(valid, f"its variable {name} must be {wanted}")
    return Panel(*map(int, values)) if name == "panel" else int(values[0]) if whole else float(values[0])


def _arranged(stored: Any, axes: Axes, rows: slice) -> np.ndarray:
    slices = tuple(rows if axis == axes.sample_axis else slice(None) for axis in range(len(stored.shape)))
    return axes.arrange(np.asarray(stored[slices]))
