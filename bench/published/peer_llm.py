#!/usr/bin/env python3
"""What `llm generate` and `llm finetune --in-order` do, with transformers. It prints its results in the same form."""

import argparse
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers


def load(folder: Path, dtype: str = "float32") -> Any:
    """In evaluation mode, so without dropout."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    return model


def load_tokenizer(folder: Path) -> Any:
    """As tokenizer.json has it. In transformers 5, AutoTokenizer drops SmolLM2's step that sets digits apart."""
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def logits(model: Any, ids: list[int]) -> Any:
    with torch.inference_mode():
        return model(torch.tensor([ids])).logits[0].T.numpy()


def generate(model: Any, ids: list[int], tokens: int) -> list[int]:
    prompt = torch.tensor([ids])
    with torch.inference_mode():
        new = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=tokens, do_sample=False)
    return [token for token in new[0, len(ids) :].tolist() if token != model.generation_config.eos_token_id]


def finetune(model: Any, ids: list[int], steps: int, batch: int, context: int, rate: float) -> Iterator[float]:
    assert len(ids) > steps * batch * context
    windows = torch.tensor(ids).unfold(0, context + 1, context)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, fused=True)
    for rows in windows.split(batch)[:steps]:
        scores = model(rows[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), rows[:, 1:].flatten())
        del scores
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["generate", "finetune"])
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--prompt")
    parser.add_argument("--text", type=Path)
    for name in ["tokens", "steps", "batch", "context"]:
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--rate", type=float)
    options = parser.parse_args()
    tokenizer = load_tokenizer(options.model)
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} KiB before the model")
    model = load(options.model, options.dtype)
    if options.command == "generate":
        ids = tokenizer.encode(options.prompt)
        generate(model, ids, 2)
        start = time.perf_counter()
        count = len(generate(model, ids, options.tokens))
        print(f"{count} tokens in {time.perf_counter() - start:.3f} s")
        return
    ids = tokenizer.encode(options.text.read_text())
    start = time.perf_counter()
    for step, loss in enumerate(finetune(model, ids, options.steps, options.batch, options.context, options.rate), 1):
        print(f"step {step}: loss {loss:.5f}, {time.perf_counter() - start:.3f} s")
        start = time.perf_counter()


if __name__ == "__main__":
    main()
