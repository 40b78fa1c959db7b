"""Models whose work is mostly reading and adding rows by index."""

import torch
import torch.nn.functional as F
from torch import nn

from .parts import Definition, Sizes, Workload, perceptron, sgd


class Recommender(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, batch, rows = sizes
        self.tables = nn.ModuleList(nn.Embedding(rows, width, sparse=True) for _ in range(8))
        self.top = perceptron([8 * width, 512, 256, 2], nn.ReLU)
        self.ids, self.labels = self.fed(torch.randint(rows, (8, batch))), self.fed(torch.randint(2, (batch,)))

    def forward(self) -> torch.Tensor:
        features = [table(ids) for table, ids in zip(self.tables, self.ids, strict=True)]
        return F.cross_entropy(self.top(torch.cat(features, 1)), self.labels)


class Gcn(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, nodes, edges = sizes
        self.first, self.second, self.third = nn.Linear(128, width), nn.Linear(width, width), nn.Linear(width, 40)
        self.features, self.labels = torch.rand(nodes, 128), self.fed(torch.randint(40, (nodes,)))
        self.sources, self.targets = (torch.randint(nodes, (edges,)) for _ in range(2))

    def mean_of_neighbours(self, x: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(x).index_add(0, self.targets, x.index_select(0, self.sources)) / 7

    def forward(self) -> torch.Tensor:
        x = self.mean_of_neighbours(self.first(self.features)).relu()
        x = self.mean_of_neighbours(self.second(x)).relu()
        return F.cross_entropy(self.mean_of_neighbours(self.third(x)), self.labels)


DEFINITIONS = {
    "recommender": Definition(Recommender, Sizes(64, 4096, 1000000), optimizer=sgd),
    "gcn": Definition(Gcn, Sizes(256, 170000, 1200000), Sizes(256, 34000, 240000)),
}
