"""Convolutional networks that classify images."""

from collections.abc import Callable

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
    global_mean,
    image_classifier,
    momentum_sgd,
    perceptron,
    sgd,
)


def for_tensor_cores(workload: Classifier, precision: str) -> Workload:
    """cuDNN's tensor-core kernels want the channels innermost."""
    return workload if precision == "fp32" else workload.channels_last()


def cnn(sizes: Sizes, precision: str) -> Workload:
    width = sizes.width
    first = [nn.Conv2d(1, width, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(width, 2 * width, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]
    hidden = [nn.Flatten(), nn.Dropout(), nn.Linear(98 * width, 256), nn.ReLU(), nn.Dropout()]
    model = nn.Sequential(*first, *second, *hidden, nn.Linear(256, 10))
    return for_tensor_cores(image_classifier(model, sizes.batch, (1, 28, 28), 10), precision)


class Residual(nn.Module):
    def __init__(self, path: nn.Module, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.path = path
        self.skip = conv_norm(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.path(x) + self.skip(x))


def conv_norm(inputs: int, outputs: int, size: int, stride: int, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def basic_block(inputs: int, outputs: int) -> nn.Module:
    stride = outputs // inputs
    path = nn.Sequential(conv_norm(inputs, outputs, 3, stride), nn.ReLU(), conv_norm(outputs, outputs, 3, 1))
    return Residual(path, inputs, outputs, stride)


def resnet(sizes: Sizes, precision: str) -> Workload:
    widths = [sizes.width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    body = [conv_norm(3, sizes.width, 3, 1), nn.ReLU(), *map(basic_block, widths, widths[1:])]
    model = nn.Sequential(*body, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(8 * sizes.width, 10))
    return for_tensor_cores(image_classifier(model, sizes.batch, (3, 32, 32), 10), precision)


def bottleneck(inputs: int, width: int, stride: int) -> nn.Module:
    narrow = [conv_norm(inputs, width, 1, 1), nn.ReLU(), conv_norm(width, width, 3, stride), nn.ReLU()]
    return Residual(nn.Sequential(*narrow, conv_norm(width, 4 * width, 1, 1)), inputs, 4 * width, stride)


def resnet50(width: int) -> nn.Module:
    layers, inputs = [conv_norm(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, count in enumerate((3, 4, 6, 3)):
        for i in range(count):
            layers.append(bottleneck(inputs, width << stage, 2 if i == 0 and stage > 0 else 1))
            inputs = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, expansion: int, outputs: int, stride: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        widen = [conv_norm(inputs, hidden, 1, 1), nn.ReLU6(inplace=True)] if expansion > 1 else []
        mix = [conv_norm(hidden, hidden, 3, stride, hidden), nn.ReLU6(inplace=True)]
        self.path = nn.Sequential(*widen, *mix, conv_norm(hidden, outputs, 1, 1))
        self.skips = stride == 1 and inputs == outputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.path(x) if self.skips else self.path(x)


def mobilenet(width: int) -> nn.Module:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    layers, inputs = [conv_norm(3, width, 3, 2), nn.ReLU6(inplace=True)], width
    for expansion, channels, blocks, stride in stages:
        for i in range(blocks):
            layers.append(InvertedResidual(inputs, expansion, channels * width // 32, stride if i == 0 else 1))
            inputs = channels * width // 32
    layers += [conv_norm(inputs, 40 * width, 1, 1), nn.ReLU6(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(40 * width, 1000))


def on_imagenet(make: Callable[[int], nn.Module]) -> Callable[[Sizes, str], Workload]:
    def workload(sizes: Sizes, precision: str) -> Workload:
        shape = (3, sizes.length, sizes.length)
        return for_tensor_cores(image_classifier(make(sizes.width), sizes.batch, shape, 1000), precision)

    return workload


def on_each_pixel(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(Permute(0, 2, 3, 1), *layers, Permute(0, 3, 1, 2))


def convnext_block(channels: int) -> nn.Module:
    mix = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
    return Skip(mix, on_each_pixel(nn.LayerNorm(channels), perceptron([channels, 4 * channels, channels], nn.GELU)))


def convnext(sizes: Sizes, precision: str) -> Workload:
    layers = []
    for stage, count in enumerate((3, 3, 9, 3)):
        channels = sizes.width << stage
        layers.append(nn.Conv2d(3, channels, 4, 4) if stage == 0 else nn.Conv2d(channels // 2, channels, 2, 2))
        layers += [on_each_pixel(nn.LayerNorm(channels)), *(convnext_block(channels) for _ in range(count))]
    model = nn.Sequential(*layers, global_mean(), nn.Linear(8 * sizes.width, 1000))
    return image_classifier(model, sizes.batch, (3, sizes.length, sizes.length), 1000).channels_last()


def resnext(sizes: Sizes, precision: str) -> Workload:
    width = sizes.width
    blocks = [Skip(nn.Conv2d(width, width, 3, padding=1, groups=32), nn.ReLU()) for _ in range(4)]
    model = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), *blocks, global_mean(), nn.Linear(width, 10))
    return image_classifier(model, sizes.batch, (3, sizes.length, sizes.length), 10).channels_last()


DEFINITIONS = {
    "cnn": Definition(cnn, Sizes(8, 200), optimizer=sgd),
    "resnet": Definition(resnet, Sizes(64, 128), Sizes(batch=8), sgd),
    "resnet50": Definition(on_imagenet(resnet50), Sizes(64, 64, 224), optimizer=momentum_sgd),
    "mobilenet": Definition(on_imagenet(mobilenet), Sizes(32, 64, 224), Sizes(batch=8), momentum_sgd),
    "convnext": Definition(convnext, Sizes(96, 64, 224), Sizes(batch=2)),
    "resnext": Definition(resnext, Sizes(128, 32, 56), Sizes(batch=8)),
}
