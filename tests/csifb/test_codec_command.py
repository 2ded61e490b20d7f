import zlib

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chanlab_commands.csi.csi_codec import main
from csifb.bits.bitstream import HEADER_BYTES, read_stream
from csifb.channel_files import read_channels
from csifb.datasets import simulate
from csifb.domains import to_spatial_frequency
from csifb.evaluation import score
from csifb.prvnet import bits
from csifb.prvnet.start import init_model
from csifb.prvnet.store import load_model, prvnet_codec, save_model


def run(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture
def folder(tmp_path, monkeypatch, indoor):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", 1e-5 * indoor[:32] * (np.arange(32) != 4)[:, None, None])
    return tmp_path


@pytest.mark.parametrize(("size", "middle", "required"), [("--bits 251", "z.csi", -22), ("--ratio 1/64", "z.npy", -19)])
def test_paths_through_files(folder, capsys, size, middle, required):
    run("encode", "--model", "paths", *size.split(), "h.npy", middle)
    run("decode", "--model", "paths", middle, "g.mat")
    run("score", "h.npy", "g.mat")
    line = capsys.readouterr().out.splitlines()[-1]
    assert float(line.split()[1]) < required and "1 all-zero" in line
    if middle == "z.csi":
        assert HEADER_BYTES < 100 and (folder / middle).stat().st_size == HEADER_BYTES + 32 * 251 // 8
    else:
        assert np.load(middle).shape == (32, 32)


def test_the_link_command(folder, capsys):
    run("link", "--model", "paths", "--ratio", "1/16", "--snr-db", 23, "h.npy")
    shown = capsys.readouterr().out
    assert "128 channel uses of 4-PAM at 23 dB carry 240 bits" in shown and "\n0 reports were lost" in shown


def test_prvnet_in_bits_nears_its_analogue_form(stored, indoor):
    model, channels = load_model(stored / "prvnet-1"), indoor[:128]
    codecs = [bits.bit_codec(model, budget) for budget in (64, 128, 512)] + [prvnet_codec(model)]
    few, more, many, analogue = (score(channels, codec.decode(codec.encode(channels))).nmse_db for codec in codecs)
    assert 0 > few > more > many == pytest.approx(analogue, abs=0.05)


def test_an_aligned_prvnet_sends_its_shift_in_bits():
    channels = simulate("outdoor", 1000, stream="tests")
    model, channels = (
        init_model(jax.random.key(0), channels, 512),
        channels[:128] * (np.arange(128) > 0)[:, None, None],
    )
    digital, analogue = (
        codec.decode(codec.encode(channels)) for codec in (bits.bit_codec(model, 6000), prvnet_codec(model))
    )
    np.testing.assert_allclose(digital, analogue, atol=2e-3)
    assert not digital[0].any()


@pytest.mark.parametrize("method", ["paths", "prvnet"])
def test_version_1_streams_decode_to_their_stored_results(folder, stored, method):
    model = "paths" if method == "paths" else stored / "prvnet-1"
    run("decode", "--model", model, stored / f"{method}-1.csi", "g.npy")
    np.testing.assert_allclose(np.load("g.npy"), np.load(stored / "expected-1.npz")[f"{method}_stream"], atol=1e-4)


def test_every_cut_and_every_altered_byte_is_refused(folder, stored, refused):
    whole = (stored / "paths-1.csi").read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*(whole[:length] for length in range(len(whole))), *flipped, whole + b"\0"]:
        (folder / "z.csi").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"truncated|altered|newer chanlab|not a \.csi"):
            read_stream("z.csi")
    (folder / "z.csi").write_bytes(whole[:4] + b"\2" + whole[5:])
    assert "version 2 needs a newer" in refused(main, "decode", "--model", "paths", "z.csi", "g.npy")
    assert not (folder / "g.npy").exists()


def test_the_wrong_model_is_refused(folder, stored, refused):
    other = load_model(stored / "prvnet-1")
    save_model("other", jax.tree.map(lambda leaf: leaf * 1.001, other))
    for model, stream in (("other", "prvnet"), ("paths", "prvnet"), ("other", "paths")):
        assert "wrong model" in refused(main, "decode", "--model", model, stored / f"{stream}-1.csi", "g.npy")
    assert not (folder / "g.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("encode --model paths --bits 8 h.npy z.csi", "too few"),
        ("encode --model PRVNET --bits 8 h.npy z.csi", "too few"),
        ("encode --model paths --bits 99999 h.npy z.csi", "limit"),
        ("encode --model paths h.npy z.npy", "needs --ratio or --bits"),
        ("encode --model paths --ratio 1/4 --bits 99 h.npy z.csi", "not both"),
        ("encode --model paths --ratio 1/1024 h.npy z.npy", "4 real numbers"),
        ("encode --model paths --ratio 1/4 --tones 8 h.npy z.npy", "--tones"),
        ("encode --model paths --ratio 1/4 h.npy h.npy --overwrite", "is the input"),
        ("encode --model PRVNET --ratio 1/4 h.npy z.npy", "the model sends 32"),
        ("encode --model PRVNET small.npy z.npy", "8 x 8, but the model takes 32 x 32"),
        ("encode --model . h.npy z.npy", "not a trained model"),
        ("encode --model FORECASTER h.npy z.npy", "it is a forecaster model"),
        ("decode --model PRVNET h.npy g.npy", "codewords are real"),
        ("decode --model paths wide.npy g.npy", "--antennas"),
        ("decode --model paths signed.npy g.npy", "PRVNet"),
        ("score h.npy small.npy", "shape"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(folder, stored, refused, arguments, cause):
    np.save("small.npy", np.ones((2, 8, 8), complex))
    np.save("wide.npy", np.array([[1.0, 0, 50, 3]]))
    np.save("signed.npy", np.array([[1.0, 0, -1, 3, 1, 0, 1, 3]]))
    models = {"PRVNET": stored / "prvnet-1", "FORECASTER": stored / "forecaster-1"}
    assert cause in refused(main, *(models.get(word, word) for word in arguments.split()))
    assert {path.name for path in folder.iterdir()} == {"h.npy", "signed.npy", "small.npy", "wide.npy"}
    assert len(read_channels("h.npy")) == 32


def test_spatial_frequency_files_are_coded_with_their_own_tone_count(folder, capsys):
    np.save("f.npy", to_spatial_frequency(np.load("h.npy"), 257))
    run("encode", "--model", "paths", "--bits", 251, "--spatial-frequency", "f.npy", "z.csi")
    run("decode", "--model", "paths", "z.csi", "g.npy")
    run("score", "--spatial-frequency", "--sgcs", "f.npy", "g.npy")
    run("score", "--sgcs", "h.npy", "g.npy")
    *_, transformed, direct = capsys.readouterr().out.splitlines()
    assert transformed == direct and float(direct.split()[1]) < -22 and "SGCS 0.99" in direct
    assert read_stream("z.csi")[0][1:4] == (32, 32, 257)


@pytest.mark.parametrize("method", ["paths", "prvnet"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(HEADER_BYTES, 10**4), st.integers(0, 255)), min_size=1, max_size=30))
def test_altered_reports_with_a_right_checksum_decode_or_are_refused(folder, stored, capsys, method, changes):
    data = bytearray((stored / f"{method}-1.csi").read_bytes())
    for at, value in changes:
        data[HEADER_BYTES + at % (len(data) - HEADER_BYTES)] = value
    data[HEADER_BYTES - 4 : HEADER_BYTES] = zlib.crc32(data[: HEADER_BYTES - 4] + data[HEADER_BYTES:]).to_bytes(4)
    (folder / "z.csi").write_bytes(data)
    try:
        run("decode", "--model", "paths" if method == "paths" else stored / "prvnet-1", "z.csi", "g.npy", "--overwrite")
    except SystemExit:
        assert "report" in capsys.readouterr().err
    else:
        assert np.isfinite(np.load("g.npy")).all()
