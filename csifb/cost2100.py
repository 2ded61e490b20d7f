"""Simulated COST 2100 channels, in the indoor and outdoor settings of the CsiNet benchmark.

Lengths are in metres, delays in seconds and angles in radians. Points are complex numbers x + jy in the
horizontal plane; only scatterers have a height.
"""

from collections.abc import Callable, Mapping
from functools import partial
from math import exp, factorial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random

from csifb.channels.atoms import render
from csifb.channels.grid import BENCHMARK_TONES
from csifb.domains import normalise

LIGHT_SPEED = 3e8
BANDWIDTH_HZ = 20e6
DEGREE = np.pi / 180


class Spreads(NamedTuple):
    """Each cluster's spread in delay, and in azimuth and elevation of departure and arrival."""

    delay: Array
    departure: tuple[Array, Array]
    arrival: tuple[Array, Array]


class Scenario(NamedTuple):
    """The constants and draws that tell one environment from another."""

    carrier_hz: float
    cell_radius: float
    base_station: complex
    draw_user: Callable[[Array], Array]
    region_radius: float
    region_edge: float
    density: Mapping[int, float]  # each possible n_far, with its probability
    max_clusters: int
    own_region_share: float
    single_share: float
    scatterers: int
    draw_spreads: Callable[[Array, int], Spreads]
    decay_per_second: float
    decay_cutoff: float
    shadowing_db: float
    link_delay: tuple[float, float]  # minimum, and mean of the exponential part
    base_station_cluster: bool
    rice_db: tuple[float, float] | None  # mean and deviation of the direct path's K factor
    array_at_user: bool


class Rays(NamedTuple):
    """Propagation paths, each field (path,). Paths of invisible clusters have zero gain."""

    gain: Array
    delay: Array
    direction_cosine: Array


def _poisson(count: int, mean: float) -> float:
    return exp(-mean) * mean**count / factorial(count)


def _indoor_spreads(key: Array, clusters: int) -> Spreads:
    mean = np.array([3e-9, 3 * DEGREE, 1.5 * DEGREE, 4 * DEGREE, DEGREE])[:, None]
    deviation = np.array([0.6e-9, 2 * DEGREE, 1.5 * DEGREE, 2 * DEGREE, DEGREE])[:, None]
    variance = np.log1p((deviation / mean) ** 2)
    spread = mean * jnp.exp(np.sqrt(variance) * random.normal(key, (5, clusters)) - variance / 2)
    return Spreads(spread[0], (spread[1], spread[2]), (spread[3], spread[4]))


def _outdoor_spreads(key: Array, clusters: int) -> Spreads:
    normal = random.normal(key, (4, clusters))
    correlated = np.sqrt(0.9) * normal[0] + np.sqrt(0.1) * normal[1:]
    median, sigma_db = np.array([[139e-9, 0.255, 0.2575], [3.66, 2.43, 2.68]])[..., None]
    spread = median * 10 ** (sigma_db * correlated / 10)
    elevation = jnp.full(clusters, 1.578)
    return Spreads(spread[0], (spread[1], elevation), (spread[2], elevation * DEGREE))


def _indoor_user(key: Array) -> Array:
    return jax.lax.complex(*random.uniform(key, (2,), minval=-10, maxval=10))


def _outdoor_user(key: Array) -> Array:
    offset = random.uniform(key, (2,), minval=-100, maxval=100)
    return jax.lax.complex(*(offset + jnp.copysign(90, offset)))


SCENARIOS = {
    "indoor": Scenario(
        carrier_hz=5.3e9,
        cell_radius=30,
        base_station=10 + 10j,
        draw_user=_indoor_user,
        region_radius=2.72,
        region_edge=1,
        density={1: _poisson(0, 3.8) + _poisson(1, 3.8)} | {n: _poisson(n, 3.8) for n in range(2, 20)},
        max_clusters=46,  # exceeded by about one sample in 200,000
        own_region_share=0.2,
        single_share=0,
        scatterers=3,
        draw_spreads=_indoor_spreads,
        decay_per_second=16e6,
        decay_cutoff=np.inf,
        shadowing_db=0,
        link_delay=(33.6e-9, 107e-9),
        base_station_cluster=True,
        rice_db=None,
        array_at_user=False,
    ),
    "outdoor": Scenario(
        carrier_hz=285e6,
        cell_radius=500,
        base_station=0j,
        draw_user=_outdoor_user,
        region_radius=32.8,
        region_edge=16.8,
        density={6: 1.0},
        max_clusters=47,  # exceeded by about one sample in 30,000
        own_region_share=1,
        single_share=0.1,
        scatterers=27,
        draw_spreads=_outdoor_spreads,
        decay_per_second=12.1e6 * np.log(10) / 10,
        decay_cutoff=2.4e-6,
        shadowing_db=2.05,
        link_delay=(47.9e-9, 854e-9),
        base_station_cluster=False,
        rice_db=(-4.7, 2),
        array_at_user=True,
    ),
}


def _in_disc(key: Array, radius: float, count: int) -> Array:
    area, turn = random.uniform(key, (2, count))
    return radius * jnp.sqrt(area) * jnp.exp(2j * np.pi * turn)


def _leg(terminal: Array | complex, point: Array, height: Array) -> tuple[Array, Array]:
    """The distance from a terminal to scatterers, and the cosine of their azimuth seen from it."""
    offset = point - terminal
    ground = offset.real**2 + offset.imag**2
    return jnp.sqrt(ground + height**2), offset.real * jax.lax.rsqrt(ground + 1e-12)


def _scatter(
    normal: Array, centre: Array, anchor: Array | complex, delay: Array, angles: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Scatterer points and heights, (cluster, scatterer), of clusters whose first axis faces `anchor`."""
    reach = jnp.abs(anchor - centre)
    depth = (delay * LIGHT_SPEED / 6)[:, None] * normal[0]
    width, height = ((reach * jnp.tan(angle / 2) / 3)[:, None] for angle in angles)
    facing = ((anchor - centre) / (reach + 1e-9))[:, None]
    return centre[:, None] + facing * jax.lax.complex(depth, width * normal[1]), height * normal[2]


def _cluster_gains(key: Array, scenario: Scenario, amplitude: Array) -> Array:
    """Shadowed complex Gaussian gains, (cluster, scatterer), of total power amplitude^2 a cluster."""
    fading_key, shadow_key = random.split(key)
    fading = random.normal(fading_key, (2, len(amplitude), scenario.scatterers))
    shadowing = 10 ** (scenario.shadowing_db * random.normal(shadow_key, amplitude.shape) / 20)
    scale = amplitude * shadowing / jnp.sqrt(jnp.sum(fading**2, axis=(0, 2)))
    return jax.lax.complex(*(fading * scale[:, None]))


def _visible_clusters(key: Array, scenario: Scenario) -> Array:
    """Which of `max_clusters` exist: a Poisson count, at least 1, drawn through its distribution function."""
    widening = (scenario.region_radius / (scenario.region_radius - scenario.region_edge)) ** 2
    chances = [
        sum(weight * _poisson(count, n_far * widening) for n_far, weight in scenario.density.items())
        for count in range(scenario.max_clusters)
    ]
    return random.uniform(key) >= np.concatenate([[0], np.cumsum(chances)[1:]])


def _far_rays(key: Array, scenario: Scenario, user: Array) -> Rays:
    keys = iter(random.split(key, 10))
    count, base = scenario.max_clusters, scenario.base_station
    core = scenario.region_radius - scenario.region_edge
    visible = _visible_clusters(next(keys), scenario)
    region = user + _in_disc(next(keys), scenario.region_radius, count)
    edge = np.sqrt(LIGHT_SPEED / scenario.carrier_hz * scenario.region_edge / 8)
    visibility = visible * (0.5 - jnp.arctan((jnp.abs(region - user) - core) / edge) / np.pi)

    own, kind, range_share = random.uniform(next(keys), (3, count))
    elsewhere = _in_disc(next(keys), scenario.cell_radius, count)
    reference = jnp.where(own < scenario.own_region_share, region, elsewhere)
    twin = kind >= scenario.single_share
    spreads = scenario.draw_spreads(next(keys), count)
    turn = (43 + 39 * random.normal(next(keys), (2, count))) * DEGREE
    heading = jnp.exp(1j * (jnp.angle(reference - base) + turn))
    base_range = scenario.cell_radius * range_share
    user_range = base_range * jnp.tan(spreads.departure[0] / 2) / jnp.tan(spreads.arrival[0] / 2)
    base_centre = base + base_range * heading[0]
    user_centre = jnp.where(twin, reference + user_range * heading[1], base_centre)
    link = twin * (scenario.link_delay[0] + scenario.link_delay[1] * random.exponential(next(keys), (count,)))

    normal = random.normal(next(keys), (3, count, scenario.scatterers))
    first = _scatter(normal, base_centre, base, spreads.delay, spreads.departure)
    last = _scatter(normal, user_centre, reference, spreads.delay, spreads.arrival)
    out, departure = _leg(base, *first)
    back, arrival = _leg(user, *(jnp.where(twin[:, None], b, a) for a, b in zip(first, last, strict=True)))

    centre_delay = (base_range + jnp.abs(user_centre - user)) / LIGHT_SPEED + link
    excess = jnp.minimum(centre_delay, scenario.decay_cutoff) - jnp.abs(user - base) / LIGHT_SPEED
    gain = _cluster_gains(next(keys), scenario, visibility * jnp.exp(-scenario.decay_per_second * excess / 2))
    delay = (out + back) / LIGHT_SPEED + link[:, None]
    return Rays(gain, delay, arrival if scenario.array_at_user else departure)


def _local_rays(key: Array, scenario: Scenario, user: Array) -> Rays:
    spread_key, place_key, gain_key = random.split(key, 3)
    centres = jnp.array([user, scenario.base_station] if scenario.base_station_cluster else [user])
    size = scenario.draw_spreads(spread_key, len(centres)).delay * LIGHT_SPEED / 6
    x, y, z = size[:, None] * random.normal(place_key, (3, len(centres), scenario.scatterers))
    scatterers = centres[:, None] + jax.lax.complex(x, y), 0.05 * z
    out, departure = _leg(scenario.base_station, *scatterers)
    back, arrival = _leg(user, *scatterers)
    gain = _cluster_gains(gain_key, scenario, jnp.ones(len(centres)))
    return Rays(gain, (out + back) / LIGHT_SPEED, arrival if scenario.array_at_user else departure)


def draw_rays(key: Array, scenario: Scenario) -> Rays:
    """The paths of one fresh environment."""
    user_key, far_key, local_key, rice_key = random.split(key, 4)
    user = scenario.draw_user(user_key)
    groups = [_far_rays(far_key, scenario, user), _local_rays(local_key, scenario, user)]
    if scenario.rice_db is not None:
        rice = 10 ** ((scenario.rice_db[0] + scenario.rice_db[1] * random.normal(rice_key)) / 10)
        power = rice * sum(jnp.sum(jnp.abs(group.gain) ** 2) for group in groups)
        distance, arrival = _leg(user, jnp.asarray(scenario.base_station), jnp.zeros(()))
        cosine = arrival if scenario.array_at_user else -arrival
        groups.append(Rays(jnp.sqrt(power), distance / LIGHT_SPEED, cosine))
    return Rays(*(jnp.concatenate([part.ravel() for part in field]) for field in zip(*groups, strict=True)))


def channel_of_rays(rays: Rays, carrier_hz: float, antennas: int, taps: int, tones: int) -> Array:
    """The (angle, delay) form of H[n, k] = sum g exp(-j pi n cos(phi)) exp(-2j pi f_k tau).

    The tones f_k span 20 MHz round the carrier, both ends included; antennas are half a wavelength apart.
    """
    angle = antennas // 2 + antennas * rays.direction_cosine / 2
    delay = rays.delay * (BANDWIDTH_HZ * tones / (tones - 1))
    turns = carrier_hz * rays.delay + angle * (antennas - 1) / (2 * antennas)
    centred = rays.gain * jnp.exp(-2j * np.pi * (turns - jnp.round(turns)))
    return render(centred, angle, delay, antennas, taps, tones)


@partial(jax.jit, static_argnames=("scenario", "antennas", "taps", "tones"))
def draw_channel(
    key: Array, scenario: str = "indoor", antennas: int = 32, taps: int = 32, tones: int = BENCHMARK_TONES
) -> Array:
    """One channel, complex (angle, delay), at the benchmark's scale. Batch it with `jax.vmap`."""
    setting = SCENARIOS[scenario]
    return normalise(channel_of_rays(draw_rays(key, setting), setting.carrier_hz, antennas, taps, tones))
