"""Every stage of a tokenizer gives what Hugging Face's tokenizers gives."""

import itertools
import json
import random

import tiny
from support import Case, call, mixed_texts, needs
from tiny import BERT_NORMALIZER, BYTE_LEVEL, METASPACE, added, replace, step

TEXTS = mixed_texts(40, 12, seed=2) + ["", " ", "a"]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@needs("tokenizers")
class Pipelines(Case):
    def both(self, description):
        """Loads it here, and returns the reference."""
        from tokenizers import Tokenizer

        size = self.load(description)["size"]
        reference = Tokenizer.from_str(json.dumps(description))
        self.assertEqual(size, reference.get_vocab_size())
        return reference

    def expect_same_ids(self, description, texts=TEXTS):
        reference = self.both(description)
        for text in texts:
            self.assertEqual(call("encode", text=text), reference.encode(text).ids, repr(text))
        return reference

    def expect_same_texts(self, reference, rows):
        for ids, skip in itertools.product(rows, [False, True]):
            self.assertEqual(call("decode", ids=ids, skip=skip), reference.decode(ids, skip), ids)

    def test_each_family_encodes_and_decodes(self):
        generator = random.Random(1)
        for name in tiny.names():
            with self.subTest(name):
                reference = self.expect_same_ids(tiny.tokenizer(name))
                nonsense = [generator.choices(range(reference.get_vocab_size() + 9), k=12) for _ in range(15)]
                self.expect_same_texts(reference, [reference.encode(text).ids for text in TEXTS[:15]] + nonsense + [[]])

    def test_older_files_name_no_type_and_join_their_merges(self):
        for name in ["gpt2", "bert", "t5", "words"]:
            with self.subTest(name):
                description = tiny.tokenizer(name)
                del description["model"]["type"]
                if name == "gpt2":
                    description["model"]["merges"] = [" ".join(merge) for merge in description["model"]["merges"]]
                self.expect_same_ids(description, TEXTS[:5])

    def test_normalizers(self):
        steps = [step(kind) for kind in "NFC NFD NFKC NFKD Lowercase StripAccents Nmt ByteLevel".split()]
        steps += [step("Strip", strip_left=left, strip_right=not left) for left in [False, True]]
        steps += [step("Prepend", prepend="▁"), replace("o", "00"), replace(r"\s+", " ", "Regex")]
        steps += [BERT_NORMALIZER | {key: False} for key in ["clean_text", "handle_chinese_chars", "lowercase"]]
        steps += [BERT_NORMALIZER | {"strip_accents": False}, tiny.tokenizer("t5")["normalizer"]]
        for normalizer in steps:
            with self.subTest(str(normalizer)[:100]):
                self.expect_same_ids(tiny.tokenizer("gpt2") | {"normalizer": normalizer}, ["".join(TEXTS), " a "])

    def test_pre_tokenizers(self):
        from tokenizers import Tokenizer

        steps = [step(kind) for kind in ["Whitespace", "WhitespaceSplit", "BertPreTokenizer"]]
        steps += [step("CharDelimiterSplit", delimiter="a"), step("Digits", individual_digits=False)]
        steps += [step("Digits", individual_digits=True), *(step("Punctuation", behavior=b) for b in BEHAVIORS)]
        steps += [BYTE_LEVEL | {"add_prefix_space": True, "use_regex": uses} for uses in [False, True]]
        steps += [METASPACE | {"prepend_scheme": scheme} for scheme in ["always", "first", "never"]]
        steps += [METASPACE | {"split": False}]
        steps += [
            step("Split", pattern=pattern, behavior=behavior, invert=invert)
            for pattern in [{"String": " "}, {"Regex": r"(?i:'ll)|\p{N}{1,3}|\s*[\r\n]+"}, {"Regex": r"a*"}]
            for behavior, invert in itertools.product(BEHAVIORS, [False, True])
        ]
        texts = [" ".join(TEXTS[:20]), "a  b<s>c", "<s>a", " 1234 "]
        for pre_tokenizer in steps:
            with self.subTest(pre_tokenizer):
                # Each word that should arise gets an id of its own.
                model = step("WordLevel", vocab={"<unk>": 0, "<s>": 1}, unk_token="<unk>")
                description = {"added_tokens": [added("<s>")], "pre_tokenizer": pre_tokenizer, "model": model}
                split = Tokenizer.from_str(json.dumps(description)).pre_tokenizer.pre_tokenize_str
                for word, _ in itertools.chain(*(split(part) for text in texts for part in text.split("<s>"))):
                    model["vocab"].setdefault(word, len(model["vocab"]))
                self.expect_same_ids(description, texts)

    def test_added_tokens(self):
        texts = ["a <x> b", "<x><x>  <x>\n", "the Fox, foxes fox_ fox", "ab abc abcd bcd", "x  \n y", "<X> É é"]
        for name, flag in itertools.product(["gpt2", "bert", "llama"], ["special", "lstrip", "rstrip", "single_word"]):
            for normalized in [False, True]:
                with self.subTest(name=name, flag=flag, normalized=normalized):
                    description = tiny.tokenizer(name)
                    words = ["<x>", "fox", "ab", "abc", "bcd", "É"]
                    description["added_tokens"] += [
                        added(word, normalized=normalized, **{flag: True}) for word in words
                    ]
                    reference = self.expect_same_ids(description, texts)
                    # When it skips special tokens, the reference misses those that the normalizer changes.
                    ids = reference.encode(" ".join(texts)).ids
                    self.assertEqual(call("decode", ids=ids, skip=False), reference.decode(ids, False))

    def test_pairs_are_cut_and_marked(self):
        pairs = list(itertools.product(["a", "a b c d e", "a b c d e f g h i"], repeat=2))
        for name in ["gpt2", "roberta", "bert", "t5"]:
            reference = self.both(tiny.tokenizer(name))
            for limit, side, special in [
                (99, "right", True),
                (9, "right", True),
                (10, "left", True),
                (7, "left", False),
            ]:
                reference.enable_truncation(limit, direction=side)
                options = {"max_length": limit, "truncation": side, "special": special}
                for first, second in pairs:
                    with self.subTest(name=name, first=first, second=second, **options):
                        pair = reference.encode(first, second, add_special_tokens=special)
                        ours = call("encode", text=first, second=second, **options)
                        self.assertEqual(ours, {"ids": pair.ids, "type_ids": pair.type_ids})
                single = reference.encode(pairs[-1][0], add_special_tokens=special)
                self.assertEqual(call("encode", text=pairs[-1][0], **options), single.ids)

    def test_batches_are_padded(self):
        reference = self.both(tiny.tokenizer("bert"))
        reference.enable_truncation(13)
        for side, least, multiple in [("right", 0, 1), ("left", 0, 8), ("right", 20, 1)]:
            reference.enable_padding(direction=side, pad_id=4, length=least or None, pad_to_multiple_of=multiple)
            options = {"max_length": 13, "padding": side, "min_length": least, "multiple": multiple}
            for seconds in [{}, {"seconds": TEXTS[:6]}]:
                rows = reference.encode_batch(list(zip(TEXTS[-6:], TEXTS[:6], strict=True)) if seconds else TEXTS[-6:])
                expected = {"length": len(rows[0].ids), "lengths": [sum(row.attention_mask) for row in rows]}
                for ours, theirs in [("ids", "ids"), ("type_ids", "type_ids"), ("mask", "attention_mask")]:
                    expected[ours] = [number for row in rows for number in getattr(row, theirs)]
                self.assertEqual(call("encode_batch", texts=TEXTS[-6:], **seconds, **options), expected)
        self.assertEqual(call("encode_batch", texts=[])["ids"], [])

    def test_a_stream_gives_the_text_that_follows_its_prompt(self):
        for name in ["gpt2", "llama", "bert", "t5", "words"]:
            reference = self.both(tiny.tokenizer(name))
            for text, skip in itertools.product(TEXTS[:12], [False, True]):
                with self.subTest(name=name, text=text, skip=skip):
                    prompt, ids = reference.encode("so 😀").ids, reference.encode(text).ids
                    self.assertEqual("".join(call("stream", ids=ids, skip=skip)), reference.decode(ids, skip))
                    continued = "".join(call("stream", prompt=prompt, ids=ids, skip=skip))
                    self.assertEqual(reference.decode(prompt, skip) + continued, reference.decode(prompt + ids, skip))

    def test_a_stream_holds_back_only_an_unfinished_character(self):
        ids = self.both(tiny.tokenizer("gpt2")).encode("😀").ids
        self.assertEqual(call("stream", ids=ids), [""] * (len(ids) - 1) + ["😀", ""])
        self.assertEqual(call("stream", ids=ids[:-1]), [""] * (len(ids) - 1) + ["\ufffd"])

    def test_threads_share_a_tokenizer(self):
        text = "".join(TEXTS) * 5
        expected = self.both(tiny.tokenizer("gpt2")).encode(text).ids
        self.assertEqual(call("encode_in_threads", text=text), [expected] * 4)
