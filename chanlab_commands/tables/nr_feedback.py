"""`nr-feedback`: SGCS and spectral efficiency against bits for every method, in the set-up of the 3GPP study."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.channel_bench import sizes_of
from chanlab_commands.tables.nr_bench import NrBench, nr_benches
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_commands.terminal import progress_bar
from chanlab_common.errors import InputError, MissingExtra, require
from chanlab_common.figures import new_figure
from chanlab_common.registry import identity
from chanlab_common.storage.model_files import MODEL_FILE, fingerprint
from csifb.channels import Channels
from csifb.codebooks.etype2_layout import COMBINATIONS, layout_of
from csifb.codebooks.etype2_report import payload_bits, used_bits
from csifb.evaluation import score, spectral_efficiency
from csifb.methods import METHODS, Fitted, Job, find_method, source_of

DEFAULT_METHODS = ("type1", "etype2", "beams", "beams-site", "transformer", "prvnet", "pca", "paths", "csinet", "crnet")
PAYLOADS = {1: (62, 111, 168, 279), 2: (113, 207, 319, 539), 3: (100, 187, 299, 527), 4: (111, 207, 319, 567)}
"""By rank: Type II's combinations 1, 3, 4 and 6, for 32 ports and 13 subbands."""
SNR_DB, STREAMS = 10.0, 8
COLUMNS = {"scenario": "", "rank": ".0f", "method": "", "bits": ".0f", "mean_bits": ".1f", "sgcs": ".4f"}
COLUMNS |= {"sgcs_margin": ".4f", "single_user": ".3f", "single_user_margin": ".3f", "multi_user": ".3f"}
COLUMNS |= {"multi_user_margin": ".3f", "parameters": ",.0f", "macs": ",.0f", "encoder_macs": ",.0f"}
COLUMNS |= {"encode_ms": ".2f", "decode_ms": ".2f", "budget": "", "note": ""}


def table(study: Study, store: Store) -> Table:
    benches, names = nr_benches(study, store), study.methods or DEFAULT_METHODS
    ranks = study.ranks or ((1,) if study.quick else (1, 2, 4))
    require(set(ranks) <= set(PAYLOADS), f"`ranks` must be from 1 to 4, not {ranks}")
    planned = [
        ({"scenario": bench.scenario, "rank": rank, "method": name}, _cell(bench, name, rank))
        for bench in benches
        for rank in ranks
        if study.ranks or rank <= bench.most_layers
        for name in names
    ]
    results = store.run([cell for _, cell in planned])
    rows = pd.DataFrame(
        labels | row
        for (labels, _), result in zip(planned, results, strict=True)
        for row in result.get("rows", [result])
    ).reindex(columns=list(COLUMNS))
    require(rows["sgcs"].notna().any(), f"no method ran: {rows['note'].iloc[0]}")
    notes = [
        *(bench.description for bench in benches),
        "SGCS is the mean over layers. A margin is half of a 95 % confidence interval.",
        f"single_user and multi_user are shares of the spectral efficiency with perfect knowledge, at {SNR_DB:g} dB; "
        f"the second serves up to {STREAMS} layers at once by regularised zero-forcing.",
        "Type II's bits are the standard's longest PMI, and its mean_bits what its reports used, with the count of "
        "coefficients. Every other method's bits are its whole report.",
        "PRVNet, CsiNet and CRNet are trained once a rank, for the second budget, and an entropy coder is fitted "
        "for each. One transformer serves every rank and budget.",
        benches[0].cost_note,
    ]
    title = f"Feedback on 5G panels, {study.channels_caption}"
    return Table(title, rows, COLUMNS, notes, _figure(rows, title))


def _cell(bench: NrBench, name: str, rank: int) -> Cell:
    stored, options = Path(name, MODEL_FILE), bench.budget.options.get(name, {})
    is_folder = name not in METHODS and stored.is_file()
    source = fingerprint(bytearray(stored.read_bytes())) if is_folder else identity(name.removesuffix("-site"), METHODS)
    key = {"method": [name, source], "data": bench.data_key, "options": options, "seed": bench.study.seed}
    budgets = bench.study.bits or PAYLOADS[rank][: bench.budget.payloads]

    def fit() -> Fitted:
        job = Job(seed=bench.study.seed, options=options, bits=budgets[min(1, len(budgets) - 1)], rank=rank)
        job = job._replace(grid=bench.test.grid, stages=progress_bar)
        if is_folder:
            return source_of(name).open(job)
        method = find_method(name.removesuffix("-site"))
        if method.needs == "nothing" and not name.endswith("-site"):
            return method(job)
        train = bench.train_precoders if method.works_on == "matrices" or name in DEFAULT_METHODS else bench.train
        # One model of precoders serves every rank.
        trained_for = {"rank": rank, "bits": job.bits} if method.works_on == "matrices" else {}
        with bench.store.holding(key | trained_for) as folder:
            return method(job._replace(train=train, validation=bench.validation, folder=folder))

    def compute(folder: Path) -> dict[str, Any]:
        bench.test  # noqa: B018  # bad data stops the table, where a method that cannot run only keeps its note
        if name in ("type1", "etype2"):
            return {"rows": list(_codebook_rows(bench, name, rank))}
        try:
            fitted = fit()
        except MissingExtra:
            raise
        except InputError as error:
            return {"note": str(error)}
        rows = [_row(bench, rank, partial(_in_bits, fitted, bits), bits) for bits in budgets]
        return {"rows": [{"budget": fitted.budget} | row for row in rows]}

    seconds = bench.budget.seconds(name) + 0.01 * len(budgets) * bench.counts[2]
    measured = key | {"measure": [rank, budgets, bench.study.times]}
    return Cell(f"{name}, {bench.scenario}, rank {rank}", measured, compute, seconds)


def _in_bits(fitted: Fitted, bits: int) -> Fitted:
    assert fitted.in_bits
    return fitted._replace(codec=fitted.in_bits(bits))


def _codebook_rows(bench: NrBench, name: str, rank: int) -> Iterator[dict[str, Any]]:
    job = Job(rank=rank, grid=bench.test.grid)
    if name == "type1":
        yield _row(bench, rank, partial(METHODS[name], job))
        return
    for number in list(COMBINATIONS)[: 8 if rank <= 2 else 6]:
        make = partial(METHODS[name], job._replace(options={"combination": number}))
        yield {"budget": f"combination {number}"} | _row(bench, rank, make, combination=number)


def _row(
    bench: NrBench, rank: int, make: Callable[[], Fitted], bits: int | None = None, combination: int | None = None
) -> dict[str, Any]:
    test = bench.test
    try:
        codec = (fitted := make()).codec
        reports = codec.encode(test)
    except InputError as error:  # too few bits, or a configuration that the standard bars
        return {"bits": bits, "note": str(error)}
    estimates = codec.decode(reports)
    found: dict[str, Any] = {"bits": codec.bits, "mean_bits": codec.bits, **sizes_of(fitted, bits)}
    if combination:
        layout = layout_of(test.grid, combination, rank)
        found |= {"bits": int(payload_bits(layout)), "mean_bits": float(used_bits(reports, layout).mean())}
    figures = score(test, estimates, rank=rank)
    found |= {"sgcs": figures.sgcs, "sgcs_margin": figures.sgcs_margin} | bench.milliseconds(codec)
    if isinstance(test, Channels):
        found |= _efficiency("single_user", test, estimates, 1, rank) | multi_user_efficiency(test, estimates, rank)
    return found


def multi_user_efficiency(truth: Channels, estimates: Any, rank: int) -> dict[str, float]:
    """Its two columns, where the panel can serve several users at this rank."""
    users = min(STREAMS, truth.grid.panel.ports // 2) // rank
    return _efficiency("multi_user", truth, estimates, users, rank) if 1 < users <= len(truth) else {}


def _efficiency(column: str, truth: Channels, estimates: Any, users: int, rank: int) -> dict[str, float]:
    (rate,) = spectral_efficiency(truth, estimates, [SNR_DB], users, rank)
    return {column: rate["share"], f"{column}_margin": rate["share_margin"]}


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    scenarios, ranks = rows["scenario"].unique(), rows["rank"].unique()
    labels = {"sgcs": "SGCS", "multi_user": "multi-user efficiency, share"}
    figure = new_figure(title, 2 + 4.2 * len(ranks), 1 + 5.6 * len(scenarios))
    grid = figure.subplots(2 * len(scenarios), len(ranks), squeeze=False).reshape(len(scenarios), 2, len(ranks))
    colours = {name: f"C{index}" for index, name in enumerate(rows["method"].unique())}
    for scenario, panels in zip(scenarios, grid, strict=True):
        for (column, label), axes in zip(labels.items(), panels, strict=True):
            for rank, axis in zip(ranks, axes, strict=True):
                part = rows[(rows["scenario"] == scenario) & (rows["rank"] == rank)].sort_values("bits")
                for name, colour in colours.items():
                    line = part[part["method"] == name]
                    style = "s" if name in ("type1", "etype2") else ".-"
                    margins = line[f"{column}_margin"].astype(float)
                    axis.errorbar(
                        line["bits"],
                        line[column].astype(float),
                        margins,
                        fmt=style,
                        color=colour,
                        label=name.replace("$", ""),
                    )
                axis.set(title=f"{scenario}, rank {rank}", xlabel="bits a report", ylabel=label)
                axis.grid(alpha=0.3)
    figure.legend(*grid[0, 0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure
