"""Simulated drive tests, so that the forecaster runs offline. They say nothing about real networks."""

import numpy as np
import scipy.signal

from tsforecast.columns import TARGETS
from tsforecast.logs.log import Log, make_rows


def simulate_logs(seed: int = 0, count: int = 12, rows: int = 1200) -> list[Log]:
    """Logs at one row a second, alternately static and driving."""
    return [_simulate(np.random.default_rng([seed, index]), index, rows) for index in range(count)]


def _simulate(random: np.random.Generator, index: int, rows: int) -> Log:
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
    values = make_rows(**{name: np.round(series[held]) for name, series in readings.items()}, elapsed=1.0)
    service = ("Download", "Netflix", "Amazon_Prime")[index // 2 % 3]
    name = f"simulated/{service}/{'Driving' if driving else 'Static'}/{index:02d}"
    return Log(name, values, np.arange(rows), {field: field for field in TARGETS})
