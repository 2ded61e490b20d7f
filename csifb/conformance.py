"""Conformance vectors: reports, with the symbols and precoders that they stand for. See conformance/README.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from chanlab_common.errors import require
from chanlab_common.storage.files import atomic_path
from csifb.bits.bitstream import Header
from csifb.methods import Fitted

FORMAT_VERSION, DECIMALS, MAX_VALUES = 1, 5, 2**22


def write_vectors(path: Path, header: Header, fitted: Fitted, reports: np.ndarray) -> list[Path]:
    """Write (sample, time, bit) reports as JSON, and beside them any model that decodes them. Gives the files."""
    require(fitted.explain, f"{header.method} has no conformance vectors; beams and etype2 have")
    assert fitted.explain and fitted.rank
    grid, (samples, snapshots, bits) = header.grid, reports.shape
    values = samples * snapshots * fitted.rank * grid.panel.ports * grid.subbands
    require(values <= MAX_VALUES, f"the precoders would hold over {MAX_VALUES:,} numbers; ask for fewer `samples`")
    (derived, symbols, model), decoded = fitted.explain(reports), fitted.codec.decode(reports).values
    precoders = np.stack([decoded.real, decoded.imag], axis=-1).astype(float).round(DECIMALS)
    model_path = path.with_name(f"{header.method}-{header.model_id.hex()[:12]}.json")
    facts = {"format_version": FORMAT_VERSION, "method": header.method, "model": model and model_path.name}
    facts |= {"panel": grid.panel, "subbands": grid.subbands, "rank": fitted.rank, "bits": bits, **fitted.settings}
    records = [
        {"sample": sample, "snapshot": time, "bits": "".join(map(str, reports[sample, time]))}
        | {
            "symbols": {name: each[sample, time] for name, each in symbols.items()},
            "precoders": precoders[sample, time],
        }
        for sample, time in np.ndindex(samples, snapshots)
    ]
    files = {model_path: _text(model)} if model else {}
    files[path] = _text(facts | {"derived": derived, "reports": records})
    for file, text in files.items():
        with atomic_path(file) as scratch:
            scratch.write_text(text, encoding="ascii")
    return list(files)


def _text(fields: dict[str, Any]) -> str:
    """JSON with a line for each field, and for each record of a list."""

    def compact(value: Any) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return json.dumps(value, separators=(",", ":"), default=lambda array: np.asarray(array).tolist())

    return "{\n" + ",\n".join(f'"{name}": {compact(value)}' for name, value in fields.items()) + "\n}\n"
