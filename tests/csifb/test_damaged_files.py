"""Files that are cut, altered or absurd give what they held, or one clear error."""

import json
import shutil
import zlib

import h5py
import numpy as np
import pytest
import scipy.io

import csifb
from chanlab_commands.csi.csi_codec import main
from chanlab_common.errors import InputError
from chanlab_common.storage.model_files import read_header, read_model, write_model
from csifb.beams.store import SHIPPED, load_prior
from csifb.bits.bitstream import HEADER_BYTES, Header, read_stream, write_stream
from csifb.channel_files.array_files import read_npy, write_npy
from csifb.codeword_files import write_codewords
from csifb.methods import source_of

GRID = csifb.Grid(csifb.Panel(2, 1, 2), 1, 3, 2, 15e3)
CHANNELS = csifb.Channels(np.exp(1j * np.arange(24)).reshape(2, 1, 1, 4, 3).astype(np.complex64), GRID)


def read_after(damages, path, read):
    """What is read from those damaged copies of a file that are not refused."""
    for damaged in damages(path.read_bytes()):
        path.unlink()
        path.write_bytes(damaged)
        try:
            yield read()
        except InputError as error:
            assert str(path.parent) in str(error)


def cuts(whole):
    return [whole[:length] for length in range(len(whole))]


def flips(whole):
    return [whole[:at] + bytes([byte ^ 1 << at % 8]) + whole[at + 1 :] for at, byte in enumerate(whole)]


def hidden_members(whole):
    """The zip directory's first entry says that a comment follows it, which then swallows the others."""
    at = whole.index(b"PK\1\2") + 33
    return [whole[:at] + b"\x10" + whole[at + 1 :]]


@pytest.mark.parametrize(("suffix", "damages"), [("npz", flips), ("npz", hidden_members), ("mat", cuts)])
def test_damaged_channels_are_whole_or_refused(tmp_path, suffix, damages):
    csifb.write_channels(path := tmp_path / f"h.{suffix}", CHANNELS)
    for found in read_after(damages, path, lambda: csifb.read_channels(path)):
        assert found.grid == GRID and np.array_equal(found, CHANNELS)


def test_a_damaged_compressed_mat_is_whole_or_refused(tmp_path):
    scipy.io.savemat(
        path := tmp_path / "h.mat", {"response": CHANNELS.values, "panel": GRID.panel}, do_compression=True
    )
    for found in read_after(flips, path, lambda: csifb.read_channels(path)):
        assert found.grid.panel == GRID.panel and np.array_equal(found, CHANNELS)


def test_a_damaged_type_of_number_in_a_v73_mat_is_refused_before_it_is_read(tmp_path):
    with h5py.File(path := tmp_path / "h.mat", "w") as file:
        file["response"] = np.ones((3, 4, 1, 1, 2), [("real", "f4"), ("imag", "f4")])
    exponent = bytes.fromhex("170800177f")  # its place and size, the mantissa's, and its bias of 127
    path.write_bytes(path.read_bytes().replace(exponent, exponent[:-1] + b"\x77", 1))
    with pytest.raises(InputError, match="unknown type of number"):
        csifb.read_channels(path)


@pytest.mark.parametrize("damages", [cuts, flips, hidden_members])
def test_a_damaged_model_is_whole_or_refused(tmp_path, damages):
    write_model(tmp_path, "kind", {"size": 3}, {"layer": {"bias": np.arange(3.0)}}, {"view": "text"})
    found = read_after(damages, tmp_path / "model.npz", lambda: (read_header(tmp_path), read_model(tmp_path, "kind")))
    for header, (_, arrays) in found:
        assert header == ("kind", {"size": 3}, {"view": "text"}) and list(arrays["layer"]["bias"]) == [0, 1, 2]


def test_a_npy_holds_one_array_and_its_whole_note(tmp_path):
    csifb.write_channels(path := tmp_path / "h.npy", CHANNELS)
    array, note = path.read_bytes().split(b"\nchanlab ")
    for damaged in (array + array, array + b"\nchan", array + b"\nchanlob " + note, array + b"\nchanlab " + note[:-2]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"more follows its array|not a readable"):
            csifb.read_channels(path, axes="sample,time,rx,tx,subcarrier")


def test_a_number_too_large_to_scale_is_not_read_as_a_channel_of_zeros(tmp_path):
    csifb.write_channels(tmp_path / "h.npz", CHANNELS.replace(values=CHANNELS.values * np.float32(3e38)))
    with pytest.raises(InputError, match="sample 0 holds NaN or infinity, or nearly"):
        csifb.read_channels(tmp_path / "h.npz")


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("grid", "panel", [8.0, 1, 1]),
        ("grid", "rx", True),
        ("grid", "subcarriers", 64.5),
        ("grid", "mirrored", "yes"),
        ("grid", "domain", "time"),
        ("grid", "domain", "frequency"),
        ("settings", "ahead", -1),
        ("settings", "rank", 1.5),
    ],
)
def test_a_note_of_codewords_with_a_wrong_value_is_refused(tmp_path, stored, refused, part, name, value):
    header = Header("paths", csifb.Grid.angle_delay(8, 16, 64), settings={})
    write_codewords(path := tmp_path / "z.npy", header, np.load(stored / "csi-0.2/paths.npy"))
    codewords, note = read_npy(path)
    write_npy(path, np.array(codewords), note | {part: note[part] | {name: value}})
    assert "z.npy: " in refused(main, "decode", "--model", "paths", path, tmp_path / "g.npy")


def test_a_small_stream_cannot_ask_for_a_huge_snapshot(tmp_path):
    grid = csifb.Grid(csifb.Panel(1024), 1, 4096)
    write_stream(path := tmp_path / "z.csi", Header("paths", grid), np.zeros((1, 1, 150), np.uint8))
    data = bytearray(path.read_bytes())
    data[22:24] = (64).to_bytes(2)  # the rx antennas
    data[HEADER_BYTES - 4 : HEADER_BYTES] = zlib.crc32(data[: HEADER_BYTES - 4] + data[HEADER_BYTES:]).to_bytes(4)
    path.write_bytes(data)
    with pytest.raises(InputError, match="268,435,456, over the limit"):
        read_stream(path)


def describe_as(folder, **changes):
    members = dict(np.load(folder / "model.npz"))
    header = json.loads(str(members["header"]))
    np.savez(
        folder / "model.npz",
        **members | {"header": json.dumps(header | {"description": header["description"] | changes})},
    )


@pytest.mark.parametrize("site", [0, [], {}, "4x2x2"])
def test_a_prior_with_half_a_site_is_refused(tmp_path, site):
    shutil.copy(SHIPPED[0] / "model.npz", tmp_path)
    describe_as(tmp_path, site=site)
    with pytest.raises(InputError, match=r"model\.npz"):
        load_prior(tmp_path)


@pytest.mark.parametrize("name", ["size", "width", "antennas", "encoder_blocks"])
def test_a_network_of_an_absurd_size_is_refused(tmp_path, stored, name):
    shutil.copy(stored / "csi-0.2/prvnet/model.npz", tmp_path)
    describe_as(tmp_path, **{name: 10**9})
    with pytest.raises(InputError):
        csifb.load_codec(tmp_path)


@pytest.mark.parametrize(
    "change",
    [{"steps": [-1]}, {"steps": [0.5]}, {"steps": [[1]]}, {"unit": np.nan}, {"centre": [np.inf, 0]}, {"bias": [0]},
     {"neighbours": [[0], [0]]}, {"table": np.ones((1, 17), int)}],
    ids=str,
)  # fmt: skip
def test_a_damaged_entropy_model_is_refused(tmp_path, change):
    view = json.dumps({"grid": GRID.as_json(), "rank": 1, "taps": None, "bits": 20})
    extras = {"view": view, "neighbours": [[-1], [0]], "weights": [[1], [1]], "bias": [0, 0], "slope": [0, 0]}
    extras |= {"table": [[2**14 - 16] + [1] * 16], "steps": [3, 9], "centre": [0.0, 0.0], "unit": 1.0}
    write_model(tmp_path, "prvnet", {}, {}, extras)
    assert source_of(tmp_path).grid == GRID
    write_model(tmp_path, "prvnet", {}, {}, extras | change)
    with pytest.raises(InputError, match="entropy model is damaged"):
        source_of(tmp_path)
