#!/usr/bin/env python3
"""Writes test/fixtures/architectures: a tiny model of each family, and what transformers and timm compute with them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import peft
import transformers
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "test/fixtures/architectures"
TOKENIZER = ROOT / "test/fixtures/published/gpt2/tokenizer.json"
sys.path.append(str(ROOT / "bench/published"))
import peer_chat  # noqa: E402
import peer_classifiers  # noqa: E402
import peer_llm  # noqa: E402
import tiny_models  # noqa: E402

IDS = [(7 + 37 * i) % 344 for i in range(20)]
TEXTS = ["the cats sat on a mat .", "bad [PAD] film", "a very , very good dog ran in the park !"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }}:\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}a:\n{% endif %}"
)


def conversations():
    words = "The cats don't eat the fish; they'll eat the rest".split()
    for i in range(10):
        contents = [" ".join(words[i:][: 1 + (i + turn) % 4]) or "x" for turn in range(4 if i % 3 == 0 else 2)]
        yield [{"role": ["user", "assistant"][turn % 2], "content": text} for turn, text in enumerate(contents)]


def rounded(array):
    return np.round(np.asarray(array, np.float64), 5).flatten().tolist()


def language_results():
    """The first logits of each token of IDS."""
    results = {}
    for name in ["llama3", "mistral", "qwen2", "qwen3", "gemma3"]:
        tiny_models.write_language_model(name, FOLDER / name)
        results[name] = rounded(peer_llm.logits(peer_llm.load(FOLDER / name), IDS)[:4].T)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, use_rslora=True, init_lora_weights=False)
    config.target_modules = ["k_proj", "down_proj"]
    adapted = peft.get_peft_model(peer_llm.load(FOLDER / "qwen3"), config).eval()
    adapted.peft_config["default"].base_model_name_or_path = "someone/qwen3"
    adapted.save_pretrained(FOLDER / "adapter", save_embedding_layers=False)
    (FOLDER / "adapter/README.md").unlink()
    return results | {"adapter": rounded(peer_llm.logits(adapted, IDS)[:4].T)}


def chat_results():
    """With the Qwen2, whose first layer sees all and whose second has a window."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(TOKENIZER), eos_token="<|end|>", chat_template=TEMPLATE
    )
    model, messages, answers = peer_llm.load(FOLDER / "qwen2"), [], []
    for question in ["cats", "the fish"]:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        answers.append(tokenizer.decode(peer_llm.generate(model, prompt, 6), skip_special_tokens=True))
        messages.append({"role": "assistant", "content": answers[-1]})
    examples = [peer_chat.encode(tokenizer, each, 128) for each in conversations()]
    held_out_loss = model(**peer_chat.padded(examples)).loss.item()
    batches = [peer_chat.padded([examples[i % 10] for i in range(first, first + 2)]) for first in range(0, 40, 2)]
    return {
        "template": TEMPLATE,
        "answers": answers,
        "conversations": list(conversations()),
        "held_out_loss": held_out_loss,
        "losses": rounded([float(loss) for loss in peer_chat.finetune(model, batches, 0.003)]),
    }


def classifier_results():
    results = {}
    for name in ["bert", "roberta", "distilbert"]:
        tiny_models.write_text_classifier(name, FOLDER / name)
        results[name] = rounded(peer_classifiers.text_logits(FOLDER / name, TEXTS))
    y, x, channel = np.indices((tiny_models.SIDE, tiny_models.SIDE, 3))
    image = Image.fromarray(((3 * x + 5 * y + 70 * channel) % 256).astype(np.uint8))
    for name in ["vit", "transformers-resnet", "timm-vit"]:
        tiny_models.write_image_classifier(name, FOLDER / name)
        results[name] = rounded(peer_classifiers.image_logits(FOLDER / name, [image]))
    return results


shutil.rmtree(FOLDER, ignore_errors=True)
logits = language_results() | classifier_results()
(FOLDER / "logits.txt").write_text("".join(f"{name} {' '.join(map(str, row))}\n" for name, row in logits.items()))
(FOLDER / "chat.json").write_text(json.dumps(chat_results()) + "\n")
