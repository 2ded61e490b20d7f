"""Downlink channels of 3GPP TR 38.901, drawn by Sionna in the set-up of the 3GPP study of CSI feedback."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from chanlab_common.batches import Progress, no_progress
from chanlab_common.errors import MissingExtra, require
from chanlab_common.memory import empty
from csifb.channels.arrays import Channels
from csifb.channels.grid import Grid, Panel

SCENARIOS = ("uma", "umi", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e")
PANEL = Panel(8, 2, 2)
MAX_LINKS = 2**20
"""The most snapshots x rx antennas x ports of one sample: Sionna's rays take 6 kB for each."""
BLOCK_LINKS, MAX_BLOCK = 2**13, 64
"""The links, and the most samples, that are drawn at a time. A seed's channels depend on both."""
MAX_ENTRIES = 2**27
"""The most complex numbers in one sample."""


def simulate_nr(
    scenario: str,
    samples: int,
    seed: int = 0,
    *,
    panel: Panel = PANEL,
    rx: int = 4,
    subcarriers: int = 52,
    subcarrier_spacing: float = 180e3,
    subbands: int = 13,
    carrier_hz: float = 4e9,
    snapshots: int = 1,
    snapshot_interval: float = 5e-3,
    speed_kmh: float = 3,
    delay_spread: float = 300e-9,
    estimation_snr_db: float | None = None,
    progress: Progress = no_progress,
) -> Channels:
    """(sample, time, rx, tx, subcarrier) responses, each sample an independent user at unit mean power.

    The base station's elements have the TR 38.901 pattern, and are 0.5 wavelengths apart along a row and 0.8 down a
    column; two polarisations are slanted by 45 degrees. The phone has a row of omnidirectional antennas, in vertical
    and horizontal pairs if `rx` is even. "uma" and "umi" drop the user in one sector, indoors 80 % of the time, with
    no path loss or shadowing. `delay_spread` is for the CDL models alone. Times are in seconds and frequencies in Hz.

    A seed's first samples are the same for any `samples`, and `estimation_snr_db` adds noise to those same channels.
    """
    require(scenario in SCENARIOS, f"the `scenario` must be one of {', '.join(SCENARIOS)}, not {scenario!r}")
    for name, count, least in (("samples", samples, 1), ("snapshots", snapshots, 1), ("seed", seed, 0)):
        require(count >= least, f"`{name}` must be at least {least}, not {count}")
    require(0.5e9 <= carrier_hz <= 100e9, f"TR 38.901 holds for a `carrier_hz` of 0.5e9 to 100e9, not {carrier_hz:g}")
    require(0 <= speed_kmh <= 500, f"TR 38.901 holds for a `speed_kmh` of 0 to 500, not {speed_kmh:g}")
    require(0 < delay_spread <= 1e-4, f"the `delay_spread` must be over 0 and at most 1e-4 s, not {delay_spread:g}")
    snr = estimation_snr_db
    require(snr is None or abs(snr) <= 200, f"the `estimation_snr_db` must be from -200 to 200, not {snr}")
    grid = Grid(Panel(*panel), rx, subcarriers, subbands, subcarrier_spacing, snapshot_interval)
    links = snapshots * rx * grid.panel.ports
    require(links <= MAX_LINKS, f"`snapshots` x `rx` x ports is {links:,}, over the limit of {MAX_LINKS:,}")
    entries = links * subcarriers
    require(entries <= MAX_ENTRIES, f"a sample of {entries:,} complex numbers is over the limit of {MAX_ENTRIES:,}")

    block = min(MAX_BLOCK, max(1, BLOCK_LINKS // links))
    response = empty((samples, snapshots, *grid.shape), np.complex64)
    for start in range(0, samples, block):
        with _sionna(seed, start) as sionna:
            paths = _draw_paths(sionna, scenario, block, snapshots, grid, carrier_hz, speed_kmh / 3.6, delay_spread)
        drawn = _response(*paths, grid)[: samples - start]
        response[start : start + block] = drawn if snr is None else with_estimation_noise(drawn, snr, [seed, start])
        progress(min(start + block, samples), samples)
    return Channels(response, grid)


def with_estimation_noise(response: np.ndarray, snr_db: float, seed: Any = 0) -> np.ndarray:
    """A (sample, ...) complex array plus white Gaussian noise, `snr_db` under each sample's own mean power."""
    power = np.mean(np.abs(response) ** 2, axis=tuple(range(1, response.ndim)), keepdims=True)
    noise = np.random.default_rng(seed).standard_normal((*response.shape, 2), np.float32).view(np.complex64)[..., 0]
    return response + noise * np.sqrt(power * 10 ** (-float(snr_db) / 10) / 2)


@contextmanager
def _sionna(*seed: int) -> Iterator[Any]:
    """`sionna.phy.channel`, seeded. Sionna's seed is global, so the caller's generators are put back afterwards."""
    try:
        import torch
        from sionna.phy import channel, config
    except ImportError as error:
        raise MissingExtra('TR 38.901 channels need Sionna: pip install "chanlab[sionna]"') from error
    generator, device = config.torch_rng("cpu"), config.device
    state = generator.get_state()
    try:
        config.device = "cpu"
        generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        with torch.inference_mode():
            yield channel
    finally:
        generator.set_state(state)
        config.device = device


def _draw_paths(
    sionna: Any, scenario: str, users: int, snapshots: int, grid: Grid, carrier: float, speed: float, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gains (user, rx, tx, path, time) and delays (user, path)."""
    models, panel, rate = sionna.tr38901, grid.panel, 1 / (grid.snapshot_interval or math.nan)
    slants = ("dual", "cross") if panel.polarisations == 2 else ("single", "V")
    station = models.PanelArray(panel.rows, panel.columns, *slants, "38.901", carrier, element_vertical_spacing=0.8)
    antennas = (grid.rx, "single", "V") if grid.rx % 2 else (grid.rx // 2, "dual", "VH")
    phone = models.PanelArray(1, *antennas, "omni", carrier)
    if scenario.startswith("cdl"):
        model = models.CDL(scenario[-1].upper(), spread, carrier, phone, station, min_speed=speed, max_speed=speed)
        gains, delays = model(users, snapshots, rate)
    else:
        kind = models.UMa if scenario == "uma" else models.UMi
        model = kind(carrier, "low", phone, station, "downlink", enable_pathloss=False, enable_shadow_fading=False)
        drop = sionna.gen_single_sector_topology(users, 1, scenario, min_ut_velocity=speed, max_ut_velocity=speed)
        model.set_topology(*drop)
        gains, delays = model(snapshots, rate)
    return gains[:, 0, :, 0].numpy(), delays[:, 0, 0].numpy()


def _response(gains: np.ndarray, delays: np.ndarray, grid: Grid) -> np.ndarray:
    """H(f) = sum over paths of gain exp(-2j pi f delay), with f from the carrier, at unit mean power."""
    frequencies = (np.arange(grid.subcarriers) - grid.subcarriers // 2) * (grid.subcarrier_spacing or math.nan)
    turns = np.exp(-2j * np.pi * delays[..., None] * frequencies).astype(np.complex64)
    response = np.moveaxis(gains, -1, 1) @ turns[:, None, None]
    return response / np.sqrt(np.mean(np.abs(response) ** 2, axis=(1, 2, 3, 4), keepdims=True))
