"""One training step of each network beside the same network in PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import peers
import torch
from timing import Row, compare, copy_weights, in_both_layouts, jostled

from chanlab_common.optimizers import adam
from chanlab_common.training import init_state, train_step
from csifb.baselines.networks import CRNet, CsiNet
from tsforecast.networks.cnns import ResNet20, ShallowCNN

NETWORKS: dict[str, tuple[Any, Callable[[], torch.nn.Module], tuple[int, ...]]] = {
    "shallow CNN": (ShallowCNN(3), peers.shallow_cnn, (32,)),
    "ResNet-20": (ResNet20(3), peers.resnet20, (32,)),
    "CsiNet": (CsiNet(32, 32, 512), partial(peers.csinet, 512), (32, 200)),
    "CRNet": (CRNet(32, 32, 512), partial(peers.crnet, 512), (32, 200)),
}
"""Each with its twin, and the batch sizes of our recipes and the papers'."""


def rows() -> Iterator[Row]:
    for name, (network, make_twin, batches) in NETWORKS.items():
        for batch in batches:
            yield _row(f"{name}, batch {batch}", network, make_twin, batch)


def _row(work: str, network: Any, make_twin: Callable[[], torch.nn.Module], batch: int) -> Row:
    is_csi, key, optimizer = hasattr(network, "encode"), jax.random.key(0), adam(1e-3)
    maps = np.random.default_rng(0).random((batch, 1 + is_csi, 32, 32), np.float32)
    axes = (1, 2, 3, 0) if is_csi else (0, 2, 3, 1)
    variables = jostled(jax.jit(lambda: network.init(key, maps[:1].transpose(axes), False))())
    twins = list(
        in_both_layouts(lambda: copy_weights(network, variables, (maps.transpose(axes), False), make_twin()), maps)
    )

    outputs = jax.jit(lambda variables, maps: network.apply(variables, maps.transpose(axes), False))(variables, maps)
    expected = twins[0][0].eval()(twins[0][1]).detach().numpy()
    np.testing.assert_allclose(outputs, expected.transpose(axes) if is_csi else expected, atol=2e-3, rtol=2e-3)

    def loss(variables: Any, batch: Any, key: Any, step: Any) -> Any:
        outputs, updated = network.apply(variables, batch.transpose(axes), True, rngs=key, mutable=["batch_stats"])
        return ((outputs - 0.5) ** 2).mean(), ({}, updated)

    state = init_state(variables, optimizer)

    def ours() -> Any:
        nonlocal state
        state, figures = train_step(loss, optimizer, state, maps, key)
        return figures

    def theirs(twin: torch.nn.Module, inputs: torch.Tensor) -> Callable[[], None]:
        adam = torch.optim.Adam(twin.train().parameters(), fused=True)

        def step() -> None:
            adam.zero_grad()
            (twin(inputs) - 0.5).square().mean().backward()
            adam.step()

        return step

    return compare(work, ours, *(theirs(*twin) for twin in twins))
