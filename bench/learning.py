#!/usr/bin/env python3
"""Trains gpt2 on a text here and in PyTorch, from the same weights and batches, and compares the losses.

Then checks that a deterministic run that stops halfway and resumes ends with the same bits as one that does not.
"""

import argparse
import filecmp
import re
import sys
import tempfile
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F
from compare import run
from safetensors.torch import save_file
from torch_models.transformers import Gpt2

WARMING_UPDATES, SMOOTHED_STEPS, TOLERANCE = 30, 20, 0.01
OUR_NAMES = {
    "blocks.": "block",
    "qkv.": "self_attn.in_proj_",
    "mix.": "self_attn.out_proj.",
    "mlp.0.": "norm2.",
    "mlp.1.": "linear1.",
    "mlp.3.": "linear2.",
}


def our_name(key: str) -> str:
    for theirs, ours in OUR_NAMES.items():
        key = key.replace(theirs, ours)
    return key


def draw_batches(args: argparse.Namespace) -> torch.Tensor:
    """[steps, batch, length + 1] ids of words, punctuation and line ends, from random places in the text."""
    numbers: dict[str, int] = {}
    tokens = re.findall(r"\w+|[^\w ]", args.text.read_text(encoding="utf-8"))
    ids = torch.tensor([numbers.setdefault(token, len(numbers)) for token in tokens])
    if len(numbers) > Gpt2.SYMBOLS or len(ids) <= args.length:
        sys.exit(f"learning.py: the text needs over {args.length} tokens, and at most {Gpt2.SYMBOLS} distinct ones")
    starts = torch.randint(len(ids) - args.length, (args.steps, args.batch, 1))
    return ids[starts + torch.arange(args.length + 1)]


def peer_losses(model: Gpt2, batches: torch.Tensor, device: str, precision: str) -> list[float]:
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda updates: min(1, (updates + 1) / WARMING_UPDATES))
    losses = []
    for batch in batches.to(device):
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
            loss = F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def losses_agree(ours: list[float], theirs: list[float]) -> bool:
    """Whether their means over each run of consecutive steps do."""
    our_means, their_means = (torch.tensor(each).unfold(0, SMOOTHED_STEPS, 1).mean(1) for each in (ours, theirs))
    print("| Steps | primitiv | PyTorch |\n|---|--:|--:|")
    for first in range(0, len(our_means), SMOOTHED_STEPS):
        print(f"| {first + 1} to {first + SMOOTHED_STEPS} | {our_means[first]:.4f} | {their_means[first]:.4f} |")
    worst = (our_means / their_means - 1).abs().max().item()
    print(f"\nThe means of {SMOOTHED_STEPS} steps differ by at most {worst:.3%}.", flush=True)
    return worst < TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--bench", default="build/bin/primitiv-bench")
    parser.add_argument("--device", default="cuda", help="PyTorch uses CUDA unless this is eigen")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="bf16")
    for name, default in {"steps": 300, "width": 768, "batch": 8, "length": 1024}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    if args.steps < SMOOTHED_STEPS:
        parser.error(f"--steps must be at least {SMOOTHED_STEPS}")
    torch.manual_seed(0)
    batches, model = draw_batches(args), Gpt2(args.width, args.length)

    with tempfile.TemporaryDirectory() as folder:

        def train(steps: int, *flags: str) -> list[float]:
            options = f"--device {args.device} --precision {args.precision} --width {args.width} --steps {steps}"
            (row,) = run([args.bench, *options.split(), "--folder", folder, *flags, "learning"])
            return row["losses"]

        numpy.save(f"{folder}/ids.npy", batches.numpy())
        save_file({our_name(key): value for key, value in model.state_dict().items()}, f"{folder}/model.safetensors")
        theirs = peer_losses(model, batches, "cpu" if args.device == "eigen" else "cuda", args.precision)
        agree = losses_agree(train(args.steps), theirs)

        whole, resumed = f"{folder}/whole", f"{folder}/resumed"
        for steps, path in [(args.steps, whole), (args.steps // 2, resumed), (args.steps, resumed)]:
            train(steps, "--deterministic", "--run", path)
        repeats = filecmp.cmp(whole, resumed, shallow=False)
        print(f"Stopped and resumed, the run ends with {'the same' if repeats else 'other'} bits.")
    sys.exit(0 if agree and repeats else 1)


if __name__ == "__main__":
    main()
