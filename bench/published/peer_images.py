#!/usr/bin/env python3
"""What `classify` and primitiv-bench-loader do, with timm and PyTorch's DataLoader."""

import argparse
import math
import os
import time
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2


def load(folder: Path, **changes: Any) -> Any:
    return timm.create_model(f"local-dir:{folder}", pretrained=True, **changes)


def batches(model: Any, folder: Path, transforms: list[Any], batch: int, shuffle: bool) -> Any:
    normalize = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    transform = v2.Compose([*transforms, v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), normalize])
    return torch.utils.data.DataLoader(ImageFolder(folder, transform), batch, shuffle)


def accuracy(model: Any, folder: Path, size: int) -> float:
    model.eval()
    images = batches(model, folder, [v2.Resize(size), v2.CenterCrop(size)], 64, False)
    with torch.inference_mode():
        return 100 * sum(int((model(x).argmax(1) == labels).sum()) for x, labels in images) / len(images.dataset)


def classify(options: argparse.Namespace) -> None:
    """With the example's default batch, rate and crops."""
    torch.manual_seed(options.seed)
    model = load(options.model, num_classes=len(ImageFolder(options.images).classes)).train()
    augment = [v2.RandomResizedCrop(options.size, scale=(0.7, 1)), v2.RandomHorizontalFlip()]
    images = batches(model, options.images, augment, 32, True)
    steps = options.epochs * len(images)
    warmup = steps // 10

    def factor(step: int) -> float:
        return (
            (step + 1) / warmup if step < warmup else (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        )

    optimizer = torch.optim.AdamW(model.parameters(), lr=0.001, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    for _ in range(options.epochs):
        for x, labels in images:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step()
            schedule.step()
    print(f"held-out accuracy: {accuracy(model, options.held_out, options.size):.2f}%")


def time_loader(folder: Path, decoder: str) -> None:
    """Gives bytes, as our loader does, and leaves out the first epoch."""
    augment = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    if decoder == "pillow":
        files = ImageFolder(folder, v2.Compose([*augment, v2.PILToTensor()]))
    else:
        files = ImageFolder(folder, v2.Compose(augment), loader=lambda path: decode_image(path, ImageReadMode.RGB))
    sampler = torch.utils.data.RandomSampler(files, num_samples=4 * len(files))
    workers = len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(
        files, 64, sampler=sampler, num_workers=workers, multiprocessing_context="fork"
    )
    times = [(time.perf_counter(), len(labels)) for _, labels in loader]
    (start, _), *rest = times[len(times) // 4 - 1 :]
    print(f"{sum(count for _, count in rest) / (rest[-1][0] - start):.1f} images/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-loader", choices=["pillow", "torchvision"])
    for name in ["model", "images", "held-out"]:
        parser.add_argument(f"--{name}", type=Path)
    for name in ["size", "epochs", "seed"]:
        parser.add_argument(f"--{name}", type=int)
    options = parser.parse_args()
    if options.time_loader:
        time_loader(options.images, options.time_loader)
    else:
        classify(options)


if __name__ == "__main__":
    main()
