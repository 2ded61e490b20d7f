"""`nr-time`: what memory and prediction are worth to a moving phone, against speed and against bits."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chanlab_commands.tables.cells import Cell, Store
from chanlab_commands.tables.moving_bench import ESTIMATION_SNR_DB, SCHEMES, SNAPSHOTS, USERS, MovingBench
from chanlab_commands.tables.nr_bench import check_counts_bits, panel_sizes
from chanlab_commands.tables.nr_feedback import PAYLOADS, SNR_DB, STREAMS, multi_user_efficiency
from chanlab_commands.tables.study import NR_SCENARIOS, Study
from chanlab_commands.tables.writing import Table
from chanlab_common.errors import InputError, require
from chanlab_common.figures import new_figure
from csifb.evaluation import score
from csifb.temporal.memory import REFRESH

SPEEDS, SWEPT_SPEEDS = (3.0, 15.0, 30.0, 60.0), (3.0, 15.0)
"""In km/h. The second are where the bits vary: for reports used at once, and for predicted ones."""
LOSSES = (0.01, 0.1)
COLUMNS = {"speed_kmh": ".0f", "timing": "", "method": "", "bits": ".0f", "lost": ".0%", "sgcs": ".4f"}
COLUMNS |= {"sgcs_margin": ".4f", "multi_user": ".3f", "multi_user_margin": ".3f", "setting": "", "note": ""}


def table(study: Study, store: Store) -> Table:
    check_counts_bits(study)
    require(set(study.methods) <= set(SCHEMES), f"this table's `methods` are {', '.join(SCHEMES)}")
    for name, given, known in (("scenarios", study.scenarios, NR_SCENARIOS), ("ranks", study.ranks, PAYLOADS)):
        require(len(given) <= 1 and set(given) <= set(known), f"`{name}` takes one of {', '.join(map(str, known))}")
    speeds = (None,) if study.data else SWEPT_SPEEDS if study.quick else SPEEDS
    benches = [MovingBench(study, speed) for speed in speeds]
    cells = [
        _cell(bench, name, ahead, setting, number == 0)
        for bench in benches
        for ahead in (0, 1)
        for name in study.methods or SCHEMES
        for number, setting in enumerate(_settings(bench, name, ahead))
    ]
    rows = pd.DataFrame(row for result in store.run(cells) for row in result.get("rows", [result]))
    rows = rows.reindex(columns=list(COLUMNS))
    require(rows["sgcs"].notna().any(), f"no method ran: {rows['note'].iloc[0]}")
    rows = rows.sort_values(["speed_kmh", "timing"], kind="stable", ignore_index=True)
    title = f"Feedback over time, {study.channels_caption}"
    return Table(title, rows, COLUMNS, _notes(benches[0]), _figure(rows, title))


def _settings(bench: MovingBench, name: str, ahead: int) -> list[Any]:
    """The first is near Type II's combination 3 in bits. The others are for the speed at which the bits vary."""
    study, (_, usual, more, _) = bench.study, PAYLOADS[bench.rank]
    bits = study.bits or (usual, usual // 3, usual // 2, 2 * usual // 3, more)
    settings: dict[str, Any] = {"unquantised": [None], "etype2": [3, 1, 2, 4], "beams": bits, "beams-alone": bits}
    settings["doppler"] = [(2, 3), (2, 1), (2, 2), (2, 5), (4, 3), (4, 5), (4, 6)] * ahead
    swept = bench.speed_kmh in (None, SWEPT_SPEEDS[ahead])
    return list(settings[name])[: 1 if not swept else 2 if study.quick and not study.bits else None]


def _cell(bench: MovingBench, name: str, ahead: int, setting: Any, is_usual: bool) -> Cell:
    labels = {"speed_kmh": bench.speed_kmh, "method": name, "setting": _described(name, setting)}
    lossy = is_usual and name in ("etype2", "beams") and bench.speed_kmh in (None, SWEPT_SPEEDS[ahead])
    # A report of the present is scored twice: as if it were used at once, and one snapshot late.
    uses = [("predicted", 1, 0.0)] if ahead else [("fresh", 0, 0.0), ("stale", 1, 0.0)]
    uses += [(*uses[0][:2], lost) for lost in LOSSES if lossy]

    def compute(folder: Path) -> dict[str, Any]:
        bench.known(ahead)  # Bad data stops the table, where a method that cannot run only keeps its note.
        try:
            bits, received = SCHEMES[name](bench, ahead, setting)
        except InputError as error:
            return labels | {"timing": uses[0][0], "note": str(error)}
        held = {lost: received(_arrivals(bench, lost)) for lost in {use[2] for use in uses}}
        return {
            "rows": [
                labels | {"timing": timing, "bits": bits, "lost": lost} | _figures(bench, held[lost], delay)
                for timing, delay, lost in uses
            ]
        }

    seconds = USERS[bench.study.budget] * SNAPSHOTS * (0.004 if "beams" in name else 0.002)
    where = f", {bench.speed_kmh:g} km/h" if bench.speed_kmh else ""
    key = {"moving": bench.key, "scheme": [name, ahead, setting], "uses": uses}
    return Cell(f"{name}{', predicted' * ahead}{where}", key, compute, seconds)


def _described(name: str, setting: Any) -> str | None:
    if name == "doppler":
        return "N4 = {}, combination {}".format(*setting)
    return f"combination {setting}" if name == "etype2" else None


def _arrivals(bench: MovingBench, lost: float) -> np.ndarray:
    """(sample, time). A stream's first report arrives, and just this share of the others is lost, at random."""
    samples, times = bench.channels.shape[:2]
    order = np.random.default_rng(bench.study.seed).permutation(samples * (times - 1)).reshape(samples, -1)
    return np.insert(order >= round(lost * order.size), 0, True, axis=1)


def _figures(bench: MovingBench, held: Any, delay: int) -> dict[str, float]:
    """Against the true channels of the second half of each stream."""
    times = bench.channels.shape[1]
    truth, used = bench.channels[:, times // 2 :], held[:, times // 2 - delay : times - delay]
    found = score(truth, used)
    return {"sgcs": found.sgcs, "sgcs_margin": found.sgcs_margin} | multi_user_efficiency(truth, used, bench.rank)


def _notes(bench: MovingBench) -> list[str]:
    study = bench.study
    if study.data:
        source = "{}: {:,} streams of {} snapshots; {}".format(
            study.data, *bench.channels.shape[:2], bench.channels.grid
        )
    else:
        source = f"Simulated TR 38.901 {bench.scenario}, {panel_sizes(study)['panel']} panel, {max(2, bench.rank)} rx: "
        source += f"{USERS[study.budget]:,} users, the same at each speed, with {SNAPSHOTS} snapshots 5 ms apart"
    return [
        f"{source}. Rank {bench.rank}. The phone sees them at an SNR of {ESTIMATION_SNR_DB:g} dB, and figures are "
        "against the true second half of each stream. A margin is half of a 95 % confidence interval.",
        "A fresh report is used at once, a stale one a snapshot late, and a predicted one is made for that time.",
        f"beams has memory, and every {REFRESH}th report, from the first, stands alone; beams-alone has none. doppler "
        "is Release 18's codebook, with one report for N4 snapshots, so it must predict further.",
        *["No refresh is among the scored reports. That flatters memory without loss, and is hard on it with loss."]
        * ((bench.channels.shape[1] if study.data else SNAPSHOTS) <= REFRESH),
        "bits are a snapshot. A codebook's are its longest PMI, without the count of coefficients.",
        "After a lost report the base station keeps its last good precoder, which for beams may be until a refresh.",
        f"multi_user is the share of the spectral efficiency with perfect knowledge, at {SNR_DB:g} dB, with up to "
        f"{STREAMS} layers served at once by regularised zero-forcing.",
    ]


def _figure(rows: pd.DataFrame, title: str) -> Figure:
    rows = rows[rows["lost"] == 0]
    speeds, panels = rows["speed_kmh"], {}
    if speeds.notna().any():
        # Each scheme's first row has its usual bits.
        late = rows[rows["timing"] != "fresh"].drop_duplicates(["speed_kmh", "timing", "method"])
        panels["used one snapshot later"] = late, "speed_kmh", "km/h"
    for timing, speed in zip(("fresh", "predicted"), SWEPT_SPEEDS, strict=True):
        part = rows[(rows["timing"] == timing) & (speeds.isna() | (speeds == speed))].dropna(subset="bits")
        panels[timing + f", {speed:g} km/h" * bool(speeds.notna().any())] = part, "bits", "bits a snapshot"
    figure = new_figure(title, 3 + 4.2 * len(panels), 7)
    grid = figure.subplots(2, len(panels))
    for axes, (name, (part, across, unit)) in zip(grid.T, panels.items(), strict=True):
        for axis, column, label in zip(
            axes, ("sgcs", "multi_user"), ("SGCS", "multi-user efficiency, share"), strict=True
        ):
            for (method, timing), line in part.sort_values(across).groupby(["method", "timing"], sort=False):
                style = "s" if method == "doppler" and across == "bits" else ".:" if timing == "stale" else ".-"
                points = (line[each].astype(float) for each in (across, column, f"{column}_margin"))
                look = {"color": f"C{list(SCHEMES).index(method)}", "label": method + ", stale" * (timing == "stale")}
                axis.errorbar(*points, fmt=style, **look)
            axis.set(title=name, xlabel=unit, ylabel=label)
            axis.grid(alpha=0.3)
    entries = {label: line for axis in grid[0] for line, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside right center")
    return figure
