"""Precision, full disks and the allocator."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from chanlab_common import memory
from csifb.prvnet.store import load_model, prvnet_codec


@pytest.mark.parametrize("x64", [False, True])
def test_a_model_trained_in_double_precision_opens_at_either(stored, x64):
    expected = np.load(stored / "prvnet-0.2-x64/expected.npz")
    with jax.enable_x64(x64):
        codec = prvnet_codec(load_model(stored / "prvnet-0.2-x64"))
        np.testing.assert_allclose(codec.decode(codec.encode(expected["channels"])), expected["estimates"], atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on files is Linux's")
def test_a_full_disk_gives_one_line_wherever_it_strikes(tmp_path):
    program = """
import dataclasses, resource
from pathlib import Path
import jax, numpy as np, orbax.checkpoint
from chanlab_commands.cli import run_command
from chanlab_common.memory import empty
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.training import TrainState

state = TrainState(np.int32(1), {"params": np.random.default_rng(0).random(10**4)}, ())
for limit, work in (
    (100, lambda _: jax.jit(jax.numpy.sin)(1.0)),
    (100, lambda _: empty((2**31 + 1,), "u1")),
    (0, lambda _: Checkpoints(Path("full")).save(state, {}, [])),
    (10**4, lambda _: Checkpoints(Path("nearly")).save(state, {}, [])),
):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        run_command(dataclasses.make_dataclass("Options", []), work, [])
    except SystemExit as stop:
        print(stop.code)
"""
    folders = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled"), "XDG_CACHE_HOME": str(tmp_path)}
    environment = os.environ | folders | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.stdout.split() == ["1"] * 3, result.stderr
    for line, cause in zip(result.stderr.splitlines(), ["scratch space", "in full;", "in nearly;"], strict=True):
        assert line.startswith("error: ") and cause in line


def test_an_old_glibc_gets_the_largest_threshold_that_it_takes(monkeypatch):
    taken = {}

    def mallopt(option, value):
        if option != -3 or value <= 2**25:
            taken[option] = value

    monkeypatch.setattr(memory.platform, "libc_ver", lambda: ("glibc", "2.31"))
    monkeypatch.setattr(memory.ctypes, "CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    memory.keep_freed_memory()
    assert taken[-3] == 2**25
