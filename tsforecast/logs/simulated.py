"""Simulated drive tests, so that the forecaster runs offline. They say nothing about real networks."""

import numpy as np
import scipy.signal

from tsforecast.logs.log import Log
from tsforecast.logs.schema import STANDARD, THROUGHPUT


def simulate_logs(seed: int = 0, count: int = 12, rows: int = 1200, throughput: bool = False) -> list[Log]:
    """Logs at one row a second, alternately static and driving: the radio indicators, and perhaps throughput."""
    return [_simulate(np.random.default_rng([seed, index]), index, rows, throughput) for index in range(count)]


def _simulate(random: np.random.Generator, index: int, rows: int, throughput: bool) -> Log:
    driving = index % 2 == 1

    def wander(deviation: float, seconds: float) -> np.ndarray:
        """A first-order autoregression with this deviation and correlation time."""
        memory = np.exp(-1 / seconds)
        return scipy.signal.lfilter([deviation * np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=rows))

    rsrp = random.uniform(-102, -80) + wander(8 if driving else 2, 40) + wander(1.5, 1)
    load = wander(3, 15)
    snr = 0.55 * (rsrp + 105) - load + wander(3, 1)
    rsrq = -12 - 0.5 * load + wander(1.2, 1)
    readings = {
        "cqi": np.clip(7 + 0.4 * snr + wander(1.2, 1), 1, 15),
        "snr": snr,
        "rsrp": rsrp,
        "rsrq": rsrq,
        "rssi": rsrp - rsrq + 3,
    }
    # A phone refreshes its readings every two or three seconds, and repeats them in between.
    refreshes = np.cumsum([0, *random.integers(2, 4, size=rows)])
    held = refreshes[np.searchsorted(refreshes, np.arange(rows), side="right") - 1]
    logged = {name: np.round(series[held]) for name, series in readings.items()}
    if throughput:  # downloads of 12 s, with a pause between them
        logged["throughput"] = 5 * readings["cqi"] * np.exp(wander(0.25, 5)) * (np.arange(rows) % 15 < 12)
        logged["downlink"] = np.round(1000 * logged["throughput"])
    schema = STANDARD.with_fields(*[THROUGHPUT] * throughput)
    values, sources = schema.rows(**logged, elapsed=1.0), {field: field for field in logged}
    service = ("Download", "Netflix", "Amazon_Prime")[index // 2 % 3]
    name = f"simulated/{service}/{'Driving' if driving else 'Static'}/{index:02d}"
    return Log(name, values, np.arange(rows), sources, schema, times=np.arange(rows, dtype=float))
