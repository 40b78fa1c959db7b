#!/usr/bin/env python3
"""Times training steps here and in PyTorch at its best, in turns, and prints the table of docs/guide/performance.md."""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from typing import Any, NamedTuple


class Model(NamedTuple):
    """How a workload meets PyTorch on a GPU. On a CPU, the precision is fp32 and the mode is eager."""

    precision: str = "bf16"
    modes: str = "compile+graph"  # Those that may be the peer's fastest.
    gigabytes: int = 3  # Roughly the GPU memory that the peer holds in one mode.


FP32 = Model("fp32", "graph,compile+graph", 1)
MODELS = {
    "mlp": FP32,
    "cnn": FP32,
    "lstm": Model("fp32", "graph", 1),
    "gpt": FP32,
    "resnet": FP32._replace(gigabytes=2),
    "gpt2": FP32._replace(gigabytes=20),
    "resnet50": FP32._replace(gigabytes=8),
    "mobilenet": FP32._replace(gigabytes=8),
    "decode": FP32,
    "llama": Model(gigabytes=48),
    "lora": Model(gigabytes=12),
    "chat1": Model(),
    "chat32": Model(),
    "vit": Model(gigabytes=7),
    "bert": Model(),
    "bert-ragged": Model(modes="eager"),
    "unet": Model(),
    "convnext": Model(gigabytes=5),
    "resnext": Model(gigabytes=1),
    "volume": Model(gigabytes=1),
    "gru": Model(modes="graph", gigabytes=1),
    "recommender": Model("tf32", "eager"),
    "gcn": Model("tf32"),
    "field": Model(gigabytes=1),
    "pinn": Model("tf32", "graph", 1),
    "moe": Model(gigabytes=7),
    "wavenet": Model(),
    "pointnet": Model(),
    "mixer": Model(),
    "vae": Model(gigabytes=2),
    "capsules": Model(gigabytes=2),
}
DEFAULT_WORKLOADS = ["mlp", "cnn", "lstm", "gpt", "resnet"]
LAYER_LISTS = ["linear", "conv", "depthwise", "seeded", "attention"]
CHANGING_WORKLOADS = ["tree", "tagger"]
ALL_WORKLOADS = [*MODELS, *LAYER_LISTS, *CHANGING_WORKLOADS]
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
    peaks: str = ""


class Failure(SystemExit):
    """Unless it is caught, it ends the program with its message."""


class Job(NamedTuple):
    """One row of the table."""

    workload: str
    flags: str  # For both sides.


def run(command: list[str], **variables: str) -> list[dict[str, Any]]:
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, env=os.environ | variables)
    if finished.returncode != 0:
        raise Failure(f"{command[0]} failed")
    return [json.loads(line) for line in finished.stdout.splitlines()]


def peer_command(args: argparse.Namespace) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("torch_peer.py")), "--device", args.peer]


def measure_layers(args: argparse.Namespace, layers: str) -> list[Result]:
    """A row for each layer of the list and each of the peer's ways to run it, and then their geometric means."""
    flags = ["--precision", args.precision or "fp32"]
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


def flags_of(args: argparse.Namespace, job: Job) -> list[str]:
    own_precision = MODELS[job.workload].precision if args.peer == "cuda" else "fp32"
    return ["--precision", args.precision or own_precision, *job.flags.split()]


def modes_of(args: argparse.Namespace, job: Job) -> list[str]:
    return (args.modes or (MODELS[job.workload].modes if args.peer == "cuda" else "eager")).split(",")


class Peer:
    """A PyTorch process that compiles one model in the background, and then times it on request."""

    def __init__(self, args: argparse.Namespace, job: Job, mode: str) -> None:
        # Our lstm is written cell by cell, but has to meet the library's fused layer.
        workload = "lstm-fused" if job.workload == "lstm" else job.workload
        command = [*peer_command(args), "--on-request", "--modes", mode, *flags_of(args, job), workload]
        environment = {"TORCHINDUCTOR_COMPILE_THREADS": "2"} | os.environ
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def is_ready(self) -> bool:
        """Waits until it is, or has failed."""
        return "ready\n" in (self.process.stdout or [])

    def time(self) -> dict[str, Any]:
        print(file=self.process.stdin, flush=True)
        for line in self.process.stdout or []:
            return json.loads(line)
        raise Failure("torch_peer.py failed")


def in_waves(args: argparse.Namespace, jobs: list[Job]) -> Iterable[list[Job]]:
    """Groups the jobs whose peers fit on the GPU together. On a CPU, each is alone."""
    wave: list[Job] = []
    gigabytes = 0
    for job in jobs:
        needed = MODELS[job.workload].gigabytes * len(modes_of(args, job))
        if wave and (args.peer == "cpu" or gigabytes + needed > args.gigabytes):
            yield wave
            wave, gigabytes = [], 0
        wave.append(job)
        gigabytes += needed
    if wave:
        yield wave


def measure_wave(args: argparse.Namespace, wave: list[Job]) -> Iterable[Result | Failure]:
    """All peers compile side by side, while ours are checked and compile. Then each is timed with the rest idle."""

    def ours(job: Job, *flags: str) -> dict[str, Any]:
        return run([args.bench, "--device", args.device, *flags_of(args, job), *flags, job.workload])[0]

    with contextlib.ExitStack() as stack:
        peers = {job: [Peer(args, job, mode) for mode in modes_of(args, job)] for job in wave}
        for peer in itertools.chain(*peers.values()):
            stack.enter_context(peer.process)
        with ThreadPoolExecutor(4) as pool:
            checks = {
                job: pool.submit(ours, job, "--window", "0", "--check" if args.check else "--no-check") for job in wave
            }
        ready = {job: [peer for peer in peers[job] if peer.is_ready()] for job in wave}
        for job in wave:
            name = f"{job.workload} {job.flags.replace('--', '')}".strip()
            try:
                checks[job].result()
                if not ready[job]:
                    raise Failure("torch_peer.py failed")
                pairs = []
                for _ in range(args.pairs or (1 if args.peer == "cuda" else 5)):
                    theirs = min((peer.time() for peer in ready[job]), key=lambda row: row["us"])
                    pairs.append((ours(job, "--no-check"), theirs))
                yield summary(name, pairs)
            except Failure as failure:
                yield Failure(f"{name}: {failure}")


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
    first = pairs[0]
    if any(len({row[size] for row in first if size in row}) > 1 for size in ("width", "batch", "length")):
        raise Failure(f"the two sides have different sizes: {first}")
    return Result(
        name=name,
        ours=statistics.median(ours["us"] for ours, _ in pairs),
        theirs=statistics.median(theirs["us"] for _, theirs in pairs),
        ratio=statistics.median(theirs["us"] / ours["us"] for ours, theirs in pairs),
        mode=first[1]["mode"],
        device=first[0]["device"],
        peaks=" / ".join(f"{row['peak_mb']:,}" for row in first if "peak_mb" in row),
    )


def measure_all(args: argparse.Namespace) -> Iterable[Result | Failure]:
    jobs = []
    for workload in (name for name in args.workloads if name in MODELS):
        variants = OTHER_SIZES.get(workload, [""]) if args.other_sizes else [args.sizes]
        reading = [f"{sizes} --read".strip() for sizes in variants if args.read]
        jobs += [Job(workload, flags) for flags in variants + reading]
    for wave in in_waves(args, jobs):
        yield from measure_wave(args, wave)
    for workload in args.workloads:
        if workload in LAYER_LISTS:
            yield from measure_layers(args, workload)
        elif workload in CHANGING_WORKLOADS:
            yield measure_changing(args, workload)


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
    parser.add_argument("workloads", nargs="*", default=DEFAULT_WORKLOADS, metavar="|".join(ALL_WORKLOADS))
    parser.add_argument("--bench", default="build/bin/primitiv-bench", help="the program that times this library")
    parser.add_argument("--device", default="eigen", help="its device; PyTorch uses CUDA unless this is eigen")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], help="each workload's own, unless given")
    parser.add_argument("--modes", help="the peer's, of eager,graph,compile,compile+graph; its best, unless given")
    parser.add_argument("--sizes", default="", help='for both sides, such as --sizes="--width 512 --batch 4"')
    parser.add_argument("--gigabytes", type=int, default=52, help="the GPU memory that the peers may hold together")
    parser.add_argument("--no-check", dest="check", action="store_false", help="skip the comparison with Naive")
    parser.add_argument("--pairs", type=int, help="turns for each side: 5 on a CPU and 1 on a GPU, unless given")
    parser.add_argument("--other-sizes", action="store_true", help="two other sizes of each workload that lists them")
    parser.add_argument("--read", action="store_true", help="add rows where both sides read the loss at each step")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    args = parser.parse_args()
    args.peer = "cpu" if args.device == "eigen" else "cuda"
    if unknown := set(args.workloads) - set(ALL_WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")

    print("| Workload | primitiv, µs | Peer, µs | Its best mode | Speed | Peaks, MB |\n|---|--:|--:|---|--:|--:|")
    results, failures = [], []
    for result in measure_all(args):
        if isinstance(result, Failure):
            failures.append(f"compare.py: {result}")
            continue
        results.append(result)
        times = f"{result.ours:,.0f} | {result.theirs:,.0f}"
        print(f"| {result.name} | {times} | {result.mode} | {result.ratio:.2f}x | {result.peaks} |", flush=True)
    if results:
        print(f"\non {results[0].device}")
    if results and args.chart:
        args.chart.write_text(chart(results), encoding="utf-8")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
