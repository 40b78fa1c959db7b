"""Tiny tokenizers in the style of each family of models, as the contents of tokenizer.json."""

import base64
import copy
import functools
import itertools
import json
import struct

from support import mixed_texts

SPECIAL = ["<unk>", "<s>", "</s>", "<mask>", "<pad>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BERT_NORMALIZER = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}


def step(kind, **settings):
    return {"type": kind, **settings}


def replace(pattern, content, kind="String"):
    return step("Replace", pattern={kind: pattern}, content=content)


def added(content, **options):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": 0, "content": content, **flags, **options}


def precompiled(rules):
    """SentencePiece's form of the rules. Each node of the trie gets a block of 256 units to itself."""
    units, texts = [0] * 256, b""
    blocks = {b"": 256}
    units[0] = 256 << 10
    for key, replacement in sorted((key.encode(), value.encode()) for key, value in rules.items()):
        for size in range(1, len(key) + 1):
            block = blocks.setdefault(key[:size], 256 * (len(blocks) + 1))
            units += [0] * (block + 256 - len(units))
            place = blocks[key[: size - 1]] ^ key[size - 1]
            units[place] |= (place ^ block) << 10 | (size == len(key)) << 8 | key[size - 1]
        units[blocks[key]] = 1 << 31 | len(texts)
        texts += replacement + b"\0"
    compiled = struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + texts
    return step("Precompiled", precompiled_charsmap=base64.b64encode(compiled).decode())


def template(single, pair):
    def pieces(text):
        return [
            {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(type_id)}}
            for name, type_id in (piece.split(":") for piece in text.split())
        ]

    tokens = {token: {"id": token, "ids": [i], "tokens": [token]} for i, token in enumerate(SPECIAL)}
    return step("TemplateProcessing", single=pieces(single), pair=pieces(pair), special_tokens=tokens)


def trained(model, trainer, **stages):
    import tokenizers

    description = json.loads(tokenizers.Tokenizer(model).to_str()) | stages
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    # Some characters stay unknown.
    tokenizer.train_from_iterator([text for text in mixed_texts(60, 6) if "😀" not in text], trainer)
    return json.loads(tokenizer.to_str())


@functools.cache
def _all():
    from tokenizers import models, pre_tokenizers, trainers

    common = {"vocab_size": 600, "special_tokens": SPECIAL, "show_progress": False}
    gpt2 = trained(
        models.BPE(),
        trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **common),
        pre_tokenizer=BYTE_LEVEL,
        decoder=BYTE_LEVEL,
    )
    llama = trained(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        trainers.BpeTrainer(**common),
        normalizer=step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace(" ", "▁")]),
        post_processor=template("<s>:0 A:0", "<s>:0 A:0 <s>:1 B:1"),
        decoder=step(
            "Sequence",
            decoders=[
                replace("▁", " "),
                step("ByteFallback"),
                step("Fuse"),
                step("Strip", content=" ", start=1, stop=0),
            ],
        ),
    )
    llama["model"]["vocab"] |= dict(zip(BYTES, itertools.count(len(llama["model"]["vocab"]))))
    suffixed = trained(
        models.BPE(unk_token="<unk>", continuing_subword_prefix="##", end_of_word_suffix="</w>"),
        trainers.BpeTrainer(continuing_subword_prefix="##", end_of_word_suffix="</w>", **common),
        pre_tokenizer=step("Whitespace"),
        decoder=step("BPEDecoder", suffix="</w>"),
    )
    bert = trained(
        models.WordPiece(unk_token="<unk>"),
        trainers.WordPieceTrainer(**common),
        normalizer=BERT_NORMALIZER,
        pre_tokenizer=step("BertPreTokenizer"),
        post_processor=step("BertProcessing", cls=["<s>", 1], sep=["</s>", 2]),
        decoder=step("WordPiece", prefix="##", cleanup=True),
    )
    t5 = trained(
        models.Unigram(),
        trainers.UnigramTrainer(unk_token="<unk>", **common),
        normalizer=precompiled({"ﬁ": "fi", "\t": " ", "\x07": "", "e\u0301": "é", "ｶ": "カ", "\r": " ", "²": "2"}),
        pre_tokenizer=step("Sequence", pretokenizers=[step("WhitespaceSplit"), METASPACE]),
        post_processor=template("A:0 </s>:0", "B:1 </s>:1 A:0 </s>:0"),
        decoder=METASPACE,
    )
    unigram_bytes = copy.deepcopy(t5)
    unigram_bytes["model"]["vocab"] += [[token, 0.0] for token in BYTES]
    unigram_bytes["model"]["byte_fallback"] = True
    words = trained(
        models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**common), pre_tokenizer=step("Whitespace")
    )
    roberta = step("RobertaProcessing", cls=["<s>", 1], sep=["</s>", 2], trim_offsets=True, add_prefix_space=False)
    return {
        "gpt2": gpt2,
        "roberta": gpt2 | {"post_processor": step("Sequence", processors=[BYTE_LEVEL, roberta])},
        "whole words": gpt2 | {"model": gpt2["model"] | {"ignore_merges": True, "merges": gpt2["model"]["merges"][:9]}},
        "llama": llama,
        "fused unknowns": llama | {"model": llama["model"] | {"byte_fallback": False}},
        "suffixed": suffixed,
        "bert": bert,
        "t5": t5,
        "unigram with bytes": unigram_bytes,
        "words": words,
    }


def tokenizer(name):
    return copy.deepcopy(_all()[name])


def names():
    return list(_all())
