"""A whole training run of any CSI network: data, training, scores, plots and the run folder."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax

from chanlab_commands.csi.options import RunOptions
from chanlab_commands.csi.published import LINK_SNRS_DB, quoted_nmse_db
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.terminal import progress_bar, say, show_table
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.storage.model_files import MODEL_FILE
from csifb.channel_files.reading import open_channels
from csifb.channels import Channels, Grid
from csifb.datasets import Splits, check_simulation, read_splits, simulated_splits
from csifb.domains import mirror
from csifb.evaluation import evaluate, is_benchmark
from csifb.figures import reconstructions, training_curves
from csifb.methods import METHODS, Fitted, Job
from csifb.options import FileOptions, Schedule

SNRS_DB = (None, *LINK_SNRS_DB)
PRODUCTS = ["checkpoints", MODEL_FILE, "training.png", "reconstructions.png"]


def run_training(label: str, options: RunOptions, training: Any, own: Callable[[Any], Any] = lambda same: same) -> Path:
    """Train the method of this label, score it beside PCA, and return the run folder. `own` gives its options."""
    began, method = time.monotonic(), METHODS[label.lower()]
    training.check()
    splits = _from_files(options, training)
    grid = splits.train.grid if splits else _simulated_grid(options)
    job = Job(None, None, training.ratio, training.seed, {}, None, options.bits, options.rank, options.taps, grid)
    job = method.planned(job._replace(train=splits and splits.train, stages=progress_bar))
    training = replace(training, ratio=job.ratio).filled(options.scenario, _is_papers(options, grid))
    test = options.test_data and _test_channels(options, grid)

    settings = settings_of(options, training=asdict(training)) | {"taps": options.taps or 32}
    if splits:
        del settings["split"]  # the hash holds it
        settings["data_sha256"] = splits.fingerprint()
    size = f"{job.bits}-bits" if job.bits else job.size
    folder = options.out or default_folder(
        f"{method.name}-{options.data.stem if options.data else options.scenario}-{size}", settings
    )
    with run_folder(folder, settings, PRODUCTS, options.overwrite) as work:
        splits = splits or simulated_splits(
            options.scenario,
            options.samples,
            training.seed,
            grid.shape[0],
            grid.shape[1],
            grid.subcarriers,
            progress_bar,
        ).on_grid(grid)
        if test:
            splits = splits._replace(
                test=test, test_tones=None, source=f"{splits.source}; tested on {options.test_data}"
            )
        say(f"Data: {splits.source}\n{len(splits.train):,} training channels of {grid}\n{_report(job)}")
        job = job._replace(train=splits.train, validation=splits.validation)
        fitted = method(job._replace(options=own(training), folder=work / "checkpoints"))
        if not on_first_process():
            return folder
        assert fitted.save
        fitted.save(work)
        rivals = {"pca": METHODS["pca"](job._replace(options={}))} if options.pca else {}
        metrics = _measure({method.name: fitted, **rivals}, splits, job, options)
        _plot(fitted, splits, f"{label}, {_report(job)}, {splits.source}", work)
        finish(work, metrics | {"seconds": time.monotonic() - began})
    _show(label, metrics, options)
    say(f"Model, plots and metrics: {folder} ({time.monotonic() - began:.0f} s)")
    return folder


def _is_papers(options: RunOptions, grid: Grid) -> bool:
    """Whether the task is the papers' benchmark: its channels, to a codeword of real numbers."""
    return is_benchmark(grid) and (options.data is None or options.data.is_dir()) and not (options.bits or options.rank)


def _from_files(options: RunOptions, training: Schedule) -> Splits | None:
    if options.data is None:
        return None
    shuffled = options.split == "random"
    return read_splits(options.data, options.scenario, training.seed, options.file_options(), shuffled, progress_bar)


def _simulated_grid(options: RunOptions) -> Grid:
    described = replace(options.file_options(), antennas=None, tones=None) != FileOptions()
    require(options.test_data or not described, "the options that describe a file need `data`")
    sizes = (32 if size is None else size for size in (options.antennas, options.taps))
    antennas, taps, tones = *sizes, 257 if options.tones is None else options.tones
    for samples in options.samples:
        check_simulation(options.scenario, samples, antennas, taps, tones)
    return Grid.angle_delay(antennas, taps, tones)


def _test_channels(options: RunOptions, grid: Grid) -> Any:
    assert options.test_data
    test = open_channels(options.test_data, options.file_options(), flat_antennas=grid.panel.ports).read()
    same = (test.grid.shape, test.grid.panel) == (grid.shape, grid.panel)
    require(same, f"{options.test_data} holds {test.grid}, and the training channels are {grid}")
    require(test.values.any(), f"the channels in {options.test_data} are all zero")
    return test.replace(values=mirror(test.values) if test.grid.mirrored != grid.mirrored else test.values, grid=grid)


def _report(job: Job) -> str:
    view = job.view
    content = (
        f"rank {view.rank} precoders" if view.rank else f"a window of {view.shape[1]} taps" * bool(view.place_bits)
    )
    place = f" + {view.place_reals} for the window's place" * bool(view.place_reals)
    size = f"{job.bits} bits" if job.bits else f"M = {job.size * view.layers}{place}"
    return f"{size} for {content}" if content else size


def _measure(fitted: dict[str, Fitted], splits: Splits, job: Job, options: RunOptions) -> dict[str, Any]:
    (name, own), snrs = next(iter(fitted.items())), SNRS_DB[:1] if job.bits else SNRS_DB
    key = jax.random.key(job.seed)
    scores = {each: evaluate(one.codec, splits.test, key, snrs, splits.test_tones) for each, one in fitted.items()}
    # The paper's figures describe the benchmark alone, so they stand beside nothing else.
    quoted = _is_papers(options, splits.test.grid)
    figures = ("sgcs", "sgcs_margin") if job.rank else ("nmse_db", "rho")
    rows = [
        {
            "snr_db": snr,
            "paper_nmse_db_quoted": quoted_nmse_db(name, options.scenario, job.ratio or "", snr) if quoted else None,
        }
        | {f"{method}_{figure}": getattr(each[row], figure) for method, each in scores.items() for figure in figures}
        for row, snr in enumerate(snrs)
    ]
    against = (
        "full response"
        if splits.test_tones is not None or splits.test.grid.domain == "frequency"
        else "truncated channel"
    )
    return {
        "data": splits.source,
        "test_channels": len(splits.test),
        "zero_channels": scores[name][0].zero_channels,
        "bits": job.bits,
        "parameters": own.parameters,
        **own.figures,
        "rho_against": against,
        "test": rows,
        "history": own.histories,
    }


def _plot(fitted: Fitted, splits: Splits, title: str, folder: Path) -> None:
    error = "1 - SGCS (dB)" if fitted.rank else "NMSE (dB)"
    save_figure(training_curves(dict(fitted.histories), title, error), folder / "training.png")
    shown: Channels = splits.test[:128]
    estimates = fitted.codec.decode(fitted.codec.encode(shown))
    save_figure(reconstructions(shown[:4], estimates[:4], title), folder / "reconstructions.png")


def _show(label: str, metrics: dict[str, Any], options: RunOptions) -> None:
    headings = {"nmse_db": ("{} NMSE (dB)", ".2f"), "rho": ("rho", ".4f"), "sgcs": ("{} SGCS", ".4f")}
    headings |= {"sgcs_margin": ("+- (95 %)", ".4f"), "nmse_db_quoted": ("Paper, quoted (dB)", ".2f")}
    rows = metrics["test"]
    columns = [
        (f"{name.lower()}_{figure}", heading.format(name), style)
        for name in (label, "PCA", "paper")
        for figure, (heading, style) in headings.items()
        if any(row.get(f"{name.lower()}_{figure}") is not None for row in rows)
    ]
    show_table(
        ["Link SNR", *(heading for _, heading, _ in columns)],
        [
            ["no noise" if row["snr_db"] is None else f"{row['snr_db']:.0f} dB"]
            + ["" if row[key] is None else format(row[key], style) for key, _, style in columns]
            for row in rows
        ],
    )
    zeros = f" ({metrics['zero_channels']} all zero, left out)" if metrics["zero_channels"] else ""
    say(f"{metrics['test_channels']:,} test channels{zeros}; figures are against the {metrics['rho_against']}.")
    say(metrics["remark"])
    if options.data is None and any(row["paper_nmse_db_quoted"] for row in rows):
        likeness = "a close twin of it" if options.scenario == "indoor" else "only an approximation of it"
        say(f"The paper used the published data set; these simulated channels are {likeness}.")
