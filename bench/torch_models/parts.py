"""What the models of several families share: sizes, the bases of workloads, and a few layers."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

MakeOptimizer = Callable[..., torch.optim.Optimizer]


class Sizes(NamedTuple):
    """As primitiv-bench's flags. A size of 0 is not given, or is one that the workload does not have."""

    width: int = 0
    batch: int = 0
    length: int = 0

    def updated(self, others: "Sizes") -> "Sizes":
        return Sizes(*(own and (other or own) for own, other in zip(self, others, strict=True)))


def sgd(parameters: list[torch.Tensor], capturable: bool) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameters, 0.01)


def momentum_sgd(parameters: list[torch.Tensor], capturable: bool) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameters, 0.01, momentum=0.9, fused=True)


def adam(kind: MakeOptimizer, rate: float) -> MakeOptimizer:
    return functools.partial(kind, lr=rate, fused=True)


class Workload(nn.Module):
    """A model with one batch of random data. Calling it gives the loss."""

    max_gradient_norm: float | None = None

    def __init__(self) -> None:
        super().__init__()
        self.batch: list[torch.Tensor] = []

    def fed(self, tensor: torch.Tensor) -> torch.Tensor:
        """Marks data that each step copies from the host."""
        self.batch.append(tensor)
        return tensor

    def fuse(self) -> None:
        """Applies torch.compile."""
        self.compile(dynamic=False)


class Classifier(Workload):
    """Cross-entropy between a model's results, which have the classes last, and labels."""

    def __init__(self, model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> None:
        super().__init__()
        self.model, self.inputs, self.labels = model, self.fed(inputs), self.fed(labels)
        self.is_channels_last = False

    def channels_last(self) -> "Classifier":
        self.is_channels_last = True
        return self.to(memory_format=torch.channels_last)

    def forward(self) -> torch.Tensor:
        inputs = self.inputs.to(memory_format=torch.channels_last) if self.is_channels_last else self.inputs
        return F.cross_entropy(self.model(inputs).flatten(0, -2), self.labels.flatten())


class Generator(nn.Module):
    """Calling it replaces `tokens` with the next greedy ones. Its caches have their full size from the start."""

    def __init__(self, batch: int, length: int) -> None:
        super().__init__()
        self.tokens, self.position = torch.arange(batch), torch.tensor([0])
        self.positions = torch.arange(length).view(1, 1, 1, length)
        self.compile_options: dict[str, bool] = {}

    def fuse(self) -> None:
        """Applies torch.compile."""
        self.compile(dynamic=False, options=self.compile_options)

    def next_logits(self, mask: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self) -> None:
        self.tokens.copy_(self.next_logits(self.positions <= self.position)[:, 0].argmax(-1))
        self.position.copy_((self.position + 1) % self.positions.numel())


class Definition(NamedTuple):
    """`make` takes the sizes and the precision, and makes a Workload or a Generator on the default device."""

    make: Callable[[Sizes, str], nn.Module]
    sizes: Sizes
    on_cpu: Sizes = Sizes()  # The sizes that differ on a CPU.
    optimizer: MakeOptimizer = adam(torch.optim.AdamW, 1e-4)
    warming_steps: int = 0  # How many steps a GPU takes to meet all shapes.


def dtype_of(precision: str) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" else torch.float32


def perceptron(widths: Sequence[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    """Linear layers from each of the widths to the next, with the activation between them."""
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def small_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


def image_classifier(model: nn.Module, batch: int, shape: tuple[int, int, int], classes: int) -> Classifier:
    return Classifier(model, torch.rand(batch, *shape), torch.randint(classes, (batch,)))


def global_mean() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Skip(nn.Sequential):
    """Adds its input to the result of its layers."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class Permute(nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(self.dims)
