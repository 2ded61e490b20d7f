import struct
import zlib
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io

import csifb
from chanlab_commands.csi.generate_csi import main as generate
from chanlab_common import memory
from chanlab_common.errors import InputError
from csifb.channel_files import array_files, read_channels
from csifb.channel_files.axes import RESPONSE
from csifb.channel_files.writing import write_channels
from csifb.datasets import read_splits
from csifb.domains import mirror, to_spatial_frequency
from csifb.evaluation import score
from csifb.metrics import first_tones


def planes(channels):
    return np.stack([channels.real, channels.imag], axis=1)


def save_v73(path, array):
    """As MATLAB does: HDF5 after a 512-byte block, axes reversed, complex numbers as records."""
    array = np.rec.fromarrays([array.real, array.imag], names="real,imag") if np.iscomplexobj(array) else array
    with h5py.File(path, "w", userblock_size=512) as file:
        file["H"] = array.T
        file.create_group("#refs#")


FORMS = {
    "complex": lambda h: h,
    "tiny": lambda h: h.astype(complex) * 1e-60,
    "huge": lambda h: h * 1e6,
    "complex flat": lambda h: h.reshape(len(h), -1),
    "with a simulator's unit axes": lambda h: h[:, None, None, :, None],
    "complex with offset": lambda h: h + 0.5 + 0.5j,
    "planes": planes,
    "planes last": lambda h: np.moveaxis(planes(h), 1, -1) + 0.5,
    "benchmark": lambda h: planes(h).reshape(len(h), -1) + 0.5,
    "flat without offset": lambda h: planes(h).reshape(len(h), -1) * 7,
}
SAVERS = {
    "a.npy": np.save,
    "v5.mat": lambda path, array: scipy.io.savemat(path, {"H": array, "snr": 3, "note": "text"}),
    "zipped.mat": lambda path, array: scipy.io.savemat(path, {"more": {"a": 1j}, "H": array}, do_compression=True),
    "v73.mat": save_v73,
    "a.npz": lambda path, array: np.savez_compressed(path, H=array, frequencies=np.arange(9.0), note="text"),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_channels(tmp_path, indoor, form, name):
    SAVERS[name](tmp_path / name, FORMS[form](indoor[:5]))
    np.testing.assert_allclose(read_channels(tmp_path / name), indoor[:5], atol=1e-6)


@pytest.mark.parametrize("name", ["a.npy", "a.mat"])
def test_other_sizes_and_zero_channels_round_trip(tmp_path, indoor, name):
    channels = indoor[:3].reshape(3, 64, 16) * np.array([1, 0, 1])[:, None, None]
    write_channels(tmp_path / name, channels)
    np.testing.assert_allclose(read_channels(tmp_path / name), channels, atol=1e-6)
    assert not read_channels(tmp_path / name)[1].any()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((0, 32, 32), complex), "no samples"),
        (np.ones((4, 32, 32)), "is not channels"),
        (np.ones((4, 100)), "`antennas`"),
        (np.array([[[1j, 0]], [[np.nan, 0]]]), "sample 1 holds NaN"),
        (np.array([{}, {}], object), "Python objects"),
        (np.array([["a", "b"]]), "not numbers"),
        (np.full((4, 2048), 128.0), "offset"),
    ],
)
def test_bad_arrays_name_their_cause(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_channels(tmp_path / "a.npy")


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-999], lambda data: b"<html>" * 99])
def test_damaged_files_are_named(tmp_path, indoor, name, damage):
    SAVERS[name](tmp_path / name, indoor[:5])
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(InputError, match=name):
        read_channels(tmp_path / name)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("part", [0, 1], ids=["real", "imaginary"])
def test_a_damaged_type_code_is_refused_before_scipy_crashes_on_it(tmp_path, indoor, part, compressed):
    scipy.io.savemat(tmp_path / "a.mat", {"H": indoor[:9]})
    header, array = np.split(np.fromfile(tmp_path / "a.mat", np.uint8), [128])
    array[len(array) - (2 - part) * (8 + indoor[:9].real.nbytes)] = 200
    packed = zlib.compress(array)
    body = struct.pack("<II", 15, len(packed)) + packed if compressed else array.tobytes()
    (tmp_path / "a.mat").write_bytes(header.tobytes() + body)
    with pytest.raises(InputError, match="damaged: 200 is not a type of number"):
        read_channels(tmp_path / "a.mat")


@pytest.mark.parametrize("shuffled", [False, True])
def test_one_file_splits_into_runs_without_overlap(tmp_path, indoor, shuffled):
    np.save(tmp_path / "a.npy", indoor[:100])
    splits = read_splits(tmp_path / "a.npy", shuffled=shuffled)[:3]
    rows = [[np.abs(indoor[:100] - each).sum(axis=(1, 2)).argmin() for each in part.values] for part in splits]
    assert [len(part) for part in rows] == [80, 10, 10] and len({*rows[0], *rows[1], *rows[2]}) == 100
    assert ([*sorted(rows[0]), *sorted(rows[1]), *rows[2]] == list(range(100))) != shuffled


def test_the_benchmarks_folder_with_its_tones(tmp_path, indoor):
    for part, channels in zip(("train", "val", "test"), np.split(indoor[:60], [30, 50]), strict=True):
        write_channels(tmp_path / f"DATA_H{part}in.mat", channels)
    tones = np.fft.fft(indoor[50:60], 257)[..., :125]
    scipy.io.savemat(tmp_path / "DATA_HtestFin_all.mat", {"HF_all": 9 * tones.reshape(10, -1)})
    splits = read_splits(tmp_path, "indoor")
    np.testing.assert_allclose(splits.validation, indoor[30:50], atol=1e-6)
    np.testing.assert_allclose(first_tones(splits.test), tones, atol=1e-5)
    assert score(splits.test, splits.test, splits.test_tones).rho == pytest.approx(1, abs=1e-5)
    with pytest.raises(InputError, match=r"lacks DATA_Htrainout\.mat"):
        read_splits(tmp_path, "outdoor")


def test_the_generator_writes_the_benchmarks_format_once(tmp_path, refused):
    generate(["--samples", "200", str(tmp_path / "a.mat")])
    rows = scipy.io.loadmat(tmp_path / "a.mat")["HT"]
    assert rows.shape == (200, 2048) and rows.min() >= 0 and rows.max() <= 1
    assert "exists" in refused(generate, tmp_path / "a.mat")
    assert "positive" in refused(generate, "--samples", 0, tmp_path / "b.npy")
    assert "over" in refused(generate, "--samples", 10**12, tmp_path / "b.npy")
    assert not (tmp_path / "b.npy").exists()


@pytest.mark.parametrize("name", SAVERS)
def test_spatial_frequency_responses_give_the_same_channels(tmp_path, indoor, name):
    antennas = np.fft.fft(np.fft.ifftshift(indoor[:5].astype(complex), axes=1), axis=1)
    SAVERS[name](tmp_path / name, 1e-50 * np.fft.fft(antennas, 2048)[:, None])
    np.testing.assert_allclose(read_channels(tmp_path / name, kept_taps=32), indoor[:5], atol=1e-6)
    with pytest.raises(InputError, match="limit of 1024"):
        read_channels(tmp_path / name)


def test_a_truncation_that_drops_the_channel_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.exp(2j * np.pi * 5 * np.arange(256) / 256) * np.ones((3, 8, 1)))
    with pytest.raises(InputError, match="first 32 delay taps hold only 0%"):
        read_channels(tmp_path / "a.npy", kept_taps=32)
    with pytest.raises(InputError, match="cannot keep 300 taps of 256"):
        read_channels(tmp_path / "a.npy", kept_taps=300)


def test_an_npz_is_never_unpickled_nor_guessed_at(tmp_path, indoor):
    np.savez(tmp_path / "a.npz", H=np.array([{}, {}], object))
    with pytest.raises(InputError, match="never unpickled"):
        read_channels(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", H=indoor[:2], settings=np.array({"seed": 1}), positions=np.ones((2, 3)))
    np.testing.assert_allclose(read_channels(tmp_path / "a.npz"), indoor[:2], atol=1e-6)
    np.savez(tmp_path / "a.npz", uplink=indoor[:2], downlink=indoor[2:4])
    with pytest.raises(InputError, match="found uplink, downlink"):
        read_channels(tmp_path / "a.npz")
    np.testing.assert_array_equal(csifb.read_channels(tmp_path / "a.npz", variable="downlink"), indoor[2:4])


def test_channels_too_large_for_memory_split_the_same_through_disk(tmp_path, indoor, monkeypatch):
    np.save(tmp_path / "a.npy", indoor[:600] * (np.arange(600) % 50 > 0)[:, None, None])
    in_memory = read_splits(tmp_path / "a.npy", "indoor")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(memory, "MAX_RESIDENT_BYTES", 10**6)
    on_disk = read_splits(tmp_path / "a.npy", "indoor")
    assert isinstance(on_disk.train.values.base, np.memmap) and on_disk.fingerprint() == in_memory.fingerprint()
    assert not list(tmp_path.glob("cache/*/*"))


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_named_axes_gives_the_same_response(tmp_path, panel_channels, name, seed):
    response, names = np.stack([panel_channels.values[:3, 0], panel_channels.values[3:6, 0]], 1), np.array(RESPONSE)
    order = np.random.default_rng(seed).permutation(5)
    SAVERS[name](tmp_path / name, response.transpose(order))
    found = csifb.read_channels(tmp_path / name, axes=",".join(names[order]), panel="4x2x2", subbands=6)
    assert found.grid == replace(panel_channels.grid, subcarrier_spacing=None)
    np.testing.assert_array_equal(found, response)


def test_a_simulators_axes_of_length_1_need_no_name_where_the_panel_settles_it(panel_channels):
    sionna = panel_channels.values[:3].transpose(0, 2, 3, 1, 4)[:, None, :, None]
    found = csifb.as_channels(sionna, axes="sample,rx,tx,time,subcarrier", panel="4x2x2")
    np.testing.assert_array_equal(found, panel_channels.values[:3])
    np.testing.assert_array_equal(csifb.as_channels(sionna, axes="sample,_,rx,_,tx,time,subcarrier"), found)
    with pytest.raises(InputError, match="several ways"):
        csifb.as_channels(sionna, axes="sample,rx,tx,time,subcarrier")
    with pytest.raises(InputError, match="panel's 16 ports"):
        csifb.as_channels(sionna, axes="sample,tx,rx,subcarrier", panel="4x2x2")


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".mat"])
@pytest.mark.parametrize("kind", ["response", "precoders", "angle-delay"])
def test_a_written_file_describes_itself(tmp_path, indoor, panel_channels, suffix, kind):
    mirrored = replace(csifb.Grid.angle_delay(32, 8, 64), mirrored=True)
    written = {
        "response": panel_channels[:3],
        "precoders": csifb.precoders_of(panel_channels[:3], 2),
        "angle-delay": csifb.Channels(indoor[:3, :, :8], mirrored),
    }[kind]
    write_channels(tmp_path / f"a{suffix}", written)
    found = csifb.read_channels(tmp_path / f"a{suffix}")
    assert type(found) is type(written) and (found.grid == written.grid or kind == "precoders")
    np.testing.assert_allclose(found, written, atol=1e-6)
    with pytest.raises(InputError, match="panel"):
        csifb.read_channels(tmp_path / f"a{suffix}", panel="8x1x2")


def test_a_large_npz_is_mapped_and_not_loaded(tmp_path, panel_channels, monkeypatch):
    write_channels(tmp_path / "a.npz", panel_channels)
    monkeypatch.setattr(array_files, "MAPPED_FROM_BYTES", 1000)
    monkeypatch.setattr(array_files, "MAX_LOADED_BYTES", 10_000)
    np.testing.assert_array_equal(csifb.read_channels(tmp_path / "a.npz"), panel_channels)


@pytest.mark.parametrize(
    ("mistake", "response", "cause"),
    [
        (lambda h: to_spatial_frequency(h, 32), False, "looks like a response"),
        (lambda h: csifb.precoders_of(csifb.as_channels(h)).values[:, 0], False, "or eigenvectors"),
        (lambda h: h.mT, False, r"looks like \(sample, delay, angle"),
        (lambda h: h.transpose(1, 2, 0), False, "does not look like samples"),
        (lambda h: to_spatial_frequency(h, 64).mT, True, r"looks like \(sample, subcarrier, tx"),
        (lambda h: h, True, "looks like delay taps"),
    ],
)
def test_a_wrong_domain_or_order_is_refused_with_the_choices(indoor, mistake, response, cause):
    with pytest.raises(InputError, match=f"{cause}.*sample,time,rx,tx,subcarrier.*sample,angle,delay"):
        csifb.as_channels(mistake(indoor[:100]), spatial_frequency=response)


def test_few_channels_are_neither_refused_nor_given_the_wrong_sign(indoor):
    for count in (1, 4, 9):
        for part in indoor[: 60 * count].reshape(60, count, 32, 32):
            assert not csifb.as_channels(part).grid.mirrored
            csifb.as_channels(to_spatial_frequency(part, 64), spatial_frequency=True)
            assert count < 9 or csifb.as_channels(mirror(part)).grid.mirrored


def test_mirroring_is_the_other_sign_of_the_antenna_dft(random):
    for antennas in (7, 8):
        line = random.normal(size=(antennas, 1)) + 1j * random.normal(size=(antennas, 1))
        inverse, forward = (np.fft.fftshift(dft(line, axis=0, norm="ortho"), 0) for dft in (np.fft.ifft, np.fft.fft))
        np.testing.assert_allclose(mirror(forward), inverse, atol=1e-12)


@pytest.mark.parametrize("axes", [None, (1, 2, 3)], ids=["whole file", "each sample"])
def test_min_max_scaling_is_not_taken_for_the_benchmarks_offset(indoor, axes):
    parts = planes(indoor[:40])
    low, high = parts.min(axes, keepdims=True), parts.max(axes, keepdims=True)
    with pytest.raises(InputError, match="min-max"):
        csifb.as_channels((parts - low) / (high - low))
    if axes is None:
        found = csifb.as_channels((parts - low) / (high - low), offset=float(-low.item() / (high - low).item()))
        np.testing.assert_allclose(found.values * (high - low).item(), indoor[:40], atol=1e-6)


def test_one_scale_for_the_whole_file_keeps_the_benchmarks_offset(indoor, random):
    scaled = indoor[:40] * random.uniform(0.1, 1, (40, 1, 1))
    np.testing.assert_allclose(csifb.as_channels(planes(scaled) + 0.5), scaled, atol=1e-6)


def test_a_mat_may_also_hold_structs_objects_and_logicals(tmp_path, indoor):
    others = {"mask": np.ones((5, 7), bool), "setup": {"grid": np.ones((3, 3))}, "cells": np.array([[1, "a"]], object)}
    scipy.io.savemat(tmp_path / "v5.mat", {"H": planes(indoor[:5]), **others})
    # A MATLAB object is an array of class 17 with no shape, and its data is a nameless array of bytes.
    name = struct.pack("<HH4s", 1, 4, b"when")
    opaque = struct.pack("<4I", 6, 8, 17, 0) + name + struct.pack("<HH4s", 1, 4, b"MCOS") + name
    workspace = struct.pack("<12I", 6, 8, 9, 0, 5, 8, 2, 4, 1, 0, 2, 8) + bytes(8)
    with (tmp_path / "v5.mat").open("ab") as file:
        file.write(b"".join(struct.pack("<II", 14, len(array)) + array for array in (opaque, workspace)))
    save_v73(tmp_path / "v73.mat", planes(indoor[:5]))
    with h5py.File(tmp_path / "v73.mat", "a") as file:
        file.create_group("setup")
        file.create_dataset("cells", (2, 2), h5py.ref_dtype)
        for kind, dtype in (("logical", "u1"), ("char", "u2"), ("datetime", "u4")):
            file.create_dataset(kind, data=np.ones((5, 7), dtype)).attrs["MATLAB_class"] = np.bytes_(kind)
    for name in ("v5.mat", "v73.mat"):
        np.testing.assert_allclose(read_channels(tmp_path / name), indoor[:5], atol=1e-6)
