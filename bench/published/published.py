#!/usr/bin/env python3
"""Compares the examples llm and classify with transformers and timm on published models, on the CPU.

It fails if a result differs. Speed and memory are only reported.
"""

import argparse
import gzip
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peer_images
import peer_llm
import peft
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

HERE = Path(__file__).resolve().parent
LANGUAGE_MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
RESNET = "timm/resnet18.a1_in1k"
FASHION = Path("/usr/share/datasets/fashion-mnist")
PROMPT = "The history of the bicycle begins in the early nineteenth century, when"
RECIPE = ["--batch", "4", "--context", "128", "--rate", "5e-5"]
FRAGMENTS = [
    *"naïve café Ærø e\u0301 Ελλάδα привет 日本語 한국어 مرحبا हिन्दी".split(),
    *"👩\u200d👩\u200d👧 🇫🇷 🙂 ½ ٣٤ 2024 3.14 don't I'LL we've".split(),
    *["f(x){return x[0]+=1;}", "<|endoftext|>", "<|im_start|>", "<|", "# ---", "\\n", "  ", "     ", "\n\n", " \n "],
    *"  \t\n\x04\x0b\x1c\x7f\x85\xa0\u180e\u2003\u200b\u3000",
]


class Output(NamedTuple):
    text: str
    log: str
    megabytes: float

    def numbers(self, pattern: str) -> list[float]:
        return [float(number) for number in re.findall(pattern, self.text + self.log)]

    def ids(self) -> list[int]:
        return [int(word) for word in self.text.split()]


def run(*command: object) -> Output:
    """A process that we fork would start with our own peak of memory, so GNU time measures it."""
    words = ["time", "--format=%M", *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{words}\n{result.stdout}{result.stderr}")
    return Output(result.stdout, result.stderr, int(result.stderr.split()[-1]) * 1024e-6)


def peer(script: str, *arguments: object) -> Output:
    return run(sys.executable, "-B", HERE / script, *arguments)


def report_speed(name: str, pairs: list[tuple[float, float]], unit: str) -> None:
    """Each pair is our time and the peer's."""
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratios = sorted(b / a for a, b in pairs)
    spread = f"{statistics.median(ratios):.2f}x as fast ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"  {name}: {ours:.4g} against {theirs:.4g} {unit}, {spread}")


def report_memory(ours: Output, theirs: Output) -> None:
    idle = theirs.numbers(r"(\d+) KiB before")[0] * 1024e-6
    print(f"    peak of {ours.megabytes:.0f} MB against {theirs.megabytes:.0f}, of which Python had {idle:.0f} before")


def fashion(part: str, count: int) -> tuple[Any, Any]:
    images = np.frombuffer(
        gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return images.reshape(-1, 28, 28)[:count], labels[:count]


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.failures = options, scratch, 0
        self.text = scratch / "manual.txt"
        self.text.write_text("".join(page.read_text() for page in sorted(HERE.parents[1].glob("docs/*/*.md"))))

    def expect(self, holds: bool, finding: str) -> None:
        print(f"  {finding}{'' if holds else '  FAILED'}")
        self.failures += not holds

    def download(self, name: str) -> Path:
        print(name)
        folder = self.options.models / name.split("/")[1]
        if not (folder / "model.safetensors").exists():
            snapshot_download(name, local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
        return folder

    def llm(self, command: str, folder: Path, *arguments: object) -> Output:
        device = [] if command == "tokenize" else ["--device", "eigen"]
        return run(self.options.programs / "llm", command, "--model", folder, *device, *arguments)

    def finetune(self, folder: Path, steps: int, *arguments: object) -> Output:
        options = ["--text", self.text, "--steps", steps, "--in-order", "--save", self.scratch / "tuned", *arguments]
        return self.llm("finetune", folder, *options, "--overwrite")

    def expect_logits(self, name: str, folder: Path, model: Any) -> None:
        file = self.scratch / "logits.npy"
        ids = self.llm("generate", folder, "--prompt", PROMPT, "--tokens", 0, "--ids", "--logits", file).ids()
        difference = np.abs(np.load(file) - peer_llm.logits(model, ids)).max()
        self.expect(difference <= 1e-3, f"{name} differ by at most {difference:.1e}")

    def results(self) -> None:
        mixed, tuned = self.scratch / "mixed.txt", self.scratch / "tuned"
        mixed.write_text("".join(random.Random(1).choices(FRAGMENTS, k=20000)) + self.text.read_text())
        for name in self.options.language_models:
            folder = self.download(name)
            tokenizer, model = peer_llm.load_tokenizer(folder), peer_llm.load(folder)
            ids = tokenizer.encode(mixed.read_text())
            self.expect(self.llm("tokenize", folder, "--text", mixed).ids() == ids, f"the same {len(ids)} token ids")
            self.expect_logits("logits", folder, model)
            prompt = tokenizer.encode(PROMPT)
            new = peer_llm.generate(model, prompt, 64)
            ours = self.llm("generate", folder, "--prompt", PROMPT, "--tokens", 64, "--ids").ids()
            self.expect(ours == prompt + new and len(new) == 64, f"the same {len(new)} greedy tokens")

            self.finetune(folder, 3, "--lora")
            self.expect_logits("logits with PEFT's reading of the adapter", tuned, self.adapted(folder, tuned))
            losses = self.finetune(folder, 20, *RECIPE).numbers(r"loss (\S+),")
            theirs = list(peer_llm.finetune(model, tokenizer.encode(self.text.read_text()), 20, 4, 128, 5e-5))
            worst = max(abs(a / b - 1) for a, b in zip(losses, theirs, strict=True))
            finding = f"loss at step 20: {losses[-1]:.4f} against {theirs[-1]:.4f}; any step within {worst:.4%}"
            self.expect(worst <= 0.01, finding)
            self.expect_logits("logits from the saved folder", tuned, peer_llm.load(tuned))

    @staticmethod
    def adapted(folder: Path, tuned: Path) -> Any:
        return peft.PeftModel.from_pretrained(peer_llm.load(folder), tuned / "adapter")

    def generation(self) -> None:
        arguments = ["--prompt", PROMPT, "--tokens", 64]
        for name in self.options.language_models:
            folder = self.download(name)
            published = peer_llm.load(folder, "auto")
            size = sum(p.numel() * p.element_size() for p in published.parameters()) / 1e6
            peak = self.llm("generate", folder, "--prompt", "a", "--tokens", 0).megabytes
            print(f"  loading {size:.0f} MB of weights peaks at {peak:.0f} MB, {peak / size:.2f}x")
            for dtype in sorted({"float32", str(published.dtype).removeprefix("torch.")}):
                pairs = []
                for _ in range(self.options.pairs):
                    ours = self.llm("generate", folder, *arguments)
                    theirs = peer("peer_llm.py", "generate", "--model", folder, "--dtype", dtype, *arguments)
                    a, b = (1e3 * x.numbers(r" in (\S+) s")[0] / x.numbers(r"(\d+) tokens")[0] for x in (ours, theirs))
                    pairs.append((a, b))
                report_speed(f"generating, the peer in {dtype}", pairs, "ms a token")
                report_memory(ours, theirs)

    def steps(self) -> None:
        for name in self.options.language_models:
            folder, pairs = self.download(name), []
            for _ in range(self.options.pairs):
                ours = self.finetune(folder, 5, *RECIPE)
                theirs = peer("peer_llm.py", "finetune", "--model", folder, "--text", self.text, "--steps", 5, *RECIPE)
                a, b = (statistics.median(x.numbers(r", (\S+) s\n")[2:]) for x in (ours, theirs))
                pairs.append((a, b))
            report_speed("fine-tuning", pairs, "s a step")
            report_memory(ours, theirs)

    def classify(self) -> None:
        folder, saved, size = self.download(RESNET), self.scratch / "classifier", 64
        for part, count in [("train", 5000), ("t10k", 10000)]:
            for number, (pixels, label) in enumerate(zip(*fashion(part, count), strict=True)):
                (self.scratch / part / str(label)).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(self.scratch / part / str(label) / f"{number}.png")
        arguments = ["--model", folder, "--images", self.scratch / "train", "--held-out", self.scratch / "t10k"]
        arguments += ["--size", size, "--epochs", 3, "--seed", 1]
        pattern = r"accuracy: (\S+)%"
        (ours,) = run(self.options.programs / "classify", *arguments, "--device", "eigen", "--save", saved).numbers(
            pattern
        )
        (theirs,) = peer("peer_images.py", *arguments).numbers(pattern)
        self.expect(abs(ours - theirs) <= 1, f"held-out accuracy: {ours:.2f}% against {theirs:.2f}%")
        again = peer_images.accuracy(peer_images.load(saved), self.scratch / "t10k", size)
        self.expect(abs(ours - again) <= 0.2, f"timm gets {again:.2f}% from the saved folder")

    def loader(self) -> None:
        """On collages with the size and the grain of ImageNet's photographs."""
        folder, (tiles, _), noise = self.scratch / "jpeg/all", fashion("train", 512 * 36), np.random.default_rng(1)
        folder.mkdir(parents=True)
        for number, planes in enumerate(tiles.reshape(512, 3, 3, 4, 28, 28)):
            collage = Image.fromarray(planes.transpose(1, 3, 2, 4, 0).reshape(84, 112, 3)).resize((500, 375))
            grainy = np.clip(np.asarray(collage) + noise.normal(0, 8, (375, 500, 1)), 0, 255).astype(np.uint8)
            Image.fromarray(grainy).save(folder / f"{number}.jpg", quality=90)
        print(f"512 JPEG files of {statistics.mean(file.stat().st_size for file in folder.iterdir()) / 1e3:.0f} kB")
        for decoder in ["pillow", "torchvision"]:
            pairs = []
            for _ in range(self.options.pairs):
                ours = run(self.options.programs / "primitiv-bench-loader", folder.parent)
                theirs = peer("peer_images.py", "--time-loader", decoder, "--images", folder.parent)
                a, b = (1e3 / x.numbers(r"(\S+) images/s")[0] for x in (ours, theirs))
                pairs.append((a, b))
            report_speed(f"loading, the peer with {decoder}", pairs, "ms an image")


def main() -> int:
    parts = ["results", "generation", "steps", "classify", "loader"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the build's bin folder")
    parser.add_argument("--models", type=Path, required=True, help="where to keep the downloads")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--language-models", nargs="+", default=LANGUAGE_MODELS)
    parser.add_argument("--pairs", type=int, default=3, help="how often to time each side, in turns")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        for part in options.parts:
            getattr(comparison, part)()
    return 1 if comparison.failures else 0


if __name__ == "__main__":
    sys.exit(main())
