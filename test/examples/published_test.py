"""Runs llm and classify on the tiny models of make_fixtures.py, against what transformers computed with them."""

import array
import json
import os
import random
import re
import shutil
import struct
import tempfile
import unittest
import zlib
from pathlib import Path

from examples_test import DEVICES, run

MODELS = Path(__file__).resolve().parents[1] / "fixtures/published"
EXPECTED = {name: json.loads((MODELS / f"{name}.json").read_text()) for name in ["gpt2", "llama"]}


def shapes_in(file):
    data = file.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return {key: entry["shape"] for key, entry in header.items() if "shape" in entry and "num_batches" not in key}


def write_grey_png(path, width, pixels):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes(pixels[i : i + width]) for i in range(0, len(pixels), width))
    header = struct.pack(">2I5B", width, len(pixels) // width, 8, 0, 0, 0, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


class InFolder(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.saved = self.folder / "my models/tuned"

    def output(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_fails(self, result, text):
        self.assertGreater(result.returncode, 0)
        self.assertIn(text, result.stderr)

    def altered(self, name, file, **changes):
        copy = shutil.copytree(MODELS / name, self.folder / "altered", dirs_exist_ok=True)
        (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
        return copy


class Llm(InFolder):
    def text_file(self, contents=None):
        (self.folder / "a text").write_bytes(EXPECTED["gpt2"]["text"].encode() if contents is None else contents)
        return self.folder / "a text"

    def generate(self, model, *arguments, prompt=EXPECTED["gpt2"]["prompt"], tokens=16):
        return run("llm", "generate", "--model", model, "--prompt", prompt, "--tokens", tokens, *arguments)

    def finetune(self, model, *arguments, steps=5, text=None):
        options = ["--text", self.text_file(text), "--steps", steps, "--save", self.saved, "--rate", 0.01]
        return run("llm", "finetune", "--model", model, *options, *arguments)

    def losses(self, model, *arguments, **options):
        result = self.finetune(model, "--batch", 2, "--context", 12, "--in-order", *arguments, **options)
        return [float(loss) for loss in re.findall(r"loss (\S+),", self.output(result))]

    def assert_near(self, ours, theirs):
        self.assertLess(max(abs(a - b) for a, b in zip(ours, theirs, strict=True)), 1e-3)

    def test_the_tokens_are_those_of_the_tokenizers_library_however_the_file_was_saved(self):
        for name, expected in EXPECTED.items():
            text = expected["text"]
            for saved in [text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r")]:
                result = run("llm", "tokenize", "--model", MODELS / name, "--text", self.text_file(saved.encode()))
                self.assertEqual(list(map(int, self.output(result).split())), expected["ids"])

    def test_logits_and_greedy_text_are_those_of_transformers(self):
        for name, expected in EXPECTED.items():
            ids = self.output(self.generate(MODELS / name, "--ids", "--logits", self.folder / "logits"))
            self.assertEqual(list(map(int, ids.split())), expected["greedy"])
            file, logits = (self.folder / "logits").read_bytes(), sum(expected["logits"], [])
            self.assert_near(array.array("f", file[file.index(b"\n") + 1 :])[: len(logits)], logits)
            self.assertEqual(self.output(self.generate(MODELS / name)), expected["greedy_text"] + "\n")

    def test_generation_on_opencl(self):
        result = self.generate(MODELS / "llama", "--ids", "--device", "opencl", tokens=2)
        if "opencl" not in DEVICES or "OpenCL" in result.stderr and os.environ.get("CI") != "true":
            self.skipTest("there is no OpenCL device")
        self.assertEqual(list(map(int, self.output(result).split())), EXPECTED["llama"]["greedy"][:-14])

    def test_a_temperature_draws_by_the_seed_and_an_end_token_stops(self):
        texts = [self.output(self.generate(MODELS / "gpt2", "--temperature", 2, "--seed", seed)) for seed in [1, 1, 2]]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])
        greedy = EXPECTED["gpt2"]["greedy"]
        model = self.altered("gpt2", "generation_config.json", eos_token_id=[0, greedy[-16]])
        self.assertEqual(list(map(int, self.output(self.generate(model, "--ids")).split())), greedy[:-16])

    def test_fine_tuning_has_pytorchs_losses_and_saves_its_names_and_shapes(self):
        for name, expected in EXPECTED.items():
            self.assert_near(self.losses(MODELS / name), expected["losses"])
            published = {}
            for file in (MODELS / name).glob("*.safetensors"):
                published |= shapes_in(file)
            self.assertEqual(shapes_in(self.saved / "model.safetensors"), published)
            self.assertEqual(json.loads((self.saved / "config.json").read_text())["dtype"], "float32")

    def test_the_saved_folder_goes_on_where_training_ended(self):
        text = b"The cats eat"  # A single window, so every step sees the same.
        for name, options in [("gpt2", []), ("gpt2", ["--lora"]), ("llama", ["--lora", "--rank", 3])]:
            losses = self.losses(MODELS / name, *options, text=text, steps=6)
            self.assertLess(losses[5], losses[0] - 0.1)
            self.losses(MODELS / name, *options, text=text)
            tuned = shutil.move(self.saved, tempfile.mkdtemp(dir=self.folder))
            self.assert_near(self.losses(tuned, text=text, steps=1), losses[5:])
        adapter = shapes_in(Path(tuned) / "adapter/adapter_model.safetensors")
        self.assertEqual(len(adapter), 8)
        self.assertEqual(adapter["base_model.model.model.layers.1.self_attn.q_proj.lora_B.weight"], [24, 3])

    def test_another_architecture_or_tokenizer_is_named(self):
        for file, changes, text in [
            ("config.json", {"model_type": "bert"}, '"bert" is not supported'),
            ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, '"llama3" is not supported'),
            ("config.json", {"num_hidden_layers": -1}, "num_hidden_layers must be from 1 to 1024, got -1"),
            ("config.json", {"intermediate_size": 21}, "misshapen"),
            ("config.json", {"x": json.loads("[" * 70 + "]" * 70)}, "nested more than 64 deep"),
            ("tokenizer.json", {"model": {"type": "WordPiece"}}, '"WordPiece" is not supported'),
            ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, '"Metaspace" is not supported'),
            ("tokenizer.json", {"normalizer": {"type": "NFC"}}, '"NFC" is not supported'),
            ("tokenizer.json", {"model": {}}, "tokenizer.json: "),
        ]:
            self.assert_fails(self.generate(self.altered("llama", file, **changes)), text)

    def test_other_mistakes_are_named(self):
        self.assert_fails(self.generate(self.folder), "config.json")
        self.assert_fails(self.generate(MODELS / "gpt2", prompt=""), "empty")
        self.assert_fails(self.generate(MODELS / "gpt2", tokens=40), "at most 32 tokens")
        self.assert_fails(self.finetune(MODELS / "gpt2", text=b"a"), "too short")
        for encoding in ["latin-1", "utf-16", "utf-16-le"]:
            self.assert_fails(self.finetune(MODELS / "gpt2", text="café".encode(encoding)), "a text is not UTF-8")
        self.assert_fails(self.finetune(shutil.copytree(MODELS / "gpt2", self.saved)), "would overwrite the model")


class Classify(InFolder):
    def setUp(self):
        super().setUp()
        self.images, numbers = self.folder / "my images", random.Random(1)
        for i in range(20):
            for name, level in [("dark", 20), ('"light"', 170)]:
                pixels = [level + numbers.randrange(60) for _ in range(8 * (6 + i))]
                write_grey_png(self.images / name / f"{i}.PNG", 8, pixels)

    def classify(self, *arguments, model=MODELS / "resnet", epochs=1):
        options = ["--size", 33, "--batch", 8, "--rate", 0.01, "--epochs", epochs]
        return run("classify", "--model", model, "--images", self.images, *options, *arguments)

    def test_it_learns_and_saves_timms_names_and_shapes(self):
        text = self.output(self.classify("--save", self.saved, epochs=12))
        self.assertIn("32 to train on and 8 held out, in 2 classes", text)
        self.assertTrue(text.endswith("held-out accuracy: 100.00%\n"), text)
        self.assertEqual(shapes_in(self.saved / "model.safetensors"), shapes_in(MODELS / "resnet/model.safetensors"))
        self.assertEqual(json.loads((self.saved / "config.json").read_text())["label_names"], ['"light"', "dark"])

    def test_it_names_or_skips_what_is_wrong(self):
        (self.images / "dark/broken.jpg").write_bytes(b"\xff\xd8\xff")
        self.assert_fails(self.classify(), "broken.jpg")
        self.assertIn("damaged files skipped: 1", self.output(self.classify("--skip-damaged")))
        self.assert_fails(self.classify(model=self.altered("resnet", "config.json", architecture="vit")), "vit is not")
        write_grey_png(self.folder / "other/grey/1.png", 1, [0])
        self.assert_fails(self.classify("--held-out", self.folder / "other"), "the class grey")


if __name__ == "__main__":
    unittest.main()
