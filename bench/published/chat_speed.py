#!/usr/bin/env python3
"""Times `llm finetune --lora` against transformers with PEFT, on conversations and a model of Llama 3.2 1B's shape.

The weights are random. Both sides have a bfloat16 base, adapters of rank 8 on the queries and values, AdamW and
clipping. Padding does not count as tokens. Each side is timed on its second pass over its batches, so that neither is
timed while it compiles or tunes kernels. The peer forms its batches in each of the three ways that transformers offers.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import peer_chat
import torch
from safetensors.torch import save_file

# The width, the width of the feed-forward layers, the layers, the heads, the key and value heads, and the vocabulary.
SHAPES = {"1b": (2048, 8192, 16, 32, 8, 128256), "tiny": (32, 64, 2, 4, 2, 49152)}


def write_model(folder: Path, options: argparse.Namespace) -> None:
    width, hidden, layers, heads, kv_heads, vocabulary = SHAPES[options.shape]
    kv_width = width // heads * kv_heads
    matrices = {"self_attn.q_proj": (width, width), "self_attn.o_proj": (width, width)}
    matrices |= {"self_attn.k_proj": (kv_width, width), "self_attn.v_proj": (kv_width, width)}
    matrices |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    shapes = {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in matrices.items()}
    shapes["embed_tokens"] = (vocabulary, width)
    torch.manual_seed(1)
    weights = {name: 0.02 * torch.randn(shape, device=options.peer_device).bfloat16() for name, shape in shapes.items()}
    norms = [f"layers.{i}.{name}_layernorm" for i in range(layers) for name in ["input", "post_attention"]]
    weights |= {name: torch.ones(width, dtype=torch.bfloat16) for name in [*norms, "norm"]}
    folder.mkdir()
    save_file(
        {f"model.{k}.weight": v.cpu() for k, v in weights.items()}, folder / "model.safetensors", {"format": "pt"}
    )
    rope = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 131072,
        "rope_theta": 500000.0,
        "rope_scaling": rope | {"original_max_position_embeddings": 8192},
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        "eos_token_id": json.loads((options.tokenizer / "config.json").read_text())["eos_token_id"],
    }
    (folder / "config.json").write_text(json.dumps(config))
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(options.tokenizer / name, folder)


def start_ours(folder: Path, options: argparse.Namespace) -> "subprocess.Popen[str]":
    command = [options.llm, "finetune", "--model", folder, "--data", options.data, "--device", options.device]
    command += ["--lora", "--adapter-only", "--save", folder.parent / "tuned", "--epochs", 2]
    command += ["--batch", options.batch, "--context", options.context]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)


def finish_ours(process: "subprocess.Popen[str]") -> float:
    output = process.communicate()[0]
    print("".join(line for line in output.splitlines(keepends=True) if not line.startswith("step")), end="")
    if process.returncode != 0:
        sys.exit("llm failed")
    steps = [list(map(float, step)) for step in re.findall(r"loss (\S+), (\S+) s, (\d+) tokens", output)]
    for name, part in [("first", steps[: len(steps) // 2]), ("second", steps[len(steps) // 2 :])]:
        losses, seconds, tokens = zip(*part, strict=True)
        rate = sum(tokens) / sum(seconds)
        times = f"the median took {sorted(seconds)[len(part) // 2]:.3f} s and the slowest {max(seconds):.3f} s"
        print(f"ours, {name} epoch: {rate:.0f} tokens/s, first loss {losses[0]:.3f}; of {len(part)} steps {times}")
    return rate


def peer_batches(tokenizer: Any, options: argparse.Namespace) -> dict[str, tuple[int, list[dict[str, Any]]]]:
    """For each way to form batches, the number of tokens and a sample of an epoch's batches."""
    conversations = [json.loads(line)["messages"] for line in options.data.read_text().splitlines()]
    examples = [
        each for messages in conversations if (each := peer_chat.encode(tokenizer, messages, options.context))[0]
    ]
    random.Random(1).shuffle(examples)

    def sample(ordered: list[peer_chat.Example], collate: Any) -> tuple[int, list[dict[str, Any]]]:
        count = len(ordered) // options.batch
        firsts = [int((i + 0.5) * count / options.peer_steps) * options.batch for i in range(options.peer_steps)]
        batches = [ordered[first : first + options.batch] for first in firsts]
        return sum(len(ids) - 1 for batch in batches for ids, _ in batch), [collate(batch) for batch in batches]

    return {
        "padded, its default": sample(examples, lambda batch: peer_chat.padded(batch, 8)),
        "grouped by length": sample(
            sorted(examples, key=lambda e: len(e[0])), lambda batch: peer_chat.padded(batch, 8)
        ),
        "flattened": sample(examples, peer_chat.flattened),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llm", type=Path, required=True, help="the program")
    parser.add_argument("--tokenizer", type=Path, required=True, help="the folder of a chat model, such as SmolLM2")
    parser.add_argument("--data", type=Path, required=True, help="JSONL with messages")
    parser.add_argument("--shape", choices=SHAPES, default="1b")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peer-device", default="cuda")
    for name, usual in [("batch", 8), ("context", 1024), ("peer-steps", 10)]:
        parser.add_argument(f"--{name}", type=int, default=usual)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        write_model(folder, options)
        process = start_ours(folder, options)
        # The imports take long, and overlap with our loading and compiling.
        import peft
        import transformers

        batches = peer_batches(transformers.PreTrainedTokenizerFast.from_pretrained(folder), options)
        ours = finish_ours(process)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="bfloat16").to(options.peer_device)
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16)).train()
        for name, (tokens, some) in batches.items():
            for _ in range(2):
                start = time.perf_counter()
                losses = [float(loss) for loss in list(peer_chat.finetune(model, some, 5e-4))]
                rate = tokens / (time.perf_counter() - start)
            print(f"peer, {name}: {rate:.0f} tokens/s, loss {losses[0]:.3f}; ours is {ours / rate:.2f}x", flush=True)


if __name__ == "__main__":
    main()
