#!/usr/bin/env python3
"""What `classify predict` does, with transformers and timm. As a program, it does what `classify --texts` does."""

import argparse
import csv
import json
import time
from pathlib import Path
from typing import Any

import peer_images
import timm
import tokenizers
import torch
import transformers


def load(kind: Any, folder: Path) -> Any:
    model, report = kind.from_pretrained(folder, dtype="float32", output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    return model


def text_logits(folder: Path, texts: list[str]) -> Any:
    """One text at a time, so that no padding is involved."""
    model = load(transformers.AutoModelForSequenceClassification, folder)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    with torch.inference_mode():
        return torch.cat([model(torch.tensor([tokenizer.encode(text).ids])).logits for text in texts]).numpy()


def image_logits(folder: Path, images: list[Any]) -> Any:
    with torch.inference_mode():
        if "model_type" in json.loads((folder / "config.json").read_text()):
            pixels = transformers.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
            return load(transformers.AutoModelForImageClassification, folder)(**pixels).logits.numpy()
        model = peer_images.load(folder).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model(torch.stack([prepare(image) for image in images])).numpy()


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def finetune(options: argparse.Namespace) -> None:
    """With the recipe of `classify`. Each batch is padded to its longest text, as transformers' Trainer does."""
    start = time.perf_counter()
    rows, held_out = read_rows(options.texts), read_rows(options.held_out)
    classes = sorted({row["label"] for row in rows})
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    torch.manual_seed(1)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=len(classes))

    def batch_of(some: list[dict[str, str]]) -> Any:
        inputs = tokenizer([row["text"] for row in some], padding=True, truncation=True, return_tensors="pt")
        return {**inputs, "labels": torch.tensor([classes.index(row["label"]) for row in some])}

    sampler = None
    if options.group_by_length:
        lengths = [len(ids) for ids in tokenizer([row["text"] for row in rows])["input_ids"]]
        sampler = transformers.trainer_pt_utils.LengthGroupedSampler(options.batch, lengths=lengths)
    samples: Any = rows
    batches = torch.utils.data.DataLoader(samples, options.batch, sampler is None, sampler, collate_fn=batch_of)
    groups = [{"params": model.base_model.parameters()}, {"params": model.classifier.parameters(), "lr": 1e-3}]
    optimizer = torch.optim.AdamW(groups, lr=1e-4, fused=True)
    steps = options.epochs * len(batches)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    for _ in range(options.epochs):
        for batch in batches:
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.save_pretrained(options.save)
    model.eval()
    hits = 0
    with torch.inference_mode():
        for first in range(0, len(held_out), options.batch):
            batch = batch_of(held_out[first : first + options.batch])
            hits += int((model(**batch).logits.argmax(1) == batch["labels"]).sum())
    print(f"held-out accuracy: {100 * hits / len(held_out):.2f}%\n{time.perf_counter() - start:.2f} s without imports")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["model", "texts", "held-out", "save"]:
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ["epochs", "batch"]:
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--group-by-length", action="store_true")
    # These classes are imported on their first use, which must not count as the job's time.
    _ = transformers.AutoTokenizer, transformers.BertForSequenceClassification, transformers.trainer_pt_utils
    finetune(parser.parse_args())


if __name__ == "__main__":
    main()
