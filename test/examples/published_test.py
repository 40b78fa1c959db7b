"""Runs llm and classify on the tiny models of make_fixtures.py, against what transformers computed with them."""

import array
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

from examples_test import DEVICES, PROGRAMS, other_names, run, run_on_small_disk, shown_on_terminal

MODELS = Path(__file__).resolve().parents[1] / "fixtures/published"
EXPECTED = {name: json.loads((MODELS / f"{name}.json").read_text()) for name in ["gpt2", "llama"]}
PROMPT_LENGTH = len(EXPECTED["llama"]["greedy"]) - 16


def shapes_in(folder):
    return {key: shape for key, (_, shape, _) in read_entries(folder).items() if "num_batches" not in key}


def read_entries(folder):
    """For each key of a model's safetensors files, its dtype, shape and bytes."""
    entries = {}
    for file in folder.glob("*.safetensors"):
        data = file.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        for key, entry in json.loads(data[8:start]).items():
            if "shape" in entry:
                entries[key] = (entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])])
    return entries


def write_entries(folder, entries):
    for file in folder.glob("model*"):
        file.unlink()
    header, body = {}, b""
    for key, (dtype, shape, data) in entries.items():
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + body)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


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

    def assert_near(self, ours, theirs, tolerance=1e-3):
        self.assertLess(max(abs(a - b) for a, b in zip(ours, theirs, strict=True)), tolerance)

    def altered(self, name, file, **changes):
        shutil.rmtree(self.folder / "altered", ignore_errors=True)
        copy = shutil.copytree(MODELS / name, self.folder / "altered")
        (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
        return copy


class Saving:
    """What holds for --save in both commands. `training` gives a command line, and MODEL names a fixture."""

    def save(self, target, *arguments, model=None, cwd=None, **options):
        return run(*self.training(model or MODELS / self.MODEL, "--save", target, *arguments, **options), cwd=cwd)

    def assert_saved(self, folder):
        self.assertEqual(list(folder.parent.glob("primitiv-*")), [])
        self.assertEqual({path.name for path in folder.iterdir()}, set(contents(MODELS / self.MODEL)))
        self.output(self.save(tempfile.mkdtemp(dir=self.folder), model=folder))

    def occupy(self):
        (self.saved / "adapter").mkdir(parents=True)
        for name in ["config.json", "adapter/old", ".hidden"]:
            (self.saved / name).write_text("the user's own")
        return contents(self.saved.parent)

    def test_a_folder_in_use_is_refused_before_training_or_else_replaced_whole(self):
        before = self.occupy()
        result = self.save(self.saved)
        self.assert_fails(result, "--overwrite")
        self.assertEqual((result.stdout, contents(self.saved.parent)), ("", before))
        self.assert_fails(self.save(self.saved / "config.json", "--overwrite"), "is a file")
        self.saved.chmod(0o750)
        self.output(self.save(f"{self.saved}/", "--overwrite"))
        self.assert_saved(self.saved)
        self.assertEqual(self.saved.stat().st_mode & 0o777, 0o750)

    def test_an_empty_working_folder_is_filled_where_it_is(self):
        self.saved.mkdir(parents=True)
        inode = self.saved.stat().st_ino
        self.output(self.save(".", cwd=self.saved))
        self.assert_saved(self.saved)
        self.assertEqual(self.saved.stat().st_ino, inode)
        self.assert_fails(self.save(".", "--overwrite", cwd=self.saved), "working")

    def test_nothing_is_written_through_links(self):
        other = shutil.copytree(MODELS / self.MODEL, self.folder / "other")
        for name, link in [("symbolic", os.symlink), ("hard", os.link)]:
            shutil.copytree(other, self.folder / name, copy_function=link)
        (self.folder / "whole").symlink_to(other)
        for name in ["symbolic", "hard", "whole"]:
            self.assert_fails(self.save(self.folder / name), "--overwrite")
            self.output(self.save(self.folder / name, "--overwrite"))
            self.assert_saved(self.folder / name)
            self.assertEqual(contents(other), contents(MODELS / self.MODEL))

    def test_not_even_overwrite_replaces_an_input(self):
        base = shutil.copytree(MODELS / self.MODEL, self.folder / "outer/base")
        links = shutil.copytree(base, self.folder / "links", copy_function=os.symlink)
        further = shutil.copytree(links, self.folder / "further", copy_function=os.symlink)
        whole = self.folder / "whole"
        whole.symlink_to(base)
        pairs = [(base, base), (base, base.parent), (base, whole), (whole, whole), (whole, base), (links, base)]
        for model, target in [*pairs, (further, links)]:
            self.assert_fails(self.save(target, "--overwrite", model=model), "belongs to --model")
        self.assert_fails(self.save(self.folder, "--overwrite"), "would overwrite")
        self.assertEqual(contents(further), contents(MODELS / self.MODEL))

    def test_a_full_disk_or_divergence_leaves_the_old_folder(self):
        before = self.occupy()
        command = self.training(MODELS / self.MODEL, "--save", self.saved, "--overwrite")
        self.assert_fails(run_on_small_disk(2000, *command), "is unchanged")
        self.assert_fails(self.save(self.saved, "--overwrite", rate=1e30), "diverged")
        self.assertEqual(contents(self.saved.parent), before)
        self.assertEqual(list(self.saved.parent.iterdir()), [self.saved])

    def interrupted(self, ending, meanwhile):
        program, *arguments = self.training(MODELS / self.MODEL, "--save", self.saved, long=True)
        command = [PROGRAMS / program, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            self.assertTrue(any(line.startswith("step") for line in process.stdout))
            meanwhile()
            process.stdout.close()  # As when Ctrl-C also ends `tee`.
            process.send_signal(ending)
            return subprocess.CompletedProcess(command, process.wait(), "", process.stderr.read())

    def test_a_signal_saves_what_has_been_learnt(self):
        for ending in [signal.SIGINT, signal.SIGTERM]:
            self.assertEqual(self.interrupted(ending, lambda: None).returncode, 128 + ending)
            self.assert_saved(self.saved)
            shutil.rmtree(self.saved)

    def test_a_folder_that_fills_during_training_costs_neither_model(self):
        result = self.interrupted(signal.SIGTERM, self.occupy)
        self.assertEqual((self.saved / "config.json").read_text(), "the user's own")
        self.assert_saved(Path(re.search("the new model is in (.*)", result.stderr)[1]).rename(self.folder / "kept"))

    def test_control_characters_in_names_are_escaped(self):
        self.assertIn(r"new\x1b[2J\x0a", self.output(self.save(self.folder / "new\x1b[2J\n")))
        self.assert_fails(self.save(self.folder / "new\x1b[2J\n"), r"new\x1b[2J\x0a")
        self.assert_fails(self.save(self.saved, model="absent\x1b[2J"), r"absent\x1b[2J")


class Llm(Saving, InFolder):
    MODEL = "gpt2"

    def text_file(self, contents=None):
        (self.folder / "a text").write_bytes(EXPECTED["gpt2"]["text"].encode() if contents is None else contents)
        return self.folder / "a text"

    def generate(self, model, *arguments, prompt=EXPECTED["gpt2"]["prompt"], tokens=16):
        return run("llm", "generate", "--model", model, "--prompt", prompt, "--tokens", tokens, *arguments)

    def finetune(self, model, *arguments, steps=5, text=None):
        options = ["--text", self.text_file(text), "--steps", steps, "--save", self.saved, "--rate", 0.01]
        return run("llm", "finetune", "--model", model, *options, *arguments)

    def losses(self, model, *arguments, **options):
        result = self.finetune(model, "--batch", 2, "--context", 12, "--in-order", "--overwrite", *arguments, **options)
        return [float(loss) for loss in re.findall(r"loss (\S+),", self.output(result))]

    def training(self, model, *arguments, long=False, rate=0.01):
        options = ["--text", self.text_file(), "--steps", 10**9 if long else 1, "--rate", rate, "--context", 8]
        return ["llm", "finetune", "--model", model, *options, *arguments]

    def new_ids(self, model, *arguments):
        return list(map(int, self.output(self.generate(model, "--ids", *arguments)).split()))[PROMPT_LENGTH:]

    def logits(self, model):
        self.output(self.generate(model, "--logits", model / "logits.npy", tokens=0))
        return (model / "logits.npy").read_bytes()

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
            self.assertEqual(shapes_in(self.saved), shapes_in(MODELS / name))
            self.assertEqual(json.loads((self.saved / "config.json").read_text())["dtype"], "float32")

    def test_the_saved_folder_goes_on_where_training_ended(self):
        text = b"The cats eat"  # A single window, so every step sees the same.
        for name, options in [("gpt2", []), ("gpt2", ["--lora"]), ("llama", ["--lora", "--rank", 3])]:
            losses = self.losses(MODELS / name, *options, text=text, steps=6)
            self.assertLess(losses[5], losses[0] - 0.1)
            self.losses(MODELS / name, *options, text=text)
            tuned = shutil.move(self.saved, tempfile.mkdtemp(dir=self.folder))
            self.assert_near(self.losses(tuned, text=text, steps=1), losses[5:])
        adapter = shapes_in(Path(tuned) / "adapter")
        self.assertEqual(len(adapter), 8)
        self.assertEqual(adapter["base_model.model.model.layers.1.self_attn.q_proj.lora_B.weight"], [24, 3])

    def test_patterns_and_added_tokens_are_those_of_the_tokenizers_library(self):
        text = EXPECTED["gpt2"]["text"]
        file = self.text_file(text[: len(text) // 3].encode())
        for changes, ids in EXPECTED["gpt2"]["tokenizer_cases"]:
            result = run(
                "llm", "tokenize", "--model", self.altered("gpt2", "tokenizer.json", **changes), "--text", file
            )
            self.assertEqual(list(map(int, self.output(result).split())), ids, changes)

    def test_many_added_tokens_are_each_found(self):
        texts = [f"<|extra {i}|>" for i in range(20000)]
        first = len(json.loads((MODELS / "gpt2/tokenizer.json").read_text())["model"]["vocab"])
        added = [{"id": first + i, "content": text} for i, text in enumerate(texts)]
        model = self.altered("gpt2", "tokenizer.json", added_tokens=added)
        result = run("llm", "tokenize", "--model", model, "--text", self.text_file("".join(texts).encode()))
        self.assertEqual(list(map(int, self.output(result).split())), [token["id"] for token in added])

    def test_generation_settings_give_the_tokens_of_transformers(self):
        for changes, ids in EXPECTED["llama"]["decoding_cases"]:
            self.assertEqual(self.new_ids(self.altered("llama", "generation_config.json", **changes)), ids, changes)
        changes, ids = EXPECTED["llama"]["decoding_cases"][0]
        older = self.altered("llama", "config.json", **changes)
        (older / "generation_config.json").unlink()
        self.assertEqual(self.new_ids(older), ids)

    def test_settings_for_sampling_count_only_with_a_temperature(self):
        greedy = EXPECTED["llama"]["greedy"][PROMPT_LENGTH:]
        for changes in [{"top_k": 1}, {"top_p": 1e-6}]:
            model = self.altered("llama", "generation_config.json", **changes)
            self.assertEqual(self.new_ids(model, "--temperature", 5), greedy)
        model = self.altered("llama", "generation_config.json", do_sample=True, temperature=5, typical_p=0.5)
        self.assertEqual(self.new_ids(model), greedy)
        self.assert_fails(self.generate(model, "--temperature", 1), "typical_p 0.5 is not supported")

    def test_the_padding_token_is_trained_as_in_transformers(self):
        model = self.altered("llama", "config.json", pad_token_id=EXPECTED["llama"]["ids"][1])
        self.assert_near(self.losses(model), EXPECTED["llama"]["losses_with_padding"])

    def test_settings_that_change_nothing_are_taken(self):
        for name, changes in [
            ("llama", {"dtype": "float16", "sliding_window": 32, "rope_scaling": {}, "tie_word_embeddings": True}),
            ("gpt2", {"dtype": "bfloat16", "sliding_window": None, "n_head": 2, "num_attention_heads": 3}),
        ]:
            usual = self.logits(self.altered(name, "config.json"))
            self.assertEqual(self.logits(self.altered(name, "config.json", **changes)), usual)

    def test_a_stored_head_that_differs_stays_untied(self):
        self.assert_near(
            self.losses(self.altered("llama", "config.json", tie_word_embeddings=True)), EXPECTED["llama"]["losses"]
        )
        self.assertIs(json.loads((self.saved / "config.json").read_text())["tie_word_embeddings"], False)

    def test_a_tied_table_may_be_stored_under_either_name_or_both(self):
        entries = read_entries(MODELS / "gpt2")
        entries["lm_head.weight"] = entries["transformer.wte.weight"]
        for left_out in [None, "transformer.wte.weight"]:
            model = self.altered("gpt2", "config.json")
            write_entries(model, {key: entry for key, entry in entries.items() if key != left_out})
            self.assert_near(self.losses(model), EXPECTED["gpt2"]["losses"])
            self.assertEqual(shapes_in(self.saved), shapes_in(MODELS / "gpt2"))
        self.assert_fails(self.generate(self.altered("gpt2", "config.json", tie_word_embeddings=False)), "lm_head")

    def test_logits_replace_no_file_of_the_model(self):
        model = self.altered("llama", "config.json")
        for file in list(model.iterdir()):
            for name in other_names(file):
                self.assert_fails(self.generate(model, "--logits", name), "belongs to --model")
        self.assertEqual(self.logits(model), self.logits(model))

    def test_generated_text_is_escaped_on_a_terminal_alone(self):
        options = ["generate", "--model", MODELS / "gpt2", "--prompt", "a\x1b[2J\tb", "--tokens", 0]
        self.assertEqual(self.output(run("llm", *options)), "a\x1b[2J\tb\n")
        self.assertEqual(shown_on_terminal("llm", *options), b"a\\x1b[2J\tb\r\n")

    def test_another_architecture_or_tokenizer_is_named(self):
        for file, changes, text in [
            ("config.json", {"model_type": "bert"}, '"bert" is not supported'),
            ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, '"llama3" is not supported'),
            ("config.json", {"num_hidden_layers": -1}, "num_hidden_layers must be from 1 to 1024, got -1"),
            ("config.json", {"intermediate_size": 21}, "misshapen"),
            ("config.json", {"x": json.loads("[" * 70 + "]" * 70)}, "nested more than 64 deep"),
            ("config.json", {"sliding_window": 4}, "config.json: sliding_window 4 is not supported"),
            ("config.json", {"layer_types": ["sliding_attention"] * 2}, "layer_types"),
            ("config.json", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
            ("config.json", {"is_causal": False}, "is_causal"),
            ("config.json", {"quantization_config": {"bits": 4}}, "quantization_config"),
            ("generation_config.json", {"num_beams": 4}, "generation_config.json: num_beams 4 is not supported"),
            ("generation_config.json", {"stop_strings": ["."]}, "stop_strings"),
            ("generation_config.json", {"repetition_penalty": 0}, "repetition_penalty must be positive"),
            ("generation_config.json", {"repetition_penalty": "high"}, "repetition_penalty"),
            ("tokenizer.json", {"model": {"dropout": 0.1}}, "dropout 0.1 is not supported"),
            ("tokenizer.json", {"decoder": {"type": "Metaspace"}}, 'decoder "Metaspace" is not supported'),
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
        self.assert_fails(self.generate(MODELS / "gpt2", prompt="a\udcff"), "not UTF-8")


class Classify(Saving, InFolder):
    MODEL = "resnet"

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

    def training(self, model, *arguments, long=False, rate=0.01):
        options = ["--size", 33, "--rate", rate, "--epochs", 100000 if long else 1]
        return ["classify", "--model", model, "--images", self.images, *options, *arguments]

    def with_arguments(self, **arguments):
        return self.altered(
            "resnet", "config.json", model_args={"channels": [4, 4, 4, 8]} | arguments, global_pool=None
        )

    def test_the_activation_is_the_one_that_timm_runs(self):
        images = self.folder / "plain"
        for name, level in [("dark", 40), ("light", 200)]:
            write_grey_png(images / name / "1.png", 8, [level] * 64)
        for activation, expected in json.loads((MODELS / "resnet.json").read_text()).items():
            options = ["--images", images, "--held-out", images, "--size", 64, "--epochs", 1, "--overwrite"]
            self.output(
                run("classify", "--model", self.with_arguments(act_layer=activation), *options, "--save", self.saved)
            )
            self.assert_near(array.array("f", read_entries(self.saved)["layer4.1.bn2.running_mean"][2]), expected, 1e-5)

    def test_other_model_args_are_obeyed_or_named(self):
        def loss(**arguments):
            return re.search(r"loss (\S+),", self.output(self.classify(model=self.with_arguments(**arguments))))[1]

        self.assertEqual(loss(), loss(layers=[2, 2, 2, 2], output_stride=32, drop_path_rate=0.0, aa_layer=None))
        self.assertEqual(len({loss(), loss(global_pool="max"), loss(drop_rate=0.5)}), 3)
        refused = {"output_stride": 8, "act_layer": "mish", "global_pool": "avgmax", "avg_down": True, "in_chans": 1}
        for key, value in (refused | {"drop_path_rate": 0.1, "channels": [4] * 5, "unheard_of": 1}).items():
            self.assert_fails(self.classify(model=self.with_arguments(**{key: value})), key)
        self.assert_fails(self.classify(model=self.altered("resnet", "config.json", global_pool="max")), "global_pool")

    def test_the_saved_configuration_keeps_nothing_of_the_old_classes(self):
        shutil.copytree(self.images / "dark", self.images / "third")
        old = json.loads((MODELS / "resnet/config.json").read_text())["pretrained_cfg"]
        old |= {"label_offset": 1, "label_names": ["stale"], "crop_mode": "stale"}
        model = self.altered("resnet", "config.json", pretrained_cfg=old, label_descriptions={"stale": "stale"})
        self.output(self.classify("--save", self.saved, model=model))
        text = (self.saved / "config.json").read_text()
        self.assertEqual(re.findall(r'"num_classes": (\d+)', text), ["3"] * 3)
        self.assertNotRegex(text, "stale|label_offset|test_")

    def test_a_divided_data_set_is_used_as_it_is_divided(self):
        whole, self.images = self.images, self.folder / "divided"
        shutil.copytree(whole, self.images / "Train")
        self.assertIn("32 to train on and 8 held out, in 2 classes", self.output(self.classify()))
        shutil.copytree(whole / "dark", self.images / "test")  # Without classes.
        self.assertIn("32 to train on and 8 held out, in 2 classes", self.output(self.classify()))
        shutil.copytree(whole / "dark", self.images / "val/dark")
        (self.images / "annotations").mkdir()
        self.assertIn("40 to train on and 20 held out, in 2 classes", self.output(self.classify("--save", self.saved)))
        self.assertEqual(json.loads((self.saved / "config.json").read_text())["label_names"], ['"light"', "dark"])
        self.assertIn("40 to train on and 40 held out", self.output(self.classify("--held-out", whole)))
        (self.images / "Train").rename(self.images / "training_set")
        (self.images / "val").rename(self.images / "test_set")
        self.assertIn("40 to train on and 20 held out, in 2 classes", self.output(self.classify()))

    def test_train_may_be_a_class_but_not_beside_val_alone(self):
        (self.images / "dark").rename(self.images / "train")
        self.assertIn("in 2 classes", self.output(self.classify()))
        (self.images / '"light"').rename(self.images / "val")
        self.assert_fails(self.classify(), "a subfolder for each class")

    def test_it_learns_and_saves_timms_names_and_shapes(self):
        text = self.output(self.classify("--save", self.saved, epochs=12))
        self.assertIn("32 to train on and 8 held out, in 2 classes", text)
        self.assertTrue(text.endswith("held-out accuracy: 100.00%\n"), text)
        self.assertEqual(shapes_in(self.saved), shapes_in(MODELS / "resnet"))
        self.assertEqual(json.loads((self.saved / "config.json").read_text())["label_names"], ['"light"', "dark"])

    def test_it_names_or_skips_what_is_wrong(self):
        (self.images / "dark/\x1b[2J broken.jpg").write_bytes(b"\xff\xd8\xff")
        refused, skipped = self.classify(), self.classify("--skip-damaged")
        self.assert_fails(refused, "broken.jpg")
        self.assertIn("damaged files skipped: 1", self.output(skipped))
        self.assertNotIn("\x1b", refused.stderr + skipped.stderr)
        self.assert_fails(self.classify(model=self.altered("resnet", "config.json", architecture="vit")), "vit is not")
        write_grey_png(self.folder / "other/grey/1.png", 1, [0])
        self.assert_fails(self.classify("--held-out", self.folder / "other"), "the class grey")


if __name__ == "__main__":
    unittest.main()
