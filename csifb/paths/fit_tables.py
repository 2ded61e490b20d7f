"""Fit the code tables of angle-delay reports on generated channels: `python -m csifb.paths.fit_tables NEW.json`.

Stored streams depend on `tables.json`, so other tables need a new format version beside it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.ndimage

from csifb.bits.arithmetic import frequencies
from csifb.channels import Grid
from csifb.datasets import simulate
from csifb.paths.angle_delay_syntax import AngleDelaySyntax, code_tables, level_symbols, place_symbols
from csifb.paths.codec import bit_codec

PLAN = {"indoor": {128: 2000, 256: 2000, 792: 600}, "outdoor": {256: 1500, 792: 600, 1536: 100}}
"""How many channels to code at each budget."""


def count_symbols() -> dict[str, np.ndarray]:
    """How often each symbol follows each context, in reports made with the present tables."""
    counts = {name: np.zeros(table.shape) for name, table in code_tables().items()}
    for scenario, budgets in PLAN.items():
        channels = simulate(scenario, max(budgets.values()), stream="code tables")
        for bits, samples in budgets.items():
            reports = AngleDelaySyntax(Grid.angle_delay(), bits).parse(bit_codec(bits).encode(channels[:samples]))
            for name, (context, symbol) in (place_symbols(reports, np) | level_symbols(reports, np)).items():
                used = np.arange(symbol.shape[1]) < reports.n_paths[:, None]
                np.add.at(counts[name], (context[used], symbol[used]), 1)
    return counts


def smoothed(counts: np.ndarray) -> np.ndarray:
    """Frequencies that leave 2 % for the unseen, since real channels are not our simulated ones."""
    blurred = 0.9 * counts + 0.1 * scipy.ndimage.uniform_filter1d(counts, 3, axis=1, mode="wrap")
    floor = (0.02 * counts.sum(axis=1, keepdims=True) + 4) / counts.shape[1]
    return frequencies(np.ceil(100 * (blurred + floor)).astype(np.int64))


def as_json(tables: dict[str, np.ndarray]) -> str:
    """One line a context."""
    return json.dumps({name: table.tolist() for name, table in tables.items()}).replace("], ", "],\n") + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(as_json({name: smoothed(seen) for name, seen in count_symbols().items()}))
