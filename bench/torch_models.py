"""The models of workloads.cc and gpt2.cc, in PyTorch."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn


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


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def heads_of(self, x: torch.Tensor) -> torch.Tensor:
        """The queries, keys and values, stacked."""
        batch, length, _ = x.shape
        return self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)

    def finish(self, x: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.heads_of(x)
        return self.finish(x, F.scaled_dot_product_attention(q, k, v, is_causal=True))


class Gpt(nn.Module):
    def __init__(self, vocab: int = 256, length: int = 128, width: int = 256, heads: int = 4, depth: int = 4) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(vocab, width), nn.Parameter(0.02 * torch.randn(length, width))
        self.body = nn.Sequential(
            *(Block(width, heads) for _ in range(depth)), nn.LayerNorm(width), nn.Linear(width, vocab)
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.body(self.embed(ids) + self.position)


class Gpt2(nn.Module):
    SYMBOLS, HEADS = 50304, 12

    def __init__(self, width: int, length: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(self.SYMBOLS, width))
        self.places = nn.Parameter(0.02 * torch.randn(length, width))
        self.blocks, self.norm = nn.Sequential(*(Block(width, self.HEADS) for _ in range(12))), nn.LayerNorm(width)

    def head(self, x: torch.Tensor) -> torch.Tensor:
        return F.linear(self.norm(x), self.words)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(F.embedding(ids, self.words) + self.places))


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


class Sizes(NamedTuple):
    """As primitiv-bench's flags: 0 means the workload's own."""

    width: int = 0
    batch: int = 0
    length: int = 0


def workload(name: str, device: str, sizes: Sizes) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """Returns the model, a host batch and its labels."""
    if name == "mlp":
        width, batch = sizes.width or 800, sizes.batch or 200
        model = nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Dropout(), nn.Linear(width, 10))
        return model, torch.rand(batch, 784), torch.randint(10, (batch,))
    if name == "cnn":
        width, batch = sizes.width or 8, sizes.batch or 200
        first = [nn.Conv2d(1, width, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]
        second = [nn.Conv2d(width, 2 * width, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]
        hidden = [nn.Flatten(), nn.Dropout(), nn.Linear(98 * width, 256), nn.ReLU(), nn.Dropout()]
        model = nn.Sequential(*first, *second, *hidden, nn.Linear(256, 10))
        return model, torch.rand(batch, 1, 28, 28), torch.randint(10, (batch,))
    if name in ("lstm", "lstm-fused"):
        shape = (sizes.length or 35, sizes.batch or 20)
        model = LstmLm(name == "lstm-fused", width=sizes.width or 650)
        return model, torch.randint(10000, shape), torch.randint(10000, shape)
    if name == "gpt":
        shape = (sizes.batch or 32, sizes.length or 128)
        return Gpt(length=shape[1], width=sizes.width or 256), torch.randint(256, shape), torch.randint(256, shape)
    if name == "resnet":
        width, batch = sizes.width or 64, sizes.batch or (128 if device == "cuda" else 8)
        widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        body = [conv_norm(3, width, 3, 1), nn.ReLU(), *map(basic_block, widths, widths[1:])]
        model = nn.Sequential(*body, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(8 * width, 10))
        return model, torch.rand(batch, 3, 32, 32), torch.randint(10, (batch,))
    if name == "gpt2":
        shape = (sizes.batch or 8, sizes.length or 1024)
        return (
            Gpt2(sizes.width or 768, shape[1]),
            torch.randint(Gpt2.SYMBOLS, shape),
            torch.randint(Gpt2.SYMBOLS, shape),
        )
    if name == "resnet50":
        batch, side = sizes.batch or 64, sizes.length or 224
        return resnet50(sizes.width or 64), torch.rand(batch, 3, side, side), torch.randint(1000, (batch,))
    if name == "mobilenet":
        batch, side = sizes.batch or (64 if device == "cuda" else 8), sizes.length or 224
        return mobilenet(sizes.width or 32), torch.rand(batch, 3, side, side), torch.randint(1000, (batch,))
    raise SystemExit(f"unknown workload: {name}")
