import struct
import zlib

import h5py
import numpy as np
import pytest
import scipy.io

from chanlab_commands.csi.generate_csi import main as generate
from chanlab_common import memory
from chanlab_common.errors import InputError
from csifb.channel_files import read_channels, write_channels
from csifb.datasets import read_splits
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
        (np.ones((4, 100)), "--antennas"),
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


def test_one_file_splits_without_overlap(tmp_path, indoor):
    np.save(tmp_path / "a.npy", indoor[:100])
    splits = read_splits(tmp_path / "a.npy", "indoor")[:3]
    assert [len(part) for part in splits] == [80, 10, 10]
    assert len({channel.tobytes() for part in splits for channel in part}) == 100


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
    with pytest.raises(InputError, match="limit of 1024 a side"):
        read_channels(tmp_path / name)


def test_a_truncation_that_drops_the_channel_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.exp(2j * np.pi * 5 * np.arange(256) / 256) * np.ones((3, 8, 1)))
    with pytest.raises(InputError, match="first 32 delay taps hold only 0%"):
        read_channels(tmp_path / "a.npy", kept_taps=32)
    with pytest.raises(InputError, match="cannot keep 300 taps of 256"):
        read_channels(tmp_path / "a.npy", kept_taps=300)


def test_an_npz_is_never_unpickled_nor_guessed_at(tmp_path, indoor):
    np.savez(tmp_path / "a.npz", H=np.array([{}, {}], object))
    with pytest.raises(InputError, match="Object arrays"):
        read_channels(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", uplink=indoor[:2], downlink=indoor[2:4])
    with pytest.raises(InputError, match="found uplink, downlink"):
        read_channels(tmp_path / "a.npz")


def test_channels_too_large_for_memory_split_the_same_through_disk(tmp_path, indoor, monkeypatch):
    np.save(tmp_path / "a.npy", indoor[:600] * (np.arange(600) % 50 > 0)[:, None, None])
    in_memory = read_splits(tmp_path / "a.npy", "indoor")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(memory, "MAX_RESIDENT_BYTES", 10**6)
    on_disk = read_splits(tmp_path / "a.npy", "indoor")
    assert isinstance(on_disk.train.base, np.memmap) and on_disk.fingerprint() == in_memory.fingerprint()
    assert not list(tmp_path.glob("cache/*/*"))
