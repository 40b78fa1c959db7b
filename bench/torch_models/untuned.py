"""Architectures of five further kinds, for which primitiv is never tuned."""

import itertools

import torch
import torch.nn.functional as F
from torch import nn

from .parts import (
    Classifier,
    Definition,
    Permute,
    Sizes,
    Skip,
    Workload,
    image_classifier,
    perceptron,
    small_parameter,
)


class WaveNetLayer(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation, self.dilated = dilation, nn.Conv1d(width, 2 * width, 2, dilation=dilation)
        self.residual, self.skip = nn.Conv1d(width, width, 1), nn.Conv1d(width, 2 * width, 1)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        signal, gate = self.dilated(F.pad(x, (self.dilation, 0))).chunk(2, 1)
        gated = signal.tanh() * gate.sigmoid()
        return x + self.residual(gated), self.skip(gated)


class WaveNet(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, batch, length = sizes
        self.stem, self.out = nn.Conv1d(1, width, 1), nn.Conv1d(2 * width, 256, 1)
        self.layers = nn.ModuleList(WaveNetLayer(width, 1 << i) for i in range(10))
        self.audio, self.labels = self.fed(torch.rand(batch, 1, length)), self.fed(torch.randint(256, (batch, length)))

    def forward(self) -> torch.Tensor:
        x, skips = self.stem(self.audio), []
        for layer in self.layers:
            x, skip = layer(x)
            skips.append(skip)
        return F.cross_entropy(self.out(F.relu(sum(skips[1:], skips[0]))), self.labels)


class PointNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.shared = nn.Sequential()
        for inputs, outputs in itertools.pairwise([3, width, 2 * width, 16 * width]):
            self.shared.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()])
        self.head = perceptron([16 * width, 512, 256, 40], nn.ReLU)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        return self.head(self.shared(points.flatten(0, 1)).unflatten(0, points.shape[:2]).max(1).values)


def pointnet(sizes: Sizes, precision: str) -> Workload:
    width, batch, points = sizes
    return Classifier(PointNet(width), torch.rand(batch, points, 3), torch.randint(40, (batch,)))


class Mixer(nn.Module):
    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        self.embed, self.blocks = nn.Conv2d(3, width, 16, 16), nn.Sequential()
        for _ in range(8):
            across_tokens = perceptron([tokens, width // 2, tokens], nn.GELU)
            self.blocks.append(Skip(nn.LayerNorm(width), Permute(0, 2, 1), across_tokens, Permute(0, 2, 1)))
            self.blocks.append(Skip(nn.LayerNorm(width), perceptron([width, 4 * width, width], nn.GELU)))
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, 1000)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.out(self.norm(self.blocks(self.embed(images).flatten(2).mT)).mean(1))


def mixer(sizes: Sizes, precision: str) -> Workload:
    width, batch, side = sizes
    return image_classifier(Mixer(width, (side // 16) ** 2), batch, (3, side, side), 1000).channels_last()


class Vae(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        channels = [3, *(sizes.width << i for i in range(4))]
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential()
        for i in range(4):
            self.encoder.extend([nn.Conv2d(channels[i], channels[i + 1], 4, 2, 1), nn.LeakyReLU()])
            self.decoder.extend([nn.ReLU(), nn.ConvTranspose2d(channels[4 - i], channels[3 - i], 4, 2, 1)])
        self.to_latent, self.from_latent = nn.Linear(16 * channels[4], 256), nn.Linear(128, 16 * channels[4])
        self.images = self.fed(torch.rand(sizes.batch, 3, 64, 64))
        self.to(memory_format=torch.channels_last)

    def forward(self) -> torch.Tensor:
        images = self.images.to(memory_format=torch.channels_last)
        mean, log_variance = self.to_latent(self.encoder(images).flatten(1)).chunk(2, 1)
        latent = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        code = self.from_latent(latent).unflatten(1, (-1, 4, 4)).to(memory_format=torch.channels_last)
        divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1)
        return F.binary_cross_entropy_with_logits(self.decoder(code), images) + divergence.mean()


def squash(x: torch.Tensor) -> torch.Tensor:
    square = (x * x).sum(-1, keepdim=True)
    return x * ((square + 1e-8).sqrt() / (1 + square))


class Capsules(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(nn.Conv2d(1, width, 9), nn.ReLU(), nn.Conv2d(width, width, 9, 2))
        self.poses = small_parameter(6 * 6 * width // 8, 8, 160)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        primary = squash(self.convolutions(images).reshape(len(images), 8, -1).mT)
        votes = torch.einsum("nio,bni->bno", self.poses, primary).unflatten(-1, (10, 16))
        agreement = votes.new_zeros(1, len(self.poses), 10, 1)
        for turn in range(3):
            digits = squash((votes * agreement.softmax(2)).sum(1, keepdim=True))
            if turn < 2:
                agreement = agreement + (votes * digits).sum(-1, keepdim=True)
        return ((digits * digits).sum(-1) + 1e-8).sqrt().flatten(1)


def capsules(sizes: Sizes, precision: str) -> Workload:
    return image_classifier(Capsules(sizes.width), sizes.batch, (1, 28, 28), 10).channels_last()


DEFINITIONS = {
    "wavenet": Definition(WaveNet, Sizes(128, 8, 8192), Sizes(128, 1, 4096)),
    "pointnet": Definition(pointnet, Sizes(64, 64, 2048), Sizes(batch=8)),
    "mixer": Definition(mixer, Sizes(512, 64, 224), Sizes(batch=4)),
    "vae": Definition(Vae, Sizes(64, 256), Sizes(batch=32)),
    "capsules": Definition(capsules, Sizes(256, 128), Sizes(batch=16)),
}
