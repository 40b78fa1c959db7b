"""Compares the library with tokenizers and transformers on published tokenizers, which it downloads, and on published
chat templates. It fails if a result differs, or if encoding is slower on one thread."""

import argparse
import importlib.util
import itertools
import sys
import time
from pathlib import Path

from huggingface_hub import snapshot_download
from support import Refusal, call, chat_call, mixed_texts
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
# Other templates may be refused by name, but none may give another text.
REQUIRED_TEMPLATES = ("smollm2", "llama3", "qwen2", "qwen3", "mistral", "gemma3")

CITY = {"type": "string", "description": "Such as Zürich", "enum": ["Zürich", "東京"]}
PARAMETERS = {"type": "object", "properties": {"city": CITY, "days": {"type": "integer"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Forecasts", "parameters": PARAMETERS}}]
CALL = {
    "type": "function",
    "id": "call12345",
    "function": {"name": "weather", "arguments": {"city": "東京", "days": 2}},
}
TALK = [
    {"role": "system", "content": "Be brief. "},
    {"role": "user", "content": " Héllo 😀\n"},
    {"role": "assistant", "content": "<think>\nA greeting.\n</think>\n\nHi!"},
    {"role": "user", "content": 'Is it "wet" <there>?'},
    {"role": "assistant", "content": "No."},
]
USE_OF_A_TOOL = [
    TALK[3],
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "Dry", "name": "weather", "tool_call_id": "call12345"},
    TALK[4] | {"reasoning_content": "It says dry."},
]
IN_PARTS = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in TALK]
CONVERSATIONS = [TALK, TALK[:2], TALK[1:], TALK[1:4], TALK[1:2] * 2, USE_OF_A_TOOL, USE_OF_A_TOOL[:3], IN_PARTS]


def seconds_of(function, items):
    start = time.perf_counter()
    for item in items:
        function(item)
    return time.perf_counter() - start


def check_tokenizer(folder):
    prose = [
        line
        for page in sorted(Path(__file__).parents[2].glob("docs/*/*.md"))
        for line in page.read_text().split("\n\n")
    ]
    texts = mixed_texts(1500, 100) + prose
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    call("load", path=folder)
    rows = [reference.encode(text).ids for text in texts]
    wrong = sum(
        call("encode", text=text) != ids
        or any(call("decode", ids=ids, skip=skip) != reference.decode(ids, skip) for skip in [False, True])
        for text, ids in zip(texts, rows, strict=True)
    )
    # Their fastest call leaves out the offsets, which we do not give either.
    rounds = [
        (
            *call("measure", texts=texts),
            seconds_of(reference.encode_batch_fast, [texts]),
            seconds_of(reference.decode_batch, [rows]),
        )
        for _ in range(3)
    ]
    encoding, decoding, their_encoding, their_decoding = map(min, zip(*rounds, strict=True))
    count = sum(map(len, rows))
    print(
        f"{folder.name}: {count} tokens, {wrong} of {len(texts)} texts differ; "
        f"encodes {count / encoding / 1e6:.2f}M tokens/s, {their_encoding / encoding:.2f}x as fast, "
        f"and decodes {their_decoding / decoding:.2f}x as fast"
    )
    return count >= 100_000 and wrong == 0 and encoding <= their_encoding


def compare_template(source):
    """Returns the first refusal of what transformers renders, if there is one, and whether any result differs."""
    refusal, differs = None, False
    for messages, prompt, extra in itertools.product(
        CONVERSATIONS, [False, True], [{}, {"tools": TOOLS}, {"enable_thinking": False}]
    ):
        options = {"add_generation_prompt": prompt, "bos_token": "<s>", "eos_token": "</s>", **extra}
        try:
            expected = render_jinja_template([messages], chat_template=source, **options)[0][0]
        except Exception:
            expected = None
        try:
            differs |= chat_call("render", messages, source=source, **options) != expected
        except Refusal as error:
            refusal = refusal or (str(error) if expected is not None else None)
    return refusal, differs


def check_templates():
    paths = sorted(Path(importlib.util.find_spec("trl").origin).parent.glob("chat_templates/*.jinja"))
    paths = [path for path in paths if "_training" not in path.name]  # Those are trl's own variants.
    is_right, same = all(any(path.name.startswith(name) for path in paths) for name in REQUIRED_TEMPLATES), 0
    for path in paths:
        refusal, differs = compare_template(path.read_text())
        if refusal or differs:
            print(f"{path.name}: {'DIFFERS' if differs else refusal}")
        same += not refusal and not differs
        may_refuse = not path.name.startswith(REQUIRED_TEMPLATES) and "not supported" in (refusal or "")
        is_right &= not differs and (not refusal or may_refuse)
    print(f"{same} of {len(paths)} chat templates give transformers' text for every conversation")
    return is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder for the downloads")
    folder = parser.parse_args().models
    folders = [snapshot_download(name, allow_patterns=FILES, local_dir=folder / name.split("/")[1]) for name in MODELS]
    sys.exit(0 if all([*(check_tokenizer(Path(folder)) for folder in folders), check_templates()]) else 1)


if __name__ == "__main__":
    main()
