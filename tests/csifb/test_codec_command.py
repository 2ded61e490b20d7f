import json
import zlib
from contextlib import suppress

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import csifb
from chanlab_commands.csi.csi_codec import main
from chanlab_common.errors import InputError
from csifb.bits.bitstream import HEADER_BYTES, Header, read_stream, write_stream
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


@pytest.mark.parametrize("name", ["prvnet.npy", "csinet.npy", "crnet.npy", "paths.npy", "prvnet.csi", "paths.csi"])
def test_what_release_0_2_wrote_decodes_as_it_did(folder, stored, name):
    old, method = stored / "csi-0.2", name.partition(".")[0]
    model, sizes = ("paths", "--antennas 8 --taps 16 --tones 64") if method == "paths" else (old / method, "")
    run("decode", "--model", model, *sizes.split(), old / name, "g.npy")
    np.testing.assert_allclose(np.load("g.npy"), np.load(old / "decoded.npz")[name], atol=1e-4)
    if method != "paths" and name.endswith(".npy"):
        run("encode", "--model", model, old / "channels.npy", "z.npy")
        np.testing.assert_allclose(np.load("z.npy"), np.load(old / name), atol=1e-3)


@pytest.mark.parametrize("version", [1, 2])
def test_every_cut_and_every_altered_byte_is_refused(folder, stored, refused, version):
    write_stream("2.csi", *read_stream(stored / "paths-1.csi"))
    whole = (stored / "paths-1.csi" if version == 1 else folder / "2.csi").read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*(whole[:length] for length in range(len(whole))), *flipped, whole + b"\0"]:
        (folder / "z.csi").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"truncated|altered|newer chanlab|not a \.csi"):
            read_stream("z.csi")
    (folder / "z.csi").write_bytes(whole[:4] + b"\3" + whole[5:])
    assert "version 3 needs a newer" in refused(main, "decode", "--model", "paths", "z.csi", "g.npy")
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
        ("encode --model PRVNET small.npy z.npy", "8 angles x 8 delay taps of 257 tones, but the model takes 32 x 32"),
        ("encode --model . h.npy z.npy", "not a trained model"),
        ("encode --model FORECASTER h.npy z.npy", "it is a forecaster model"),
        ("decode --model PRVNET h.npy g.npy", "codewords are real"),
        ("decode --model paths wide.npy g.npy", "--antennas"),
        ("decode --model paths signed.npy g.npy", "PRVNet"),
        ("score h.npy small.npy", "shape"),
        ("encode --model CSINET --bits 64 OUTDOOR z.csi", "only real numbers"),
        ("encode --model paths --ratio 1/4 --taps 16 h.npy z.npy", "have 32 taps, and --taps says 16"),
        ("encode --model PRVNET --taps 16 h.npy z.npy", "--taps"),
        ("encode --model paths --bits 99 --tones 99999999999 h.npy z.csi", "limit of 65535"),
        ("encode --model paths --bits 99 --combination 3 h.npy z.csi", "--combination does not apply"),
        ("encode --model etype2 --rank 2 h.npy z.csi", "--rank 1 to 1"),
        ("encode --model etype2 --ahead 1 h.npy z.csi", "--ahead needs responses"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(folder, stored, refused, arguments, cause):
    np.save("small.npy", np.ones((2, 8, 8), complex))
    np.save("wide.npy", np.array([[1.0, 0, 50, 3]]))
    np.save("signed.npy", np.array([[1.0, 0, -1, 3, 1, 0, 1, 3]]))
    models = {"PRVNET": stored / "prvnet-1", "FORECASTER": stored / "forecaster-1"}
    models |= {"CSINET": stored / "csi-0.2/csinet", "OUTDOOR": stored / "csi-0.2/channels.npy"}
    assert cause in refused(main, *(models.get(word, word) for word in arguments.split()))
    assert {path.name for path in folder.iterdir()} == {"h.npy", "signed.npy", "small.npy", "wide.npy"}
    assert len(read_channels("h.npy")) == 32


def scored(capsys, *arguments):
    capsys.readouterr()
    run("score", "--json", *arguments)
    return json.loads(capsys.readouterr().out)


def test_a_response_is_scored_whole_and_decodes_on_its_own_subcarriers(folder, stored, capsys):
    response = to_spatial_frequency(np.load("h.npy"), 64) * np.exp(-2j * np.pi * 40 * np.arange(64) / 64)
    np.save("f.npy", response)
    run("encode", "--model", stored / "prvnet-1", "--bits", 251, "--spatial-frequency", "f.npy", "z.csi")
    for name in ("g.npz", "g.npy"):
        run("decode", "--model", stored / "prvnet-1", "z.csi", name)
    truth, found = (np.delete(each.reshape(32, -1), 4, axis=0) for each in (response, np.load("g.npz")["response"]))
    cosines = np.sum(truth.conj() * found, axis=1).real / np.linalg.norm(truth, axis=1) / np.linalg.norm(found, axis=1)
    for name in ("g.npz", "g.npy"):
        figures = scored(capsys, "--spatial-frequency", "f.npy", name)
        assert figures["nmse_db"] == pytest.approx(10 * np.log10(1 - np.mean(cosines**2)), abs=0.01)
        assert figures["nmse_db"] < -2 and figures["channels"] == 31
    # Truncated estimates are charged for what they leave out.
    np.save("cut.npy", csifb.domains.to_angle_delay(response, 32))
    assert scored(capsys, "--spatial-frequency", "f.npy", "cut.npy")["nmse_db"] > -0.1


def test_codewords_decode_without_their_sizes_and_refuse_wrong_ones(folder, stored, refused, capsys):
    channels = stored / "csi-0.2/channels.npy"
    run("encode", "--model", "paths", "--ratio", "1/32", "--tones", 64, channels, "z.npy")
    run("decode", "--model", "paths", "z.npy", "g.mat")
    assert csifb.read_channels("g.mat").grid == csifb.Grid.angle_delay(8, 16, 64)
    assert scored(capsys, "--tones", 64, channels, "g.mat")["nmse_db"] < -1
    assert "has 64 tones; --tones says 257" in refused(
        main, "decode", "--model", "paths", "--tones", 257, "z.npy", "x.npy"
    )
    assert "wrong model" in refused(main, "decode", "--model", stored / "csi-0.2/prvnet", "z.npy", "x.npy")


def test_type_ii_through_files_of_responses_and_of_eigenvectors(folder, panel_channels, capsys):
    channels = panel_channels.replace(values=panel_channels.values[:24].reshape(12, 2, 2, 16, 24))
    csifb.write_channels("h.npz", channels)
    np.save("v.npy", csifb.precoders_of(channels, 2).values.transpose(3, 4, 2, 1, 0))
    eigenvectors = "--axes", "tx,subband,layer,time,sample", "--panel", "4x2x2"
    assert scored(capsys, *eigenvectors, "v.npy", "v.npy")["sgcs"] == pytest.approx([1, 1], abs=1e-5)
    figures = []
    for source in (("h.npz",), (*eigenvectors, "v.npy")):
        run("encode", "--model", "etype2", "--combination", 3, "--rank", 2, *source, "z.csi", "--overwrite")
        run("decode", "--model", "etype2", "z.csi", "g.npz", "--overwrite")
        assert np.load("g.npz")["precoders"].shape == (12, 2, 2, 16, 6) and list(np.load("g.npz")["panel"]) == [4, 2, 2]
        figures.append(scored(capsys, *source, "g.npz"))
    assert "nmse_db" not in figures[0] and figures[0]["sgcs"] == pytest.approx(figures[1]["sgcs"], abs=0.01)
    assert figures[0]["sgcs"][0] > 0.7
    (rate,) = scored(capsys, "h.npz", "g.npz", "--snr-db", 10)["spectral_efficiency"]
    assert 0.8 < rate["share"] < 1


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(
    st.lists(st.tuples(st.integers(5, HEADER_BYTES - 5), st.sampled_from([0, 1, 2, 127, 255])), min_size=1, max_size=3)
)
def test_an_altered_header_with_a_right_checksum_is_read_or_refused(folder, panel_channels, changes):
    write_stream("z.csi", Header("type1", panel_channels.grid, settings={"rank": 1}), np.ones((4, 1, 20), np.uint8))
    data = bytearray((folder / "z.csi").read_bytes())
    for at, value in changes:
        data[at] = value
    data[HEADER_BYTES - 4 : HEADER_BYTES] = zlib.crc32(data[: HEADER_BYTES - 4] + data[HEADER_BYTES:]).to_bytes(4)
    (folder / "z.csi").write_bytes(data)
    with suppress(InputError):
        header, reports = read_stream("z.csi")
        assert np.isfinite(
            csifb.load_codec("type1", header.grid, rank=header.settings.get("rank")).decode(reports)
        ).all()


@pytest.mark.parametrize("method", ["paths", "prvnet"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(HEADER_BYTES, 10**4), st.integers(0, 255)), min_size=1, max_size=30))
def test_altered_reports_with_a_right_checksum_decode_or_are_refused(folder, stored, capsys, method, changes):
    write_stream("z.csi", *read_stream(stored / f"{method}-1.csi"))
    data = bytearray((folder / "z.csi").read_bytes())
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
