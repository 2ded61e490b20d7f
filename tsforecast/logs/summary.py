"""An account of what was read, in which every row of the files is either kept or dropped for a cause."""

from typing import Any

import numpy as np

from tsforecast.logs.sources import Logs

SHOWN_LINES = 10


def summarise(logs: Logs) -> dict[str, Any]:
    """Plain values: the rows kept and dropped, the gaps, and the columns with their counts of missing values."""
    columns: dict[str, dict[str, Any]] = {}
    for log in logs.usable:
        for field, name in log.sources.items():
            entry = columns.setdefault(field, {"names": [], "missing": 0})
            entry["names"] = sorted({*entry["names"], name})
            if field in log.schema:
                entry["missing"] += int(np.isnan(log.column(field)).sum())
            elif field == "time" and log.times is not None:
                entry["missing"] += int(np.isnan(log.times).sum())
    steps = [log.step for log in logs.usable if np.isfinite(log.column("elapsed")).any()]
    return {
        "logs": len(logs.usable),
        "files": len({log.name for log in logs.usable}),
        "rows": sum(len(log.values) for log in logs.usable),
        "network": logs.network,
        "rows_of_other_networks": logs.dropped_by_cause.get(f"not {logs.network}", 0),
        "dropped": dict(logs.dropped_by_cause),
        "gaps": sum(log.gaps for log in logs.usable),
        "step_seconds": round(float(np.median(steps)), 5) if steps else None,
        "reordered": sum(bool(np.any(np.diff(log.file_rows) < 0)) for log in logs.usable),
        "columns": columns,
        "notes": list(logs.notes),
        "skipped": logs.skipped,
    }


def summary_lines(read: dict[str, Any]) -> list[str]:
    """The result of `summarise`, for a person."""
    files = f" from {_count(read['files'], 'file')}" * (read["files"] != read["logs"])
    step = f", one every {read['step_seconds']:g} s" if read["step_seconds"] else ""
    lines = [
        f"{_count(read['logs'], 'log')}{files}, {read['rows']:,} rows kept{step}; {_count(read['gaps'], 'long gap')}"
    ]
    lines[0] += f"; {_count(read['reordered'], 'log')} put in time order" * (read["reordered"] > 0)
    if read["dropped"]:
        lines.append("Rows dropped: " + ", ".join(f"{count:,} {cause}" for cause, count in read["dropped"].items()))
    used = (
        f"{field} = {' or '.join(entry['names'])}" + f" ({entry['missing']:,} missing)" * (entry["missing"] > 0)
        for field, entry in read["columns"].items()
    )
    lines.append(f"Columns: {', '.join(used)}")
    for start, all_lines in (("Note:", read["notes"]), ("Skipped", read["skipped"])):
        lines += [f"{start} {line}" for line in all_lines[:SHOWN_LINES]]
        lines += [f"{start} {len(all_lines) - SHOWN_LINES:,} more"] * (len(all_lines) > SHOWN_LINES)
    return lines


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
