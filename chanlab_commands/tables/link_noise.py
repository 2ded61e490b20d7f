"""`link-noise`: Table III and Figure 5 of PRVNet's paper, with plain autoencoders and the digital link."""

from functools import cache
from typing import Any

import jax
import numpy as np
import pandas as pd

from chanlab_commands.csi.published import quoted_nmse_db
from chanlab_commands.tables.annealing import over_seeds
from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.csi_bench import SNRS_DB, Bench, benches, over_link
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import InputError, require
from chanlab_common.figures import new_figure
from csifb.bits import digital_link
from csifb.evaluation import score
from csifb.methods import Fitted
from csifb.options import codeword_size

PRVNET = "VAE, trained with noise"
VARIANTS: dict[str, dict[str, Any]] = {
    PRVNET: {},
    "VAE, trained without": {"train_snr_db": None},
    "autoencoder, trained with noise": {"variational": False},
    "autoencoder, trained without": {"variational": False, "train_snr_db": None},
}
COLUMNS = {"method": "", "snr_db": ".0f", "nmse_db": ".2f", "deviation_db": ".2f", "quoted_nmse_db": ".2f"}
COLUMNS |= {"bits": ".0f", "lost_reports": ".0f", "budget": "", "note": ""}


def digital(bench: Bench, fitted: Fitted) -> dict[str, Any]:
    """At each SNR, reports in bits over as many channel uses as the analogue codeword has numbers."""
    uses, test = codeword_size(bench.ratios[0], *bench.shape), bench.test

    @cache
    def coded(bits: int) -> Any:
        assert fitted.in_bits
        codec = fitted.in_bits(bits)
        return codec, codec.encode(test)

    def at(snr_db: float) -> dict[str, Any]:
        symbol_bits = digital_link.choose_symbol_bits(uses, snr_db)
        bits = digital_link.report_bits(uses, symbol_bits)
        try:
            codec, reports = coded(bits)
        except InputError as error:  # too few channel uses for any report
            return {"snr_db": snr_db, "note": str(error)}
        estimates, arrived = digital_link.send(jax.random.key(bench.study.seed), codec, reports, symbol_bits, snr_db)
        lost = int(np.sum(~arrived))
        return {"snr_db": snr_db, "nmse_db": score(test, estimates).nmse_db, "bits": bits, "lost_reports": lost}

    return {"rows": [at(snr_db) for snr_db in SNRS_DB if snr_db]}


def table(study: Study, store: Store) -> Table:
    require(not study.methods, "this table has its own methods, so `methods` does not apply")
    bench = benches(study, store)[0]
    ratio, records = bench.ratios[0], []
    for label, (errors, texts) in over_seeds(bench, VARIANTS).items():
        for snr, at_snr in zip(SNRS_DB, errors.T, strict=True):
            quoted = (
                quoted_nmse_db("prvnet", bench.scenario, ratio, snr) if bench.is_benchmark and label == PRVNET else None
            )
            figures = {"nmse_db": at_snr.mean(), "deviation_db": at_snr.std(ddof=1), "quoted_nmse_db": quoted}
            records.append({"method": label, "snr_db": snr, **figures, **texts})
    labels = {"prvnet": "VAE, digital link", "paths": "paths, digital link"}
    cells = [bench.method(name, ratio).cell(digital, label) for name, label in labels.items()]
    *links, pca = store.run([*cells, bench.method("pca", ratio).cell(over_link)])
    for snr, error in zip(SNRS_DB, pca["nmse_db"], strict=True):
        records.append({"method": "PCA", "snr_db": snr, "nmse_db": error, "budget": pca["budget"]})
    for label, link in zip(labels.values(), links, strict=True):
        records += [{"method": label, "budget": link.get("budget"), **row} for row in link.get("rows", [link])]
    rows = pd.DataFrame(records)

    title = f"NMSE against the link's SNR at {ratio}, {bench.scenario}, {study.channels_caption}"
    figure = new_figure(title, 10, 6)
    axis, noisy = figure.subplots(), rows[rows["snr_db"].notna()]
    for label, line in noisy.groupby("method", sort=False):
        style = "s--" if label in labels.values() else "o-"
        axis.errorbar(
            line["snr_db"], line["nmse_db"], line["deviation_db"].fillna(0), fmt=style, label=label, markersize=4
        )
    if len(paper := noisy[noisy["quoted_nmse_db"].notna()]):
        axis.plot(paper["snr_db"], paper["quoted_nmse_db"], "x:", color="black", label="PRVNet, quoted")
    axis.set(xlabel="SNR (dB)", ylabel="NMSE (dB)")
    axis.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    notes = [
        bench.description,
        f"An empty SNR is a link without noise. Networks: mean and deviation over {len(bench.seeds)} seeds. "
        "The VAE has beta 0.3; training noise is at 30 dB.",
        "The digital link uses the channel as often as a codeword does, with the densest safe PAM for each SNR, "
        "which it must know. A lost report counts as an estimate of zero.",
    ]
    return Table(title, rows, COLUMNS, notes, figure)
