"""Path reports and codewords against docs/path-format.md. Nothing here is compiled."""

from itertools import pairwise
from math import gcd, isqrt

import numpy as np
import pytest
import scipy.special

from chanlab_common.errors import InputError
from csifb.bits.bitstream import read_stream
from csifb.channels import Grid, Panel
from csifb.channels.atoms import dirichlet
from csifb.paths.angle_delay_syntax import AngleDelaySyntax
from csifb.paths.codec import bit_codec, path_codec
from csifb.paths.frequency_syntax import FrequencySyntax

RESPONSES = [
    (Grid(Panel(8, 2, 2), 4, 52), 332),
    (Grid(Panel(32), 1, 256), 512),
    (Grid(Panel(3, 1, 2), 3, 7, 1), 120),
    (Grid(Panel(1, 4, 1), 2, 1, 1), 64),
    (Grid(Panel(2), 1, 3276), 200),
]
EDGES = [0, 1, 2, 3, *(isqrt(2**n) for n in range(4, 30))]
WIDTHS = [low + high - 1 for low, high in pairwise(EDGES)]
BUCKETS = [0, 1, 2, *(2**n + 1 for n in range(1, 18))]


class Reader:
    def __init__(self, report):
        self.bits, self.value, self.width = iter(report.tolist()), 0, 1
        self.widen()

    def widen(self):
        while self.width <= 2**47:
            self.width, self.value = 2 * self.width, 2 * self.value + next(self.bits, 0)

    def take(self, unit, start, frequency):
        self.value, self.width = self.value - unit * start, unit * frequency
        self.widen()

    def uniform(self, total):
        symbol = self.value // (self.width // total)
        self.take(self.width // total, symbol, 1)
        return symbol

    def weighted(self, weights):
        counts = [1 + weight * (16384 - len(weights)) // sum(weights) for weight in weights]
        counts[counts.index(max(counts))] += 16384 - sum(counts)
        unit = self.width // 16384
        symbol = next(s for s in range(len(counts)) if sum(counts[: s + 1]) > self.value // unit)
        self.take(unit, sum(counts[:symbol]), counts[symbol])
        return symbol


def law(edges, scale):
    return [2**40 * scale**2 // (scale + a) ** 2 - 2**40 * scale**2 // (scale + b) ** 2 for a, b in pairwise(edges)]


def level_weights(earlier, levels, gains):
    k, g, zero = len(earlier), len(levels), gains > 1
    if k == g == 0:
        return [2**20 // (abs(c - 3) + 4) ** 2 * (zero or c > 0) for c in range(29)]
    sums = [16 * sum(path[h] for path in earlier) for h in range(gains)]
    mean = sum(sums) // gains
    usual = [mean // max(k, 1) + (each - mean) // (k + 3) for each in sums]
    expected = usual[g] + sum(16 * levels[h] - usual[h] for h in range(g)) // max(g + 2 * (k > 0), 1)
    quarter = min(max(expected // 4, 0), 112)
    middle = sum(WIDTHS[(quarter + n) // 4] for n in range(4))
    return law([0, 23 * zero, *(16 * (2 * e - 1) ** 2 for e in EDGES[2:])], 3 * middle**2 // 2 + 40)


def axes_of(grid):
    return [grid.panel.columns, *[grid.panel.rows] * (grid.panel.rows > 1), grid.subcarriers]


def response(grid, paths):
    total = np.zeros(grid.shape, complex)
    for gain, position in paths:
        for size, at in zip(axes_of(grid), position, strict=True):
            gain = np.multiply.outer(gain, np.exp(-2j * np.pi * (np.arange(size) - (size - 1) / 2) * at / size))
        total += gain.reshape(grid.shape)
    return total / (np.sqrt(np.mean(abs(total) ** 2)) or 1)


def decode_by_the_manual(report, grid):
    reader, sizes, gains = Reader(report), axes_of(grid), grid.rx * grid.panel.polarisations
    count = reader.uniform(1 + max(1, min(len(report) // (12 + 2 * gains), 256, int(np.prod(sizes)))))
    digits = gcd(gains, 8).bit_length() - 1
    frame, mix = reader.uniform(3**digits), np.eye(gains >> digits)
    for digit in reversed(range(digits)):
        turn = 1j ** (frame // 3**digit % 3 - 1)
        mix = np.kron(mix, np.array([[1, turn], [1, -turn]]) / 2**0.5 if frame // 3**digit % 3 else np.eye(2))
    cells, sums, earlier, paths = [0] * len(sizes), [1, 0, 2] if len(sizes) == 3 else [1, 2], [], []
    for k in range(count):
        for axis, size in enumerate(sizes):
            total = 2 * size if size > 1 else 1
            edges, mean = [*(e for e in BUCKETS if e < total), total], (2 * sums[axis] + k) // max(2 * k, 1)
            bucket = reader.weighted(law(edges, sum(BUCKETS[mean : mean + 2])) if k else np.diff(edges).tolist())
            z = edges[bucket] + reader.uniform(edges[bucket + 1] - edges[bucket])
            sums[axis] += bucket * (k > 0)
            cells[axis] = (cells[axis] + (z if axis == len(sizes) - 1 else (z + 1) // 2 if z % 2 else -z // 2)) % total
        levels = []
        for _ in range(gains):
            levels.append(reader.weighted(level_weights(earlier, levels, gains)))
        earlier.append(levels)
        rings = [EDGES[c] + reader.uniform(EDGES[c + 1] - EDGES[c]) for c in levels]
        turns = [reader.uniform(n) / n for n in (max(1, (22 * WIDTHS[c] + 3) // 7) for c in levels)]
        top = WIDTHS[max(levels)]
        norm = top * isqrt(sum((8 * WIDTHS[c] // max(top, 1)) ** 2 for c in levels)) // 8
        places = [max(1, (10 * norm + 11) // 22) if size > 1 else 1 for size in sizes]
        position = [(cell + (reader.uniform(n) + 0.5) / n) / 2 for cell, n in zip(cells, places, strict=True)]
        paths.append((mix.conj().T @ (rings * np.exp(2j * np.pi * np.array(turns))), position))
    return response(grid, paths)


def parsable(syntax, random, tries=60):
    """Random bit strings, but for those that are refused. Few paths are likelier to fit."""
    rows = random.integers(0, 2, (tries, syntax.bits), np.uint8)
    rows[:, :2] *= random.integers(0, 2, (tries, 1), np.uint8)
    rows[0], rows[1] = 0, 1
    kept = []
    for row in rows:
        try:
            syntax.parse(row[None])
        except InputError as error:
            assert "not valid" in str(error)
        else:
            kept.append(row)
    assert 10 < len(kept) < tries
    return np.array(kept)


@pytest.mark.parametrize(("grid", "bits"), RESPONSES)
def test_any_bits_are_refused_or_decode_as_the_manual_says(random, grid, bits):
    rows = parsable(FrequencySyntax(grid, bits), random)
    for row, found in zip(rows, path_codec(grid, bits=bits).decode(rows).values, strict=True):
        np.testing.assert_allclose(found, decode_by_the_manual(row, grid), atol=2e-3)


@pytest.mark.parametrize(("bits", "antennas", "taps"), [(40, 32, 32), (77, 5, 3), (255, 32, 32)])
def test_any_bits_are_refused_or_decode_to_a_finite_angle_delay_channel(random, bits, antennas, taps):
    rows = parsable(AngleDelaySyntax(Grid.angle_delay(antennas, taps), bits), random, 120)
    assert np.isfinite(bit_codec(bits, antennas, taps).decode(rows)).all()


def test_released_reports_and_codewords_decode_as_they_did(stored):
    folder = stored / "csi-0.2"
    expected, codewords = np.load(folder / "decoded.npz"), np.load(folder / "paths.npy")
    grid, (_, reports) = Grid.angle_delay(8, 16, 64), read_stream(folder / "paths.csi")
    decoded = path_codec(grid, size=codewords.shape[1]).decode(codewords)
    np.testing.assert_allclose(decoded, expected["paths.npy"], atol=1e-5)
    decoded = path_codec(grid, bits=reports.shape[-1]).decode(reports)
    np.testing.assert_allclose(decoded, expected["paths.csi"], atol=1e-5)


@pytest.mark.parametrize("grid", [grid for grid, _ in RESPONSES])
def test_codewords_decode_as_the_manual_says(random, grid):
    gain = random.normal(size=(3, 2 * grid.rx * grid.panel.polarisations)).astype(np.float32)
    position = (random.uniform(-1, 2, (3, len(axes_of(grid)))) * axes_of(grid)).astype(np.float32)
    codeword = np.r_[np.hstack([gain, position]).ravel(), 0]
    expected = response(grid, zip(gain.view(np.complex64), position.astype(float), strict=True))
    np.testing.assert_allclose(path_codec(grid, size=len(codeword)).decode(codeword), expected, atol=1e-4)


@pytest.mark.parametrize("period", [1, 2, 3, 52, 65535])
def test_the_kernel_is_exact_on_any_taps(random, period):
    bins, position = np.float32([0, 1, period // 2, period - 1]), np.float32([-0.5, 0, 0.3, period / 2, period - 0.25])
    exact = scipy.special.diric(2 * np.pi * (bins - position[:, None].astype(float)) / period, period)
    np.testing.assert_allclose(dirichlet(position, bins, period, np), exact, atol=1e-6)
