"""Recurrent networks over sequences of one length."""

import functools

import torch
import torch.nn.functional as F
from torch import nn

from .parts import (
    Classifier,
    Definition,
    Sizes,
    Workload,
    sgd,
)


class LstmLm(nn.Module):
    """Two LSTM layers: cell by cell as a define-by-run script has them, or the library's fused layer."""

    def __init__(self, fused: bool, vocab: int = 10000, width: int = 650) -> None:
        super().__init__()
        self.fused, self.width = fused, width
        self.embed, self.out = nn.Embedding(vocab, width), nn.Linear(width, vocab)
        if fused:
            self.rnn = nn.LSTM(width, width, 2, dropout=0.5)
        else:
            self.cells = nn.ModuleList(nn.Linear(2 * width, 4 * width) for _ in range(2))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if self.fused:
            return self.out(F.dropout(self.rnn(F.dropout(self.embed(ids)))[0]))
        zero = torch.zeros(ids.shape[1], self.width, device=ids.device)
        state, logits = [(zero, zero), (zero, zero)], []
        for step in ids:
            x = F.dropout(self.embed(step))
            for layer, cell in enumerate(self.cells):
                h, c = state[layer]
                i, f, o, j = cell(torch.cat([x, h], 1)).chunk(4, 1)
                c = i.sigmoid() * j.tanh() + f.sigmoid() * c
                h = o.sigmoid() * c.tanh()
                state[layer], x = (h, c), F.dropout(h)
            logits.append(self.out(x))
        return torch.stack(logits)


def lstm(sizes: Sizes, precision: str, fused: bool = False) -> Workload:
    shape = (sizes.length, sizes.batch)
    return Classifier(LstmLm(fused, width=sizes.width), torch.randint(10000, shape), torch.randint(10000, shape))


class Gru(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, batch, length = sizes
        self.gru, self.out = nn.GRU(80, width, 2, batch_first=True, bidirectional=True), nn.Linear(2 * width, 32)
        self.frames, self.labels = (
            self.fed(torch.rand(batch, length, 80)),
            self.fed(torch.randint(32, (batch * length,))),
        )

    def forward(self) -> torch.Tensor:
        return F.cross_entropy(self.out(self.gru(self.frames)[0]).flatten(0, 1), self.labels)


DEFINITIONS = {
    "lstm": Definition(lstm, Sizes(650, 20, 35), optimizer=sgd),
    "lstm-fused": Definition(functools.partial(lstm, fused=True), Sizes(650, 20, 35), optimizer=sgd),
    "gru": Definition(Gru, Sizes(256, 32, 200)),
}
