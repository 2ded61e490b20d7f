"""A whole PRVNet run: data, training, scores, plots and the run folder."""

import time
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import Any

import jax
import numpy as np

from chanlab_common.errors import require
from chanlab_common.figures import save_figure
from chanlab_common.model_files import MODEL_FILE, fingerprint
from chanlab_common.runs import default_folder, finish, run_folder
from chanlab_common.terminal import progress_bar, say, show_table
from csifb.channel_files import read_channels
from csifb.codec import codeword_size
from csifb.commands.train_prvnet import Options
from csifb.datasets import Splits, check_simulation, read_splits, simulate
from csifb.evaluation import evaluate
from csifb.pca import pca_codec
from csifb.prvnet.figures import reconstructions, training_curves
from csifb.prvnet.store import prvnet_codec, save_model
from csifb.prvnet.training import Trained, train_prvnet, validation_figures
from csifb.published import quoted_prvnet

SNRS_DB = (None, 35.0, 32.0, 29.0, 26.0, 23.0)
PRODUCTS = ["checkpoints", MODEL_FILE, "training.png", "reconstructions.png"]


def train_and_evaluate(options: Options) -> Path:
    """Do what `train-prvnet` does, and return the run folder."""
    began, training = time.monotonic(), options.training.filled(options.scenario)
    from_files = options.data and read_splits(options.data, options.scenario, training.seed, options.antennas)
    shape = from_files.train.shape[1:] if from_files else (_antennas(options), options.taps)
    for samples in () if from_files else options.samples:
        check_simulation(options.scenario, samples, *shape)
    size = codeword_size(training.ratio, *shape)
    test = None if options.test_data is None else read_channels(options.test_data, shape[0])
    require(test is None or test.shape[1:] == shape, f"{options.test_data} does not hold {shape} channels")
    require(test is None or test.any(), f"the channels in {options.test_data} are all zero")

    settings = asdict(options) | asdict(training)
    settings = {name: value for name, value in settings.items() if name not in ("training", "out", "overwrite")}
    if from_files:
        settings["data_sha256"] = fingerprint(from_files.train, from_files.validation)
    name = f"prvnet-{options.data.stem if options.data else options.scenario}-{size}"
    folder = options.out or default_folder(name, settings)

    with run_folder(folder, settings, PRODUCTS, options.overwrite):
        splits = from_files or _simulated_splits(options)
        if test is not None:
            splits = splits._replace(
                test=test, test_tones=None, source=f"{splits.source}; tested on {options.test_data}"
            )
        say(f"Data: {splits.source}\n{len(splits.train):,} training channels of {shape[0]} x {shape[1]}, M = {size}")
        trained = train_prvnet(training, splits.train, splits.validation, folder / "checkpoints", progress_bar)
        save_model(folder, trained.model)
        metrics = _measure(trained, splits, options)
        _plot(trained, splits, folder)
        finish(folder, metrics | {"seconds": time.monotonic() - began})
    _show(metrics, options)
    say(f"Model, plots and metrics: {folder} ({time.monotonic() - began:.0f} s)")
    return folder


def _antennas(options: Options) -> int:
    return 32 if options.antennas is None else options.antennas


def _simulated_splits(options: Options) -> Splits:
    sizes = {"antennas": _antennas(options), "taps": options.taps}

    def part(stream: str, count: int) -> np.ndarray:
        with progress_bar(f"simulating {stream} channels") as progress:
            return simulate(options.scenario, count, options.training.seed, stream=stream, progress=progress, **sizes)

    train, validation, test = map(part, ("training", "validation", "test"), options.samples)
    return Splits(train, validation, test, f"simulated COST 2100 {options.scenario}")


def _measure(trained: Trained, splits: Splits, options: Options) -> dict[str, Any]:
    model, key = trained.model, jax.random.key(options.training.seed)
    codecs = {"prvnet": prvnet_codec(model), "pca": pca_codec(splits.train, model.architecture.size)}
    scores = {name: evaluate(codec, splits.test, key, SNRS_DB, splits.test_tones) for name, codec in codecs.items()}
    # The paper's figures describe the benchmark alone, so they stand beside nothing else.
    benchmark = splits.test.shape[1:] == (32, 32) and (options.data is None or options.data.is_dir())
    rows = [
        {
            "snr_db": snr,
            "paper_nmse_db_quoted": quoted_prvnet(options.scenario, options.training.ratio, snr) if benchmark else None,
        }
        | {
            f"{name}_{figure}": getattr(each[row], figure)
            for name, each in scores.items()
            for figure in ("nmse_db", "rho")
        }
        for row, snr in enumerate(SNRS_DB)
    ]
    return {
        "data": splits.source,
        "test_channels": len(splits.test),
        "zero_channels": scores["pca"][0].zero_channels,
        "beta": trained.beta,
        "steps": trained.settings.steps,
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(model.variables["params"])),
        "sent": "mean",
        "kl_nats": validation_figures(model, splits.test)["kl"],
        "rho_against": "truncated channel" if splits.test_tones is None else "full response",
        "test": rows,
        "history": trained.histories,
    }


def _plot(trained: Trained, splits: Splits, folder: Path) -> None:
    title = f"PRVNet at {Fraction(trained.settings.ratio)}, {splits.source}"
    save_figure(training_curves(trained.histories, title), folder / "training.png")
    codec, shown = prvnet_codec(trained.model), splits.test[:128]
    estimates = codec.decode(codec.encode(shown))
    save_figure(reconstructions(shown[:4], estimates[:4], title), folder / "reconstructions.png")


def _show(metrics: dict[str, Any], options: Options) -> None:
    columns = {
        "prvnet_nmse_db": ".2f",
        "prvnet_rho": ".4f",
        "pca_nmse_db": ".2f",
        "pca_rho": ".4f",
        "paper_nmse_db_quoted": ".2f",
    }
    show_table(
        ["Link SNR", "PRVNet NMSE (dB)", "rho", "PCA NMSE (dB)", "rho", "Paper, quoted (dB)"],
        [
            ["no noise" if row["snr_db"] is None else f"{row['snr_db']:.0f} dB"]
            + ["" if row[name] is None else format(row[name], style) for name, style in columns.items()]
            for row in metrics["test"]
        ],
    )
    chosen = ", chosen by the search" if "search" in metrics["history"] else ""
    zeros = f" ({metrics['zero_channels']} all zero, left out)" if metrics["zero_channels"] else ""
    say(f"{metrics['test_channels']:,} test channels{zeros}; rho is against the {metrics['rho_against']}.")
    say(f"beta {metrics['beta']:.3g}{chosen}; KL {metrics['kl_nats']:.0f} nats a codeword; the mean is sent.")
    if options.data is None and any(row["paper_nmse_db_quoted"] for row in metrics["test"]):
        likeness = "a close twin of it" if options.scenario == "indoor" else "only an approximation of it"
        say(f"The paper used the published data set; these simulated channels are {likeness}.")
