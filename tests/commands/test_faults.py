"""Real processes, under real signals and limits."""

import json
import signal
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits and signals are Linux's")
BIN = Path(__file__).parents[2] / "bin"


def python(program, folder):
    return subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, timeout=200)


def sparse_file(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def lying_zip(path, member):
    """Two members that each declare 4 GB."""
    with zipfile.ZipFile(path, "w") as archive:
        for prefix in "ab":
            archive.writestr(prefix + member, "cqi\n")
            archive.infolist()[-1].file_size = 2**32 - 2


def test_files_past_each_limit_are_refused_in_little_memory(tmp_path):
    sparse_file(tmp_path / "long.csv", 2**30 + 1)
    (tmp_path / "wide.csv").write_text("x," * 2_000_000 + "cqi\n1\n")
    (tmp_path / "model").mkdir()
    for name, member in (("logs.zip", ".csv"), ("h.npz", ".npy"), ("model/model.npz", ".npy")):
        lying_zip(tmp_path / name, member)
    with h5py.File(tmp_path / "v73.mat", "w") as file:
        file.create_dataset("HT", (2048, 10**8), "f4", chunks=(2048, 1))
    with h5py.File(tmp_path / "sizes.mat", "w") as file:
        file["HT"] = np.zeros((2048, 2))
        file.create_dataset("antennas", (10**5, 10**5), "f8", chunks=(10, 10))
    scipy.io.savemat(tmp_path / "v5.mat", {"HT": np.zeros((3, 2048))})
    whole = (tmp_path / "v5.mat").read_bytes()
    (tmp_path / "v5.mat").write_bytes(whole.replace(struct.pack("<2i", 3, 2048), struct.pack("<2i", 10**7, 2048)))
    np.save(tmp_path / "side.npy", np.zeros((1, 2000, 2), complex))
    fields = struct.pack(">4sBBHHHHI16s", b"\x89CSI", 1, 0, 1024, 1024, 1024, 64, 10**9, bytes(16))
    sparse_file(tmp_path / "many.csi", len(fields) + 4 + 8 * 10**9, fields + zlib.crc32(fields).to_bytes(4))
    expected = {
        "long.csv": "limit of 1 GiB",
        "wide.csv": "no column named CQI",
        "logs.zip": "over 4 GiB",
        "h.npz": "over 4 GiB",
        "model": "over 1 GiB",
        "v73.mat": "holds over 8,589,934,592 numbers",
        "sizes.mat": "one whole number",
        "v5.mat": "too large",
        "side.npy": "limit of 1024",
        "many.csi": "over 8,589,934,592 numbers",
    }
    program = f"""
import json, resource
from pathlib import Path
from chanlab_common.errors import InputError
from chanlab_common.storage.model_files import read_header
from csifb.bits.bitstream import read_stream
from csifb.channel_files import read_channels
from tsforecast.logs.sources import read_logs

readers = {{".csv": read_logs, ".zip": read_logs, ".csi": read_stream, "": read_header}}
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for path in map(Path, {list(expected)}):
    try:
        readers.get(path.suffix, read_channels)(path)
    except InputError as error:
        print(json.dumps(str(error)))
"""
    result = python(program, tmp_path)
    for cause, line in zip(expected.values(), result.stdout.splitlines(), strict=True):
        assert cause in json.loads(line)


def test_a_full_disk_gives_one_line_and_keeps_the_old_file(tmp_path):
    (tmp_path / "h.npy").write_text("old")
    program = """
import resource
from chanlab_commands.csi.generate_csi import main
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2)
main(["--samples", "400", "--overwrite", "h.npy"])
"""
    result = python(program, tmp_path)
    assert result.returncode == 1 and result.stderr.splitlines()[-1].startswith("error: cannot write h.npy")
    assert "Traceback" not in result.stderr and [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_kill_during_a_save_keeps_the_old_file(tmp_path):
    (tmp_path / "h.npy").write_text("old")
    program = """
import os, signal, numpy as np
from csifb.channel_files.writing import write_channels
os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)
write_channels("h.npy", np.ones((2, 4, 4)))
"""
    assert python(program, tmp_path).returncode == -signal.SIGKILL
    assert [file.read_text() for file in tmp_path.glob("[!.]*")] == ["old"]


def test_ctrl_c_stops_every_thread_with_one_line(tmp_path):
    command = [sys.executable, BIN / "forecast_cqi.py", "--recipe", "lstm", "--out", tmp_path]
    # A shell's background job ignores SIGINT and hands that on, unless the signal has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "simulated" in process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and errors == "error: interrupted; run the same command again to go on\n"
    assert not (tmp_path / "metrics.json").exists()
