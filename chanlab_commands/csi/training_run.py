"""A whole training run of any CSI network: data, training, scores, plots and the run folder."""

import time
from collections.abc import Callable
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import jax

from chanlab_commands.csi.published import LINK_SNRS_DB, quoted_nmse_db
from chanlab_commands.runs import default_folder, finish, run_folder, settings_of
from chanlab_commands.terminal import say, show_table
from chanlab_common.devices import on_first_process
from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.storage.model_files import MODEL_FILE
from chanlab_common.training import History
from csifb.baselines.pca import pca_codec
from csifb.channel_files import read_channels
from csifb.codec import Codec
from csifb.datasets import Splits, check_simulation, read_splits, simulated_splits
from csifb.evaluation import evaluate
from csifb.figures import reconstructions, training_curves
from csifb.options import RunOptions, Schedule, codeword_size

SNRS_DB = (None, *LINK_SNRS_DB)
PRODUCTS = ["checkpoints", MODEL_FILE, "training.png", "reconstructions.png"]


class Outcome(NamedTuple):
    """What a network's training gives a run."""

    codec: Codec
    save: Callable[[Path], None]
    histories: dict[str, History]
    metrics: dict[str, Any]
    remark: str


def run_training(label: str, options: RunOptions, training: Schedule, train: Callable[[Splits, Path], Outcome]) -> Path:
    """Call `train(splits, checkpoint folder)`, score the result beside PCA, and return the run folder."""
    began, kept_taps = time.monotonic(), options.taps if options.spatial_frequency else None
    from_files = options.data and read_splits(
        options.data, options.scenario, training.seed, options.antennas, kept_taps
    )
    antennas = 32 if options.antennas is None else options.antennas
    shape = from_files.train.shape[1:] if from_files else (antennas, options.taps)
    for samples in () if from_files else options.samples:
        check_simulation(options.scenario, samples, *shape)
    size = codeword_size(training.ratio, *shape)
    test = None if options.test_data is None else read_channels(options.test_data, shape[0], kept_taps)
    require(test is None or test.shape[1:] == shape, f"{options.test_data} does not hold {shape} channels")
    require(test is None or test.any(), f"the channels in {options.test_data} are all zero")

    settings = settings_of(options, training=asdict(training))
    if from_files:
        settings["data_sha256"] = from_files.fingerprint()
    name = f"{label.lower()}-{options.data.stem if options.data else options.scenario}-{size}"
    folder = options.out or default_folder(name, settings)

    with run_folder(folder, settings, PRODUCTS, options.overwrite):
        splits = from_files or simulated_splits(options.scenario, options.samples, training.seed, *shape)
        if test is not None:
            source = f"{splits.source}; tested on {options.test_data}"
            splits = splits._replace(test=test, test_tones=None, source=source)
        say(f"Data: {splits.source}\n{len(splits.train):,} training channels of {shape[0]} x {shape[1]}, M = {size}")
        outcome = train(splits, folder / "checkpoints")
        if on_first_process():
            outcome.save(folder)
            metrics = _measure(label.lower(), outcome, splits, options, training)
            _plot(outcome, splits, f"{label} at {Fraction(training.ratio)}, {splits.source}", folder)
            finish(folder, metrics | {"seconds": time.monotonic() - began})
            _show(label, metrics, outcome.remark, options)
            say(f"Model, plots and metrics: {folder} ({time.monotonic() - began:.0f} s)")
    return folder


def _measure(name: str, outcome: Outcome, splits: Splits, options: RunOptions, training: Schedule) -> dict[str, Any]:
    key, size = jax.random.key(training.seed), codeword_size(training.ratio, *splits.test.shape[1:])
    codecs = {name: outcome.codec, "pca": pca_codec(splits.train, size)}
    scores = {each: evaluate(codec, splits.test, key, SNRS_DB, splits.test_tones) for each, codec in codecs.items()}
    # The paper's figures describe the benchmark alone, so they stand beside nothing else.
    benchmark = splits.test.shape[1:] == (32, 32) and (options.data is None or options.data.is_dir())
    rows = [
        {
            "snr_db": snr,
            "paper_nmse_db_quoted": quoted_nmse_db(name, options.scenario, training.ratio, snr) if benchmark else None,
        }
        | {
            f"{method}_{figure}": getattr(each[row], figure)
            for method, each in scores.items()
            for figure in ("nmse_db", "rho")
        }
        for row, snr in enumerate(SNRS_DB)
    ]
    return {
        "data": splits.source,
        "test_channels": len(splits.test),
        "zero_channels": scores["pca"][0].zero_channels,
        **outcome.metrics,
        "rho_against": "truncated channel" if splits.test_tones is None else "full response",
        "test": rows,
        "history": outcome.histories,
    }


def _plot(outcome: Outcome, splits: Splits, title: str, folder: Path) -> None:
    save_figure(training_curves(outcome.histories, title), folder / "training.png")
    shown = splits.test[:128]
    estimates = outcome.codec.decode(outcome.codec.encode(shown))
    save_figure(reconstructions(shown[:4], estimates[:4], title), folder / "reconstructions.png")


def _show(label: str, metrics: dict[str, Any], remark: str, options: RunOptions) -> None:
    columns = {
        f"{label.lower()}_nmse_db": ".2f",
        f"{label.lower()}_rho": ".4f",
        "pca_nmse_db": ".2f",
        "pca_rho": ".4f",
        "paper_nmse_db_quoted": ".2f",
    }
    show_table(
        ["Link SNR", f"{label} NMSE (dB)", "rho", "PCA NMSE (dB)", "rho", "Paper, quoted (dB)"],
        [
            ["no noise" if row["snr_db"] is None else f"{row['snr_db']:.0f} dB"]
            + ["" if row[name] is None else format(row[name], style) for name, style in columns.items()]
            for row in metrics["test"]
        ],
    )
    zeros = f" ({metrics['zero_channels']} all zero, left out)" if metrics["zero_channels"] else ""
    say(f"{metrics['test_channels']:,} test channels{zeros}; rho is against the {metrics['rho_against']}.\n{remark}")
    if options.data is None and any(row["paper_nmse_db_quoted"] for row in metrics["test"]):
        likeness = "a close twin of it" if options.scenario == "indoor" else "only an approximation of it"
        say(f"The paper used the published data set; these simulated channels are {likeness}.")
