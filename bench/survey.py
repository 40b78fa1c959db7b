#!/usr/bin/env python3
"""Times every public function beside eager PyTorch, and prints the worst ratios first.

Each is timed forward, and with both passes, on a small, a large and an awkward shape. survey/cases.cc lists the cases.
"""

import argparse
import functools
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from compare import run
from torch_peer import median_us

Row = dict[str, Any]
SCALES, PASSES = ("large", "awkward", "small"), ("forward", "both")


@functools.cache
def rotary_tables(
    length: int, pairs: int, device: torch.device, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    angles = torch.arange(length)[:, None, None] * 10000 ** (-torch.arange(pairs) / pairs)
    return angles.cos().to(device, dtype), angles.sin().to(device, dtype)


def rotary(x: torch.Tensor, heads: int) -> torch.Tensor:
    first, second = x.unflatten(-1, (heads, -1)).chunk(2, -1)
    cos, sin = rotary_tables(x.shape[-2], first.shape[-1], x.device, x.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def draw_top_k(logits: torch.Tensor, k: int) -> torch.Tensor:
    largest, indices = logits.topk(k)
    return indices.gather(-1, largest.softmax(-1).multinomial(1))


def draw_top_p(logits: torch.Tensor, p: float) -> torch.Tensor:
    shares, indices = logits.softmax(-1).sort(descending=True)
    return indices.gather(-1, (shares * (shares.cumsum(-1) - shares < p)).multinomial(1))


NAMES = {"torch": torch, "F": F, "math": math} | {f.__name__: f for f in (rotary, draw_top_k, draw_top_p)}


@functools.lru_cache(maxsize=6)
def random_argument(description: str, place: int, device: str, dtype: torch.dtype) -> torch.Tensor:
    """The `place` keeps equal arguments of one function apart."""
    argument = json.loads(description)
    if argument["content"] == "ids":
        return torch.randint(argument["bound"], argument["shape"], device=device)
    if argument["content"] == "mask":
        return torch.rand(argument["shape"], device=device) < 0.5
    layout = torch.channels_last if argument["channels_last"] else torch.contiguous_format
    values = torch.empty(argument["shape"], device=device, dtype=dtype, memory_format=layout)
    return values.uniform_(-2 if argument["content"] == "values" else 0.1, 2)


def peer_step(row: Row, device: str, dtype: torch.dtype) -> Callable[[], object]:
    arguments = [
        random_argument(json.dumps(each), i, device, dtype).detach() for i, each in enumerate(row["arguments"])
    ]
    ids = next((argument.cpu() for argument in arguments if argument.dtype == torch.int64), None)
    function = eval(f"lambda {', '.join('xyz'[: len(arguments)])}: {row['peer']}", NAMES | {"ids": ids})
    result = function(*arguments)
    if result.numel() != row["size"]:
        sys.exit(f"survey.py: {row['function']} gives {row['size']} elements here, but {result.numel()} in PyTorch")
    if row["pass"] == "forward":
        return lambda: function(*arguments)
    differentiated = [argument.requires_grad_() for argument in arguments if argument.is_floating_point()]
    gradient = 0.5 * result + 0.25
    return lambda: torch.autograd.grad(function(*arguments), differentiated, gradient)


def print_report(rows: list[Row], worst: int) -> None:
    def ratio(row: Row) -> float:
        return row["peer_us"] / row["us"]

    print("| Function | Shape | Pass | primitiv, µs | PyTorch, µs | Speed |\n|---|---|---|--:|--:|--:|")
    for row in sorted(rows, key=ratio)[:worst]:
        times = f"{row['us']:,.0f} | {row['peer_us']:,.0f}"
        print(f"| {row['function']} | {row['scale']} | {row['pass']} | {times} | {ratio(row):.2f}x |")
    print("\n| Shape | Pass | Timings | Under 0.7x | Lowest | Geometric mean |\n|---|---|--:|--:|--:|--:|")
    for scale in SCALES:
        for kind in PASSES:
            if ratios := [ratio(row) for row in rows if (row["scale"], row["pass"]) == (scale, kind)]:
                counts = f"{len(ratios)} | {sum(each < 0.7 for each in ratios)}"
                print(
                    f"| {scale} | {kind} | {counts} | {min(ratios):.2f}x | {statistics.geometric_mean(ratios):.2f}x |"
                )
    print(f"\non {rows[0]['device']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression, such as 'pool|softmax.* large'")
    parser.add_argument("--bench", default="build/bin/primitiv-survey", help="the program that times this library")
    parser.add_argument("--device", default="eigen", help="its device; PyTorch uses CUDA unless this is eigen")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="fp32")
    parser.add_argument("--window", type=float, default=0.003, help="the seconds in each of three timings")
    parser.add_argument("--worst", type=int, default=40, help="how many rows to print")
    parser.add_argument("--rows", type=Path, help="also write all rows into this JSON file")
    args = parser.parse_args()
    device = "cpu" if args.device == "eigen" else "cuda"
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.precision != "fp32"

    ours = [args.bench, "--device", args.device, "--precision", args.precision, args.pattern]
    if device == "cuda":  # Several processes fill the cache of kernels side by side.
        parts = min(os.cpu_count() or 1, 16)
        commands = [[*ours, "--window", "0", "--parts", str(parts), "--part", str(part)] for part in range(parts)]
        for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]:
            process.wait()
    rows = run([*ours, "--window", str(args.window)])
    if not rows:
        parser.error(f"no function matches {args.pattern!r}")
    for row in sorted(rows, key=lambda row: json.dumps(row["arguments"])):
        step = peer_step(row, device, torch.bfloat16 if args.precision == "bf16" else torch.float32)
        row["peer_us"] = round(median_us(step, device, args.window, windows=3, warming_steps=1), 1)
    print_report(rows, args.worst)
    if args.rows:
        args.rows.write_text(json.dumps(rows, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
