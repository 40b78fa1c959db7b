"""Llama 3.2 1B, which is trained whole, fine-tuned with adapters, and made to generate."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from .parts import (
    Definition,
    Generator,
    Sizes,
    Workload,
    dtype_of,
    small_parameter,
)

SYMBOLS, HEADS, KV_HEADS, ROTARY_BASE = 128256, 32, 8, 5e5


class Cache(NamedTuple):
    keys: torch.Tensor
    values: torch.Tensor
    position: torch.Tensor
    mask: torch.Tensor


class Adapted(nn.Module):
    """A linear layer with a low-rank adapter."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down, self.up = nn.Linear(base.in_features, 16, False), nn.Linear(16, base.out_features, False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.base(x) + 2 * self.up(self.down(x))


def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = x.float().chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class LlamaBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        linear, self.head_width = functools.partial(nn.Linear, bias=False), width // HEADS
        self.attention_norm, self.feed_forward_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.query, self.mix = linear(width, width), linear(width, width)
        self.key, self.value = (linear(width, KV_HEADS * self.head_width) for _ in range(2))
        self.gate, self.up, self.down = linear(width, 4 * width), linear(width, 4 * width), linear(4 * width, width)

    def forward(
        self, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, cache: Cache | None = None
    ) -> torch.Tensor:
        h, heads = self.attention_norm(x), (-1, self.head_width)
        q, k, v = (layer(h).unflatten(-1, heads).transpose(1, 2) for layer in (self.query, self.key, self.value))
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        if cache is None:
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            k, v = cache.keys.index_copy_(2, cache.position, k), cache.values.index_copy_(2, cache.position, v)
            # The query heads that share a key head pass as several queries, which is faster than enable_gqa.
            grouped = q.view(-1, KV_HEADS, HEADS // KV_HEADS, self.head_width)
            attended = F.scaled_dot_product_attention(grouped, k, v, cache.mask).reshape(q.shape)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        h = self.feed_forward_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self, width: int, length: int) -> None:
        super().__init__()
        self.words, self.norm = small_parameter(SYMBOLS, width), nn.RMSNorm(width)
        self.blocks = nn.ModuleList(LlamaBlock(width) for _ in range(16))
        pairs = width // HEADS // 2
        angles = torch.arange(length)[:, None] * ROTARY_BASE ** (-torch.arange(pairs) / pairs)
        self.cos, self.sin = angles.cos(), angles.sin()

    def head(self, x: torch.Tensor) -> torch.Tensor:
        return F.linear(self.norm(x), self.words)


class LlamaTraining(Workload):
    max_gradient_norm = 1.0

    def __init__(self, sizes: Sizes, precision: str, has_adapters: bool = False) -> None:
        super().__init__()
        width, batch, length = sizes
        self.model = Llama(width, length)
        if has_adapters:
            self.model.to(dtype_of(precision)).requires_grad_(False)
            for block in self.model.blocks:
                for name in ("query", "key", "value", "mix", "gate", "up", "down"):
                    setattr(block, name, Adapted(getattr(block, name)))
        self.inputs, self.targets = (self.fed(torch.randint(SYMBOLS, (batch, length))) for _ in range(2))
        self.loss_of = lambda x: F.cross_entropy(self.model.head(x).flatten(0, 1), self.targets.flatten())

    def fuse(self) -> None:
        """Block by block, so that one compilation serves all of them."""
        for block in self.model.blocks:
            block.compile(dynamic=False)
        self.loss_of = torch.compile(self.loss_of, dynamic=False)

    def forward(self) -> torch.Tensor:
        x = F.embedding(self.inputs, self.model.words)
        for block in self.model.blocks:
            x = block(x, self.model.cos, self.model.sin)
        return self.loss_of(x)


class Chat(Generator):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        width, batch, length = sizes
        super().__init__(batch, length)
        self.model = Llama(width, length).to(dtype_of(precision))
        shape = (batch, KV_HEADS, length, width // HEADS)
        self.caches = [[self.model.words.new_zeros(shape) for _ in range(2)] for _ in self.model.blocks]
        # With this, the compiler writes its own matrix-vector products, which beat those of cuBLAS.
        self.compile_options = {"coordinate_descent_tuning": batch == 1}

    def next_logits(self, mask: torch.Tensor) -> torch.Tensor:
        x, cos, sin = (
            self.model.words[self.tokens][:, None],
            self.model.cos[self.position],
            self.model.sin[self.position],
        )
        for block, (keys, values) in zip(self.model.blocks, self.caches, strict=True):
            x = block(x, cos, sin, Cache(keys, values, self.position, mask))
        return self.model.head(x)


DEFINITIONS = {
    "llama": Definition(LlamaTraining, Sizes(2048, 2, 2048), Sizes(512, 1, 256)),
    "lora": Definition(functools.partial(LlamaTraining, has_adapters=True), Sizes(2048, 2, 2048), Sizes(512, 1, 256)),
    "chat1": Definition(Chat, Sizes(2048, 1, 128), Sizes(width=512, length=8)),
    "chat32": Definition(Chat, Sizes(2048, 32, 128), Sizes(width=512, length=8)),
}
