"""Models that are made of standard transformer blocks."""

import functools

import torch
import torch.nn.functional as F
from torch import nn

from .parts import (
    Classifier,
    Definition,
    Generator,
    Sizes,
    Workload,
    adam,
    dtype_of,
    image_classifier,
    perceptron,
    small_parameter,
)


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


def language_model(model: nn.Module, symbols: int, sizes: Sizes) -> Workload:
    shape = (sizes.batch, sizes.length)
    return Classifier(model, torch.randint(symbols, shape), torch.randint(symbols, shape))


def gpt(sizes: Sizes, precision: str) -> Workload:
    return language_model(Gpt(length=sizes.length, width=sizes.width), 256, sizes)


def gpt2(sizes: Sizes, precision: str) -> Workload:
    return language_model(Gpt2(sizes.width, sizes.length), Gpt2.SYMBOLS, sizes)


class Gpt2Generator(Generator):
    def __init__(self, sizes: Sizes, precision: str) -> None:
        super().__init__(1, sizes.length)
        self.model = Gpt2(sizes.width, sizes.length).to(dtype_of(precision))
        shape = (1, Gpt2.HEADS, sizes.length, sizes.width // Gpt2.HEADS)
        self.caches = [[self.model.words.new_zeros(shape) for _ in range(2)] for _ in self.model.blocks]

    def next_logits(self, mask: torch.Tensor) -> torch.Tensor:
        x = (self.model.words[self.tokens] + self.model.places[self.position])[:, None]
        for block, (keys, values) in zip(self.model.blocks, self.caches, strict=True):
            q, k, v = block.heads_of(x)
            keys.index_copy_(2, self.position, k)
            values.index_copy_(2, self.position, v)
            x = block.finish(x, F.scaled_dot_product_attention(q, keys, values, mask))
        return self.model.head(x)


class EncoderBlock(nn.Module):
    def __init__(self, width: int, norm_first: bool, dropout: float) -> None:
        super().__init__()
        self.norm_first, self.dropout = norm_first, dropout
        self.norm1, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(perceptron([width, 4 * width, width], nn.GELU), nn.Dropout(dropout))

    def attend(self, x: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, 12, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, mask, self.dropout)
        return F.dropout(self.mix(attended.transpose(1, 2).flatten(2)), self.dropout)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if self.norm_first:
            x = x + self.attend(self.norm1(x), mask)
            return x + self.feed_forward(self.norm2(x))
        x = self.norm1(x + self.attend(x, mask))
        return self.norm2(x + self.feed_forward(x))


class Vit(nn.Module):
    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(3, width, 16, 16)
        self.class_token, self.positions = small_parameter(1, 1, width), small_parameter((side // 16) ** 2 + 1, width)
        self.blocks = nn.Sequential(*(EncoderBlock(width, True, 0.0) for _ in range(12)))
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, 1000)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), self.embed(images).flatten(2).mT], 1)
        return self.out(self.norm(self.blocks(tokens + self.positions)[:, 0]))


def vit(sizes: Sizes, precision: str) -> Workload:
    width, batch, side = sizes
    return image_classifier(Vit(width, side), batch, (3, side, side), 1000).channels_last()


class BertClassifier(nn.Module):
    WORDS = 30522

    def __init__(self, width: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(self.WORDS, width), small_parameter(512, width)
        self.blocks = nn.ModuleList(EncoderBlock(width, False, 0.1) for _ in range(12))
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, 2)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        x = self.norm(self.words(tokens) + self.positions[: tokens.shape[1]])
        for block in self.blocks:
            x = block(x, mask)
        return F.cross_entropy(self.out(x[:, 0]), labels)


class Bert(Workload):
    def __init__(self, sizes: Sizes, precision: str, is_ragged: bool = False) -> None:
        super().__init__()
        width, batch, length = sizes
        self.model, self.steps = BertClassifier(width), 0
        self.lengths = range(max(length * 5 // 16, 1) if is_ragged else length, length + 1)
        self.tokens = self.fed(torch.randint(BertClassifier.WORDS, (batch, length)))
        self.labels = self.fed(torch.randint(2, (batch,)))
        self.positions, self.samples = torch.arange(length), torch.arange(batch)[:, None]

    def fuse(self) -> None:
        self.model.compile(dynamic=len(self.lengths) > 1)

    def forward(self) -> torch.Tensor:
        length = self.lengths[self.steps * 37 % len(self.lengths)]
        self.steps += 1
        mask = self.positions[:length] < length - self.samples % length
        return self.model(self.tokens[:, :length].contiguous(), mask[:, None, None], self.labels)


DEFINITIONS = {
    "gpt": Definition(gpt, Sizes(256, 32, 128), optimizer=adam(torch.optim.Adam, 3e-4)),
    "gpt2": Definition(gpt2, Sizes(768, 8, 1024), optimizer=adam(torch.optim.AdamW, 3e-4)),
    "decode": Definition(Gpt2Generator, Sizes(width=768, length=128)),
    "vit": Definition(vit, Sizes(768, 64, 224), Sizes(batch=2)),
    "bert": Definition(Bert, Sizes(768, 32, 128), Sizes(batch=4)),
    "bert-ragged": Definition(
        functools.partial(Bert, is_ragged=True), Sizes(768, 32, 128), Sizes(batch=4), warming_steps=89
    ),
}
