#!/usr/bin/env python3
"""Times training steps here and in PyTorch at its best, in turns, and prints the table of docs/guide/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

WORKLOADS = ["mlp", "cnn", "lstm", "gpt", "resnet"]
LARGE_WORKLOADS = ["gpt2", "resnet50", "mobilenet", "decode"]
LAYER_LISTS = ["linear", "conv", "depthwise", "seeded", "attention"]
CHANGING_WORKLOADS = ["tree", "tagger"]
ALL_WORKLOADS = WORKLOADS + LARGE_WORKLOADS + LAYER_LISTS + CHANGING_WORKLOADS
# Sizes that nothing was tuned for.
OTHER_SIZES = {
    "mlp": ["--width 1531 --batch 77", "--width 300 --batch 1000"],
    "cnn": ["--width 13 --batch 77", "--width 32 --batch 128"],
    "lstm": ["--width 333 --batch 13 --length 27", "--width 1024 --batch 32 --length 20"],
    "gpt": ["--width 188 --batch 11 --length 99", "--width 384 --batch 8 --length 320"],
    "resnet": ["--width 37 --batch 19", "--width 96 --batch 16"],
    "gpt2": ["--width 480 --batch 5 --length 777", "--width 1200 --batch 4 --length 512"],
    "resnet50": ["--width 48 --batch 37 --length 160", "--width 64 --batch 16 --length 384"],
    "mobilenet": ["--width 24 --batch 19 --length 160", "--width 48 --batch 6 --length 288"],
    "decode": ["--width 480 --length 77", "--width 1200 --length 64"],
}


class Result(NamedTuple):
    """Medians over the pairs; times are in microseconds."""

    name: str
    ours: float
    theirs: float
    ratio: float
    mode: str
    device: str


def run(command: list[str], **variables: str) -> list[dict[str, Any]]:
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, env=os.environ | variables)
    if finished.returncode != 0:
        sys.exit(f"compare.py: {command[0]} failed")
    return [json.loads(line) for line in finished.stdout.splitlines()]


def peer_command(args: argparse.Namespace) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("torch_peer.py")), "--device", args.peer]


def measure_layers(args: argparse.Namespace, layers: str) -> list[Result]:
    """A row for each layer of the list and each of the peer's ways to run it, and then their geometric means."""
    flags = ["--precision", args.precision]
    ours = run([args.bench, "--device", args.device, *flags, layers])
    theirs = run([*peer_command(args), *flags, *(row["workload"] for row in ours)])
    our_times, device = {row["workload"]: row["us"] for row in ours}, ours[0]["device"]
    results = []
    for row in theirs:
        our_time = our_times[row["workload"]]
        results.append(Result(row["workload"], our_time, row["us"], row["us"] / our_time, row["mode"], device))
    for mode in dict.fromkeys(row["mode"] for row in theirs):
        our_mean = statistics.geometric_mean(our_times.values())
        their_mean = statistics.geometric_mean(row["us"] for row in theirs if row["mode"] == mode)
        results.append(Result(f"{layers}, geometric mean", our_mean, their_mean, their_mean / our_mean, mode, device))
    return results


def measure(args: argparse.Namespace, workload: str, sizes: str) -> Result:
    on_gpu = args.peer == "cuda"
    # Our lstm is written cell by cell, but has to meet the library's fused layer.
    peer_workload = "lstm-fused" if workload == "lstm" else workload
    modes = "eager" if not on_gpu else "graph" if workload == "lstm" else "graph,compile+graph"
    flags = ["--precision", args.precision, *sizes.split()]
    peer = [*peer_command(args), "--modes", modes]
    pairs = []
    for pair in range(args.pairs or (1 if on_gpu else 5)):
        check = ["--no-check"] if pair > 0 else []
        (ours,) = run([args.bench, "--device", args.device, *flags, *check, workload])
        pairs.append((ours, min(run([*peer, *flags, peer_workload]), key=lambda row: row["us"])))
    return summary(f"{workload} {sizes.replace('--', '')}".strip(), pairs)


def measure_changing(args: argparse.Namespace, workload: str) -> Result:
    """PyTorch does not batch by itself. So tree meets DyNet, which has one thread, and tagger its padded form."""
    bench = [args.bench, "--device", args.device]
    pairs = []
    for _ in range(args.pairs or 5):
        if workload == "tree":
            (ours,) = run([*bench, workload], PRIMITIV_THREADS="1")
            (theirs,) = run([sys.executable, str(Path(__file__).with_name("dynet_peer.py"))])
        else:
            (ours,) = run([*bench, workload])
            (theirs,) = run([*bench, "tagger-padded"])
            theirs["mode"] = "primitiv, batched by hand"
        pairs.append((ours, theirs))
    return summary(workload, pairs)


def summary(name: str, pairs: list[tuple[dict[str, Any], dict[str, Any]]]) -> Result:
    return Result(
        name=name,
        ours=statistics.median(ours["us"] for ours, _ in pairs),
        theirs=statistics.median(theirs["us"] for _, theirs in pairs),
        ratio=statistics.median(theirs["us"] / ours["us"] for ours, theirs in pairs),
        mode=pairs[0][1]["mode"],
        device=pairs[0][0]["device"],
    )


def measure_all(args: argparse.Namespace, workload: str) -> Iterable[Result]:
    if workload in LAYER_LISTS:
        return measure_layers(args, workload)
    if workload in CHANGING_WORKLOADS:
        return [measure_changing(args, workload)]
    variants = OTHER_SIZES[workload] if args.other_sizes else [""]
    reading = [f"{sizes} --read".strip() for sizes in variants if args.read]
    return (measure(args, workload, sizes) for sizes in variants + reading)


def chart(results: list[Result]) -> str:
    """A bar for each ratio, and a line at PyTorch's speed."""
    left, top, row = 20 + 7 * max(len(result.name) for result in results), 34, 24
    scale = 400 / max(1.0, *(result.ratio for result in results))
    bottom, even = top + row * len(results), round(left + scale)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + 470}" height="{bottom + 26}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{escape(results[0].device)}</text>',
        f'<path d="M{even} {top - 4}V{bottom + 4}" stroke="#888"/>',
        f'<text x="{even}" y="{bottom + 18}" text-anchor="middle">PyTorch at its best</text>',
    ]
    for i, result in enumerate(results):
        y, width, colour = top + row * i, round(scale * result.ratio), "#2a6fb0" if result.ratio >= 1 else "#c8742a"
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{result.name}</text>',
            f'<rect x="{left}" y="{y}" width="{width}" height="18" fill="{colour}" opacity="0.9"/>',
            f'<text x="{max(left + width, even) + 6}" y="{y + 14}">{result.ratio:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, metavar="|".join(ALL_WORKLOADS))
    parser.add_argument("--bench", default="build/bin/primitiv-bench", help="the program that times this library")
    parser.add_argument("--device", default="eigen", help="its device; PyTorch uses CUDA unless this is eigen")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="fp32")
    parser.add_argument("--pairs", type=int, help="turns for each side: 5 on a CPU and 1 on a GPU, unless given")
    parser.add_argument("--other-sizes", action="store_true", help="two other sizes of each workload")
    parser.add_argument("--read", action="store_true", help="add rows where both sides read the loss at each step")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    args = parser.parse_args()
    args.peer = "cpu" if args.device == "eigen" else "cuda"
    if unknown := set(args.workloads) - set(ALL_WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")

    print("| Workload | primitiv, µs | Peer, µs | Its best mode | Speed |\n|---|--:|--:|---|--:|")
    results = []
    for workload in args.workloads:
        for result in measure_all(args, workload):
            results.append(result)
            times = f"{result.ours:,.0f} | {result.theirs:,.0f}"
            print(f"| {result.name} | {times} | {result.mode} | {result.ratio:.2f}x |", flush=True)
    print(f"\non {results[0].device}")
    if args.chart:
        args.chart.write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    main()
