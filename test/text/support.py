"""What the tests of the text library share: the driver, texts to try, and Jinja as transformers sets it up."""

import atexit
import datetime
import importlib.util
import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"

FRAGMENTS = [
    *"The quick brown fox doesn't jump; they've said it's 3.14159 or 1,000,000 times. I'LL DO NOT do not".split(),
    *"naïve café Ångström İstanbul ıssız Straße ẞ ǅungla cœur e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b".split(),
    *"ΟΔΥΣΣΕΥΣ λόγος Привет ёлка مرحبا ﷺ שָׁלוֹם नमस्ते क़ि தமிழ் สวัสดี น้ำ ქართული".split(),
    *"中文 你好，世界。 𠀀 豈 東京タワー がぎ か\u3099 ｶﾞｷﾞ 한국어 \u1112\u1161\u11ab Ｆｕｌｌ ﬁ ½ ² ٣٤ Ⅻ ™ …".split(),
    *"😀 👍🏽 👩\u200d👩\u200d👧 🇯🇵🇺🇸 ❤\ufe0f 1\ufe0f\u20e3 ∑ → € «» — ▁ \ufffd \ue000".split(),
    *["for (int i = 0; i < n; ++i) {", "x[i] += y->z;", "def f(*a, **k):", "https://example.org/a?b=c#d", "##", "__"],
    *[" ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\u00a0", "\u2003", "\u3000", "\u2028", "\u0085"],
    *["\u200b", "\ufeff", "\u00ad", "\x00", "\x07", "\x1f", "\x7f", " ' ", " .", "a" * 120],
    *["<s>", "</s>", "<unk>", "<mask>", " <mask> ", "[MASK]", "[SEP]", "<|endoftext|>", "<|im_start|>", "<extra_id_1>"],
]


def mixed_texts(count, most_fragments, seed=1):
    """Texts of many scripts, emoji, code and odd spaces."""
    generator = random.Random(seed)
    return [
        "".join(
            generator.choice(FRAGMENTS) + generator.choice(["", " ", " "])
            for _ in range(generator.randint(0, most_fragments))
        )
        for _ in range(count)
    ]


class Refusal(Exception):
    """The library has thrown an Error."""


_driver = subprocess.Popen([os.environ["DRIVER"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
atexit.register(_driver.communicate)


def call(name, **arguments):
    def plain(value):
        return list(value) if isinstance(value, bytes) else str(value)

    print(json.dumps({"call": name, **arguments}, default=plain), file=_driver.stdin, flush=True)
    reply = json.loads(_driver.stdout.readline())
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply["result"]


def chat_call(name, messages=(), add_generation_prompt=False, source=None, **variables):
    """Takes the arguments of `apply_chat_template`."""
    rows = []
    for message in messages:
        is_plain = list(message) == ["role", "content"] and isinstance(message["content"], str)
        rows.append([message["role"], *([message["content"], ""] if is_plain else ["", json.dumps(message)])])
    given = {} if source is None else {"source": source}
    return call(name, messages=rows, prompt=add_generation_prompt, variables=json.dumps(variables), **given)


def render_with_jinja(source, messages=(), add_generation_prompt=False, **variables):
    import jinja2.sandbox

    def raise_exception(message):
        raise jinja2.TemplateError(message)

    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals.update(raise_exception=raise_exception, strftime_now=datetime.datetime.now().strftime)
    variables = {"tools": None, "documents": None} | variables
    return environment.from_string(source).render(
        messages=list(messages), add_generation_prompt=add_generation_prompt, **variables
    )


def needs(module):
    is_missing = importlib.util.find_spec(module) is None and os.environ.get("CI") != "true"
    return unittest.skipIf(is_missing, f"{module} is not installed")


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, contents):
        (self.folder / name).write_bytes((contents if isinstance(contents, str) else json.dumps(contents)).encode())

    def load(self, description):
        self.write("tokenizer.json", description)
        return call("load", path=self.folder)

    def refuses(self, message, function, *arguments, **named):
        with self.assertRaises(Refusal) as caught:
            function(*arguments, **named)
        self.assertIn(message, str(caught.exception))
