"""`csi-methods`: Table I and Figure 4 of PRVNet's paper, with our methods added."""

from fractions import Fraction
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from chanlab_commands.csi.published import quoted_nmse_db
from chanlab_commands.tables.cells import Store
from chanlab_commands.tables.csi_bench import Bench, Entry, benches, quality_and_cost
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import require
from chanlab_common.figures import new_figure
from csifb.methods import METHODS
from csifb.options import codeword_size

COLUMNS = {"scenario": "", "ratio": "", "method": "", "nmse_db": ".2f", "quoted_nmse_db": ".2f", "rho": ".4f"}
COLUMNS |= {"sgcs": ".4f", "parameters": ",.0f", "macs": ",.0f", "encoder_macs": ",.0f"}
COLUMNS |= {"encode_ms": ".3f", "decode_ms": ".3f", "budget": "", "note": ""}
IMPORTED = "csinet, authors' weights"


def table(study: Study, store: Store) -> Table:
    in_bits = [name for name, method in METHODS.items() if method.works_on == "precoders"]
    names = study.methods or [name for name in METHODS if name not in in_bits]
    require(not {*names} & {*in_bits}, f"{', '.join(in_bits)} send bits, not real numbers; see rate-distortion")
    require(not study.csinet_weights or Path(study.csinet_weights).is_dir(), "--csinet-weights must be a folder")
    scenarios = benches(study, store)
    entries = [
        (label, entry)
        for bench in scenarios
        for ratio in bench.ratios
        for label, entry in [*((name, bench.method(name, ratio)) for name in names), *_imported(bench, ratio)]
    ]
    results = store.run([entry.cell(quality_and_cost, label) for label, entry in entries])
    rows = pd.DataFrame(
        {"scenario": entry.bench.scenario, "ratio": entry.ratio, "method": label, **result}
        | {
            "quoted_nmse_db": quoted_nmse_db(entry.name, entry.bench.scenario, entry.ratio)
            if entry.bench.is_benchmark
            else None
        }
        for (label, entry), result in zip(entries, results, strict=True)
    ).reindex(columns=list(COLUMNS))
    notes = [
        *(bench.description for bench in scenarios),
        "Quoted figures are from PRVNet's paper, on the published data sets; simulated outdoor channels only "
        "approximate those. A shortly trained network is no evidence against its quoted figure.",
        scenarios[0].cost_note,
    ]
    title = f"CSI methods without link noise, {study.channels_caption}"
    return Table(title, rows, COLUMNS, notes, _figure(rows, title))


def _imported(bench: Bench, ratio: str) -> list[tuple[str, Entry]]:
    name = f"model_CsiNet_{bench.scenario}_dim{codeword_size(ratio, *bench.shape)}.h5"
    path = Path(bench.study.csinet_weights or "", name)
    found = bench.study.csinet_weights and bench.grid.shape == (32, 32) and path.exists()
    return [(IMPORTED, bench.method("csinet", ratio, weights=str(path)))] if found else []


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(title, 3 + 5.5 * rows["scenario"].nunique(), 6)
    axes = figure.subplots(1, rows["scenario"].nunique(), squeeze=False)[0]
    colours = {name: f"C{index}" for index, name in enumerate(rows["method"].unique())}
    rows = rows.assign(share=rows["ratio"].map(lambda ratio: float(Fraction(ratio))))
    for axis, (scenario, part) in zip(axes, rows.groupby("scenario"), strict=True):
        for name, line in part.groupby("method", sort=False):
            line = line.sort_values("share")
            axis.plot(line["share"], line["nmse_db"], "o-", color=colours[name], label=name)
            axis.plot(line["share"], line["quoted_nmse_db"].astype(float), "x:", color=colours[name], alpha=0.7)
        if part["quoted_nmse_db"].notna().any():
            axis.plot([], [], "x:", color="black", label="quoted, at full training")
        axis.set_xscale("log", base=2)
        axis.set_yscale("symlog", linthresh=10, linscale=1.5)
        axis.set_yticks(ticks := [0, -2, -4, -6, -8, -10, -15, -20, -30, -40, -60], map(str, ticks))
        axis.set_xticks(part["share"].unique(), part["ratio"].unique())
        lowest = min(-10, 1.1 * part[["nmse_db", "quoted_nmse_db"]].astype(float).min(axis=None))
        axis.set(title=scenario, xlabel="compression ratio", ylabel="NMSE (dB), compressed below -10", ylim=(lowest, 1))
        axis.grid(alpha=0.3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure
