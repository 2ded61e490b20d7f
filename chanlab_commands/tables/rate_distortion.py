"""`rate-distortion`: NMSE and SGCS against real bits, for Type II, PRVNet and the path codec."""

from contextlib import suppress
from functools import partial
from typing import Any

import jax
import pandas as pd
from matplotlib.figure import Figure

from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.csi_bench import Bench, Entry, benches
from chanlab_commands.tables.study import Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import InputError, require
from chanlab_common.figures import new_figure
from csifb.codebooks.etype2_layout import COMBINATIONS, layout_of
from csifb.codebooks.etype2_report import used_bits
from csifb.evaluation import evaluate, score
from csifb.methods import find_method

CHOICE_SAMPLES = 256
COLUMNS = {"scenario": "", "method": "", "setting": "", "bits": ".0f", "mean_bits": ".1f", "nmse_db": ".2f"}
COLUMNS |= {"gain_free_nmse_db": ".2f", "sgcs": ".4f", "budget": "", "note": ""}


def table(study: Study, store: Store) -> Table:
    scenarios = benches(study, store)
    planned = [(bench.scenario, name, cell) for bench in scenarios for name, cell in _cells(bench)]
    results = store.run([cell for *_, cell in planned])
    rows = pd.DataFrame(
        {"scenario": scenario, "method": name, **row}
        for (scenario, name, _), result in zip(planned, results, strict=True)
        for row in result.get("rows", [result])
    ).reindex(columns=list(COLUMNS))
    notes = [
        *(bench.description for bench in scenarios),
        "Type II sends less than the others: one precoder for each of 13 subbands, with no phase or scale. So it "
        "has no NMSE; the gain-free NMSE gives every method each tone's best complex gain for nothing.",
        "On a single-polarised line, Type II is adapted: the line's halves stand for the two polarisations. Its bits "
        "are the longest report, with the count of coefficients and without RI or CQI.",
        "At each budget, a network's ratio is chosen on validation channels.",
    ]
    title = f"Quality against real bits, {study.channels_caption}"
    return Table(title, rows, COLUMNS, notes, _figure(rows, title))


def _cells(bench: Bench) -> list[tuple[str, Cell]]:
    def cell(label: str, entries: list[Entry], compute: Any, bits: tuple[int, ...] = ()) -> tuple[str, Cell]:
        key = {"measure": "in_bits", "entries": [entry.key for entry in entries], "bits": bits}
        seconds = sum(entry.seconds for entry in entries) + len(bits) * (5 + 0.004 * bench.counts[2])
        return entries[0].name, Cell(f"{label}, {bench.scenario}", key, lambda folder: compute(entries), seconds)

    any_ratio, best = bench.ratios[0], partial(_best_at_each_budget, bench)
    cells = []
    for name in bench.study.methods or ("etype2", "prvnet", "paths"):
        require(name != "type1", "Type I has one payload; see nr-feedback")
        if name == "etype2":
            entries = [bench.method(name, any_ratio, combination=number) for number in COMBINATIONS]
            cells += [
                cell(f"Type II, combination {entry.options['combination']}", [entry], _type2) for entry in entries
            ]
        else:
            ratios = bench.ratios if find_method(name).works_on == "matrices" else [any_ratio]
            cells.append(cell(name, [bench.method(name, ratio) for ratio in ratios], best, _budgets(bench)))
    return cells


def _budgets(bench: Bench) -> tuple[int, ...]:
    return bench.study.bits or bench.budget.bits


def _type2(entries: list[Entry]) -> dict[str, Any]:
    (entry,) = entries
    combination, test = entry.options["combination"], entry.bench.test
    row = {"setting": f"combination {combination}", "budget": "none"}
    try:
        layout = layout_of(test.grid, combination)
    except InputError as error:
        return row | {"note": str(error)}
    codec = entry.fit().codec
    reports = codec.encode(test)
    lengths = {"bits": codec.bits, "mean_bits": float(used_bits(reports, layout).mean())}
    return row | lengths | score(test, codec.decode(reports))._asdict()


def _best_at_each_budget(bench: Bench, entries: list[Entry]) -> dict[str, Any]:
    fitted, validation = {entry.ratio: entry.fit() for entry in entries}, bench.validation[:CHOICE_SAMPLES]
    rows = []
    for bits in _budgets(bench):
        codecs = {}
        for ratio, method in fitted.items():
            assert method.in_bits
            with suppress(InputError):  # a long codeword does not fit in few bits
                codecs[ratio] = method.in_bits(bits)
        if not codecs:
            rows.append({"bits": bits, "note": "too few bits for a report"})
            continue
        tried = codecs if len(codecs) > 1 else {}
        errors = {ratio: evaluate(codec, validation, jax.random.key(0))[0].nmse_db for ratio, codec in tried.items()}
        ratio = min(codecs, key=lambda each: errors.get(each, 0))
        (figures,) = bench.scores(codecs[ratio], precoding=True)
        setting = f"ratio {ratio}" if len(entries) > 1 else None
        rows.append({"setting": setting, "bits": bits, "mean_bits": bits, **figures, "budget": fitted[ratio].budget})
    return {"rows": rows}


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(title, 13, 1 + 3.7 * rows["scenario"].nunique())
    grid = figure.subplots(rows["scenario"].nunique(), 3, squeeze=False)
    labels = {"nmse_db": "NMSE (dB)", "gain_free_nmse_db": "gain-free NMSE (dB)", "sgcs": "SGCS"}
    for axes, (scenario, part) in zip(grid, rows.groupby("scenario"), strict=True):
        for axis, (column, label) in zip(axes, labels.items(), strict=True):
            for name, line in part.sort_values("bits").groupby("method"):
                axis.plot(line["mean_bits"], line[column], "s" if name == "etype2" else "o-", label=name)
            axis.set(title=scenario, xlabel="mean bits a report", ylabel=label)
            axis.grid(alpha=0.3)
    grid[0, -1].legend()
    return figure
