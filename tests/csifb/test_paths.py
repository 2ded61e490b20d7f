"""The path codec's fit. Each codec here is a compiled program, so the tests share a few."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from chanlab_common.errors import InputError
from csifb import read_channels
from csifb.channels import Channels, Grid, Panel
from csifb.datasets import simulate
from csifb.domains import mirror, normalise, to_angle_delay
from csifb.metrics import energy, nmse_db
from csifb.paths.codec import bit_codec, path_codec, real_codec
from csifb.paths.pursuit import fit_paths
from csifb.precoding import precoders_of, sgcs

LINE = Grid(Panel(32), 1, 256)
NR = Grid(Panel(8, 2, 2), 4, 52)
SMALL = Grid(Panel(4, 2, 2), 2, 6, 3)


def through(codec, channels):
    return codec.decode(codec.encode(channels))


def complex_normal(random, *shape):
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64) / 2**0.5


def waves(random, grid, delays):
    """Plane waves at (sample, path) delays in taps, from random angles, with a gain for each rx and polarisation."""
    columns, rows, polarisations = grid.panel
    column, row = (np.exp(2j * np.pi * random.random((*delays.shape, 1)) * np.arange(n)) for n in (columns, rows))
    tone = np.exp(-2j * np.pi * delays[..., None] * np.arange(grid.subcarriers) / grid.subcarriers)
    gain = complex_normal(random, *delays.shape, grid.rx, polarisations)
    response = np.einsum("skxp,skc,skr,skn->sxpcrn", gain, column, row, tone, optimize=True)
    return Channels(response.reshape(-1, *grid.shape).astype(np.complex64), grid)


def test_the_fit_finds_plane_waves_on_another_array_and_tone_count():
    antennas, taps, tones = 12, 10, 64
    gain, angle, delay = np.array([1, 0.5j, -0.2]), np.array([2.3, 11.8, 7.5]), np.array([0.4, 3.7, 3.1])
    steering = np.exp(-2j * np.pi * np.arange(antennas)[:, None] * (angle - antennas // 2) / antennas)
    channel = to_angle_delay((steering * gain) @ np.exp(-2j * np.pi * delay[:, None] * np.arange(tones) / tones), taps)
    paths = fit_paths(channel, 3, tones)
    np.testing.assert_allclose([paths.angle, paths.delay], [angle, delay], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "codec", "required"),
    [
        ("reference_indoor.mat", bit_codec(256), -25.2),
        ("reference_indoor.mat", real_codec(64), -37.5),
        ("raytraced_deepmimo.npy", bit_codec(256), -40),
    ],
)
def test_accuracy_on_the_reference(reference, name, codec, required):
    channels = read_channels(reference / "csi" / name)
    assert nmse_db(channels, through(codec, channels)) < required


def test_each_report_is_the_same_alone_and_at_any_scale(indoor):
    codec = path_codec(Grid.angle_delay(), bits=256)
    reports = codec.encode(indoor[:40])
    np.testing.assert_array_equal(codec.encode(indoor[37]), reports[37])
    np.testing.assert_allclose(codec.decode(reports[37]), codec.decode(reports)[37], atol=1e-6)
    for scale in np.float32([2.0**-100, 2.0**100]):
        np.testing.assert_array_equal(codec.encode(scale * indoor[:40].reshape(4, 10, 32, 32))[3], reports[30:])


def test_a_mirrored_angle_axis_decodes_mirrored(indoor):
    reports = bit_codec(256).encode(indoor[:4])
    mirrored = path_codec(replace(Grid.angle_delay(), mirrored=True), bits=256)
    np.testing.assert_array_equal(mirrored.encode(mirror(indoor[:4])), reports)
    np.testing.assert_array_equal(mirrored.decode(reports), mirror(bit_codec(256).decode(reports)))


def test_denoises_an_estimate_at_10_db(indoor, random):
    clean = indoor[:128]
    noisy = clean + complex_normal(random, *clean.shape) * np.sqrt(energy(clean) / 1024 / 10)[:, None, None]
    assert nmse_db(clean, through(bit_codec(256), noisy)) < -19


@pytest.mark.parametrize("codec", [bit_codec(256), real_codec(64)])
def test_noise_is_no_worse_than_nothing_and_zero_stays_zero(random, codec):
    channels = normalise(complex_normal(random, 32, 32, 32))
    channels[3] = 0
    estimates = through(codec, channels)
    assert not estimates[3].any()
    assert (energy(channels - estimates) <= energy(channels)).all()


@pytest.mark.parametrize("codec", [bit_codec(256), real_codec(64)])
def test_channels_with_fewer_paths_than_a_round_adds(random, codec):
    on_grid = np.zeros((32, 32, 32), np.complex64)
    on_grid[np.arange(32), np.arange(32), random.integers(0, 32, 32)] = 1j
    on_grid[16:, 3, 0] += 0.5
    off_grid = to_angle_delay(waves(random, Grid(Panel(32)), random.uniform(0, 31, (32, 1))).values[:, 0], 32)
    channels = normalise(np.concatenate([on_grid, off_grid]))
    assert (energy(channels - through(codec, channels)) < 1e-4 * energy(channels)).all()


def test_many_fits_at_once_finish():
    """Concurrent batched LAPACK calls deadlock, which the test run's time limit would show."""
    channels = simulate("outdoor", 256, stream="tests")
    assert nmse_db(channels, through(real_codec(64), channels)) < -9


@pytest.mark.parametrize("shift", [0, -3, 40, 0.37, 243.5])
@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1)])
def test_timing_and_signs_cost_nothing(random, shift, signs):
    """The bound is what the same waves reach unshifted, in the benchmark's 32 taps."""
    channels = waves(random, LINE, random.uniform(1, 24, (12, 16)) + shift)
    channels = channels.replace(values=channels.values[..., :: signs[0], :: signs[1]])
    assert nmse_db(channels, through(path_codec(LINE, bits=512), channels)) < -30


def test_paths_may_lie_anywhere_in_delay(random):
    codec = path_codec(LINE, bits=512)
    echo = waves(random, LINE, random.uniform(0, 5, (12, 16)) + 130 * (np.arange(16) % 2))
    spread = waves(random, LINE, random.uniform(0, 256, (12, 16)))
    assert nmse_db(echo, through(codec, echo)) < -29
    assert nmse_db(spread, through(codec, spread)) < -26


def test_a_path_on_a_tap_is_not_lost_among_the_side_lobes_of_others(random):
    strong, weak = (waves(random, LINE, delays).values for delays in (np.full((8, 3), 9.5), np.full((8, 1), 140)))
    channels = Channels(strong + 0.1 * weak, LINE)
    assert nmse_db(channels, through(path_codec(LINE, bits=512), channels)) < -50


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_panel_shares_each_path_over_its_gains(random, scale):
    channels = waves(random, NR, random.uniform(-2, 9, (16, 2)))
    channels.values[5] = 0
    estimates = through(path_codec(NR, bits=168), Channels(channels.values * np.float32(scale), NR))
    assert estimates.grid == NR and nmse_db(channels, estimates) < -16
    np.testing.assert_allclose(np.mean(abs(estimates.values) ** 2, axis=(1, 2, 3)), np.arange(16) != 5, atol=1e-5)


def test_a_rank_serves_precoders_better_than_the_channel_does(reference):
    channels = read_channels(reference / "csi/reference_uma.npz")
    grid, truth = channels.grid, precoders_of(channels)
    rebuilt = through(path_codec(NR, bits=168), channels)
    steered = through(path_codec(grid, bits=111, rank=1), channels)
    assert nmse_db(channels, rebuilt) < -5
    assert sgcs(truth, steered).mean() > 0.87 > sgcs(truth, precoders_of(rebuilt)).mean() > 0.8


def test_the_phases_of_precoders_do_not_matter(random):
    codec = path_codec(NR, bits=111, rank=1)
    truth = precoders_of(waves(random, NR, random.uniform(0, 2, (16, 2))))
    turned = truth.replace(values=truth.values * np.exp(2j * np.pi * random.random((16, 1, 1, 13))))
    figures = [sgcs(truth, through(codec, each)).mean() for each in (truth, turned)]
    assert min(figures) > 0.95 and abs(figures[0] - figures[1]) < 0.01


def test_two_ports_and_three_subcarriers_need_no_sparsity(random):
    grid = Grid(Panel(1, 1, 2), 1, 3, 1)
    channels = Channels(complex_normal(random, 32, *grid.shape), grid)
    assert nmse_db(channels, through(path_codec(grid, bits=128), channels)) < -20


def test_codewords_work_under_jit_vmap_and_grad(random):
    """With the positions fixed, the estimate is a projection P of the channel, which gives the gradient's form."""
    codec, channels = path_codec(SMALL, size=22), waves(random, SMALL, random.uniform(0, 6, (3, 2)))
    probe = complex_normal(random, *SMALL.shape)

    def overlap(channel, codec):
        estimate = through(codec, channel)
        return jnp.vdot(probe, estimate.values).real, estimate

    program = jax.jit(jax.vmap(jax.grad(overlap, has_aux=True), (0, None))).trace(channels, codec)
    gradient, estimates = program.lower().compile()(channels, codec)
    assert nmse_db(channels, jax.device_get(estimates)) < -50

    for channel, found in zip(channels.values, np.asarray(gradient), strict=True):
        atoms = np.linalg.svd(channel.reshape(4, -1))[2][:2]
        projected = (probe.reshape(4, -1) @ atoms.conj().T @ atoms).reshape(SMALL.shape)
        unit = channel / np.linalg.norm(channel)  # the estimate's scale is fixed
        expected = (projected - unit * np.vdot(unit, probe).real) / np.sqrt(np.mean(abs(channel) ** 2))
        np.testing.assert_allclose(found.conj(), expected, atol=5e-3)


def test_the_quantiser_traces_in_either_precision_and_leaves_no_product_to_a_gpus_reduced_one():
    quantiser = path_codec(SMALL, bits=100).quantiser
    with jax.enable_x64():
        program = jax.make_jaxpr(through)(quantiser, Channels(np.ones((2, *SMALL.shape), complex), SMALL))
    assert str(program).count("dot_general[") == str(program).count("precision=(Precision.HIGHEST") > 20


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: path_codec(NR), "one of `size` and `bits`"),
        (lambda: path_codec(NR, size=32, bits=100), "one of `size` and `bits`"),
        (lambda: path_codec(NR, size=18), "19 real numbers"),
        (lambda: path_codec(NR, bits=30), "at least 37"),
        (lambda: path_codec(NR, bits=100, rank=0), "`rank`"),
        (lambda: path_codec(NR, size=38).decode(np.zeros(37)), "38 numbers"),
        (lambda: path_codec(NR, size=38).decode(np.full(38, np.nan)), "NaN"),
        (lambda: path_codec(NR, bits=100).encode(np.full(NR.shape, np.inf)), "infinity"),
        (lambda: path_codec(NR, bits=100).encode(np.ones((4, 32, 51))), "4 x 32 x 52"),
        (lambda: path_codec(NR, bits=100).encode(Channels(np.ones(NR.shape), Grid(Panel(32), 4, 52))), "32x1x1"),
        (lambda: path_codec(NR, bits=100).encode(precoders_of(Channels(np.ones(NR.shape, "F"), NR))), "`rank`"),
    ],
)
def test_refusals_name_their_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
