"""Logs of invented phones and base stations, each with its own radio, traffic and logger."""

import numpy as np
from numpy.random import Generator

from tsforecast.logs.schema import STANDARD, Field
from tsforecast.pretraining.processes import (
    any_process,
    held,
    levels,
    log_uniform,
    refreshes,
    restless,
    smoothed,
    spells,
    wander,
)

OTHER = Field("other")
SCHEMA = STANDARD.with_fields(OTHER)
RADIO = STANDARD.names[:7]
Readings = dict[str, np.ndarray]


def random_log(random: Generator, rows: int) -> np.ndarray:
    """(row, field) in `SCHEMA`. Its "other" field stands for any column that a user might name."""
    phone = random.random() < 0.55
    step = 1.0 if random.random() < (0.7 if phone else 0.3) else log_uniform(random, 0.01, 10)
    clock, elapsed = _clock(random, rows, step)
    activity = _traffic(random, clock)
    readings = _radio(random, rows, step, activity)
    if random.random() < (0.1 if phone else 0.5):  # so that the network does not lean on this model of radio
        for name, centre, spread in (("cqi", 9, 2.5), ("snr", 10, 6), ("rsrp", -95, 7), ("rsrq", -12, 2)):
            shape = any_process(random, rows) * log_uniform(random, 0.3, 1.6)
            readings[name] = centre + spread * (shape + 0.7 * random.normal())
    readings |= _rates(random, readings["cqi"], activity) | {"other": _other(random, rows, readings)}
    readings["cqi"] = readings["cqi"].clip(random.integers(2), 15)
    readings = (_phone_logger if phone else _station_logger)(random, readings, clock, activity)
    return SCHEMA.rows(**_with_losses(random, readings), elapsed=elapsed)


def _clock(random: Generator, rows: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's true time in steps, and the seconds between the stamps that the log shows."""
    jitter = random.choice([0, 0.05, 0.2, 0.5], p=[0.4, 0.25, 0.25, 0.1])
    clock = np.cumsum(np.exp(jitter * random.normal(size=rows)) * (1 + (jitter > 0) * random.uniform(0, 0.15)))
    stamps = np.floor(clock) if random.random() < 0.6 else clock
    return clock, np.diff(stamps * step, prepend=np.nan)


def _traffic(random: Generator, clock: np.ndarray) -> np.ndarray:
    """The share of each row in which data flows: a full buffer, repeated downloads, video chunks or browsing."""
    on, off, irregularity = [
        (1e5, 1e-3, 0),
        (log_uniform(random, 5, 30), log_uniform(random, 1.5, 8), log_uniform(random, 0.01, 0.3)),
        (log_uniform(random, 0.5, 5), log_uniform(random, 2, 40), log_uniform(random, 0.02, 0.6)),
        (log_uniform(random, 1, 60), log_uniform(random, 3, 100), 1),
    ][random.choice(4, p=[0.25, 0.3, 0.25, 0.2])]
    return spells(random, clock, on, off, irregularity)


def _radio(random: Generator, rows: int, step: float, activity: np.ndarray) -> Readings:
    """Shadowing and fading towards three cells, handovers with hysteresis, and interference that follows load."""
    speed = log_uniform(random, 3, 120) * (random.random() < 0.6)
    shadow_rows = np.clip(log_uniform(random, 30, 600) / (speed / 3.6 + 0.1) / step, 2, 3000)
    fading_rows = max(0.2, log_uniform(random, 0.02, 1.5) / step)
    shadowing, fading = random.uniform(4, 11), log_uniform(random, 0.3, 3.5)
    cells = np.stack([smoothed(wander(random, rows, shadow_rows), 1) for _ in range(3)]) * shadowing
    serving, margin = np.zeros(rows, int), random.uniform(1, 6)
    best, at = cells.argmax(axis=0), 0
    while at < rows:
        serving[at:] = best[at]
        at += 1 + np.append(cells[:, at + 1 :].max(axis=0) > cells[best[at], at + 1 :] + margin, True).argmax().item()
    second, signal = np.sort(cells, axis=0)[1], cells[serving, np.arange(rows)]

    def noise(low: float, high: float) -> np.ndarray:
        return log_uniform(random, low, high) * restless(random, rows, fading_rows * log_uniform(random, 0.5, 2))

    fast = fading * restless(random, rows, fading_rows)
    load = log_uniform(random, 0.7, 4) * wander(random, rows, log_uniform(random, 2, 60))
    load += random.uniform(0, 3) * random.integers(2) * levels(random, rows, log_uniform(random, 15, 200))
    rsrp = random.uniform(-112, -78) + signal + fast
    quality = random.uniform(0.1, 0.7) * signal + random.uniform(0, 0.5) * (signal - second) + 0.5 * fast - load
    rsrq = random.uniform(-15, -9) + 0.25 * quality - random.uniform(0, 2) * activity + noise(0.3, 2)
    # On a non-standalone network, CQI and RSSI may come from another carrier than the other readings.
    tie = random.choice([1, random.random()])
    own = (
        (1 - tie)
        * random.uniform(1, 5)
        * (wander(random, rows, log_uniform(random, 2, 30)) + levels(random, rows, shadow_rows))
    )
    linked = tie * quality + own
    return {
        "cqi": random.uniform(5, 13.5) + random.uniform(0.25, 0.55) * (linked - linked[0] / 2) + noise(0.3, 2.4),
        "snr": random.uniform(-3, 18) + quality + noise(0.5, 5),
        "rsrp": rsrp,
        "rsrq": rsrq,
        "rssi": rsrp - tie * rsrq + random.uniform(0, 15) + own + noise(0.5, 3),
        "neighbour_rsrp": rsrp - signal + second - fast + noise(0.5, 4),
        "neighbour_rsrq": rsrq - 0.4 * (signal - second) + noise(1, 5),
        "speed": np.maximum(0, speed * (1 + 0.6 * wander(random, rows, 40))).round() + random.integers(2),
        "cell": serving.astype(float),
    }


def _rates(random: Generator, cqi: np.ndarray, activity: np.ndarray) -> Readings:
    """In kbit/s: a share of what the CQI allows, with slow starts, and the acknowledgements that go back."""
    rows = len(cqi)
    share = log_uniform(random, 0.05, 0.7) * wander(random, rows, log_uniform(random, 1, 40))
    share += log_uniform(random, 0.03, 0.4) * restless(random, rows, 0.5)
    second_carrier = spells(random, np.arange(rows), log_uniform(random, 10, 200), log_uniform(random, 10, 200)) > 0.5
    share += random.integers(2) * random.uniform(0.5, 2.5) * second_carrier
    flowing = np.minimum(activity, smoothed(activity, log_uniform(random, 0.1, 2.5)))
    capacity = log_uniform(random, 1e3, 2e5) * (
        smoothed(cqi.clip(1, 15), log_uniform(random, 0.2, 4)) / 10
    ) ** random.uniform(0.3, 1.5)
    chatter = random.exponential(log_uniform(random, 1, 50), rows) * (random.random(rows) < random.random())
    downlink = capacity * flowing * np.exp(share.clip(-4, 3.5)) + chatter
    uplink = downlink ** random.uniform(0.5, 0.8) * np.exp(0.3 * random.normal(size=rows)) * log_uniform(random, 0.1, 1)
    return {"downlink": downlink.round(), "uplink": uplink.round()}


def _other(random: Generator, rows: int, readings: Readings) -> np.ndarray:
    """Any process, perhaps driven by a radio reading: as it is, skewed, floored at zero, or as counts."""
    shape = any_process(random, rows)
    if random.random() < 0.3:
        driver = np.roll(readings[random.choice(RADIO[:3])], random.integers(2))
        shape = shape * random.random() + random.choice([-1, 1]) * (driver - driver.mean()) / (driver.std() + 1e-6)
    size, form = log_uniform(random, 0.5, 30), random.choice(4, p=[0.55, 0.2, 0.15, 0.1])
    skewed = np.exp(np.clip(shape * random.uniform(0.2, 1.2), -5, 5))
    values = [shape + 5 * random.normal(), skewed, np.maximum(0, shape + random.normal(0.5)), skewed][form] * size
    return random.poisson(values).astype(float) if form == 3 else values


def _phone_logger(random: Generator, readings: Readings, clock: np.ndarray, activity: np.ndarray) -> Readings:
    """Whole readings, refreshed on a timer or two, late, and not at all while the modem sleeps."""
    rows = len(clock)

    def timer() -> np.ndarray:
        period = random.choice([1, 2, random.uniform(1, 3), log_uniform(random, 2, 12)], p=[0.15, 0.2, 0.5, 0.15])
        return refreshes(random, clock, period * np.diff(clock).mean())

    main = timer()
    side = main if random.random() < 0.4 else timer() | (random.random(rows) < random.uniform(-0.3, 0.5))
    awake = spells(random, clock, log_uniform(random, 20, 300), log_uniform(random, 4, 80)) > 0
    awake |= random.random() < 0.4
    if random.random() < 0.4:  # CQI is measured only while there is traffic
        awake &= (smoothed(activity, log_uniform(random, 0.5, 6)) > 0.05) | (
            random.random(rows) < 0.3 * random.random()
        )
    taken = random.random(rows) < 1 - random.integers(2) * random.uniform(0, 0.5)
    logged = dict(readings)
    for name in (*RADIO, "other"):
        fresh = side & taken & awake if name in ("cqi", "rssi") else main & (awake | (random.random() < 0.8))
        grain = 2 if name == "rssi" and random.random() < 0.5 else 1
        late = np.roll(readings[name], int(random.random() < 0.2))
        logged[name] = held(np.round(late / grain) * grain, fresh)
    counters = refreshes(random, clock, np.diff(clock).mean() * random.uniform(1, 1.25)) | (random.random() < 0.5)
    logged |= {name: held(readings[name], counters) for name in ("downlink", "uplink")}
    return logged | {"speed": held(readings["speed"], refreshes(random, clock, log_uniform(random, 1, 30)))}


def _station_logger(random: Generator, readings: Readings, clock: np.ndarray, activity: np.ndarray) -> Readings:
    """Fresh in most logs; whole, or averaged over the row; and in some, zero while nothing is scheduled."""
    rows, logged = len(clock), dict(readings)
    fresh = refreshes(random, clock, log_uniform(random, 1, 25)) | (random.random() < 0.8)
    fresh &= random.random(rows) < 1 - (random.random() < 0.15) * random.uniform(0, 0.95)
    for name in (*RADIO, "other"):
        grain = random.choice(
            [1, 0.5, 0.25, 0.1, 1e-3], p=[0.65, 0.03, 0.07, 0.05, 0.2] if name == "cqi" else [0.4, 0.05, 0.05, 0.2, 0.3]
        )
        logged[name] = held(np.round(readings[name] / grain) * grain, fresh)
        if name in ("cqi", "snr", "other") and random.random() < 0.12:
            logged[name] *= (
                activity > 0 if random.random() < 0.4 else random.random(rows) > log_uniform(random, 0.01, 0.4)
            )
    return logged


def _with_losses(random: Generator, readings: Readings) -> Readings:
    """Some readings missing, singly or in runs."""
    rows, lossy = len(readings["cqi"]), {}
    for name, values in readings.items():
        lost = random.random(rows) < (random.random() < 0.2) * log_uniform(random, 0.005, 0.4)
        if random.random() < 0.15:
            lost |= spells(random, np.arange(rows), log_uniform(random, 1, 30), log_uniform(random, 10, 200)) > 0.5
        lossy[name] = np.where(lost, np.nan, values)
    return lossy
