#!/usr/bin/env python3
"""Writes what PyTorch computes for the functions, layers and models that the tests in this folder compare with it.

Each case has the entries NAME.x0, NAME.x1, ... (its arguments), NAME.y, NAME.gy (a gradient for the result) and
NAME.gx0, ... (those of the arguments). Their first axis is the batch, and the others are primitiv's dims in reverse.
A module adds NAME.before.KEY and NAME.after.KEY (its state_dict around the call) and NAME.gradient.KEY.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn


def rand(*shape):
    return torch.randn(*shape, dtype=torch.float64).float().double()


def whole(*shape):
    return torch.randint(-2, 3, shape).double()


def record(name, function, *arguments):
    arguments = [x.clone().requires_grad_() for x in arguments]
    y = function(*arguments).double()
    gy = rand(*y.shape)
    if y.requires_grad:
        y.backward(gy)
    entries = {"y": y, "gy": gy}
    for i, x in enumerate(arguments):
        entries |= {f"x{i}": x, f"gx{i}": torch.zeros_like(x) if x.grad is None else x.grad}
    return {f"{name}.{key}": value for key, value in entries.items()}


def attention(heads, **options):
    def split(x):
        return x.unflatten(2, (heads, -1)).transpose(1, 2)

    def attend(q, k, v, mask=None):
        visible = None if mask is None else mask != 0
        return (
            F.scaled_dot_product_attention(split(q), split(k), split(v), visible, **options).transpose(1, 2).flatten(2)
        )

    return attend


def transposed_convolution(x, w):
    return F.conv_transpose2d(x, w[0].flip(2, 3), stride=(3, 2), padding=(0, 1), output_padding=(2, 1), dilation=(1, 2))


def functions():
    x, images = 2 * rand(2, 3, 5), rand(2, 3, 6, 7)
    mask = (rand(2, 2, 3, 5) > 0).double()
    mask[0, 1, 2] = 0
    ids = torch.tensor([[2, 0, 2], [4, 1, 2]])
    cases = {
        "gelu": (F.gelu, x),
        "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), x),
        "silu": (F.silu, x),
        "erf": (torch.erf, x),
        "log1p": (torch.log1p, x.abs() - 0.5),
        "expm1": (torch.expm1, x),
        "rsqrt": (torch.rsqrt, x.abs() + 0.25),
        "floor_sign": (lambda x: x.floor() + 10 * x.floor().sign(), x),
        "clamp": (lambda x: x.clamp(-1, 0.5), whole(2, 9) / 2),
        "maximum": (torch.maximum, whole(2, 9), whole(1, 9)),
        "minimum": (torch.minimum, whole(2, 1), whole(2, 9)),
        "comparisons": (
            lambda a, b: (a == b) + 2 * (a != b) + 4 * (a < b) + 8 * (a <= b) + 16 * (a > b) + 32 * (a >= b),
            whole(2, 9),
            whole(2, 9),
        ),
        "where": (lambda c, a, b: torch.where(c != 0, a, b), whole(2, 9), rand(1, 9), rand(2, 1)),
        "tril": (lambda x: x.mT.tril(-1).mT, images),
        "triu": (lambda x: x.mT.triu(-2).mT, x),
        "topk_values": (lambda x: x.topk(3, 2).values, x),
        "topk_indices": (lambda x: x.topk(2, 1).indices, x),
        "gather": (lambda x, i: x.gather(1, i.long()), x, torch.randint(3, (2, 4, 5)).double()),
        "embedding": (lambda table: F.embedding(ids, table[0]), rand(1, 5, 4)),
        "pad": (lambda x: F.pad(x, (0, 0, 1, 2), value=7), x),
        "linear": (lambda x, w, b: F.linear(x, w[0].T, b[0]), images, rand(1, 7, 4), rand(1, 4)),
        "batched_matmul": (lambda a, b: b @ a, rand(2, 3, 1, 5, 4), rand(1, 3, 2, 3, 5)),
        "avg_pool2d": (lambda x: F.avg_pool2d(x, (2, 3), (1, 2), (0, 1)), images),
        "avg_pool2d_tiles": (lambda x: F.avg_pool2d(x, (2, 7)), images),
        "conv_transpose2d": (transposed_convolution, rand(2, 3, 3, 4), rand(1, 3, 2, 2, 3)),
        "layer_norm": (lambda x, g, b: F.layer_norm(x, (5,), g[0], b[0]), x, rand(1, 5), rand(1, 5)),
        "layer_norm_2d": (lambda x, g: F.layer_norm(x, (6, 7), g[0], eps=0.1), images, rand(1, 6, 7)),
        "rms_norm": (lambda x, g: F.rms_norm(x, (5,), g[0], 1e-5), x, rand(1, 5)),
        "batch_norm": (
            lambda x, g, b: F.batch_norm(x, None, None, g[0], b[0], True),
            images + 3,
            rand(1, 3),
            rand(1, 3),
        ),
        "attention": (attention(2), rand(2, 3, 6), rand(2, 5, 6), rand(2, 5, 4)),
        "attention_causal": (attention(3, is_causal=True, scale=0.3), rand(2, 5, 6), rand(2, 5, 6), rand(2, 5, 6)),
        "attention_masked": (attention(2), rand(2, 3, 6), rand(2, 5, 6), rand(2, 5, 4), mask),
        "mean_squared_error": (lambda x, t: F.mse_loss(x, t)[None], x, rand(2, 3, 5)),
        "sigmoid_cross_entropy": (lambda x, t: F.binary_cross_entropy_with_logits(x, t)[None], 5 * x, x.sigmoid()),
        "sequence_cross_entropy": (lambda x: F.cross_entropy(x.mT, ids, ignore_index=2)[None], x),
    }
    return {key: value for name, case in cases.items() for key, value in record(name, *case).items()}


def convolution(function, rank, **options):
    return lambda x, w: function(x, w[0].flip(list(range(2, 2 + rank))), **options)


def scatter_add(x, indices):
    return torch.zeros(2, 4, 5).double().scatter_add(1, indices.long().expand_as(x), x)


def spatial_and_indexing_functions():
    x, lines, images, volumes = 2 * rand(2, 3, 5), rand(2, 4, 9), rand(2, 4, 6, 7), rand(2, 2, 5, 4, 3)
    labels = torch.arange(2 * 6 * 7).view(2, 6, 7) * 7 // 3 % 5
    weights = torch.tensor([1, 0.5, 2, 0]).double()
    cases = {
        "broadcast": (lambda a, b, c: a * b + c, x, rand(1, 3, 1), rand(2, 1, 5)),
        "conv1d": (convolution(F.conv1d, 1, stride=2, padding=1, groups=2), lines, rand(1, 6, 2, 3)),
        "conv2d_same": (convolution(F.conv2d, 2, padding="same", dilation=(1, 3)), images, rand(1, 2, 4, 4, 2)),
        "depthwise": (convolution(F.conv2d, 2, stride=(1, 2), padding=1, groups=4), images, rand(1, 4, 1, 3, 3)),
        "depthwise_twice": (convolution(F.conv2d, 2, stride=3, dilation=2, groups=4), images, rand(1, 8, 1, 2, 2)),
        "conv3d": (convolution(F.conv3d, 3, stride=(2, 1, 1), padding=(1, 0, 1)), volumes, rand(1, 3, 2, 3, 2, 2)),
        "conv_transpose1d": (
            convolution(F.conv_transpose1d, 1, stride=2, output_padding=1, groups=4),
            lines,
            rand(1, 4, 1, 3),
        ),
        "conv_transpose3d": (
            convolution(F.conv_transpose3d, 3, stride=(2, 1, 2), padding=(1, 0, 0), groups=2),
            volumes,
            rand(1, 2, 2, 3, 1, 2),
        ),
        "max_pool1d": (lambda x: F.max_pool1d(x, 3, 2, 1), lines),
        "max_pool3d": (lambda x: F.max_pool3d(x, (3, 2, 2), (2, 1, 1), (1, 0, 1)), volumes),
        "avg_pool3d": (lambda x: F.avg_pool3d(x, (2, 2, 3)), volumes),
        "avg_pool_same": (lambda x: F.avg_pool2d(F.pad(x, (1, 1, 0, 1)), 3, 2), images),
        "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool2d(x, (4, 3)), images),
        "adaptive_max_pool": (lambda x: F.adaptive_max_pool3d(x, (3, 1, 5)), volumes),
        "bilinear": (lambda x: F.interpolate(x, (4, 16), mode="bilinear"), images),
        "nearest": (lambda x: F.interpolate(x, (9, 3), mode="nearest"), images),
        "group_norm": (lambda x, g, b: F.group_norm(x, 2, g[0], b[0]), images, rand(1, 4), rand(1, 4)),
        "cumsum": (lambda x: x.cumsum(1), rand(2, 70, 3)),
        "sort_values": (lambda x: x.sort(stable=True, dim=1).values, whole(2, 11, 3)),
        "sort_indices": (lambda x: x.sort(stable=True, dim=2).indices, whole(2, 3, 21)),
        "scatter_add": (scatter_add, x, torch.randint(4, (1, 3, 1)).double()),
        "one_hot": (lambda i: F.one_hot(i[..., 0].long(), 4), torch.randint(4, (2, 3, 1)).double()),
        "einsum": (lambda a, b: torch.einsum("nkji,nlik->nlji", a, b), images, rand(2, 3, 7, 4)),
        "einsum_diagonal": (lambda a, b: torch.einsum("niji,nk->nki", a, b), rand(2, 3, 4, 3), rand(2, 5)),
        "batch_to_dim": (lambda x: x.transpose(0, 1)[None], x),
        "huber_loss": (lambda x, t: F.huber_loss(x, t, delta=1.5)[None], x, rand(2, 3, 5)),
        "cross_entropy": (
            lambda x: F.cross_entropy(x, labels, weights, ignore_index=4, label_smoothing=0.2)[None],
            images,
        ),
    }
    return {key: value for name, case in cases.items() for key, value in record(name, *case).items()}


def prefixed(prefix, items):
    return {f"{prefix}.{key}": value.detach().clone() for key, value in items}


def record_module(name, module, call, *arguments):
    module.double()
    for key, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_((0.5 * rand(*value.shape)).abs() + 0.5 if "running_var" in key else 0.5 * rand(*value.shape))
    entries = prefixed(f"{name}.before", module.state_dict().items())
    entries |= record(name, lambda *x: call(module, *x), *arguments)
    entries |= prefixed(
        f"{name}.gradient",
        ((key, torch.zeros_like(p) if p.grad is None else p.grad) for key, p in module.named_parameters()),
    )
    return entries | prefixed(f"{name}.after", module.named_buffers())


def layers():
    def plain(module, x):
        return module(x)

    def outputs(module, x):
        return module(x)[0]

    def last_cell(module, x, h, c):
        return module(x, (h[None], c[None]))[1][1][0]

    def cross(module, x, memory, mask):
        return module(x, memory, memory, key_padding_mask=mask == 0)[0]

    def causal(module, x):
        return module(x, torch.ones(3, 3, dtype=torch.bool).triu(1))

    def gelu_tanh(x):
        return F.gelu(x, approximate="tanh")

    x, images = rand(2, 3, 4), rand(2, 3, 6, 7)
    keys = torch.tensor([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]).double()
    first = {"batch_first": True}
    cases = {
        "linear": (nn.Linear(4, 4), plain, x),
        "conv2d": (nn.Conv2d(3, 2, (2, 3), stride=(1, 2), padding=(0, 1), dilation=(2, 1)), plain, images),
        "embedding": (nn.Embedding(4, 4), lambda module: module(torch.tensor([[2, 0, 2], [3, 1, 2]]))),
        "layer_norm": (nn.LayerNorm(4), plain, x),
        "batch_norm": (nn.BatchNorm2d(3), plain, images),
        "batch_norm_evaluating": (nn.BatchNorm2d(3).eval(), plain, images),
        "batch_norm_sequences": (nn.BatchNorm1d(4, 0.01, 0.3), lambda module, x: module(x.mT).mT, x),
        "lstm": (nn.LSTM(4, 3, 2, bidirectional=True, **first), outputs, x),
        "lstm_state": (nn.LSTM(4, 3, **first), last_cell, x, rand(2, 3), rand(2, 3)),
        "gru": (nn.GRU(4, 3, 2, **first), outputs, x),
        "self_attention": (nn.MultiheadAttention(4, 2, **first), lambda module, x: module(x, x, x)[0], x),
        "cross_attention": (nn.MultiheadAttention(4, 2, **first), cross, x, rand(2, 5, 4), keys),
        "gpt_block": (nn.TransformerEncoderLayer(4, 2, 16, 0, gelu_tanh, norm_first=True, **first), causal, x),
        "encoder_block": (nn.TransformerEncoderLayer(4, 2, 6, 0, bias=False, **first), plain, x),
    }
    return {key: value for name, case in cases.items() for key, value in record_module(name, *case).items()}


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x):
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class GraphAttention(nn.Module):
    """One head (Velickovic et al., 2018), on a graph of five nodes."""

    SOURCES, TARGETS = torch.tensor([0, 1, 2, 3, 3, 0, 2, 4]), torch.tensor([1, 0, 1, 1, 2, 2, 2, 4])

    def __init__(self):
        super().__init__()
        self.project, self.score = nn.Linear(4, 3, bias=False), nn.Linear(6, 1, bias=False)

    def forward(self, x):
        h = self.project(x[0])
        scores = F.leaky_relu(self.score(torch.cat([h[self.SOURCES], h[self.TARGETS]], 1)), 0.2)
        edges = [self.TARGETS == node for node in range(5)]
        return torch.stack([(scores[own].softmax(0) * h[self.SOURCES][own]).sum(0) for own in edges])[None]


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 3, padding="same"), nn.GroupNorm(2, 4), nn.SiLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, padding=1, groups=2), nn.ReLU())
        self.up, self.head = nn.ConvTranspose2d(6, 2, 2, 2), nn.Conv2d(12, 3, 1)

    def forward(self, x):
        skip = self.down(x)
        middle = self.middle(skip)
        logits = self.head(torch.cat([skip, self.up(middle), F.interpolate(middle, (6, 8), mode="bilinear")], 1))
        return F.cross_entropy(logits, torch.arange(2 * 6 * 8).view(2, 6, 8) * 7 // 3 % 3)[None]


def input_gradient(module, x):
    return torch.autograd.grad(module(x).sum(), x, create_graph=True)[0]


def gradient_penalty(critic, x):
    return (critic(x).mean() + (input_gradient(critic, x).flatten(1).norm(dim=1) - 1).square().mean())[None]


def whole_steps():
    def plain(module, x):
        return module(x)

    critic = [nn.Conv2d(3, 4, 3, 2, 1), nn.GroupNorm(1, 4), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(48, 5)]
    images = rand(2, 3, 6, 8)
    cases = {
        "conv1d": (nn.Conv1d(4, 2, 3, dilation=2, groups=2), plain, rand(2, 4, 9)),
        "conv3d": (nn.Conv3d(2, 1, (2, 1, 3), padding=(1, 0, 1)), plain, rand(2, 2, 3, 4, 5)),
        "conv_transpose2d": (nn.ConvTranspose2d(3, 6, (2, 3), 2, output_padding=(0, 1), groups=3), plain, images),
        "rms_norm": (nn.RMSNorm(8), plain, images),
        "gradient_penalty": (nn.Sequential(*critic, nn.Tanh(), nn.Linear(5, 1)), gradient_penalty, images),
        "saliency": (nn.Sequential(BasicBlock(3, 3), BasicBlock(3, 6), nn.Tanh()), input_gradient, images),
        "graph_attention": (GraphAttention(), plain, rand(1, 5, 4)),
        "unet": (UNet(), plain, images),
    }
    return {key: value for name, case in cases.items() for key, value in record_module(name, *case).items()}


class ResNet18(nn.Module):
    """With the keys of torchvision's."""

    def __init__(self, width, classes):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        for i in range(4):
            inputs, outputs = width << max(i - 1, 0), width << i
            self.add_module(f"layer{i + 1}", nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs)))
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class LanguageModel(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.encoder = nn.Embedding(vocabulary, width)
        self.rnn = nn.LSTM(width, width, 2, batch_first=True, dropout=0.5)
        self.decoder = nn.Linear(width, vocabulary)

    def forward(self, ids):
        return self.decoder(self.rnn(self.encoder(ids))[0])


def save_trained(folder, name, model, x):
    """A few steps of training leave no weight or running statistic at its first value."""
    optimizer = torch.optim.Adam(model.parameters(), 0.001)
    target = torch.randn_like(model(x))
    for _ in range(20):
        optimizer.zero_grad()
        F.mse_loss(model(x), target).backward()
        optimizer.step()
    save_file(model.eval().state_dict(), folder / f"{name}.safetensors")
    save({"x": x, "y": model(x)}, folder / f"{name}_results.safetensors")


def save(entries, path):
    save_file({key: value.detach().float().contiguous().clone() for key, value in entries.items()}, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the committed files are in test/fixtures/pytorch")
    parser.add_argument("--full-size", action="store_true", help="give the ResNet-18 and the LSTM their usual sizes")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    save(functions(), args.folder / "functions.safetensors")
    save(layers(), args.folder / "layers.safetensors")
    if args.full_size:
        save_trained(args.folder, "resnet18", ResNet18(64, 1000), torch.randn(2, 3, 224, 224))
        save_trained(args.folder, "lstm", LanguageModel(10000, 650), torch.randint(10000, (2, 35)))
    else:
        save_trained(args.folder, "resnet18", ResNet18(2, 10), torch.randn(2, 3, 33, 35))
        save_trained(args.folder, "lstm", LanguageModel(11, 6), torch.randint(11, (2, 7)))
    torch.manual_seed(1)
    save(spatial_and_indexing_functions(), args.folder / "spatial.safetensors")
    save(whole_steps(), args.folder / "steps.safetensors")


if __name__ == "__main__":
    main()
