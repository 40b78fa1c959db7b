#!/usr/bin/env python3
"""Writes test/fixtures/published: tiny models with seeded weights, as transformers and timm save them, and what those
libraries compute with them."""

import json
import shutil
import sys
from pathlib import Path

import timm
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import pre_tokenizers, processors

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "test/fixtures/published"
sys.path.append(str(ROOT / "bench/published"))
import peer_llm  # noqa: E402

PROMPT = "The café's 2 cats"
TEXT = (
    "The café's cats don't eat crème brûlée; they'll eat 12345 or ½ of the fish 🙂👩‍👧.<|end|><|end|>x\n\n"
    "def f(x):\n\treturn  x[0] +   1  # 日本語\u00a0and\u2003the\u180e rest, aaaaaaa  \n"
) * 3

# Each is tried as the first step of the GPT-2's pre-tokenizer.
PATTERNS = [r"[\p{L}&&[^a]]+", r"\p{N}{1,3}+", r"\p{N}{1,3}", r".$", r"^.", r"\h+", r"(?=a)", r"e*", r"\s", r"\w{,2}"]
# Each is a text, and whether it is `normalized`. The last takes the id that the vocabulary has for it.
ADDED = [("cats", False), (" ca", True), ("aaa", True), ("aa", False), ("'ll e", True), ("'ll", True), ("x", False)]


def write_tokenizer(folder, is_llama):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), ["<|end|>", "<|end|>x"]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=340, initial_alphabet=alphabet, special_tokens=specials)
    tokenizer.train_from_iterator([TEXT], trainer)
    if is_llama:
        words = pre_tokenizers.Split(tokenizers.Regex(r"\s*\n"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.Digits(True), tokenizer.pre_tokenizer])
        tokenizer.post_processor = processors.TemplateProcessing("<|end|> $A", special_tokens=[("<|end|>", 0)])
    contents = json.loads(tokenizer.to_str())
    if not is_llama:
        contents["model"]["merges"] = [" ".join(pair) for pair in contents["model"]["merges"]]  # The older form.
    (folder / "tokenizer.json").write_text(json.dumps(contents, ensure_ascii=False) + "\n")
    return tokenizer


def tokenizer_cases(folder):
    """Changes to tokenizer.json, each with the ids of the text."""
    original = json.loads((folder / "tokenizer.json").read_text())
    split = {"type": "Split", "behavior": "Isolated", "invert": False}
    last = original["pre_tokenizer"] | {"use_regex": False}
    changes = [
        {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [split | {"pattern": pattern}, last]}}
        for pattern in [{"Regex": source} for source in PATTERNS] + [{"String": "."}]
    ]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
    added = [flags | {"id": 400, "content": text, "normalized": normalized} for text, normalized in ADDED]
    changes.append({"added_tokens": added})
    text = TEXT[: len(TEXT) // 3]
    return [
        [change, tokenizers.Tokenizer.from_str(json.dumps(original | change)).encode(text).ids] for change in changes
    ]


def decoding_cases(model, prompt):
    """Changes to generation_config.json, each with the greedy tokens, which it must change."""
    usual, ids = peer_llm.generate(model, prompt, 16), torch.tensor([prompt])
    cases = []
    for change in [
        {"repetition_penalty": 3.0},
        {"repetition_penalty": 0.3},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 0.3},
        {"suppress_tokens": usual[2:4]},
        {"begin_suppress_tokens": usual[:1]},
        {"bad_words_ids": [[prompt[-1], usual[1]], usual[1:4]]},
        {"eos_token_id": usual[:2], "min_new_tokens": 1},
        {"eos_token_id": usual[:3], "min_length": len(prompt) + 3},
    ]:
        new = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=16, pad_token_id=0, **change)
        new = [token for token in new[0, len(prompt) :].tolist() if token not in change.get("eos_token_id", [0])]
        assert new != usual, change
        cases.append([change, new])
    return cases


def write_language_model(config, dtype, shard_size):
    folder = FOLDER / config.model_type
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, parameter.dim() == 1 and name.endswith("weight"), 0.4)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer, model = write_tokenizer(folder, config.model_type == "llama"), peer_llm.load(folder)
    prompt, ids = tokenizer.encode(PROMPT).ids, tokenizer.encode(TEXT).ids
    greedy = prompt + peer_llm.generate(model, prompt, 16)
    results = {"prompt": PROMPT, "text": TEXT, "ids": ids, "greedy": greedy}
    results["greedy_text"] = tokenizer.decode(greedy, skip_special_tokens=False)
    results["logits"] = peer_llm.logits(model, prompt)[:8].tolist()
    if config.model_type == "gpt2":
        results["tokenizer_cases"] = tokenizer_cases(folder)
    else:
        results["decoding_cases"] = decoding_cases(model, prompt)
        padded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32", pad_token_id=ids[1])
        results["losses_with_padding"] = list(peer_llm.finetune(padded, ids, 5, 2, 12, 0.01))
    results["losses"] = list(peer_llm.finetune(model, ids, 5, 2, 12, 0.01))
    (FOLDER / f"{config.model_type}.json").write_text(json.dumps(results) + "\n")


def write_resnet():
    arguments = {"channels": [4, 4, 4, 8]}
    model = timm.create_model("resnet18", num_classes=2, zero_init_last=False, **arguments).half()
    (FOLDER / "resnet").mkdir()
    save_file(model.state_dict(), FOLDER / "resnet/model.safetensors")
    timm.models._hub.save_config_for_hf(model, FOLDER / "resnet/config.json", model_args=arguments)
    # The last statistics after one batch of a dark and a light image, which no crop changes.
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ["mean", "std"])
    images = (torch.tensor([40.0, 200.0]).view(2, 1, 1, 1).expand(2, 3, 64, 64) / 255 - mean) / deviation
    statistics = {}
    for activation in ["relu", "silu", "gelu"]:
        other = timm.create_model("resnet18", num_classes=2, act_layer=activation, **arguments)
        other.load_state_dict(model.state_dict())
        other(images)
        statistics[activation] = other.layer4[1].bn2.running_mean.tolist()
    (FOLDER / "resnet.json").write_text(json.dumps(statistics) + "\n")


shutil.rmtree(FOLDER, ignore_errors=True)
torch.manual_seed(1)
common = {"vocab_size": 344, "bos_token_id": 0, "eos_token_id": 0, "max_position_embeddings": 32}
write_language_model(transformers.GPT2Config(n_embd=12, n_head=3, n_layer=2, **common), torch.float16, "1MB")
sizes = {"hidden_size": 12, "intermediate_size": 20, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6}
llama = transformers.LlamaConfig(num_hidden_layers=2, rope_theta=500.0, **sizes, **common)
write_language_model(llama, torch.bfloat16, "14KB")
write_resnet()
