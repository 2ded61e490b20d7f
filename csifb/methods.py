"""The one registry of CSI methods, which commands, their help and tables read. It imports JAX only to make a codec."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from pkgutil import resolve_name
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from chanlab_common.errors import require
from chanlab_common.registry import find
from csifb.baselines.options import Training as BaselineTraining
from csifb.baselines.transformer_options import TransformerTraining
from csifb.options import DEFAULT_RATIO, Combination, Memory, NoOptions, Tuning, codeword_size
from csifb.prvnet.options import Training as PrvnetTraining

if TYPE_CHECKING:
    from csifb.channels import Grid
    from csifb.codec import Codec
    from csifb.goal import Goal
    from csifb.placement import Placement
    from csifb.views import View

Stages = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]
"""Given the name of a stage of work, a context whose value is called with the work done and the total."""


def no_stages(name: str) -> AbstractContextManager[Callable[[int, int], None]]:
    return nullcontext(lambda done, total: None)


class Job(NamedTuple):
    """What a method is asked for, and what it may learn from. It never sees the test channels."""

    train: Any = None
    """`Channels`, `Precoders`, or bare (sample, angle, delay) channels. A method of matrices gets bare matrices."""
    validation: Any = None
    ratio: str | None = None
    seed: int = 0
    options: Any = MappingProxyType({})
    """The method's own: its `Method.options`, or a dictionary of some of their fields."""
    folder: Path | None = None
    """Where a network keeps its checkpoints. With it, a training that has finished is not run again."""
    bits: int | None = None
    """The length of a whole report. Without it, reports are real numbers."""
    rank: int | None = None
    """Report this many layers of precoders; 0 is the channel itself. By default 1 where a method of matrices has a
    budget in bits and the grid has two polarisations or several rx antennas, or where only precoders will do."""
    taps: int | None = None
    """The window of a response's delay taps that a method of matrices sees."""
    grid: "Grid | None" = None
    """By default, that of the training channels."""
    stages: Stages = no_stages

    @property
    def view(self) -> "View":
        from csifb.channels.arrays import with_grid
        from csifb.views import View

        return View(self.grid or with_grid(self.train).grid, self.rank or None, self.taps)

    @property
    def size(self) -> int:
        """The real numbers that stand for one matrix."""
        return codeword_size(self.ratio or DEFAULT_RATIO, *self.view.shape)

    @property
    def goal(self) -> "Goal":
        from csifb.goal import Goal

        return Goal(bool(self.rank), self.bits and (self.bits - self.view.place_bits) / self.view.layers)


class Explanation(NamedTuple):
    """What reports say, for someone who checks a decoder of their own."""

    derived: dict[str, Any]
    """What follows from the configuration alone."""
    symbols: dict[str, Any]
    """(sample, time, ...) whole numbers, by name."""
    model: dict[str, Any] | None = None
    """All that was learned."""


class Fitted(NamedTuple):
    """What a `Method` gives: a codec that is ready to use, and the facts about it."""

    codec: "Codec"
    budget: str
    """What it was trained or tuned on."""
    parameters: int | None = None
    macs: int | None = None
    """Encoding plus decoding of one snapshot; None where that depends on the channel."""
    in_bits: "Callable[[int], Codec] | None" = None
    """The same method with reports of this many bits."""
    save: Callable[..., None] | None = None
    """Writes the model into a folder. A method of matrices also passes its `extras` on to `write_model`."""
    model_id: bytes = b""
    """A hash of the weights that decode its reports."""
    matrix: tuple[int, int, int] | None = None
    """A stored network's rows, columns and codeword length."""
    rank: int | None = None
    """The layers that its reports hold, if they hold precoders."""
    settings: Mapping[str, int] = MappingProxyType({})
    """The method's own options that a decoder must share."""
    histories: Mapping[str, list[dict[str, float]]] = MappingProxyType({})
    figures: Mapping[str, Any] = MappingProxyType({})
    """Further results of a training, with a "remark" in words."""
    encoder_macs: Callable[[int | None], int] | None = None
    """The encoder's own, given a report's bits, if it is in bits. Finding the eigenvectors is left out."""
    explain: Callable[[Any], Explanation] | None = None
    """Parses (sample, time, bit) reports, for `csifb.conformance`."""


@dataclass(frozen=True)
class Method:
    """`method(job)` gives a `Fitted`. `fit` and `load` are functions, or "module:function" to import when needed."""

    name: str
    summary: str
    fit: str | Callable[[Job], Fitted]
    options: type = NoOptions
    needs: Literal["nothing", "channels"] = "channels"
    """What it must have to learn from."""
    works_on: Literal["matrices", "channels", "precoders"] = "matrices"
    """A method of matrices is put on any grid, at any rank and in bits, by `csifb.placement`."""
    kind: str | None = None
    """What its stored models call themselves."""
    load: str | Callable[[Path, Job], Fitted] | None = None
    shipped: str | Callable[[bytes], Path | None] | None = None
    """Given a `Fitted.model_id`, the folder of that model, if it ships in the package."""
    check_bare: str | Callable[[Any, "Grid"], None] | None = None
    """Refuses real codewords that came with no header, if they cannot be its own on this grid."""

    @property
    def settings(self) -> tuple[str, ...]:
        """The names of its options that shape a report, and so stand in a file's header. A training's do not."""
        return tuple(field.name for field in fields(self.options)) if self.needs == "nothing" else ()

    def __call__(self, job: Job) -> Fitted:
        from csifb import placement

        require(job.train is not None or self.needs == "nothing", f"{self.name} must be trained; name its folder")
        job, fit = self.planned(job), _function(self.fit)
        return placement.as_given(placement.fit_on_grid(fit, job) if self.works_on == "matrices" else fit(job), job)

    def planned(self, job: Job) -> Job:
        """The job, checked, with typed options and its grid, rank and ratio filled in."""
        from csifb.channels import Precoders

        job = self._checked(job, self.options)
        grid = job._replace(rank=None, taps=None).view.grid
        steers = job.bits and self.works_on == "matrices" and (grid.rx > 1 or grid.panel.polarisations > 1)
        if job.rank is None and (steers or self.works_on == "precoders" or isinstance(job.train, Precoders)):
            job = job._replace(rank=1)
        require(job.view.rank or not isinstance(job.train, Precoders), "precoders do not hold the channel itself")
        ratio = job.ratio or (_ratio_for(job) if self.works_on == "matrices" else None)
        return job._replace(grid=grid, ratio=ratio)

    def _checked(self, job: Job, options: type) -> Job:
        if isinstance(job.options, Mapping):
            unknown = ", ".join(f"`{name}`" for name in job.options.keys() - {field.name for field in fields(options)})
            require(not unknown, f"{unknown} does not apply to this {self.name}")
            job = job._replace(options=options(**job.options))
        require(job.bits is None or job.bits > 0, f"`bits` must be positive, not {job.bits}")
        if self.works_on == "precoders":
            # A table gives every method its ratio, along with its channels.
            require(job.ratio is None or job.train is not None, f"{self.name} sends bits, so `ratio` does not apply")
            require(job.taps is None, f"{self.name} reports every subband, so `taps` does not apply")
            require(job.rank != 0, f"{self.name} reports precoders, so the `rank` must be positive")
        return job


class Source(NamedTuple):
    """Where a codec comes from with no training: a method alone, or a stored model of one."""

    method: Method
    path: Path | None = None
    placement: "Placement | None" = None

    @property
    def grid(self) -> "Grid | None":
        """The grid that a stored network of matrices was trained on."""
        return self.placement.grid if self.placement else None

    def open(self, job: Job) -> Fitted:
        """The codec for the job's grid and budget."""
        from csifb.placement import stored_on_grid

        method = self.method
        if self.path is None:
            return method(job)
        assert method.load
        job = method._checked(job, NoOptions if self.placement else method.options)
        fitted = _function(method.load)(self.path, job)
        return stored_on_grid(fitted, self.placement, job) if self.placement else fitted

    def as_released(self, model_id: bytes) -> "Source":
        """A method's name stands for its newest shipped model. This is whichever of them has this hash."""
        shipped = self.path is None and self.method.shipped
        return self._replace(path=_function(shipped)(model_id)) if shipped else self

    def could_write(self, name: str) -> bool:
        """Whether a file that names this method may be its own. Those of one kind differ only in their hashes."""
        kind = self.method.kind
        return name == self.method.name or (kind is not None and name in METHODS and METHODS[name].kind == kind)

    def check_bare(self, codewords: Any, grid: "Grid") -> None:
        if self.method.check_bare:
            _function(self.method.check_bare)(codewords, grid)


def _sensing(name: str, summary: str) -> Method:
    return Method(name, summary, f"csifb.baselines.method:{name.replace('-', '_')}", Tuning)


def _autoencoder(name: str, summary: str) -> Method:
    home = "csifb.baselines.method"
    return Method(name, summary, f"{home}:{name}", BaselineTraining, kind="baseline", load=f"{home}:load_autoencoder")


METHODS: Mapping[str, Method] = {
    method.name: method
    for method in (
        _sensing("lasso", "random projections, and l1 minimisation"),
        _sensing("tval3", "random projections, and total variation"),
        _sensing("bm3d-amp", "random projections, and message passing round BM3D"),
        _autoencoder("csinet", "the first convolutional autoencoder"),
        _autoencoder("crnet", "an autoencoder of two resolutions"),
        Method(
            "transformer",
            "a transformer autoencoder of eigenvectors",
            "csifb.baselines.transformer_method:fit",
            TransformerTraining,
            works_on="precoders",
            kind="transformer",
            load="csifb.baselines.transformer_method:load",
        ),
        Method("pca", "complex principal components", "csifb.baselines.method:pca"),
        Method(
            "prvnet",
            "a beta-VAE",
            "csifb.prvnet.method:fit",
            PrvnetTraining,
            kind="prvnet",
            load="csifb.prvnet.method:load",
        ),
        Method(
            "paths",
            "a fit of plane waves",
            "csifb.paths.method:fit",
            needs="nothing",
            works_on="channels",
            check_bare="csifb.codeword_files:check_paths",
        ),
        Method(
            "beams",
            "a learned transform codec for precoders",
            "csifb.beams.method:fit",
            Memory,
            "nothing",
            "precoders",
            kind="beams",
            load="csifb.beams.method:load",
            shipped="csifb.beams.store:shipped_folder",
        ),
        Method("etype2", "3GPP enhanced Type II", "csifb.codebooks.method:etype2", Combination, "nothing", "precoders"),
        Method("type1", "3GPP Type I single-panel", "csifb.codebooks.method:type1", NoOptions, "nothing", "precoders"),
    )
}


def find_method(name: str) -> Method:
    """One of `METHODS`, or the `method` in a user's `.py` file: a `Method`, or the `fit` of a method of matrices."""
    found = find(name, METHODS)
    return found if isinstance(found, Method) else Method(name, "the user's own", found)


def source_of(model: str | Path) -> Source:
    """The method of this name, or the model in a run folder or in CsiNet's Keras `.h5`. No weights are read yet."""
    from chanlab_common.storage.model_files import read_header
    from csifb.placement import placement_of

    path, named = Path(model), METHODS.get(model) if isinstance(model, str) else None
    if named and (named.needs == "nothing" or not path.is_dir()):  # a folder may be named after its method
        return Source(named)
    ready = ", ".join(name for name, method in METHODS.items() if method.needs == "nothing")
    require(path.exists(), f"{path} is not a trained model's folder, nor one of {ready}")
    header = None if path.suffix == ".h5" else read_header(path)
    kind, network = (header.kind, header.description.get("network")) if header else ("baseline", "csinet")
    found = [method for method in METHODS.values() if method.kind == kind]
    require(found, f"{path}: it is a {kind} model, and a CSI codec is needed")
    method = next((method for method in found if method.name == network), found[0])
    return Source(method, path, placement_of(path, header) if method.works_on == "matrices" else None)


def _function(given: str | Callable[..., Any]) -> Callable[..., Any]:
    return resolve_name(given) if isinstance(given, str) else given


def _ratio_for(job: Job) -> str:
    """For a budget in bits, a power of two of real numbers: about as many as the bits, of which most round to zero."""
    if job.bits is None:
        return DEFAULT_RATIO
    (rows, columns), bits = job.view.shape, max(8.0, job.goal.bits or 0)
    return str(Fraction(max(2, min(1 << int(bits - 1).bit_length(), rows * (columns // 2) * 2)), 2 * rows * columns))
