"""Forecasts of CQI, throughput or any other column of a phone's or a base station's log.

    model = tsforecast.load("pretrained")  # or tsforecast.fit(frame, target="cqi", horizon=[1, 5])
    print(model.predict(frame))

These names are imported on first use, so that a command's help needs no JAX.
"""

from pkgutil import resolve_name
from typing import Any

_HOMES = {
    "fit": "pooled_training:fit",
    "load": "store:load_model",
    "Forecaster": "forecaster:Forecaster",
    "Distribution": "distribution:Distribution",
    "scores": "evaluation:scores",
    "read_logs": "logs.sources:read_logs",
    "simulate_logs": "logs.simulated:simulate_logs",
    "Schema": "logs.schema:Schema",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tsforecast' has no attribute {name!r}")
    return resolve_name(f"tsforecast.{_HOMES[name]}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
