#!/usr/bin/env python3
"""Writes the first four derivatives of every differentiable function, for derivatives_test.cc.

They are taken at 0, at the function's kinks, and at 100 and -100, by PyTorch in float64. Where PyTorch gives NaN at a
0 or at a logit of -infinity, the limit of its results at nearby points stands in.

Each case has the entries NAME.x0, NAME.x1, ... (its arguments, with their axes as in make_fixtures.py) and
NAME.derivatives, which has a row for each order. A row is the gradient, with respect to all arguments, of a weighted
sum of the row before it. The function's result comes before the first row.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

ORDERS = 4
INF = math.inf
Function = Callable[..., Tensor]
Cases = dict[str, tuple[Any, ...]]  # A function, and then its arguments.


def sample(values: Any) -> Tensor:
    """A batch of one, with numbers that float32 holds exactly."""
    return torch.tensor([values], dtype=torch.float32).double()


def weighted_sum(values: Tensor, order: int) -> Tensor:
    return (values.flatten() * (0.5 + (torch.arange(values.numel()) * 2 + order) % 5 / 4)).sum()


def derivatives(function: Function, arguments: Sequence[Tensor]) -> Tensor:
    arguments = [x.clone().requires_grad_() for x in arguments]
    rows = [function(*arguments)]
    for order in range(ORDERS):
        total = weighted_sum(rows[-1], order)
        gradients = [torch.zeros_like(x) for x in arguments]
        if total.requires_grad:
            gradients = torch.autograd.grad(total, arguments, create_graph=True, materialize_grads=True)
        rows.append(torch.cat([gradient.flatten() for gradient in gradients]))
    return torch.stack(rows[1:]).detach()


def derivatives_or_limits(function: Function, arguments: Sequence[Tensor]) -> Tensor:
    def nearby(tiny: float, low: float) -> Tensor:
        return derivatives(function, [x.masked_fill(x == 0, tiny).masked_fill(x == -INF, low) for x in arguments])

    exact, near, nearer = derivatives(function, arguments), nearby(1e-20, -100), nearby(1e-40, -200)
    limits = torch.where(torch.isclose(near, nearer, atol=1e-6), nearer, nearer * INF)
    return torch.where(exact.isnan(), limits, exact)


class Power(torch.autograd.Function):
    """The derivative of a**b, i times by a and j times by b, in closed form.

    torch.pow gives 0 for some mixed derivatives that are not 0. At a = 0 this gives the limit, except that it
    follows PyTorch in counting 0**0 log(0) as 0.
    """

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, i: int, j: int) -> Tensor:
        context.save_for_backward(a, b)
        context.orders = i, j
        falling = np.atleast_1d(np.poly(np.arange(i)))  # b (b - 1) ... (b - i + 1)
        factors = [torch.tensor(np.polyval(np.polyder(falling, m), b.detach().numpy())) for m in range(j + 1)]
        base = a.clamp(min=1e-100)
        log = base.log().masked_fill((a == 0) & (b == i), 0)
        return base ** (b - i) * sum(math.comb(j, m) * factor * log ** (j - m) for m, factor in enumerate(factors))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (a, b), (i, j) = context.saved_tensors, context.orders
        return gradient * Power.apply(a, b, i + 1, j), gradient * Power.apply(a, b, i, j + 1), None, None


def pairs(left: Sequence[float], right: Sequence[float]) -> tuple[Tensor, Tensor]:
    return sample([a for a in left for _ in right]), sample([b for _ in left for b in right])


def elementwise() -> Cases:
    x = sample([0, 1, -1, 0.5, -2, 100, -100])
    far = sample([0, 1, -1, 0.5, -2, 89, 100, -100, 1e5, -1e5, 1e15, -1e15, 1e30, -1e30])
    bases, exponents = sample([0, 1e-30, 1, -2, 100, -100]), [0, 1, 2, 3, -1, -2]
    both = pairs([0, 1, 100, -100], [0, 1, 100, -100])
    anywhere = {
        "positive": torch.positive,
        "negative": torch.negative,
        "abs": torch.abs,
        "tanh": torch.tanh,
        "sigmoid": torch.sigmoid,
        "softplus": F.softplus,
        "erf": torch.erf,
        "relu": F.relu,
        "lrelu": F.leaky_relu,
        "prelu": partial(F.leaky_relu, negative_slope=-2),
        "elu": partial(F.elu, alpha=2),
        "selu": F.selu,
        "gelu": F.gelu,
        "gelu_tanh": lambda x: x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()) / 2,
        "silu": F.silu,
        "clamp": lambda x: torch.where((x >= -1) & (x <= 0.5), x, x.detach().clamp(-1, 0.5)),  # 1 at the bounds.
        "floor_sign": lambda x: x * (x.floor() + x.sign()).clamp(-3, 3),
    }
    # Beyond 100, each of these is a straight line to within float32.
    straightened = {
        name: lambda x, f=f: f(torch.where(x.abs() > 100, x - x.detach() + 100 * x.sign(), x))
        for name, f in anywhere.items()
    }
    cases: Cases = {name: (function, far) for name, function in straightened.items()}
    for name in ["sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan"]:
        cases[name] = (getattr(torch, name), x)
    for name in ["add", "subtract", "multiply", "maximum", "minimum"]:
        cases[name] = (getattr(torch, name), *both)
    for k in [*exponents, -30]:
        cases[f"pown({k})"] = (lambda x, k=k: x**k, bases)
    for exponent in [*exponents, 0.5, 2.5]:
        cases[f"pow({exponent})"] = (lambda x, k=exponent: x**k, bases)
    return cases | {
        "divide": (torch.divide, *pairs([0, 1, 100, -100], [0.5, 100, -100])),
        "reciprocal": (lambda x: 3 / x, x),
        "pow": (lambda a, b: Power.apply(a, b, 0, 0), *pairs([0, 1, 0.5, 100], [1, 2, 2.5, 3, 5])),
        "pow_to_0": (lambda a, b: Power.apply(a, b, 0, 0), *pairs([1, 0.5, 100], [0, -1])),
        "pow_of_2": (lambda x: 2**x, x),
        "pow_of_0": (lambda x: 0 * x, sample([0, 0.5, 1, 100])),  # 0**x is constant on the right of 0.
        "polynomial": (lambda x: 1 + x + x**2 + x**3 + x**4, x),
        "where": (lambda a, b: torch.where(a > 0, a * b, b.sin()), *both),
        "stop_gradient": (lambda x: x.sin() * x.detach(), x),
        "identities": (torch.sin, x),
    }


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)


def reductions_and_losses() -> Cases:
    rows = sample([[0, 0, 0], [1, -2, 0.5], [100, -100, 0], [100, 100, 99], [-100, -100, -101]])
    masked = sample([[0, 1, -INF], [0.5, -INF, -INF], [0, -INF, 0], [1, -1e9, 2], [50, -INF, 49]])
    targets = sample([[1, 0, 0], [0.5, 0.5, 0], [0, 0.25, 0.75], [0, 0, 1], [0.25, 0.25, 0.5]])
    spoilt = sample([[0, 1, 2], [-INF, -INF, -INF], [INF, 0, math.nan], [100, 0, -100]])
    labels, class_weights = torch.tensor([0, 1, 2, 1, 0]), torch.tensor([1, 0.5, 2]).double()
    cases: Cases = {}
    for name, function in {
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "logsumexp": lambda x: x.logsumexp(-1),
        "entropy": entropy,
        "entropy_where": entropy,
        "softmax_cross_entropy_ids": lambda x: -x.log_softmax(-1)[..., 0],
        "max": lambda x: x.max(-1).values ** 3,
    }.items():
        cases |= {name: (function, rows), f"{name}_masked": (function, masked)}
    return cases | {
        "min": (lambda x: x.min(-1).values ** 3, rows),
        "sum_mean": (lambda x: x.sum(-1).sin() + x.mean(-1) ** 2, rows),
        "cumsum": (lambda x: x.cumsum(-1).sin(), rows),
        "sort": (lambda x: x.sort(stable=True).values.sin(), rows),
        "topk": (lambda x: x.sort(stable=True, descending=True).values[..., :2].sin(), rows),
        "softmax_cross_entropy": (lambda x, t: -(t * x.log_softmax(-1)).sum(-1), rows, targets),
        "cross_entropy": (lambda x: F.cross_entropy(x[0], labels, class_weights, label_smoothing=0.25), rows),
        "ignored_rows": (lambda x: F.cross_entropy(x[0, ::3], labels[:2]), spoilt),
        "mean_squared_error": (F.mse_loss, *pairs([0, 100, -100], [0, 100])),
        "huber_loss": (partial(F.huber_loss, delta=2), *pairs([0, 1, 2, -2, 100, -100], [0, 100])),
        "sigmoid_cross_entropy": (
            lambda x, t: (t * F.softplus(-x) + (1 - t) * F.softplus(x)).mean(),
            *pairs([0, 1, 100, -100], [0, 0.25, 1]),
        ),
    }


# PyTorch's own normalisations treat their statistics as constants from the third derivative on.
def normalized(x: Tensor, dims: Any, eps: float = 0.25, correction: int = 0) -> Tensor:
    deviation = x - x.mean(dims, keepdim=True)
    count = x.numel() // deviation.sum(dims).numel()
    return deviation / ((deviation * deviation).sum(dims, keepdim=True) / (count - correction) + eps).sqrt()


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | float = 0, *, visible: Tensor) -> Tensor:
    weights = (q @ k.mT / math.sqrt(2) + bias).masked_fill(~visible, -1e30).softmax(-1)
    return (weights * visible) @ v


def layers() -> Cases:
    rows = sample([[0, 0, 0, 0], [1, -2, 0.5, 0], [100, -100, 0, 1], [100, 100, 100, 100], [0.9, 0.9, 0.9, 0.9]])
    gain, bias = sample([1, 0, -2, 0.5]), sample([0, 100, 1, -1])
    gain5, bias5 = sample([1, 0.5, -2, 3, 1]), sample([0, 100, 1, -1, 0])
    image = sample([[[0, 0, 1, 100], [0, 0, 100, -100], [-100, -100, 2, 1]]])
    matrix, kernel = sample([[0, 1], [-2, 0.5], [1, 0]]), sample([[[[1, 0], [-0.5, 2]]]])
    steep = sample([[100, 0], [0, 0], [-100, 1]])
    causal, gaps = torch.ones(3, 3).tril().bool(), torch.tensor([[1, 0, 1], [0, 0, 0], [0, 1, 0]]).bool()
    key_bias, everything = sample([[0, 1, -INF]]), torch.ones(3, 3).bool()

    def rotary(x: Tensor) -> Tensor:
        angles = torch.arange(1, 4).double()[:, None]
        return (x * angles.cos() + x.flip(-1) * torch.tensor([-1, 1]) * angles.sin()).sin()

    return {
        "layer_norm": (lambda x, g, b: normalized(x, -1) * g + b, rows, gain, bias),
        "rms_norm": (lambda x, g: x / ((x * x).mean(-1, keepdim=True) + 0.25).sqrt() * g, rows, gain),
        "group_norm": (lambda x, g, b: normalized(x, -1) * g[..., None] + b[..., None], rows, gain5, bias5),
        "batch_norm": (lambda x, g, b: normalized(x, (0, 2)) * g[..., None] + b[..., None], rows, gain5, bias5),
        "batch_norm_of_samples": (lambda x, g, b: normalized(x, 0) * g + b, rows[0].T, gain5, bias5),
        "batch_moments": (lambda x: x.mean(-1).sin() + x.var(-1, correction=0), rows),
        "batch_normalize": (lambda x: normalized(x, 0, 1e-8, 1), rows[0, 1:3].T),
        "attention_causal": (partial(attention, visible=causal), matrix, matrix, steep),
        "attention_masked": (partial(attention, visible=gaps), steep, matrix, matrix),
        "attention_biased": (partial(attention, visible=everything), matrix, matrix, matrix, key_bias),
        "rotary": (rotary, steep),
        "matmul": (lambda a, b: (b @ a.mT).sin(), steep, matrix),
        "batched_matmul": (lambda a, b: (b @ a.mT).sin(), steep, matrix),
        "einsum": (lambda a, b: (b @ a.mT).sin(), steep, matrix),
        "linear": (lambda x, w, b: (x @ w.mT + b).sin(), steep, matrix, sample([0, 1, 100])),
        "conv2d": (lambda x, w: F.conv2d(x, w[0].flip(2, 3), padding=1).sin(), image, kernel),
        "conv_transpose2d": (lambda x, w: F.conv_transpose2d(x, w[0].flip(2, 3), stride=2).sin(), image, kernel),
        "max_pool": (lambda x: F.max_pool2d(x, 2, 1, 1).sin(), image),
        "max_pool_tiles": (lambda x: F.max_pool2d(x, (3, 2)).sin(), image),
        "avg_pool": (lambda x: F.avg_pool2d(x, 2, 1, 1).sin(), image),
        "adaptive_max_pool": (lambda x: F.adaptive_max_pool2d(x, (3, 3)).sin(), image),
        "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool2d(x, (2, 3)).sin(), image),
        "resize": (lambda x: F.interpolate(x, (6, 2), mode="bilinear").sin(), image),
        "rearrangements": (lambda x: F.pad(torch.cat([x[:, 1:], x], 1).flip(2).mT.triu(), (1, 0)).sin(), steep),
        "lookups": (lambda x: (x[:, [2, 0, 2]] * x[:, [1]]).sin(), matrix),
        "scatter_add": (lambda x: torch.stack([x[:, 1], x[:, 0] + x[:, 2]], 1).sin(), steep),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the committed file is in test/fixtures/pytorch")
    folder = parser.parse_args().folder
    entries: dict[str, Tensor] = {}
    for name, (function, *arguments) in (elementwise() | reductions_and_losses() | layers()).items():
        entries |= {f"{name}.x{i}": x for i, x in enumerate(arguments)}
        entries[f"{name}.derivatives"] = derivatives_or_limits(function, arguments)
    save_file({key: x.float().contiguous().clone() for key, x in entries.items()}, folder / "derivatives.safetensors")


if __name__ == "__main__":
    main()
