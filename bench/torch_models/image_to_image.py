"""Convolutional networks that give a result for each pixel or voxel."""

import torch
import torch.nn.functional as F
from torch import nn

from .parts import Definition, Sizes, Workload


class TimedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, channels), nn.SiLU(), nn.Conv2d(channels, outputs, 3, padding=1))
            for channels in (inputs, outputs)
        )
        self.time = nn.Linear(512, outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x) + self.time(time)[..., None, None]) + self.skip(x)


class Unet(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, batch, side = sizes
        self.stem, self.out = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, 3, 3, padding=1)
        self.time = nn.Linear(128, 512)
        factors = [(1, 1), (1, 2), (2, 2), (2, 2), (4, 2), (4, 2), (3, 1)]
        self.blocks = nn.ModuleList(TimedBlock(inputs * width, outputs * width) for inputs, outputs in factors)
        self.images, self.times = self.fed(torch.rand(batch, 3, side, side)), self.fed(torch.rand(batch, 128))
        self.to(memory_format=torch.channels_last)

    def forward(self) -> torch.Tensor:
        x, time, skips = self.stem(self.images.to(memory_format=torch.channels_last)), F.silu(self.time(self.times)), []
        for i in range(3):
            skips.append(self.blocks[i](x, time))
            x = F.avg_pool2d(skips[-1], 2)
        x = self.blocks[3](x, time)
        for i in range(4, 7):
            x = self.blocks[i](torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1), time)
        return F.mse_loss(self.out(x).float(), self.images)


class Volume(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, batch, side = sizes
        layers = []
        for inputs in (1, width, width, width):
            layers += [nn.Conv3d(inputs, width, 3, padding=1), nn.GroupNorm(width, width), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv3d(width, 4, 1)).to(memory_format=torch.channels_last_3d)
        self.volumes = self.fed(torch.rand(batch, 1, side, side, side))
        self.labels = self.fed(torch.randint(4, (batch, side, side, side)))

    def forward(self) -> torch.Tensor:
        return F.cross_entropy(self.layers(self.volumes), self.labels)


DEFINITIONS = {
    "unet": Definition(Unet, Sizes(128, 32, 64), Sizes(batch=1)),
    "volume": Definition(Volume, Sizes(32, 2, 64), Sizes(length=32)),
}
