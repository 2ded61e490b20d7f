"""The peers' networks in PyTorch. Each lists its layers in the order in which its Flax twin calls them."""

import torch
from torch import nn
from torch.nn import functional


def shallow_cnn(channels: int = 1, outputs: int = 3) -> nn.Module:
    def block(inputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, 32, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True), nn.Dropout(0.25)]

    return nn.Sequential(*block(channels), *block(32), ChannelsLastRows(), nn.Linear(800, outputs))


class ChannelsLastRows(nn.Module):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.added, self.stride = width - inputs, 1 if width == inputs else 2
        self.body = nn.Sequential(
            nn.Conv2d(inputs, width, 3, self.stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, 1, bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        shortcut = functional.pad(maps[..., ::2, ::2], (0, 0, 0, 0, 0, self.added)) if self.added else maps
        return self.body(maps).add_(shortcut).relu_()


def resnet20(channels: int = 1, outputs: int = 3) -> nn.Module:
    widths = (16, 16, 16, 16, 32, 32, 32, 64, 64, 64)
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, 1, 1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        *map(ResidualBlock, widths[:-1], widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, outputs),
    )


def leaky() -> nn.Module:
    return nn.LeakyReLU(0.3, inplace=True)


class Shortcut(nn.Sequential):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return functional.leaky_relu(maps + super().forward(maps), 0.3, inplace=True)


def bottleneck(size: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(2048, size), nn.Linear(size, 2048), nn.Unflatten(1, (2, 32, 32))]


class TapNorm(nn.BatchNorm2d):
    """CsiNet's batch normalisation, by delay tap."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return super().forward(maps.transpose(1, 3)).transpose(1, 3)


def csinet(size: int) -> nn.Module:
    def layer(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), TapNorm(32, 1e-3)]

    return nn.Sequential(
        *layer(2, 2),
        leaky(),
        *bottleneck(size),
        *(Shortcut(*layer(2, 8), leaky(), *layer(8, 16), leaky(), *layer(16, 2)) for _ in range(2)),
        nn.Conv2d(2, 2, 3, padding=1),
        nn.Sigmoid(),
    )


def branch(inputs: int, width: int, *kernels: tuple[int, int]) -> nn.Sequential:
    """Convolutions, each with its norm, and an activation between them."""
    layers: list[nn.Module] = []
    for kernel in kernels:
        convolution = nn.Conv2d(width if layers else inputs, width, kernel, padding="same", bias=False)
        layers += [convolution, nn.BatchNorm2d(width), leaky()]
    return nn.Sequential(*layers[:-1])


class Resolutions(nn.Module):
    def __init__(self, width: int, *short: tuple[int, int]) -> None:
        super().__init__()
        self.long, self.short = branch(2, width, (3, 3), (1, 9), (9, 1)), branch(2, width, *short)
        self.join = nn.Sequential(leaky(), branch(2 * width, 2, (1, 1)))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.join(torch.cat([self.long(maps), self.short(maps)], 1))


def crnet(size: int) -> nn.Module:
    return nn.Sequential(
        Resolutions(2, (3, 3)),
        leaky(),
        *bottleneck(size),
        branch(2, 2, (5, 5)),
        leaky(),
        *(Shortcut(Resolutions(7, (1, 5), (5, 1))) for _ in range(2)),
        nn.Sigmoid(),
    )


def compact_cnn(channels: int, outputs: int) -> nn.Module:
    layers = [nn.Conv2d(channels, 8, 4, 4), nn.ReLU(inplace=True), nn.Conv2d(8, 16, 2, 2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, ChannelsLastRows(), nn.Linear(256, outputs))


class Residual(nn.Module):
    """The default forecaster's network over an image CNN, with the weights of its Flax twin."""

    def __init__(self, cnn: nn.Module, params: dict) -> None:
        super().__init__()
        self.cnn, dense = cnn, {name: layer for name, layer in params.items() if "kernel" in layer}
        self.layers = {name: (torch.tensor(each["bias"]), torch.tensor(each["kernel"])) for name, each in dense.items()}

    def forward(self, images: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
        def dense(name: str, inputs: torch.Tensor) -> torch.Tensor:
            return torch.addmm(self.layers[name][0], inputs, self.layers[name][1])

        hidden = dense("known", known) + dense("image", self.cnn(images))
        for block in range(2):
            value, gate = dense(f"widen_{block}", hidden).chunk(2, dim=1)
            hidden = hidden + dense(f"mix_{block}", value * functional.silu(gate))
            hidden = functional.rms_norm(hidden, hidden.shape[1:], eps=1e-6)
        return dense("output", functional.silu(hidden))
