"""Each case with several devices is a process of its own, since JAX fixes its devices at the start."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from chanlab_commands.csi.train_prvnet import main as train_prvnet
from chanlab_commands.forecast.forecast_cqi import main as forecast_cqi
from chanlab_common.devices import listening_address

ROOT = Path(__file__).parents[2]

# A network with batch norm and dropout, on a loss that is no mean over samples.
PROGRAM = """
import json, os, sys
from pathlib import Path
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np, optax
from chanlab_common.storage.checkpoints import Checkpoints
from chanlab_common.convolution import Conv
from chanlab_common.devices import join_cluster, shard
from chanlab_common.training import fit

if "JAX_COORDINATOR_ADDRESS" in os.environ:
    join_cluster()

class Network(nn.Module):
    @nn.compact
    def __call__(self, images):
        maps = nn.relu(nn.BatchNorm(False, axis=0)(Conv(3, (3, 3), use_bias=False)(images.swapaxes(0, 3))))
        return nn.Dense(1)(nn.Dropout(0.2, deterministic=False)(maps.mean((1, 2)).T))[:, 0]

def loss(variables, batch, key, step):
    outputs, updated = Network().apply(variables, batch, rngs={"dropout": key}, mutable=["batch_stats"])
    return jnp.log(jnp.mean((outputs - batch[:, 0, 0, 0]) ** 2)), ({}, updated)

def batch_at(step):
    return np.random.default_rng(step).normal(size=(8, 4, 4, 2)).astype("f")

def train(folder, total):
    key, steps = jax.random.key(0), []
    result = fit(
        loss, optimizer, jax.jit(Network().init)(key, batch_at(0)), batch_at, key, int(total), every=5,
        checkpoints=Checkpoints(Path(folder)), progress=lambda done, total: steps.append(done),
    )
    weights = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result.last)]).tolist()
    rows = len(shard(batch_at(0), jax.devices()).addressable_data(0))
    return {"weights": weights, "first": steps[0], "rows": rows, "records": len(result.history)}

optimizer = optax.sgd(0.1, 0.5)
"""


def launch(arguments, processes=1, devices=1):
    """The last line that each process prints."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": str(processes)} if processes > 1 else {}
    environment = os.environ | cluster | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    running = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment | {"JAX_PROCESS_ID": str(index)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for index in range(processes)
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in running]
    finally:
        for process in running:
            process.kill()
    assert [process.returncode for process in running] == [0] * processes
    return [output.strip().rpartition("\n")[2] for output in outputs]


def train(folder, steps, **layout):
    return [
        json.loads(line)
        for line in launch(["-c", PROGRAM + "print(json.dumps(train(*sys.argv[1:])))", folder, steps], **layout)
    ]


@pytest.mark.parametrize(
    ("host", "resolved", "listens"),
    [
        ("localhost", "127.0.0.1", "localhost"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("node0", "192.0.2.7", "node0"),
        ("node0", "127.0.1.1", "[::]"),
    ],
)
def test_the_coordinator_listens_no_wider_than_it_must(host, resolved, listens):
    assert listening_address(f"{host}:9876", lambda name: resolved) == f"{listens}:9876"


def test_a_run_that_moves_between_device_counts_ends_where_one_device_does(tmp_path):
    here = {"__name__": __name__}
    exec(PROGRAM, here)
    alone = here["train"](tmp_path / "alone", 15)
    (four,) = train(tmp_path / "moved", 5, devices=4)
    first, second = train(tmp_path / "moved", 10, processes=2)
    last = here["train"](tmp_path / "moved", 15)
    assert [(run["first"], run["rows"]) for run in (four, first, second, last)] == [(1, 2), (6, 4), (6, 4), (11, 8)]
    assert first == second and last["records"] == 3
    np.testing.assert_allclose(last["weights"], alone["weights"], atol=2e-5)


def test_two_processes_train_prvnet_by_the_command_as_one_does(tmp_path, indoor):
    np.save(tmp_path / "h.npy", indoor[:200, :8, :4])
    arguments = [
        "--data",
        str(tmp_path / "h.npy"),
        *["--steps", "6", "--batch-size", "16", "--blocks", "0", "1", "--out"],
    ]
    train_prvnet([*arguments, str(tmp_path / "one")])
    printed = launch([ROOT / "bin/train_prvnet.py", *arguments, tmp_path / "two"], processes=2)
    assert "two" in printed[0] and "two" not in printed[1]
    one, two = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("one", "two"))
    for ours, theirs in zip(one["history"]["training"], two["history"]["training"], strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-3)


def test_a_model_of_one_log_is_the_same_with_several_devices(tmp_path):
    log = ROOT / "tests/tsforecast/forms/headerless_cqi_column.csv"
    arguments = ["--data", str(log), *["--recipe", "paper", "--epochs", "1", "--train-windows", "64", "--out"]]
    forecast_cqi([*arguments, str(tmp_path / "1")])
    launch([ROOT / "bin/forecast_cqi.py", *arguments, tmp_path / "2"], devices=2)
    one, two = (np.loadtxt(tmp_path / name / "forecasts.csv", delimiter=",", skiprows=1, usecols=3) for name in "12")
    np.testing.assert_allclose(two, one, atol=0.02)
