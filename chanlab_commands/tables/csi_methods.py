"""`csi-methods`: Table I and Figure 4 of PRVNet's paper, with our methods added."""

from collections.abc import Iterator, Sequence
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
SLOW = ("csinet", "crnet")
"""They take a thousand epochs to level off, and a shorter training would flatter the other methods."""


def table(study: Study, store: Store) -> Table:
    in_bits = [name for name, method in METHODS.items() if method.works_on == "precoders"]
    names = study.methods or [name for name in METHODS if name not in in_bits]
    require(not {*names} & {*in_bits}, f"{', '.join(in_bits)} send bits, not real numbers; see rate-distortion")
    require(not study.csinet_weights or Path(study.csinet_weights).is_dir(), "--csinet-weights must be a folder")
    scenarios = benches(study, store)
    planned = [
        (bench, ratio, *each) for bench in scenarios for ratio in bench.ratios for each in _entries(bench, ratio, names)
    ]
    results = iter(store.run([entry.cell(quality_and_cost, label) for *_, label, entry in planned if entry]))
    rows = pd.DataFrame(
        {"scenario": bench.scenario, "ratio": ratio, "method": label}
        | {"quoted_nmse_db": _quoted(bench, entry.name if entry else label, ratio)}
        | (next(results) if entry else {"budget": "quoted only"})
        for bench, ratio, label, entry in planned
    ).reindex(columns=list(COLUMNS))
    notes = [
        *(bench.description for bench in scenarios),
        "Quoted figures are from PRVNet's paper, on the published data sets; simulated outdoor channels only "
        "approximate those.",
        "CsiNet and CRNet take a thousand epochs to level off. Where they have a quoted figure, only the full budget "
        "trains them, unless they are asked for by name.",
        scenarios[0].cost_note,
    ]
    title = f"CSI methods without link noise, {study.channels_caption}"
    return Table(title, rows, COLUMNS, notes, _figure(rows, title))


def _entries(bench: Bench, ratio: str, names: Sequence[str]) -> Iterator[tuple[str, Entry | None]]:
    """Each row's label and method. A row without one has only its quoted figure."""
    study = bench.study
    for name in names:
        is_quoted = name in SLOW and _quoted(bench, name, ratio) is not None and not (study.methods or study.full)
        yield name, None if is_quoted else bench.method(name, ratio)
    path = Path(study.csinet_weights or "", f"model_CsiNet_{bench.scenario}_dim{codeword_size(ratio, *bench.shape)}.h5")
    if study.csinet_weights and bench.grid.shape == (32, 32) and path.exists():
        yield IMPORTED, bench.method("csinet", ratio, weights=str(path))


def _quoted(bench: Bench, name: str, ratio: str) -> float | None:
    return quoted_nmse_db(name, bench.scenario, ratio) if bench.is_benchmark else None


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(title, 3 + 5.5 * rows["scenario"].nunique(), 6)
    axes = figure.subplots(1, rows["scenario"].nunique(), squeeze=False)[0]
    colours = {name: f"C{index}" for index, name in enumerate(rows["method"].unique())}
    rows = rows.assign(share=rows["ratio"].map(lambda ratio: float(Fraction(ratio))))
    for axis, (scenario, part) in zip(axes, rows.groupby("scenario"), strict=True):
        for name, line in part.groupby("method", sort=False):
            line = line.sort_values("share")
            axis.plot(line["share"], line["nmse_db"].astype(float), "o-", color=colours[name], label=name)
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
