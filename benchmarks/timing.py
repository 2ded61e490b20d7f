"""Timing ours beside a peer, and giving a PyTorch network the weights of its Flax twin."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import torch

ROUNDS, ROUND_SECONDS = 5, 0.15


class Row(NamedTuple):
    work: str
    ours: float
    """Seconds, once compiled."""
    peer: float
    first: float
    """Our first call, with compilation."""
    remark: str = ""
    lower_bound: bool = False


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - began


def median_seconds(*works: Callable[[], object]) -> list[float]:
    """Each work's time. They take turns, so that a change in the machine's speed falls on all alike."""
    repeats = [min(2000, 3 + int(ROUND_SECONDS / seconds_of(work))) for work in works]
    rounds = [
        [statistics.median(seconds_of(work) for _ in range(count)) for work, count in zip(works, repeats, strict=True)]
        for _ in range(ROUNDS)
    ]
    return np.median(rounds, axis=0).tolist()


def compare(work: str, ours: Callable[[], object], *peers: Callable[[], object]) -> Row:
    """Ours against the quickest of the peer's variants."""
    first = seconds_of(ours)
    for peer in peers:
        peer()
    later, *theirs = median_seconds(ours, *peers)
    return Row(work, later, min(theirs), first)


def in_both_layouts(make: Callable[[], torch.nn.Module], maps: np.ndarray) -> Iterator[tuple[Any, torch.Tensor]]:
    """A network and its (sample, channel, height, width) input, in each of PyTorch's memory layouts."""
    for layout in (torch.contiguous_format, torch.channels_last):
        yield make().to(memory_format=layout), torch.tensor(maps).contiguous(memory_format=layout)


def copy_weights(network: nn.Module, variables: Any, arguments: tuple, twin: torch.nn.Module) -> torch.nn.Module:
    """Fill the twin's layers with the variables of the network's, in the order in which it calls them."""
    layers = {}

    def note(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if (
            isinstance(module := context.module, nn.Conv | nn.BatchNorm | nn.Dense)
            and context.method_name == "__call__"
        ):
            layers[module.path] = {name: leaf for each in module.variables.values() for name, leaf in each.items()}
        return call(*args, **kwargs)

    with nn.intercept_methods(note):
        jax.eval_shape(lambda: network.apply(variables, *arguments))
    names = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
    for ours, theirs in zip(layers.values(), (each for each in twin.modules() if hasattr(each, "weight")), strict=True):
        for name, leaf in ours.items():
            target = getattr(theirs, names[name]).data
            values = torch.tensor(np.array(leaf))
            target.copy_(
                values.reshape(*target.shape[2:], *target.shape[1::-1]).permute(3, 2, 0, 1)
                if target.ndim == 4
                else values.t()
            )
    return twin


def jostled(variables: Any) -> Any:
    """Variables away from their start, where zeros would hide a difference between two networks."""
    random = np.random.default_rng(0)
    return jax.tree.map(
        lambda leaf: leaf + random.normal(0, 0.02 if leaf.ndim > 1 else 0.1, leaf.shape).astype("f"), variables
    )
