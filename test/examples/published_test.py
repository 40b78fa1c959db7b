"""Runs llm and classify on the tiny models of make_fixtures.py, against what transformers computed with them."""

import array
import csv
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
ARCHITECTURES = MODELS.with_name("architectures")
CHAT = json.loads((ARCHITECTURES / "chat.json").read_text())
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

    def assert_saved(self, folder, *more):
        self.assertEqual(list(folder.parent.glob("primitiv-*")), [])
        self.assertEqual({path.name for path in folder.iterdir()}, {*contents(MODELS / self.MODEL), *more})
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

    def interrupted(self, ending, meanwhile=lambda: None, *more):
        program, *arguments = self.training(MODELS / self.MODEL, "--save", self.saved, *more, long=True)
        command = [PROGRAMS / program, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            self.assertTrue(any(re.match("step (3|20)", line) for line in process.stdout))
            meanwhile()
            process.stdout.close()  # As when Ctrl-C also ends `tee`.
            process.send_signal(ending)
            return subprocess.CompletedProcess(command, process.wait(), "", process.stderr.read())

    def test_a_stopped_or_killed_run_resumes_to_the_same_bits(self):
        for ending, every in [(signal.SIGINT, 1000), (signal.SIGKILL, 2)]:
            log, whole = self.folder / f"log {ending}", self.folder / f"whole {ending}"
            options = [*self.RESUMED, "--deterministic", "--schedule", "constant", "--checkpoint-every", every]
            self.interrupted(ending, lambda: None, *options, "--log", log)
            (self.saved / "notes").write_text("the user's own")
            steps = (log / "scalars.csv").read_text().count("loss/train") + 3
            self.assert_fails(self.save(self.saved, *options, rate=0.02, steps=steps), "rate")
            self.assertIn("resuming", self.output(self.save(self.saved, *options, "--log", log, steps=steps)))
            self.assertEqual((log / "scalars.csv").read_text().count("loss/train"), steps)
            self.output(self.save(whole, *options, steps=steps))
            self.assertEqual(contents(self.saved), contents(whole) | {"notes": b"the user's own"})
            shutil.rmtree(self.saved)

    def test_overwrite_starts_anew_over_another_run(self):
        self.interrupted(signal.SIGINT)
        self.assertNotIn("resuming", self.output(self.save(self.saved, "--overwrite", rate=0.02)))
        self.assert_saved(self.saved)
        self.assert_fails(self.save(self.saved, "--overwrite", "--log", self.saved / "log"), "outside --save")

    def test_a_signal_saves_what_has_been_learnt(self):
        for ending in [signal.SIGINT, signal.SIGTERM]:
            self.assertEqual(self.interrupted(ending).returncode, 128 + ending)
            self.assert_saved(self.saved, "run.checkpoint")
            shutil.rmtree(self.saved)

    def test_a_folder_that_fills_during_training_costs_neither_model(self):
        result = self.interrupted(signal.SIGTERM, self.occupy)
        self.assertEqual((self.saved / "config.json").read_text(), "the user's own")
        kept = Path(re.search("the new model is in (.*)", result.stderr)[1]).rename(self.folder / "kept")
        self.assert_saved(kept, "run.checkpoint")

    def test_control_characters_in_names_are_escaped(self):
        self.assertIn(r"new\x1b[2J\x0a", self.output(self.save(self.folder / "new\x1b[2J\n")))
        self.assert_fails(self.save(self.folder / "new\x1b[2J\n"), r"new\x1b[2J\x0a")
        self.assert_fails(self.save(self.saved, model="absent\x1b[2J"), r"absent\x1b[2J")


class Llm(Saving, InFolder):
    MODEL, RESUMED = "gpt2", ["--lora", "--dropout", "--accumulate", 2]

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

    def training(self, model, *arguments, long=False, rate=0.01, steps=1):
        options = ["--text", self.text_file(), "--steps", 10**9 if long else steps, "--rate", rate, "--context", 8]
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

    def test_fine_tuning_has_pytorchs_losses_and_saves_its_names_shapes_and_types(self):
        for name, expected in EXPECTED.items():
            self.assert_near(self.losses(MODELS / name), expected["losses"])
            ours, theirs = ({k: e[:2] for k, e in read_entries(f).items()} for f in [self.saved, MODELS / name])
            self.assertEqual(ours, theirs)
            dtype = {"gpt2": "float16", "llama": "bfloat16"}[name]
            self.assertEqual(json.loads((self.saved / "config.json").read_text())["dtype"], dtype)

    def test_the_saved_folder_goes_on_where_training_ended(self):
        text = b"The cats eat"  # A single window, so every step sees the same.
        for name, options in [("gpt2", []), ("gpt2", ["--lora"]), ("llama", ["--lora", "--rank", 3])]:
            losses = self.losses(MODELS / name, *options, text=text, steps=6)
            self.assertLess(losses[5], losses[0] - 0.1)
            self.losses(MODELS / name, *options, "--dtype", "float32", text=text)
            tuned = shutil.move(self.saved, tempfile.mkdtemp(dir=self.folder))
            self.assert_near(self.losses(tuned, text=text, steps=1), losses[5:])
        adapter = shapes_in(Path(tuned) / "adapter")
        self.assertEqual(len(adapter), 8)
        self.assertEqual(adapter["base_model.model.model.layers.1.self_attn.q_proj.lora_B.weight"], [24, 3])
        merged = array.array("f", self.logits(Path(tuned))[128:])
        for model, options in [(MODELS / "llama", ["--adapter", f"{tuned}/adapter"]), (f"{tuned}/adapter", [])]:
            self.output(self.generate(model, "--logits", self.folder / "logits", *options, tokens=0))
            self.assert_near(array.array("f", (self.folder / "logits").read_bytes()[128:]), merged)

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
            ("config.json", {"rope_scaling": {"rope_type": "longrope"}}, '"longrope" is not supported'),
            ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling.factor must be a number"),
            ("config.json", {"hidden_act": "mish"}, 'hidden_act "mish" is not supported'),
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
            ("tokenizer.json", {"model": {}}, "tokenizer.json"),
        ]:
            self.assert_fails(self.generate(self.altered("llama", file, **changes)), text)

    def test_other_mistakes_are_named(self):
        self.assert_fails(self.generate(self.folder), "config.json")
        self.assert_fails(self.generate(MODELS / "gpt2", prompt=""), "empty")
        self.assert_fails(self.generate(MODELS / "gpt2", tokens=40), "at most 32 tokens")
        self.assert_fails(self.finetune(MODELS / "gpt2", text=b"a"), "too short")
        self.assert_fails(run("llm", "chat", "--model", MODELS / "gpt2", "--prompt", "a"), "template")
        for encoding in ["latin-1", "utf-16", "utf-16-le"]:
            self.assert_fails(self.finetune(MODELS / "gpt2", text="café".encode(encoding)), "line 1 is not UTF-8")
        self.assert_fails(self.generate(MODELS / "gpt2", prompt="a\udcff"), "must be UTF-8")


class Chat(InFolder):
    def setUp(self):
        super().setUp()
        self.model = shutil.copytree(ARCHITECTURES / "qwen2", self.folder / "model")
        shutil.copy(MODELS / "gpt2/tokenizer.json", self.model)
        settings = {"chat_template": CHAT["template"], "eos_token": "<|end|>"}
        (self.model / "tokenizer_config.json").write_text(json.dumps(settings))
        self.lines = [json.dumps({"messages": messages}) for messages in CHAT["conversations"]]

    def chat(self, *arguments, typed=""):
        command = [PROGRAMS / "llm", "chat", "--model", self.model, "--tokens", "6", *map(str, arguments)]
        return subprocess.run(command, input=typed, capture_output=True, text=True, check=False)

    def finetune(self, lines, *arguments, steps=1, name="data.jsonl"):
        (self.folder / name).write_bytes("\n".join(lines).encode())
        options = ["--data", self.folder / name, "--steps", steps, "--rate", 0.003, "--in-order", *arguments]
        return run("llm", "finetune", "--model", self.model, "--save", self.saved, "--overwrite", *options)

    def losses(self, *arguments, **options):
        return [float(loss) for loss in re.findall(r"loss (\S+),", self.output(self.finetune(*arguments, **options)))]

    def test_the_answers_are_those_of_transformers_in_each_turn(self):
        self.assertEqual(self.output(self.chat("--prompt", "cats")), CHAT["answers"][0] + "\n")
        self.assertEqual(self.output(self.chat(typed="cats\r\n\nthe fish\n")), "\n".join(CHAT["answers"]) + "\n")
        self.assertNotEqual(self.output(self.chat("--prompt", "cats", "--system", "x")), CHAT["answers"][0] + "\n")

    def test_it_draws_if_the_models_settings_say_so(self):
        (self.model / "generation_config.json").write_text('{"do_sample": true, "temperature": 5}')
        self.assertNotEqual(self.output(self.chat("--prompt", "cats")), CHAT["answers"][0] + "\n")
        self.assertEqual(self.output(self.chat("--prompt", "cats", "--temperature", 0)), CHAT["answers"][0] + "\n")

    def test_a_long_conversation_forgets_its_start_and_a_long_message_is_refused(self):
        result = self.chat(typed="cats\n" * 8)
        self.assertEqual(result.returncode, 0)
        self.assertIn("no longer fit", result.stderr)
        self.assert_fails(self.chat("--prompt", "z" * 128), "at most 128 tokens")

    def test_the_losses_are_pytorchs_with_accumulation_and_recomputation_too(self):
        for options in [["--batch", 2], ["--batch", 1, "--accumulate", 2], ["--batch", 2, "--recompute"]]:
            self.assert_near(self.losses(self.lines, *options, steps=20), CHAT["losses"])
        mixed = self.losses(self.lines, "--batch", 2, "--precision", "bf16", steps=20)
        self.assert_near([ours / theirs for ours, theirs in zip(mixed, CHAT["losses"], strict=True)], [1] * 20, 0.01)

    def test_the_held_out_loss_and_the_schedule_are_logged(self):
        options = ["--held-out", self.folder / "data.jsonl", "--schedule", "linear", "--warmup", 2]
        text = self.output(self.finetune(self.lines, *options, "--log", self.folder / "log", steps=6))
        losses = dict(re.findall(r"held-out loss after step (\d): (\S+)", text))
        self.assertEqual(list(losses), ["0", "2", "4", "6"])
        self.assert_near([float(losses["0"])], [CHAT["held_out_loss"]])
        self.assertLess(float(losses["6"]), float(losses["0"]))
        rows = list(csv.DictReader((self.folder / "log/scalars.csv").read_text().splitlines()))
        rates = [float(row["value"]) / 0.003 for row in rows if row["name"] == "rate"]
        self.assert_near(rates, [0.5, 1, 1, 0.75, 0.5, 0.25])
        self.assertIn("held out: 2\n", self.output(self.finetune(self.lines, "--held-out-share", 0.2)))

    def test_each_form_of_a_record_scores_its_answer_and_the_end_token(self):
        def counts(record, *arguments):
            return re.search(
                r"with (\d+) tokens, of which (\d+)", self.output(self.finetune([json.dumps(record)], *arguments))
            ).groups()

        # No merge has a Z or a Q.
        question, answer = {"role": "user", "content": "QQ"}, {"role": "assistant", "content": "ZZZ"}
        in_parts = answer | {"content": [{"type": "text", "text": "Z"}] * 3, "name": "unused"}
        self.assertEqual(counts({"text": "QQZZZ"}), ("5", "5"))
        self.assertEqual(counts({"text": "QQZZZ<|end|>"}), ("5", "5"))
        self.assertEqual(counts({"prompt": "QQ", "completion": "ZZZ"}), ("5", "4"))
        self.assertEqual(counts({"prompt": "QQ", "completion": "ZZZ"}, "--context", 3), ("3", "2"))
        self.assertEqual(counts({"messages": [question, in_parts]}), ("13", "4"))
        self.assertEqual(counts({"messages": [question, answer] * 2}), ("28", "8"))
        self.assertEqual(counts({"prompt": [question, answer, question], "completion": [answer]}), ("28", "4"))

    def test_jsonl_is_recognised_however_it_was_saved(self):
        lines = ["\ufeff" + self.lines[0] + "\r", " ", self.lines[1] + "\r", ""]
        self.assert_near(self.losses(lines, "--batch", 2, name="data.txt"), CHAT["losses"][:1])
        self.assertIn("windows", self.output(self.finetune(lines, "--format", "text")))

    def test_a_bad_line_is_named(self):
        for line, text in [
            (self.lines[0][:-1], "not valid JSON"),
            ("[" + self.lines[0] + "]", "one JSON object"),
            ('{"question": "a", "answer": "b"}', "has {answer, question}"),
            ('{"prompt": "a"}', "completion must be a string"),
            ('{"messages": [{"role": "user", "content": "a"}]}', '"assistant"'),
            ('{"messages": [{"role": "assistant", "content": 1}]}', "messages[0].content must be a string"),
            ('{"messages": [{"role": "assistant", "content": "a", "weight": 0}]}', "weight 0 is not supported"),
        ]:
            result = self.finetune([self.lines[0], "", line])
            self.assert_fails(result, "data.jsonl: line 3: ")
            self.assertIn(text, result.stderr)
        self.assert_fails(self.finetune(self.lines, "--context", 2), "no example with an answer")
        self.assertFalse(self.saved.exists())


class Texts(InFolder):
    def setUp(self):
        super().setUp()
        numbers, words = random.Random(1), "the a cat dog sat ran on in mat park film , .".split()
        self.rows = [
            (" ".join([word, *numbers.sample(words, 1 + i % 5)]), word) for i in range(20) for word in ["good", "bad"]
        ]

    def table(self, rows, name="texts.csv", **options):
        with (self.folder / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, **options).writerows(rows)
        return self.folder / name

    def classify(self, command, file, *arguments, model=ARCHITECTURES / "bert"):
        return run("classify", command, "--model", model, "--texts", file, *arguments)

    def test_it_learns_predicts_evaluates_and_goes_on_from_its_own_output(self):
        file = self.table([("text", "label"), *self.rows])
        text = self.output(self.classify("finetune", file, "--rate", 0.01, "--epochs", 30, "--save", self.saved))
        self.assertIn("32 to train on and 8 held out, in 2 classes", text)
        self.assertTrue(text.endswith("held-out accuracy: 100.00%\n"), text)
        predictions = list(csv.reader(self.output(self.classify("predict", file, model=self.saved)).splitlines()))
        self.assertEqual([tuple(row[:2]) for row in predictions], [("text", "label"), *self.rows])
        wrong = self.table([("text", "label"), *self.rows[:3], (self.rows[3][0], "good")], "wrong.csv")
        text = self.output(self.classify("evaluate", wrong, model=self.saved))
        self.assertRegex(
            text, r"50.00% +100.00% +66.67% +1  bad\n +100.00% +66.67% +80.00% +3  good\n.*\naccuracy: 75.00%"
        )
        text = self.output(self.classify("finetune", file, "--rate", 1e-9, "--steps", 1, model=self.saved))
        self.assertIn("classes that the model knows: 2", text)
        self.assertTrue(text.endswith("held-out accuracy: 100.00%\n"), text)

    def test_each_kind_of_file_gives_the_same(self):
        rows = [(text, i % 3) for i, (text, _) in enumerate(self.rows)]
        named = [(["no", "maybe", "yes"][label] + " ", text) for text, label in rows]
        (self.folder / "jsonl").write_text("".join(json.dumps({"text": t, "label": label}) + "\n" for t, label in rows))
        files = [
            [self.table([("Sentence", "Class"), *rows], "a.tsv", delimiter="\t")],
            [self.table([("y", "x"), *named, ("", "")], delimiter=";"), "--text-column", "x", "--label-column", "y"],
            [self.table(rows, "bare.csv"), "--no-header", "--text-column", 0, "--label-column", 1],
            [self.folder / "jsonl"],
        ]
        self.assertEqual(len({self.output(self.classify("evaluate", *file)).split("\n", 1)[1] for file in files}), 1)

    def test_a_text_stays_text_in_the_predictions(self):
        texts = ["=1+1", 'a, "b"\nc', "-1"]
        result = run("classify", "predict", "--model", ARCHITECTURES / "bert", "--", *texts)
        rows = list(csv.reader(self.output(result).splitlines(keepends=True)))
        self.assertEqual([row[0] for row in rows], ["text", "'=1+1", *texts[1:]])

    def test_mistakes_are_named(self):
        for rows, text in [
            ([("x", "y"), *self.rows], "which of {x, y} holds the text"),
            ([("text", "label"), *self.rows[:2], ("a film", "")], "row 3"),
            ([("text", "label"), *self.rows[::2]], "at least two classes"),
        ]:
            self.assert_fails(self.classify("finetune", self.table(rows)), text)
        file = self.table([("text", "label"), *self.rows])
        self.assert_fails(self.classify("evaluate", file), "the class good")
        self.assert_fails(self.classify("finetune", file, model=MODELS / "resnet"), "needs --images")
        self.assert_fails(self.classify("predict", file, "--logits", file), "belongs to --texts")
        model = shutil.copytree(ARCHITECTURES / "bert", self.folder / "other")
        config = json.loads((model / "config.json").read_text())
        for key, value in [
            ("architectures", ["BertForTokenClassification"]),
            ("problem_type", "regression"),
            ("is_decoder", True),
        ]:
            (model / "config.json").write_text(json.dumps(config | {key: value}))
            self.assert_fails(self.classify("predict", file, model=model), key)


class Classify(Saving, InFolder):
    MODEL, RESUMED = "resnet", ["--batch", 4]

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

    def training(self, model, *arguments, long=False, rate=0.01, steps=1):
        options = ["--size", 33, "--rate", rate, "--steps", 10**9 if long else steps]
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
        options = ["--model", self.saved, "--images", self.images]
        self.assertRegex(self.output(run("classify", "evaluate", *options)), r"20  dark\n.*\naccuracy: 100.00%")
        (self.images / "dark/broken.jpg").write_bytes(b"\xff\xd8\xff")
        self.assert_fails(run("classify", "predict", *options), "broken.jpg")
        rows = list(csv.DictReader(self.output(run("classify", "predict", *options, "--skip-damaged")).splitlines()))
        self.assertEqual([Path(row["path"]).parent.name == row["label"] for row in rows], [True] * 40)

    def test_few_images_get_enough_steps_by_default(self):
        text = self.output(run("classify", "--model", MODELS / "resnet", "--images", self.images, "--size", 33))
        self.assertIn("step 60 of 60", text)

    def test_it_names_or_skips_what_is_wrong(self):
        (self.images / "dark/\x1b[2J broken.jpg").write_bytes(b"\xff\xd8\xff")
        refused, skipped = self.classify(), self.classify("--skip-damaged")
        self.assert_fails(refused, "broken.jpg")
        self.assertIn("damaged files skipped: 1", self.output(skipped))
        self.assertNotIn("\x1b", refused.stderr + skipped.stderr)
        self.assert_fails(self.classify(model=self.altered("resnet", "config.json", architecture="vgg")), "vgg")
        write_grey_png(self.folder / "other/grey/1.png", 1, [0])
        self.assert_fails(self.classify("--held-out", self.folder / "other"), "the class grey")


if __name__ == "__main__":
    unittest.main()
