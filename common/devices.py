"""Data parallelism: every device of every process holds the model, and takes a share of each batch."""

import json
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from chanlab_common.errors import require

Devices = Sequence[Any]
"""Some of `jax.devices()`."""


def join_cluster() -> None:
    """Join the processes that the environment describes. It must come before any other use of JAX.

    JAX_COORDINATOR_ADDRESS is the first process's host:port. JAX_NUM_PROCESSES and JAX_PROCESS_ID may be left out
    where JAX knows the scheduler, as under Slurm; each process then takes one GPU.
    """
    count, index = (os.environ.get(name, "") for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    given: dict[str, Any] = {}
    if count or index:
        valid = count.isdecimal() and index.isdecimal() and int(index) < int(count)
        require(valid, "JAX_NUM_PROCESSES and JAX_PROCESS_ID must be whole numbers, the second below the first")
        given = {"num_processes": int(count), "process_id": int(index), "cluster_detection_method": "deactivate"}
    bind = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or listening_address(os.environ["JAX_COORDINATOR_ADDRESS"])
    # The others wait at their exit while the first scores and plots.
    jax.distributed.initialize(coordinator_bind_address=bind, shutdown_timeout_seconds=86_400, **given)


def listening_address(address: str, resolve: Callable[[str], str] = socket.gethostbyname) -> str:
    """Where the coordinator listens. It does not authenticate, so that is its own address alone, where possible.

    Debian resolves a machine's own name to loopback, which no other machine can reach. Then it is every interface.
    """
    host, _, port = address.rpartition(":")
    if host != "localhost" and not host.startswith(("127.", "[")):
        with suppress(OSError):  # JAX itself waits for a name that is not yet known
            if resolve(host).startswith("127."):
                return f"[::]:{port}"
    return address


def on_first_process() -> bool:
    """Whether this is the process that writes files and prints."""
    return jax.process_index() == 0


def from_first(arrays: Any) -> Any:
    """The first process's arrays, in place of this one's of the same shapes."""
    return arrays if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(jax.device_get(arrays))


def agreed(notes: Any) -> Any:
    """The first process's version of what JSON can hold, so that rounding cannot make processes decide differently."""
    if jax.process_count() == 1:
        return notes
    text = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    return json.loads(from_first(np.resize(text, int(from_first(np.int32(len(text)))))).astype(np.uint8).tobytes())


def replicate(tree: Any, devices: Devices) -> Any:
    """A copy on each device."""
    return jax.tree.map(lambda leaf: _place(leaf, devices, split=False), tree)


def shard(batch: Any, devices: Devices) -> Any:
    """Split along their first axis the arrays that have as many rows as the batch's first, and copy the others.

    Every process passes the whole batch. One that the devices do not divide is copied whole: as right, but no quicker.
    """
    rows = np.shape(jax.tree.leaves(batch)[0])[:1]
    divides = bool(rows) and rows[0] % len(devices) == 0
    return jax.tree.map(lambda leaf: _place(leaf, devices, divides and np.shape(leaf)[:1] == rows), batch)


def local_copy(tree: Any) -> Any:
    """This process's own copy of replicated arrays, on its default device."""
    return jax.device_put(jax.device_get(tree))


def is_spread(array: Any) -> bool:
    """Whether an array, traced or not, lies on several devices."""
    return jax.typeof(array).sharding.mesh.size > 1


def _place(leaf: Any, devices: Devices, split: bool) -> jax.Array:
    if len(devices) == 1:
        return jax.device_put(leaf, devices[0])
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(_place(jax.random.key_data(leaf), devices, split))
    sharding = NamedSharding(Mesh(devices, ("data",)), PartitionSpec("data") if split else PartitionSpec())
    whole = np.asarray(leaf)
    return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)
