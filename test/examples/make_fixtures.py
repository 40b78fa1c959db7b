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
    results["losses"] = list(peer_llm.finetune(model, ids, 5, 2, 12, 0.01))
    (FOLDER / f"{config.model_type}.json").write_text(json.dumps(results) + "\n")


def write_resnet():
    arguments = {"channels": [4, 4, 4, 8]}
    model = timm.create_model("resnet18", num_classes=2, zero_init_last=False, **arguments).half()
    (FOLDER / "resnet").mkdir()
    save_file(model.state_dict(), FOLDER / "resnet/model.safetensors")
    timm.models._hub.save_config_for_hf(model, FOLDER / "resnet/config.json", model_args=arguments)


shutil.rmtree(FOLDER, ignore_errors=True)
torch.manual_seed(1)
common = {"vocab_size": 344, "bos_token_id": 0, "eos_token_id": 0, "max_position_embeddings": 32}
write_language_model(transformers.GPT2Config(n_embd=12, n_head=3, n_layer=2, **common), torch.float16, "1MB")
sizes = {"hidden_size": 12, "intermediate_size": 20, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6}
llama = transformers.LlamaConfig(num_hidden_layers=2, rope_theta=500.0, **sizes, **common)
write_language_model(llama, torch.bfloat16, "14KB")
write_resnet()
