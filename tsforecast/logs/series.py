"""From a file's rows to one `Log` a phone."""

from collections import Counter

import numpy as np

from chanlab_common.errors import require
from tsforecast.columns import NETWORKS, TARGETS
from tsforecast.logs.choice import NONE
from tsforecast.logs.log import FIRST_DATE, Log, elapsed_between
from tsforecast.logs.order import REPEATED, time_order
from tsforecast.logs.phones import interleaved, label_rows, phone_columns
from tsforecast.logs.reader import Reading, Rows
from tsforecast.logs.schema import Field, Schema

MAX_PHONES = 100_000
NO_PHONE = "no phone named"


def on_network(rows: Rows, network: str) -> np.ndarray:
    """Which rows are kept. A file that does not say keeps all."""
    if network == "all" or rows.networks is None:
        return np.ones(len(rows.places), bool)
    return rows.networks == list(NETWORKS).index(network)


def wrong_units(rows: Rows, network: str, target: str) -> dict[str, str]:
    """The fields whose values show another unit or scale, and why. The target is refused."""
    causes, kept, sources = {}, on_network(rows, network), rows.sources(network)
    for field, values in rows.readings.items():
        values = values[kept & np.isfinite(values)]
        outside = values[np.isnan(field.legal(values))]
        counts = np.unique(outside, return_counts=True)[1]
        # One value, again and again, is a logger's way of saying that it has no reading.
        marks = counts.max() if len(counts) and counts.max() > len(outside) / 2 else 0
        share = 0.01 if field.name in rows.assumed else 0.5
        if len(counts) > 2 and len(outside) - marks > share * (len(values) - marks):
            causes[field.name] = _unit_cause(field, sources[field.name], values, field.name in rows.assumed)
    require(target not in causes, causes.get(target, ""))
    return causes


def _unit_cause(field: Field, column: str, values: np.ndarray, assumed: bool) -> str:
    start = f"{column}: the values run outside the legal range, so the"
    if assumed:
        return f"{start} unit is not Mbit/s; state it in the column's name, as in '{column} (kbit/s)'"
    ranges = f"they are {values.min():g} to {values.max():g}, and the range is {field.low:g} to {field.high:g}"
    return f"{start} {f'unit is not {field.unit}' if field.unit else 'scale is another'} ({ranges})"


def legal_values(rows: Rows, schema: Schema, unused: dict[str, str]) -> np.ndarray:
    """(row, field), without the time between rows."""
    return schema.rows(
        **{field.name: np.nan if field.name in unused else values for field, values in rows.readings.items()},
        elapsed=np.full(len(rows.places), np.nan),
    )


def split_phones(
    name: str, rows: Rows, schema: Schema, reading: Reading, network: str
) -> tuple[list[Log], Counter[str], list[str]]:
    """Each phone's log, which may be empty; the rows dropped that belong to none; and notes on the columns."""
    kept = on_network(rows, network)
    unused = wrong_units(rows, network, reading.fields[0])
    values = legal_values(rows, schema, unused)
    used = phone_columns(rows.phones, rows.seconds)
    codes, labels = label_rows(used, len(values))
    require(len(labels) <= MAX_PHONES, f"it holds over {MAX_PHONES:,} phones")
    sources = {field: column for field, column in rows.sources(network).items() if field not in unused}
    sources |= {"phone": " and ".join(cells.name for cells in used)} if used else {}
    read = [at for at, field in enumerate(schema.names) if field in sources]
    compared = [schema.index(field) for field in TARGETS if field in sources] or [schema.index(reading.fields[0])]

    logs = []
    by_phone = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[by_phone], np.arange(len(labels) + 1))
    for label, start, stop in zip(labels, bounds[:-1], bounds[1:], strict=True):
        own = by_phone[start:stop]
        if not len(own):
            continue
        if rows.seconds is not None:
            ordered = own[time_order(rows.seconds[own], values[own][:, read])]
            if np.any(np.diff(ordered) < 0) and not np.nanmax(rows.seconds[own]) > FIRST_DATE:
                _check_is_clock(values[:, compared[0]], own, ordered, sources["time"])
            own = ordered
        at = own[kept[own]]
        seconds = None if rows.seconds is None else rows.seconds[at]
        if reading.ue_column != NONE and len(labels) == 1 and len(at):
            _check_one_phone({schema.names[field]: values[at, field] for field in compared}, seconds)
        part = values[at]
        part[:, schema.index("elapsed")] = elapsed_between(seconds, np.flatnonzero(kept[own]))
        _check_has_seconds(part[:, schema.index("elapsed")])
        dropped = +Counter({f"not {network}": len(own) - len(at), REPEATED: int(stop - start) - len(own)})
        log = Log(name, part, at, sources, schema, label, seconds, rows.clock, dict(dropped))
        logs.append(log._replace(ends_elsewhere=not kept[own[-1]], shares_file=len(labels) > 1))
    notes = [*rows.notes, *(f"not using {cause}" for cause in unused.values())]
    notes += [f"{sources[field]} states no unit, and is taken in Mbit/s" for field in rows.assumed - unused.keys()]
    return logs, rows.dropped + Counter({NO_PHONE: int(bounds[0])}), notes


def _check_one_phone(readings: dict[str, np.ndarray], seconds: np.ndarray | None) -> None:
    """Traffic comes in regular bursts, so a column that is no radio indicator counts only where times repeat."""
    repeats = seconds is not None and len(seconds) > 1 and np.mean(np.diff(seconds) == 0) > 0.4
    require(
        not ((repeats or readings.keys() <= set(TARGETS)) and interleaved(readings, seconds)),
        "its rows look like those of several phones, interleaved, and no column tells them apart; "
        "name that column with `ue_column`, or set it to none if this is one phone",
    )


def _check_is_clock(values: np.ndarray, lying: np.ndarray, ordered: np.ndarray, column: str) -> None:
    """Sorting by a duration, or by a counter that wraps round, would scatter readings that lie in order."""
    before, after = (np.nansum(np.abs(np.diff(values[order]))) for order in (lying, ordered))
    require(
        after <= 1.5 * before,
        f"{column} goes back and forth, and the readings do not follow it, so it is no clock; "
        "name the time with `time_column`, or set that to none",
    )


def _check_has_seconds(elapsed: np.ndarray) -> None:
    steps = elapsed[np.isfinite(elapsed)]
    require(
        not (steps.any() and np.mean(steps == 0) > 0.5 and np.all(steps % 60 == 0)),
        "most rows share their minute with the row before, as when a spreadsheet drops the seconds; "
        "export the times in full, or set `time_column` to none",
    )


def with_whole_marked(logs: list[Log], fields: tuple[Field, ...]) -> Schema:
    """The fields, each marked whole if all its readings in these logs are."""
    fractional = np.any(
        [np.any(log.values != np.round(log.values), axis=0, where=np.isfinite(log.values)) for log in logs], axis=0
    )
    present = {name for log in logs for name in log.sources}
    return Schema(
        tuple(
            field._replace(whole=field.whole or (field.name in present and not fraction))
            for field, fraction in zip(fields, fractional, strict=True)
        )
    )
