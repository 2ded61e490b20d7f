"""`beta-annealing`: Table II of PRVNet's paper, with the search and the plain autoencoder, over seeds."""

from typing import Any

import numpy as np
import pandas as pd

from chanlab_commands.csi.published import ANNEALING_NMSE_DB
from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.csi_bench import SNRS_DB, Bench, benches, over_link
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import require
from chanlab_common.figures import new_figure

VARIANTS: dict[str, dict[str, Any]] = {
    "no annealing": {"beta_max": 1.0, "anneal_share": 0.0},
    "annealed to 1": {"beta_max": 1.0},
    "annealed to 0.3": {},
    "searched": {"beta_max": "auto"},
    "plain autoencoder": {"variational": False},
}
COLUMNS = {"variant": "", "nmse_db": ".2f", "deviation_db": ".2f", "quoted_nmse_db": ".2f", "each_seed_db": ""}
COLUMNS |= {"nmse_at_23_db": ".2f", "budget": "", "note": ""}


def over_seeds(bench: Bench, variants: dict[str, dict[str, Any]]) -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """For each variant of PRVNet, the (seed, SNR) NMSE in dB, and its budget and note."""
    cells = [
        bench.method("prvnet", bench.ratios[0], seed, **options).cell(over_link, label)
        for label, options in variants.items()
        for seed in bench.seeds
    ]
    results, found = iter(bench.store.run(cells)), {}
    for label in variants:
        runs = [next(results) for _ in bench.seeds]
        texts = {name: _merged([run[name] for run in runs if name in run]) for name in ("budget", "note")}
        found[label] = np.array([run.get("nmse_db", [np.nan] * len(SNRS_DB)) for run in runs]), texts
    return found


def _merged(texts: list[str]) -> str | None:
    """The seeds' texts, said once if they differ in their last word at most."""
    if len(set(texts)) < 2:
        return next(iter(texts), None)
    starts, _, ends = zip(*(text.rpartition(" ") for text in texts), strict=True)
    return f"{starts[0]} {', '.join(ends)}" if len(set(starts)) == 1 else "; ".join(texts)


def table(study: Study, store: Store) -> Table:
    require(not study.methods, "this table is PRVNet's alone, so `methods` does not apply")
    bench = benches(study, store)[0]
    results = over_seeds(bench, VARIANTS)
    quoted = ANNEALING_NMSE_DB if bench.is_benchmark and (bench.scenario, bench.ratios[0]) == ("indoor", "1/4") else {}
    rows = pd.DataFrame(
        {
            "variant": label,
            "nmse_db": errors[:, 0].mean(),
            "deviation_db": errors[:, 0].std(ddof=1),
            "quoted_nmse_db": quoted.get(label),
            "each_seed_db": "(" + ", ".join(f"{error:.2f}" for error in errors[:, 0]) + ")",
            "nmse_at_23_db": errors[:, SNRS_DB.index(23)].mean(),
            **texts,
        }
        for label, (errors, texts) in results.items()
    )
    title = f"Beta and its annealing at {bench.ratios[0]}, {bench.scenario}, {study.channels_caption}"
    figure = new_figure(title, 11, 4)
    for axis, snr in zip(figure.subplots(1, 2, sharey=True), (None, 23), strict=True):
        for place, (errors, _) in enumerate(results.values()):
            axis.plot(errors[:, SNRS_DB.index(snr)], [place] * len(errors), "o", color="C0", alpha=0.7)
        axis.set_yticks(range(len(results)), list(results))
        axis.set(title=f"{snr} dB link" if snr else "no link noise", xlabel="NMSE (dB); a point is a seed")
        axis.grid(alpha=0.3)
    notes = [
        bench.description,
        f"Mean and deviation over {len(bench.seeds)} seeds. All train with link noise at 30 dB, and send the mean.",
        '"No annealing" holds beta at 1. The plain autoencoder is the same network without sampling or a KL term.',
    ]
    return Table(title, rows, COLUMNS, notes, figure)
