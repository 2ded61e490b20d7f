"""Time the path codec beside CRNet's inference in PyTorch: `python benchmarks/path_codec.py`."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from chanlab_common.terminal import say, show_table
from csifb.datasets import simulate
from csifb.paths.codec import bit_codec, real_codec


def convolutions(*layers: tuple[int, int, tuple[int, int]]) -> nn.Sequential:
    """Convolutions, each with its norm, and an activation between them."""
    parts = []
    for inputs, outputs, kernel in layers:
        parts += [nn.Conv2d(inputs, outputs, kernel, padding="same", bias=False), nn.BatchNorm2d(outputs)]
        parts.append(nn.LeakyReLU(0.3, inplace=True))
    return nn.Sequential(*parts[:-1])


class Branches(nn.Module):
    """Two branches joined by a 1x1 convolution, with or without a shortcut."""

    def __init__(self, first: nn.Module, second: nn.Module, width: int, residual: bool) -> None:
        super().__init__()
        self.first, self.second, self.residual = first, second, residual
        self.join = convolutions((2 * width, 2, (1, 1)))

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        joined = self.join(nn.functional.leaky_relu(torch.cat([self.first(planes), self.second(planes)], 1), 0.3))
        return nn.functional.leaky_relu(joined + planes if self.residual else joined, 0.3)


def crnet(size: int) -> nn.Module:
    """CRNet for 32 x 32 channels. Its speed does not depend on its weights, so they stay random."""

    def long_branch(width: int) -> nn.Module:
        return convolutions((2, width, (3, 3)), (width, width, (1, 9)), (width, width, (9, 1)))

    return nn.Sequential(
        Branches(long_branch(2), convolutions((2, 2, (3, 3))), 2, residual=False),
        nn.Flatten(),
        nn.Linear(2048, size),
        nn.Linear(size, 2048),
        nn.Unflatten(1, (2, 32, 32)),
        convolutions((2, 2, (5, 5))),
        nn.LeakyReLU(0.3),
        *(Branches(long_branch(7), convolutions((2, 7, (1, 5)), (7, 7, (5, 1))), 7, residual=True) for _ in range(2)),
        nn.Sigmoid(),
    ).eval()


def timed(work: Callable[[], object], repeats: int = 3) -> tuple[float, float]:
    """The seconds of the first call, and the median of the next ones."""
    seconds = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return seconds[0], statistics.median(seconds[1:])


@torch.inference_mode()
def crnet_seconds(channels: np.ndarray) -> float:
    """CRNet at 1/32 (64 numbers, so 256 bits at 4 each), at its quickest batch size and memory layout."""
    planes, times = torch.tensor(np.stack([channels.real, channels.imag], axis=1)) + 0.5, []
    for layout in (torch.contiguous_format, torch.channels_last):
        network, inputs = crnet(64).to(memory_format=layout), planes.contiguous(memory_format=layout)
        for batch in (32, 128):
            times.append(timed(lambda n=network, parts=inputs.split(batch): [n(part) for part in parts])[1])  # noqa: B008
    return min(times)


def main() -> None:
    indoor, outdoor = simulate("indoor", 4096, stream="benchmark"), simulate("outdoor", 128, stream="benchmark")
    cases = {
        "indoor, 256 bits": (bit_codec(256), indoor),
        "indoor, 256 bits, one report": (bit_codec(256), indoor[:1]),
        "indoor, 792 bits": (bit_codec(792), indoor[:1024]),
        "outdoor, 1536 bits": (bit_codec(1536), outdoor),
        "outdoor, 512 reals": (real_codec(512), outdoor),
    }
    rows = []
    for name, (codec, channels) in cases.items():
        first, later = timed(lambda codec=codec, channels=channels: codec.decode(codec.encode(channels)))
        peer = crnet_seconds(channels) if "256" in name else None
        rates = [f"{len(channels) / peer:,.0f}", f"{peer / later:.2f}"] if peer else ["", ""]
        rows.append(
            [name, f"{first:.1f}", f"{1e3 * later / len(channels):.2f}", f"{len(channels) / later:,.0f}", *rates]
        )
    say("Encoding plus decoding of simulated channels; the first call includes compilation")
    show_table(["", "First call (s)", "ms a sample", "Samples/s", "CRNet samples/s", "Ratio"], rows)


if __name__ == "__main__":
    main()
