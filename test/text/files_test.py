"""Reading and saving a tokenizer's files, and refusing what is damaged, not supported or beyond a limit."""

import json

from support import Case, call, chat_call
from tiny import BYTE_LEVEL, added, replace, step, template

MODEL = step("BPE", vocab={"a": 0, "b": 1, "ab": 2}, merges=[["a", "b"]])
SMALL = {"model": MODEL, "added_tokens": [added(token, special=True) for token in ["<s>", "</s>", "<end>"]]}


class Files(Case):
    def test_special_tokens_come_from_the_settings_or_from_convention(self):
        facts = {"size": 6, "bos": 3, "eos": 4, "pad": None, "max_length": None, "has_template": False}
        self.assertEqual(self.load(SMALL), facts)
        self.write("special_tokens_map.json", {"pad_token": {"content": "</s>"}})
        self.write("tokenizer_config.json", {"bos_token": None, "eos_token": "<end>", "model_max_length": 512})
        self.assertEqual(self.load(SMALL), facts | {"bos": None, "eos": 5, "pad": 4, "max_length": 512})
        self.write("tokenizer_config.json", {"model_max_length": 10**30, "added_tokens_decoder": {"6": added("<new>")}})
        self.assertEqual(self.load(SMALL), facts | {"pad": 4, "size": 7})
        self.assertEqual([call("id_of", token=token) for token in ["ab", "<new>", "c"]], [2, 6, None])
        self.assertEqual([call("token_of", id=number) for number in [2, 6, 7]], ["ab", "<new>", None])

    def test_stored_padding_and_truncation_are_not_applied(self):
        self.load(SMALL | {"truncation": {"max_length": 1}, "padding": {"strategy": {"Fixed": 9}}})
        self.assertEqual(call("encode", text="abba"), [2, 1, 0])

    def test_the_template_comes_from_its_file_or_else_from_the_settings(self):
        named = [{"name": "tools", "template": "no"}, {"name": "default", "template": "{{ eos_token }}"}]
        for source, text in [("{{ bos_token }}", "<s>"), (named, "</s>")]:
            self.write("tokenizer_config.json", {"chat_template": source})
            self.assertTrue(self.load(SMALL)["has_template"])
            self.assertEqual(chat_call("render"), text)
        self.write("chat_template.jinja", "\ufeffone\r\ntwo\r\n")
        self.load(SMALL)
        self.assertEqual(chat_call("render"), "one\ntwo")

    def test_a_missing_or_bad_template_fails_only_when_it_is_used(self):
        self.load(SMALL)
        self.refuses("has no chat template", chat_call, "render")
        self.write("chat_template.jinja", "\n{% include 'x' %}")
        self.assertTrue(self.load(SMALL)["has_template"])
        self.refuses('line 2: the statement "include" is not supported', chat_call, "encode_chat")

    def test_an_older_bert_has_only_a_vocabulary(self):
        self.write("vocab.txt", "\ufeff[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\nplay\r\n##ing\r\nPlay\r\n!")
        self.assertEqual(call("load", path=self.folder)["pad"], 0)
        self.assertEqual(call("encode", text="Pláying [MASK] x!"), [2, 5, 6, 4, 1, 8, 3])
        self.write("tokenizer_config.json", {"do_lower_case": False})
        call("load", path=self.folder)
        self.assertEqual(call("decode", ids=call("encode", text="Playing!")), "Playing!")
        self.write("tokenizer_config.json", {"tokenizer_class": "MPNetTokenizer"})
        self.refuses('"MPNetTokenizer" needs a tokenizer.json', call, "load", path=self.folder)

    def test_saving_writes_what_was_read_and_leaves_the_rest(self):
        files = {"tokenizer_config.json": '{"eos_token": "<end>"}', "chat_template.jinja": "x"}
        for name, text in files.items():
            self.write(name, text)
        self.write("renamed.json", SMALL)
        facts = call("load", path=self.folder / "renamed.json")
        (self.folder / "chat_template.jinja").unlink()
        saved = self.folder / "new/model"
        call("save", folder=saved)
        self.assertEqual(
            {f.name: f.read_text() for f in saved.iterdir()}, files | {"tokenizer.json": json.dumps(SMALL)}
        )
        self.assertEqual(call("load", path=saved), facts)

        self.write("cached", "kept")
        (saved / "tokenizer.json").unlink()
        (saved / "tokenizer.json").symlink_to(self.folder / "cached")
        call("save", folder=saved)
        self.assertEqual((self.folder / "cached").read_text(), "kept")
        self.load(SMALL)
        self.refuses("chat_template.jinja of another tokenizer", call, "save", folder=saved)
        self.refuses("cannot save", call, "save", folder=self.folder / "cached")


class Refusals(Case):
    def test_a_bad_file_is_named_with_its_part(self):
        self.refuses('tokenizer.json": No such file', call, "load", path=self.folder)
        unigram = step("Unigram", vocab=[["a", 0]], unk_id=1)
        for change, message in [
            ({"model": None}, "model: expected a dict, got null"),
            ({"model": MODEL | {"type": "Magic"}}, 'model: the type "Magic" is not supported'),
            ({"model": MODEL | {"dropout": 0.1}}, "dropout is not supported"),
            ({"model": MODEL | {"merges": [["b", "a"]]}}, 'the vocab lacks "ba"'),
            ({"model": MODEL | {"merges": ["a b c"]}}, "a merge must have two tokens"),
            ({"model": MODEL | {"vocab": {"a": 1 << 22}}}, "an id must be between 0 and 4194303"),
            ({"model": unigram}, "lacks the unk_id 1"),
            ({"model": unigram | {"vocab": [["a" * 1025, 0]]}}, "at most 1024 bytes"),
            ({"pre_tokenizer": step("UnicodeScripts")}, "pre_tokenizer: UnicodeScripts: this type is not supported"),
            ({"pre_tokenizer": step("Sequence", pretokenizers=[BYTE_LEVEL] * 2)}, "more than one"),
            ({"normalizer": replace("(", "", "Regex")}, 'cannot compile the pattern "("'),
            ({"normalizer": step("Prepend")}, '"prepend" is undefined, and must be a string'),
            ({"normalizer": step("Precompiled", precompiled_charsmap="/w==")}, "cut short"),
            ({"normalizer": step("Sequence", normalizers=[step("NFC")] * 65)}, "at most 64 steps"),
            ({"decoder": step("CTC")}, "decoder: CTC: this type is not supported"),
            ({"post_processor": template("B:0", "A:0")}, 'names the sequence "B"'),
        ]:
            with self.subTest(message):
                self.refuses(message, self.load, SMALL | change)
        self.refuses('tokenizer.json": it is not JSON: parse error at line 2', self.load, '{\n"model" 1}')
        self.refuses("nested more than 100 deep", self.load, "[" * 100_000)
        self.write("tokenizer_config.json", "[]")
        self.refuses('tokenizer_config.json": expected a dict', self.load, SMALL)

    def test_bad_arguments(self):
        self.load(SMALL | {"post_processor": template("<s>:0 A:0 </s>:0", "A:0 B:0")})
        self.refuses("encode: the text must be UTF-8, but has the byte 0xe9 at offset 1", call, "encode", text=b"a\xe9")
        self.refuses("encode_batch: row 1: the text must be UTF-8", call, "encode_batch", texts=["", b"\xed\xa0\x80"])
        self.refuses("room for 2 special tokens, got 1", call, "encode", text="a", max_length=1)
        self.refuses("equally long, got 1 and 0", call, "encode_batch", texts=["a"], seconds=[])
        self.refuses("must be positive", call, "encode_batch", texts=["a"], multiple=0)
        self.refuses("fewer than 2^32 ids", call, "encode_batch", texts=["a", "a"], min_length=1 << 31)

    def test_a_stage_that_explodes_is_stopped(self):
        doublings = [replace("a", "aa")] * 64
        self.load(SMALL | {"normalizer": step("Sequence", normalizers=doublings)})
        self.refuses("grow past", call, "encode", text="a")
        self.load(SMALL | {"decoder": step("Sequence", decoders=doublings)})
        self.refuses("grow past", call, "decode", ids=[0])
        self.load(SMALL | {"normalizer": replace("(a|aa)+$", "", "Regex")})
        self.refuses("a pattern of the tokenizer fails", call, "encode", text="a" * 99 + "b")

    def test_a_long_word_and_a_long_run_of_marks_are_no_trouble(self):
        self.load(SMALL | {"normalizer": step("NFC")})
        self.assertEqual(call("encode", text="ab" * 100_000 + "\u0307\u0323" * 50_000, max_length=3), [2] * 3)
