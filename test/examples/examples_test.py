"""Runs the examples, on a small made-up data set and text."""

import contextlib
import gzip
import json
import math
import os
import pty
import random
import re
import resource
import signal
import struct
import subprocess
import tempfile
import time
import unittest
import zlib
from pathlib import Path
from urllib.parse import unquote_to_bytes

PROGRAMS = Path(os.environ["PROGRAMS"])
DEVICES = os.environ["DEVICES"].split(",")
ROWS, COLUMNS = 12, 8
when_optimised = unittest.skipIf(os.getenv("CONFIG") == "Debug", "it would train for minutes in a debug build")


def write_data(folder):
    """The label of an image is its one bright row. Neither part is a whole number of batches."""
    folder.mkdir(parents=True)
    numbers = random.Random(1)
    for part, count in [("train", 850), ("t10k", 230)]:
        labels = [numbers.randrange(10) for _ in range(count)]
        pixels = bytes(
            numbers.randrange(40) + 215 * (i // COLUMNS == label) for label in labels for i in range(ROWS * COLUMNS)
        )
        (folder / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, ROWS, COLUMNS) + pixels)
        (folder / f"{part}-labels.idx1-ubyte.gz").write_bytes(
            gzip.compress(struct.pack(">2I", 2049, count) + bytes(labels))
        )


def run(program, *arguments, cwd=None, **environment):
    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False)


def run_on_small_disk(most_bytes, program, *arguments):
    """A write that would make a file larger than `most_bytes` fails."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)


def shown_on_terminal(program, *arguments):
    reader, writer = pty.openpty()
    shown = b""
    with subprocess.Popen([PROGRAMS / program, *map(str, arguments)], stdout=writer, stderr=subprocess.DEVNULL):
        os.close(writer)
        with contextlib.suppress(OSError):
            while block := os.read(reader, 4096):
                shown += block
    os.close(reader)
    return shown


def with_all_weights(saved, number):
    """A saved model with each weight set to the number, under the checksum that docs/guide/files.md defines."""
    start = 8 + int.from_bytes(saved[:8], "little")
    entries, word = json.loads(saved[8:start]), struct.pack("<f", number)
    metadata, summed = entries.pop("__metadata__"), b"model\n"
    for key, entry in sorted(entries.items()):
        summed += f"{key}\nF32\n{entry['shape']}\n".encode() + word * math.prod(entry["shape"])
    header = saved[:start].replace(metadata["primitiv.crc32"].encode(), b"%08x" % zlib.crc32(summed))
    return header + word * ((len(saved) - start) // 4)


def other_names(file):
    """The file itself, and other paths that lead to it."""
    symbolic, hard = (Path(tempfile.mkdtemp(dir=file.parent.parent)) / "link" for _ in range(2))
    symbolic.symlink_to(file)
    os.link(file, hard)
    return [file, file.parent / ".." / file.parent.name / file.name, symbolic, hard]


class Examples(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.data = self.folder / "my data"
        write_data(self.data)

    def mnist(self, *arguments, device="eigen"):
        return run("mnist", "--data", self.data, "--device", device, *arguments)

    def output(self, result):
        if result.returncode != 0 and "OpenCL" in result.stderr and os.environ.get("CI") != "true":
            if "device:" not in result.stdout:
                self.skipTest(result.stderr)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def accuracy(self, result):
        last = self.output(result).splitlines()[-1]
        self.assertRegex(last, r"^test accuracy: \d+\.\d\d%$")
        return float(last.split()[-1][:-1])

    def assert_fails(self, result, *texts):
        self.assertGreater(result.returncode, 0)
        for text in texts:
            self.assertIn(text, result.stderr)

    def test_xor_learns_on_each_device(self):
        for device in DEVICES:
            with self.subTest(device):
                rows = re.findall(r"(\d) xor (\d) = (\S+)", self.output(run("xor", PRIMITIV_DEVICE=device)))
                self.assertEqual(len(rows), 4)
                for a, b, answer in rows:
                    self.assertAlmostEqual(float(answer), int(a) ^ int(b), delta=0.05)

    @when_optimised
    def test_pinn_solves_the_heat_equation(self):
        (error,) = re.findall(r"relative error: (\S+)%", self.output(run("pinn", PRIMITIV_DEVICE="eigen")))
        self.assertLess(float(error), 1)

    @when_optimised
    def test_tree_lstm_learns_to_calculate(self):
        (right,) = re.findall(r"right: (\d+) of 1000", self.output(run("tree_lstm", PRIMITIV_DEVICE="eigen")))
        self.assertGreater(int(right), 950)

    def test_mlp_learns_on_each_device(self):
        for device in DEVICES:
            with self.subTest(device):
                self.assertGreater(self.accuracy(self.mnist("--epochs", 3, device=device)), 99)

    def test_cnn_learns(self):
        self.assertGreater(self.accuracy(self.mnist("--model", "cnn", "--epochs", 15)), 95)

    def test_names_data_and_device_then_prints_a_line_per_epoch(self):
        lines = self.output(self.mnist("--epochs", 2)).splitlines()
        heads = ["data set", "device", "epoch  1", "epoch  2", "test accuracy"]
        self.assertEqual([line.split(":")[0] for line in lines], heads)
        self.assertIn(str(self.data), lines[0])

    def test_a_continued_run_continues_its_log(self):
        for epochs in [1, 2]:
            self.output(self.mnist("--epochs", epochs, "--checkpoint", self.folder / "run", "--log", self.folder))
        rows = [row.split(",")[:2] for row in (self.folder / "scalars.csv").read_text().splitlines()[1:]]
        self.assertEqual(rows, [[step, name] for step in ["5", "10"] for name in ["loss", "percent right"]])

    def test_takes_the_digits_from_the_cache(self):
        write_data(self.folder / "primitiv/mnist")
        result = run("mnist", "--device", "eigen", "--epochs", 0, XDG_CACHE_HOME=str(self.folder))
        self.assertIn(f"data set: MNIST in {self.folder}/primitiv/mnist\n", self.output(result))

    def test_says_when_it_takes_fashion_mnist(self):
        result = run("mnist", "--device", "no such device", XDG_CACHE_HOME=str(self.folder))
        self.assertIn("data set: Fashion-MNIST", result.stdout)

    def test_the_seed_decides_the_weights(self):
        for name, seed in [("a", 5), ("b", 5), ("c", 6)]:
            self.output(self.mnist("--epochs", 1, "--seed", seed, "--save", self.folder / name))
        a, b, c = ((self.folder / name).read_bytes() for name in "abc")
        self.assertEqual(a, b)
        self.assertNotEqual(a, c)

    def test_loads_what_it_saved_and_refuses_the_other_model(self):
        file = self.folder / "weights"
        trained = self.accuracy(self.mnist("--epochs", 3, "--save", file))
        self.assertLess(self.accuracy(self.mnist("--epochs", 0)), 50)
        self.assertEqual(self.accuracy(self.mnist("--epochs", 0, "--load", file)), trained)
        self.assert_fails(self.mnist("--model", "cnn", "--load", file), str(file), "not in the model")

    def test_a_run_that_is_stopped_and_killed_ends_with_the_same_bits(self):
        file, delays = self.folder / "run", random.Random(1)
        options = ["--data", self.data, "--device", "eigen", "--deterministic"]
        endless = [PROGRAMS / "mnist", *options, "--checkpoint", file, "--epochs", "1000000"]
        for ending in [signal.SIGINT, signal.SIGTERM] + [signal.SIGKILL] * 50:
            with subprocess.Popen(endless, stdout=subprocess.PIPE, text=True) as process:
                self.assertTrue(any(line.startswith("epoch") for line in process.stdout), "the file did not open")
                time.sleep(delays.uniform(0, 0.02))
                process.send_signal(ending)
                rest = process.stdout.read()
            self.assertEqual(process.returncode, -ending if ending == signal.SIGKILL else 128 + ending)
            if ending != signal.SIGKILL:
                steps = re.search(r"stopped after (\d+) steps", rest)[1]
                self.assertIn(f"continuing after {steps} steps", self.mnist("--checkpoint", file, "--epochs", 0).stdout)
        steps = re.search(r"after (\d+) steps", self.output(self.mnist("--checkpoint", file, "--epochs", 0)))[1]
        options += ["--epochs", int(steps) // 5 + 1]
        self.output(run("mnist", *options, "--checkpoint", file, "--save", self.folder / "resumed"))
        self.output(run("mnist", *options, "--save", self.folder / "unbroken"))
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "unbroken").read_bytes())

    def test_keeps_the_checkpoint_of_another_model(self):
        file = self.folder / "run"
        self.output(self.mnist("--checkpoint", file, "--epochs", 1))
        saved = file.read_bytes()
        self.assert_fails(self.mnist("--checkpoint", file, "--model", "cnn"), str(file), '"cnn_b1" is absent there')
        self.assertEqual(file.read_bytes(), saved)

    def test_names_a_bad_file_and_the_cause(self):
        file = self.data / "train-images-idx3-ubyte"
        for cause, contents in [("cut off", file.read_bytes()[:-1]), ("empty", b""), ("HTML", b"<!DOCTYPE html>")]:
            file.write_bytes(contents)
            self.assert_fails(self.mnist(), str(file), cause)
        file.unlink()
        self.assert_fails(self.mnist(), str(file), "missing")

    def test_refuses_bad_options(self):
        self.assert_fails(self.mnist("--model", "rnn"), "rnn")
        self.assert_fails(self.mnist("--epochs", "-1"), "--epochs")
        self.assert_fails(self.mnist(device="abacus"), "abacus")
        self.assert_fails(self.mnist("--epochs", 0, "--save", self.folder / "absent/weights"), "absent/weights")

    def test_the_report_agrees_with_the_run(self):
        file = self.folder / "report.html"
        for epochs in (2, 0):
            right = round(self.accuracy(self.mnist("--epochs", epochs, "--report", file)) * 2.3)
            page = file.read_text()
            counts = [int(count) for count in re.findall(r"<td style=[^>]*>(\d+)", page)]
            self.assertEqual((len(counts), sum(counts), sum(counts[::11])), (100, 230, right))
            self.assertEqual(page.count("<circle"), 2 * epochs)
            self.assertNotRegex(page, r"http|nan|inf")
        mistakes = re.findall(r"src='data:image/bmp,([^']*)'><figcaption>label (\d)", page)
        self.assertEqual(len(mistakes), 40)
        for url, label in mistakes:
            picture = unquote_to_bytes(url)
            self.assertEqual(struct.unpack_from("<2i", picture, 18), (COLUMNS, -ROWS))
            first_column = picture[54 :: 4 * COLUMNS]
            self.assertEqual(first_column.index(min(first_column)), int(label))
        self.assert_fails(self.mnist("--epochs", 0, "--report", self.folder / "absent/page"), "absent/page")

    def test_no_output_of_mnist_replaces_an_input_or_another_output(self):
        weights, labels = self.data / "weights", self.data / "t10k-labels.idx1-ubyte.gz"
        self.output(self.mnist("--epochs", 0, "--save", weights))
        for file in [weights, labels]:
            before = file.read_bytes()
            for option in ["--save", "--checkpoint", "--report"]:
                for name in other_names(file):
                    self.assert_fails(self.mnist("--load", weights, option, name), option, "would overwrite")
            self.assertEqual(file.read_bytes(), before)
        (self.folder / "link").symlink_to("new")
        self.assert_fails(
            self.mnist("--save", self.folder / "new", "--report", self.folder / "link"), "belongs to --save"
        )
        self.output(self.mnist("--epochs", 0, "--save", os.devnull, "--report", os.devnull))

    def test_mnist_keeps_good_files_from_bad_weights_and_a_full_disk(self):
        good, bad, page = self.folder / "good", self.folder / "bad", self.folder / "page"
        self.output(self.mnist("--epochs", 0, "--save", good, "--report", page))
        saved, written = good.read_bytes(), page.read_bytes()
        for number in [math.nan, 1e30]:
            bad.write_bytes(with_all_weights(saved, number))
            for epochs in [0, 1]:
                self.assert_fails(self.mnist("--load", bad, "--epochs", epochs, "--save", good), "NaN or infinity")
        options = ["--data", self.data, "--device", "eigen", "--epochs", 0, "--report", page]
        self.assert_fails(run_on_small_disk(1000, "mnist", *options), "cannot write", str(page))
        self.assertEqual((good.read_bytes(), page.read_bytes()), (saved, written))
        self.assertEqual(list(self.folder.glob("primitiv-*")), [])

    def test_a_continued_run_of_mnist_refuses_another_seed(self):
        options = ["--checkpoint", self.folder / "run", "--epochs", 1]
        self.output(self.mnist(*options, "--seed", 5))
        self.assert_fails(self.mnist(*options, "--seed", 6), "--seed 5", "6")
        self.output(self.mnist(*options))

    def test_control_characters_in_names_are_escaped(self):
        name, shown = "é\x1b[2J\x9b\udcff", r"é\x1b[2J\xc2\x9b\xff"
        self.data = self.data.rename(self.folder / name)
        self.assertIn(shown, self.output(self.mnist("--epochs", 0)))
        self.assertIn(shown, self.output(self.char_lm(b"ab" * 50, steps=1, save=f"{name}/model")))
        self.assert_fails(self.mnist("--model", name), shown)
        self.assert_fails(run("char_lm", "--text", name), shown)
        self.assert_fails(run("char_lm", "--text", "text", "--steps", name), shown)

    def char_lm(self, text, *arguments, steps=150, device="eigen", save="model", rate=0.02):
        file = self.folder / "a text"
        file.write_bytes(text)
        sizes = ["--layers", 1, "--width", 16, "--heads", 2, "--context", 8, "--sample", 30]
        files = ["--text", file, "--save", self.folder / save, *(["--rate", rate] if rate else [])]
        return run("char_lm", *files, *sizes, "--steps", steps, "--device", device, *arguments)

    def loss(self, result):
        last = self.output(result).splitlines()[-1]
        self.assertRegex(last, r"^validation loss: \d+\.\d{4}$")
        return float(last.split()[-1])

    def test_char_lm_learns_a_cycle_and_writes_it(self):
        for model, device in [("lstm", "eigen"), *(("gpt", device) for device in DEVICES)]:
            with self.subTest(model=model, device=device):
                result = self.char_lm(("añ語😀b" * 203).encode(), "--model", model, device=device)
                self.assertLess(self.loss(result), 0.05)
                self.assertIn("añ語😀b" * 3, result.stdout)

    def test_char_lm_cannot_see_the_answer_and_keeps_its_best(self):
        noise = "".join(random.Random(1).choices("abcd", k=600)).encode()
        result = self.char_lm(noise, "--validate-every", 50, steps=400)
        losses = [float(loss) for loss in re.findall(r"held out (\S+),", self.output(result))]
        self.assertEqual((len(losses), self.loss(result)), (8, min(losses)))
        self.assertAlmostEqual(self.loss(result), math.log(4), delta=0.1)

    def test_char_lm_ignores_the_kind_of_line_ends_and_a_byte_order_mark(self):
        text = "to be,\nor not\n" * 20
        variants = [text, text.replace("\n", "\r"), "\ufeff" + text.replace("\n", "\r\n")]
        self.assertEqual(len({self.loss(self.char_lm(variant.encode(), steps=3)) for variant in variants}), 1)

    def test_char_lm_continues_from_its_checkpoint(self):
        text, options = b"abcab" * 200, ["--checkpoint", self.folder / "run", "--validate-every", 10]
        first, again = (self.char_lm(text, *options, steps=20) for _ in range(2))
        self.assertNotIn("step ", self.output(again))
        self.assertEqual(self.loss(again), self.loss(first))
        self.assertEqual(re.findall(r"step +(\d+):", self.output(self.char_lm(text, *options, steps=40))), ["30", "40"])
        self.assert_fails(self.char_lm(text, *options, "--model", "lstm"), "another run")

    def test_a_continued_char_lm_obeys_its_rate_and_refuses_what_cannot_change(self):
        text, checkpoint = b"abcab" * 200, self.folder / "run"
        first = self.loss(self.char_lm(text, "--checkpoint", checkpoint, steps=3))
        stored = {file: file.read_bytes() for file in [checkpoint, self.folder / "model"]}

        def continued(*arguments, text=text, **options):
            for file, contents in stored.items():
                file.write_bytes(contents)
            return self.char_lm(text, "--checkpoint", checkpoint, *arguments, steps=30, **options)

        self.assertEqual(self.loss(continued(rate=1e-12)), first)
        self.assertLess(self.loss(continued()), first - 0.1)
        self.assert_fails(continued("--validate-every", 1, rate=1e30), "diverged", "the best model is in")
        self.assertEqual({file: file.read_bytes() for file in stored}, stored)
        self.assertEqual(self.loss(continued(rate=None)), self.loss(continued("--seed", 1)))
        self.assert_fails(continued("--seed", 2), "--seed 1")
        for other in [b"abcba" * 200, b"xyzxy" * 200]:
            self.assert_fails(continued(text=other), "another --text")

    def test_a_continued_char_lm_saves_where_it_is_told(self):
        text, options = b"abcab" * 200, ["--checkpoint", self.folder / "run"]
        first = self.loss(self.char_lm(text, *options, steps=20))
        self.output(self.char_lm(text, steps=1, save="other"))
        for name in ["other", "new"]:
            self.assertEqual(self.loss(self.char_lm(text, *options, steps=20, save=name)), first)
            self.assertEqual((self.folder / name).read_bytes(), (self.folder / "model").read_bytes())

    def test_char_lm_keeps_its_text_and_a_good_model(self):
        text = b"abcab" * 200
        self.output(self.char_lm(text, steps=2))
        good = (self.folder / "model").read_bytes()
        os.link(self.folder / "a text", self.folder / "link")
        self.assert_fails(self.char_lm(text, save="link"), "belongs to --text")
        self.assert_fails(self.char_lm(text, "--checkpoint", self.folder / "model"), "belongs to --checkpoint")
        self.assert_fails(self.char_lm(text, steps=5, rate=1e30), "diverged")
        self.assertEqual(((self.folder / "link").read_bytes(), (self.folder / "model").read_bytes()), (text, good))

    def test_char_lm_escapes_its_sample_on_a_terminal_alone(self):
        self.assertIn("a\x1b\n" * 3, self.output(self.char_lm(b"a\x1b\n" * 300)))
        options = ["--text", self.folder / "a text", "--save", self.folder / "model", "--device", "eigen"]
        shown = shown_on_terminal("char_lm", *options, "--steps", 1, "--layers", 1, "--width", 8, "--context", 8)
        self.assertIn(rb"\x1b", shown)
        self.assertNotIn(b"\x1b", shown)

    def test_char_lm_overwrites_no_model_but_its_own(self):
        (self.folder / "text").write_text("abcab" * 200)
        earlier = self.folder / "char_lm.safetensors"
        earlier.write_text("an earlier model")
        options = ["--text", "text", "--device", "eigen", "--layers", 1, "--width", 8, "--context", 8, "--sample", 1]
        for steps, checkpoint, number in [(2, "a", 2), (2, "b", 3), (4, "a", 2)]:
            result = run("char_lm", *options, "--steps", steps, "--checkpoint", checkpoint, cwd=self.folder)
            self.assertIn(f"saved in char_lm-{number}.safetensors", self.output(result))
        self.assertEqual(earlier.read_text(), "an earlier model")

    def test_char_lm_names_what_is_wrong(self):
        self.assert_fails(self.char_lm(b"x" * 89), "a text", "too short", "needs 90")
        self.assert_fails(self.char_lm(b""), "too short")
        for encoding in ("latin-1", "utf-16", "utf-16-le"):
            self.assert_fails(self.char_lm(("café " * 50).encode(encoding)), "a text", "not UTF-8")
        self.assert_fails(self.char_lm(b"xy" * 50, steps=0), "--steps")
        self.assert_fails(run("char_lm", "--text", self.folder), "cannot read", str(self.folder))
        os.truncate(self.folder / "a text", 256 * 2**20 + 1)
        for name in [self.folder / "a text", "/dev/zero"]:
            self.assert_fails(run("char_lm", "--text", name), "limit of 256 MiB")


if __name__ == "__main__":
    unittest.main()
