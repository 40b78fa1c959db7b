"""What `llm finetune` does with conversations, with transformers and PEFT."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

IGNORED = -100
# The ids of a conversation, and its labels as transformers takes them.
Example = tuple[list[int], list[int]]


def encode(tokenizer: Any, messages: list[dict[str, str]], context: int) -> Example:
    """An answer is scored from the end of its generation prompt up to and with its end token."""

    def ids_of(some: list[dict[str, str]], prompts: bool) -> list[int]:
        text = tokenizer.apply_chat_template(some, tokenize=False, add_generation_prompt=prompts)
        return list(tokenizer.encode(text, add_special_tokens=False))

    ids = ids_of(messages, False)
    labels = [IGNORED] * len(ids)
    for i, message in enumerate(messages):
        if message["role"] == "assistant":
            start = len(ids_of(messages[:i], True))
            end = ids.index(tokenizer.eos_token_id, start) + 1
            labels[start:end] = ids[start:end]
    length = max((i + 1 for i, label in enumerate(labels[: context + 1]) if label != IGNORED), default=0)
    return ids[:length], labels[:length]


def padded(examples: list[Example], multiple: int = 1) -> dict[str, Any]:
    length = -(-max(len(ids) for ids, _ in examples) // multiple) * multiple
    return {
        "input_ids": torch.tensor([ids + [0] * (length - len(ids)) for ids, _ in examples]),
        "attention_mask": torch.tensor([[1] * len(ids) + [0] * (length - len(ids)) for ids, _ in examples]),
        "labels": torch.tensor([labels + [IGNORED] * (length - len(labels)) for _, labels in examples]),
    }


def flattened(examples: list[Example]) -> dict[str, Any]:
    """End to end, as transformers' DataCollatorWithFlattening has them."""
    return {
        "input_ids": torch.tensor([[token for ids, _ in examples for token in ids]]),
        "position_ids": torch.tensor([[i for ids, _ in examples for i in range(len(ids))]]),
        "labels": torch.tensor([[label for _, labels in examples for label in [IGNORED, *labels[1:]]]]),
    }


def finetune(model: Any, batches: Iterable[dict[str, Any]], rate: float) -> Iterator[Any]:
    """Yields each step's loss, without waiting for it."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=rate, fused=True)
    for batch in batches:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16):
            loss = model(**{name: value.to(model.device) for name, value in batch.items()}, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.detach()
