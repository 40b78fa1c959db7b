"""A language model whose blocks are sparse mixtures of experts, on PyTorch's grouped product."""

import torch
import torch.nn.functional as F
from torch import nn

from .parts import Definition, Sizes, Workload, dtype_of

SYMBOLS, BLOCKS, EXPERTS, TOP_K, BALANCE_WEIGHT = 1024, 4, 8, 2, 0.01


def matrices(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter((2 * torch.rand(EXPERTS, outputs, inputs) - 1) * inputs**-0.5)


class MixtureOfExperts(nn.Module):
    """Gives its output and its load-balancing loss. Nothing is read on the host."""

    def __init__(self, width: int, hidden: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.router, self.dtype = nn.Linear(width, EXPERTS, bias=False), dtype
        self.gate, self.up, self.down = matrices(width, hidden), matrices(width, hidden), matrices(hidden, width)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores = self.router(x).float().softmax(-1)
        best, chosen = scores.topk(TOP_K)
        weights = best / best.sum(-1, keepdim=True)
        order = chosen.flatten().argsort(stable=True)
        places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
        sizes = (chosen.view(-1, 1) == torch.arange(EXPERTS, device=x.device)).sum(0)
        ends = sizes.cumsum(0, dtype=torch.int32)

        # Autocast leaves the grouped product alone.
        def project(experts: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            return torch._grouped_mm(rows, experts.to(self.dtype).transpose(1, 2), offs=ends)

        inputs = x.to(self.dtype)[order // TOP_K]
        outputs = project(self.down, F.silu(project(self.gate, inputs)) * project(self.up, inputs))
        mixed = (outputs[places].view(len(x), TOP_K, -1) * weights.unsqueeze(-1)).sum(1)
        return mixed.to(self.dtype), EXPERTS * (scores.mean(0) * sizes).sum() / len(order)


class Experts(Workload):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__()
        width, tokens = sizes.width, sizes.batch * sizes.length
        self.words, self.head = nn.Embedding(SYMBOLS, width), nn.Linear(width, SYMBOLS)
        self.norms = nn.ModuleList(nn.RMSNorm(width) for _ in range(BLOCKS))
        self.mixtures = nn.ModuleList(MixtureOfExperts(width, 2 * width, dtype_of(precision)) for _ in range(BLOCKS))
        self.inputs = self.fed(torch.randint(SYMBOLS, (tokens,)))
        self.targets = self.fed(torch.randint(SYMBOLS, (tokens,)))

    def forward(self) -> torch.Tensor:
        x, balance_losses = self.words(self.inputs), []
        for norm, mixture in zip(self.norms, self.mixtures, strict=True):
            output, balance_loss = mixture(norm(x))
            x = x + output
            balance_losses.append(balance_loss)
        return F.cross_entropy(self.head(x), self.targets) + BALANCE_WEIGHT * torch.stack(balance_losses).sum()


DEFINITIONS = {"moe": Definition(Experts, Sizes(1024, 8, 1024), on_cpu=Sizes(256, 2, 512))}
