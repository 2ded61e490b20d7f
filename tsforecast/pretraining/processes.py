"""Random processes of every usual shape, and the ways in which a logger spoils them. All are (row,) arrays."""

import numpy as np
import scipy.signal
from numpy.random import Generator


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def wander(random: Generator, rows: int, memory: float) -> np.ndarray:
    """A stationary first-order autoregression of unit variance, with this correlation time in rows."""
    kept = np.exp(-1 / memory)
    shocks = np.sqrt(1 - kept**2) * random.normal(size=rows)
    return scipy.signal.lfilter([1], [1, -kept], shocks, zi=[kept * random.normal()])[0]


def smoothed(values: np.ndarray, memory: float) -> np.ndarray:
    kept = np.exp(-1 / memory)
    return scipy.signal.lfilter([1 - kept], [1, -kept], values, zi=[kept * values[0]])[0]


def restless(random: Generator, rows: int, memory: float) -> np.ndarray:
    """`wander`, with calm and stormy spells and, in some logs, heavy tails."""
    storms = random.uniform(0, 0.6) * wander(random, rows, log_uniform(random, 5, 100))
    return wander(random, rows, memory) * np.exp(
        storms + random.uniform(0, 0.5) * random.integers(2) * random.normal(size=rows)
    )


def held(values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Each value repeated until the next fresh row."""
    return values[np.maximum.accumulate(np.where(fresh, np.arange(len(values)), 0))]


def levels(random: Generator, rows: int, memory: float) -> np.ndarray:
    """Steps to new levels, at random times."""
    return held(random.normal(size=rows), random.random(rows) < 1 / memory)


def spells(random: Generator, clock: np.ndarray, on: float, off: float, irregularity: float = 1.0) -> np.ndarray:
    """The share of each row that falls in an on spell. Spells have these typical lengths on the rows' `clock`."""
    count, bounds = int(3 * clock[-1] / (on + off)) + 4, np.append(clock[0] - 1, clock)
    edges = np.cumsum(np.array([on, off]) * np.exp(irregularity * random.normal(size=(count, 2))))
    edges = np.append(0, edges) - random.uniform(0, edges[1])
    time_on = np.append(0, np.cumsum(np.diff(edges) * np.tile([1, 0], count)))
    return (np.diff(np.interp(bounds, edges, time_on)) / np.diff(bounds)).round(6)


def refreshes(random: Generator, clock: np.ndarray, period: float) -> np.ndarray:
    """The rows that follow a tick of a timer with this period. `clock` is in usual steps."""
    ticks = period * (1 + random.choice([0, 0.03, 0.1, 0.3]) * random.normal(size=int(1.5 * clock[-1] / period) + 9))
    return np.diff(np.searchsorted(np.cumsum(np.abs(ticks)), clock + random.uniform(0, period)), prepend=-1) > 0


def wave(random: Generator, rows: int) -> np.ndarray:
    """A sine, a sawtooth, a square wave or a repeated pattern, whose period may drift."""
    period = log_uniform(random, 3, 150)
    period = round(period) if random.random() < 0.5 else period
    turns = np.cumsum(1 + random.choice([0, 0, 0.1]) * wander(random, rows, 30)) / period + random.random()
    shapes = [np.sin(2 * np.pi * turns)] * 3 + [2 * (turns % 1) - 1, np.sign(turns % 1 - random.uniform(0.2, 0.8))]
    shapes.append(random.normal(size=round(period) + 1)[(turns % 1 * period).astype(int)])
    return shapes[random.integers(len(shapes))] * random.choice([-1.4, 1.4])


def any_process(random: Generator, rows: int) -> np.ndarray:
    """A sum of a few processes of different kinds, with a deviation near 1."""
    makers = [
        lambda: wander(random, rows, log_uniform(random, 0.5, 300)),
        lambda: wander(random, rows, log_uniform(random, 3, 3000)),
        lambda: restless(random, rows, log_uniform(random, 0.3, 100)),
        lambda: 1.4 * smoothed(wander(random, rows, memory := log_uniform(random, 2, 60)), memory),
        lambda: levels(random, rows, log_uniform(random, 5, 300)),
        lambda: wave(random, rows),
        lambda: np.linspace(-1, 1, rows) * random.normal() + wander(random, rows, 3000),
        lambda: smoothed(random.normal(size=rows) * (random.random(rows) < 0.03), log_uniform(random, 0.2, 8)) * 8,
    ]
    chosen = random.choice(len(makers), random.integers(1, 4), p=np.array([4, 3, 3, 2, 2, 4, 1, 1]) / 20)
    total = sum(makers[kind]() * (log_uniform(random, 0.15, 1) if place else 1) for place, kind in enumerate(chosen))
    return total + (random.random() < 0.7) * log_uniform(random, 0.03, 2) * random.normal(size=rows)
