import importlib.util
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import csifb
from chanlab_common.errors import InputError
from csifb.beams import rings
from csifb.beams.alignment import Tuning, align
from csifb.beams.codec import beams_codec
from csifb.beams.coder import coder_of, find, goal_of, parse, reports_of, vectors_of
from csifb.beams.context import complex_of
from csifb.beams.examples import lesson_of
from csifb.beams.frame import choose_frame, frame_counts, frame_matrix, to_delays, to_subbands
from csifb.beams.network import apply_network, float_weights
from csifb.beams.relaxed import relaxed_cost, size_bits
from csifb.beams.store import SHIPPED, load_prior, prior_id, save_prior, shipped_folder
from csifb.channels import Channels, Grid, Panel
from csifb.codebooks.etype2 import etype2_codec
from csifb.precoding import precoders_of, sgcs

GRID = Grid(Panel(8, 2, 2), 4, 52, 13)
RELEASED = ["143edb68c58fa2f9b69521b143e67070"]

spec = importlib.util.spec_from_file_location("beams_reference", Path(__file__).with_name("beams_reference.py"))
second = importlib.util.module_from_spec(spec)
spec.loader.exec_module(second)


@pytest.fixture(scope="module")
def prior():
    return load_prior()


@pytest.fixture(scope="module")
def vectors(stored):
    """Sixteen streams of four reports at rank 2, with their symbols and some precoders, on `panel_channels`' grid."""
    return dict(np.load(stored / "beams-1.npz"))


def quality(codec, truth):
    return sgcs(truth, codec.decode(codec.encode(truth))).mean()


@pytest.mark.parametrize(
    ("rank", "combination", "bits"),
    [(1, 1, 50), (1, 3, 78), (1, 4, 108), (1, 6, 165), (2, 3, 150), (2, 4, 225), (4, 4, 250)],
)
def test_it_matches_type_two_in_fewer_bits(reference, prior, rank, combination, bits):
    truth = precoders_of(csifb.read_channels(reference / "csi" / "reference_uma.npz")[:96], rank)
    ours, standard = beams_codec(prior, truth.grid, bits, rank), etype2_codec(truth.grid, combination, rank)
    assert quality(ours, truth) > quality(standard, truth)


def test_released_priors_never_change():
    assert [prior_id(load_prior(folder)).hex() for folder in SHIPPED] == RELEASED
    assert shipped_folder(bytes.fromhex(RELEASED[0])) == SHIPPED[0] and shipped_folder(bytes(16)) is None
    assert all((folder / "model.npz").stat().st_size < 2**20 for folder in SHIPPED)


def test_stored_reports_decode_alone_and_in_a_batch(vectors, panel_channels):
    coder = coder_of(load_prior(SHIPPED[0]), panel_channels.grid, 64, 2)
    for streams in (slice(0, 1), slice(None)):
        last = None
        for time in range(vectors["reports"].shape[1]):
            last = parse(coder, vectors["reports"][streams, time], last)
            assert np.array_equal(last.cells, vectors["cells"][streams, time])
            assert np.array_equal(last.header, vectors["headers"][streams, time])
    decoded = csifb.load_codec(SHIPPED[0], panel_channels.grid, bits=64, rank=2).decode(vectors["reports"][:4])
    np.testing.assert_allclose(decoded.values, vectors["precoders"], atol=1e-4)


def test_stored_reports_decode_at_any_precision_and_device_count(stored):
    program = f"""
import numpy as np
from csifb.beams.coder import coder_of, parse
from csifb.beams.store import SHIPPED, load_prior
from csifb.channels import Grid, Panel
stored, last = np.load({str(stored / "beams-1.npz")!r}), None
coder = coder_of(load_prior(SHIPPED[0]), Grid(Panel(4, 2, 2), 2, 24, 6), 64, 2)
for reports, cells in zip(stored["reports"][0], stored["cells"][0]):
    last = parse(coder, reports[None], last)
    assert np.array_equal(last.cells[0], cells)
"""
    settings = {"JAX_ENABLE_X64": "1", "JAX_DEFAULT_MATMUL_PRECISION": "bfloat16", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True, timeout=200)


def test_a_decoder_written_from_the_manual_agrees(prior, vectors, panel_channels, random):
    grid = panel_channels.grid
    coder, last, previous = coder_of(prior, grid, 64, 2), None, None
    assert vectors["headers"][0, 1:3, 0].all()
    for index, report in enumerate([*vectors["reports"][0, :3], *random.integers(2, size=(3, 64)), np.ones(64, int)]):
        last = parse(coder, report[None], last)
        header, previous = second.decode(prior, grid.panel, grid.subbands, 2, report, previous)
        assert np.array_equal(complex_of(last.cells[0]) * rings.STEP, list(previous.values()))
        assert header[0] == last.header[0, 0] and (header[0] or header == last.header[0].tolist())
        if index < 3:
            theirs = second.precoders(grid.panel, grid.subbands, 2, last.header[0], previous)
            assert sgcs(theirs, vectors_of(coder, last)[0]).min() > 0.9999


@given(bits=st.integers(33, 75), seed=st.integers(0, 1000))
def test_the_decoder_reads_what_the_encoder_chose(prior, panel_channels, bits, seed):
    coder = coder_of(prior, panel_channels.grid, bits, 2)
    truth = precoders_of(panel_channels[seed % 500 :][:16, 0], 2).values
    noise = np.random.default_rng(seed).normal(size=truth.shape) * (seed % 3) ** 2 / 8
    goal = goal_of(coder, truth + noise)
    found = find(coder, goal)
    symbols = parse(coder, reports_of(coder, found))
    assert np.array_equal(symbols.cells, found.cells) and np.array_equal(symbols.header, goal.header)


@given(bits=st.integers(33, 75), ones=st.sampled_from([0, 0.05, 0.5, 0.95, 1]), seed=st.integers(0, 1000))
def test_any_string_decodes_to_unit_vectors(prior, panel_channels, bits, ones, seed):
    reports = np.random.default_rng(seed).random((16, bits)) < ones
    decoded = beams_codec(prior, panel_channels.grid, bits, 2).decode(reports).values
    np.testing.assert_allclose(np.linalg.norm(decoded, axis=-2), 1, atol=1e-5)


def test_a_wide_search_writes_better_reports_for_the_same_decoder(prior, panel_channels):
    truth = precoders_of(panel_channels[:32], 2)
    usual, wide = (beams_codec(prior, truth.grid, 64, 2, paths) for paths in (None, 16))
    assert sgcs(truth, usual.decode(wide.encode(truth))).mean() > sgcs(truth, usual.decode(usual.encode(truth))).mean()


def test_scale_leading_axes_and_zero_channels(prior, panel_channels):
    codec, channels = beams_codec(prior, panel_channels.grid, 64, 2), panel_channels[:16]
    reports = codec.encode(channels)
    assert reports.shape == (16, 1, 64) and codec.decode(reports[0, 0]).shape == (2, 16, 6)
    assert np.array_equal(codec.encode(channels.replace(values=channels.values * 2.0**-60)), reports)
    assert np.isfinite(codec.decode(codec.encode(channels.replace(values=0 * channels.values))).values).all()


@pytest.mark.parametrize(("panel", "subbands", "rank"), [("4x1x1", 48, 1), ("2x1x2", 12, 4), ("3x2x1", 32, 1)])
def test_more_bits_are_better_on_any_panel(prior, random, panel, subbands, rank):
    grid = Grid(Panel.parse(panel), 4, subbands, subbands)
    channels = Channels(random.normal(size=(16, *grid.shape, 2)) @ [1, 1j], grid)
    scores = [quality(beams_codec(prior, grid, bits, rank), precoders_of(channels, rank)) for bits in (70, 400, 2000)]
    assert scores[0] < scores[1] < scores[2] and scores[2] > 0.97


@pytest.mark.parametrize(
    ("change", "words"),
    [({"bits": 8}, "`bits`"), ({"bits": 10**6}, "`bits`"), ({"rank": 5}, "`rank`"), ({"paths": 0}, "`paths`"),
     ({"grid": Grid(Panel(64, 8, 2))}, "256 ports")],
)  # fmt: skip
def test_limits_are_refused(prior, change, words):
    with pytest.raises(InputError, match=words):
        beams_codec(prior, **{"grid": GRID, "bits": 100} | change)


def test_wrong_input_is_refused(prior, panel_channels):
    codec, some = beams_codec(prior, panel_channels.grid, 64), panel_channels[:2]
    for call, argument, words in [
        (codec.encode, some.replace(values=some.values * np.nan), "NaN"),
        (codec.encode, some.replace(grid=replace(some.grid, panel=Panel(8, 1, 2))), "8x1x2"),
        (jax.jit(codec.encode), some, "on the host"),
        (codec.decode, np.zeros((2, 63), np.uint8), "64 bits"),
        (codec.decode, np.full((2, 64), 2), "zeros and ones"),
    ]:
        with pytest.raises(InputError, match=words):
            call(argument)


def test_a_prior_survives_its_file_and_damage_is_named(prior, tmp_path):
    save_prior(tmp_path, prior)
    assert prior_id(load_prior(tmp_path)) == prior_id(prior) != prior_id(prior._replace(modes=prior.modes + 1))
    for damaged in (
        prior._replace(modes=0 * prior.modes),
        prior._replace(context=jax.tree.map(lambda leaf: leaf * 64, prior.context)),
        prior._replace(context=jax.tree.map(lambda leaf: leaf[1:], prior.context)),
    ):
        save_prior(tmp_path, damaged)
        with pytest.raises(InputError, match=r"model\.npz: its"):
            load_prior(tmp_path)


@given(columns=st.integers(1, 9), rows=st.integers(1, 4), pols=st.integers(1, 2), seed=st.integers(0, 1000))
def test_the_frame_is_unitary_and_finds_a_plane_wave(columns, rows, pols, seed):
    panel, random = Panel(columns, rows, pols), np.random.default_rng(seed)
    frame = random.integers(frame_counts(panel))
    across, down = (np.exp(2j * np.pi * np.arange(side) * index / count) for side, index, count in
                    zip((columns, rows), frame[1:], frame_counts(panel)[1:], strict=True))  # fmt: skip
    wave = np.kron(np.eye(pols)[frame[0]], np.kron(across, down))
    assert np.array_equal(choose_frame(wave[None, :, None], panel), frame)
    matrix = frame_matrix(frame, panel)
    np.testing.assert_allclose(matrix @ matrix.conj().T, np.eye(panel.ports), atol=1e-5)
    assert abs((matrix @ wave)[0]) == pytest.approx(np.linalg.norm(wave), rel=1e-5)


@pytest.mark.parametrize("subbands", [1, 13, 64, 65])
def test_delays_are_a_centred_dft(random, subbands):
    values = random.normal(size=(3, subbands, 2)) @ [1, 1j]
    matrix = np.exp(-2j * np.pi * np.outer(np.arange(subbands) - (subbands - 1) / 2, np.fft.fftfreq(subbands)))
    np.testing.assert_allclose(to_delays(values), values @ matrix / np.sqrt(subbands), atol=1e-5)
    np.testing.assert_allclose(to_subbands(to_delays(values)), values, atol=1e-5)


def test_the_frame_and_the_alignment_run_under_jit(panel_channels):
    panel, truth = panel_channels.grid.panel, precoders_of(panel_channels[0, 0]).values

    def coefficients(vectors):
        beams = frame_matrix(choose_frame(vectors, panel), panel) @ vectors
        return align(beams, 1, 60, Tuning(rounds=2)).coefficients

    np.testing.assert_allclose(jax.jit(coefficients)(truth), coefficients(truth), atol=1e-3)


def test_the_relaxed_cost_is_a_kl_and_a_mean_error(random):
    """Against the sums over 720 points on each ring."""
    logits, target = random.normal(size=rings.SIZES) - np.arange(rings.SIZES), np.complex64(1.3 - 0.4j)
    points = np.arange(8)[:, None] * np.exp(2j * np.pi * np.arange(720) / 720)
    p = np.broadcast_to((2**logits / (2**logits).sum())[:8, None] / 720, points.shape)
    errors = np.abs(target - 0.2j - points) ** 2
    q = p * 2 ** (-errors / 0.3)
    q /= q.sum()
    cost = jax.jit(relaxed_cost, static_argnums=3)(logits, np.complex64(0.2j), target, 0.3)
    np.testing.assert_allclose(cost, [(q * np.log2(q / p)).sum(), (q * errors).sum()], rtol=1e-3)

    def objective(mean):
        rate, distortion = relaxed_cost(logits, mean + 0.2j, target, 0.3)
        return rate + distortion / 0.3

    gradient = jax.jit(jax.grad(objective))(0.0)
    assert gradient == pytest.approx(-2 / 0.3 * (q * (target - 0.2j - points).real).sum(), rel=1e-3)


def test_the_float_model_counts_the_bits_that_were_sent(prior, panel_channels):
    coder = coder_of(prior, panel_channels.grid, 64, 2)
    rows = lesson_of(coder, precoders_of(panel_channels[:64], 2).values).examples
    logits, _ = jax.jit(apply_network)(float_weights(prior.context), rows.context)
    points = np.log2(rings.RINGS * np.where(rows.context.side[:, 35, None], 1, rings.PHASES))
    bits = np.asarray(jax.jit(size_bits)(logits, rows.size)) + points[np.arange(len(points)), rows.size]
    assert 45 < (rows.weight * bits).sum() / 64 < 64 - 6  # the frame takes the rest
