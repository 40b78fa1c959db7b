"""Workloads that are made of linear layers alone."""

import torch
import torch.nn.functional as F
from torch import nn

from .parts import Classifier, Definition, Sizes, Workload, perceptron, sgd


def mlp(sizes: Sizes, precision: str) -> Workload:
    model = nn.Sequential(nn.Linear(784, sizes.width), nn.ReLU(), nn.Dropout(), nn.Linear(sizes.width, 10))
    return Classifier(model, torch.rand(sizes.batch, 784), torch.randint(10, (sizes.batch,)))


class Field(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        self.layers = perceptron([32, *[sizes.width] * 4, 3], nn.ReLU)
        self.points, self.colours = torch.rand(sizes.batch, 32), torch.rand(sizes.batch, 3)

    def forward(self) -> torch.Tensor:
        return F.mse_loss(self.layers(self.points).float(), self.colours)


class Pinn(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        self.layers = perceptron([2, *[sizes.width] * 4, 1], nn.Tanh)
        self.points = self.fed(torch.rand(sizes.batch, 2))

    def forward(self) -> torch.Tensor:
        points = self.points.detach().requires_grad_()
        u = self.layers(points)[:, 0]
        (du,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        (du_x,) = torch.autograd.grad(du[:, 0].sum(), points, create_graph=True)
        return (du[:, 1] + u * du[:, 0] - 0.01 * du_x[:, 0]).square().mean()


DEFINITIONS = {
    "mlp": Definition(mlp, Sizes(800, 200), optimizer=sgd),
    "field": Definition(Field, Sizes(64, 262144)),
    "pinn": Definition(Pinn, Sizes(64, 4096)),
}
