"""Forecasts of CQI, throughput or any other column of a phone's or a base station's log.

    model = tsforecast.load("pretrained")  # or tsforecast.fit(frame, target="cqi", horizon=[1, 5])
    print(model.predict(frame))

These names are imported on first use, so that a command's help needs no JAX.
"""

from chanlab_common.registry import lazy_names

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
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
