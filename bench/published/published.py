#!/usr/bin/env python3
"""Compares the examples llm and classify with transformers and timm on tiny and on published models, on the CPU.

It fails if a result differs. Speed and memory are only reported.
"""

import argparse
import csv
import gzip
import json
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peer_chat
import peer_classifiers
import peer_images
import peer_llm
import peft
import tiny_models
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

HERE = Path(__file__).resolve().parent
LANGUAGE_MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
CHAT_MODEL = LANGUAGE_MODELS[-1]
RESNET = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENCODERS = [MINILM, "distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased", "FacebookAI/roberta-base"]
IMAGE_MODELS = [RESNET, "microsoft/resnet-50", "google/vit-base-patch16-224"]
PAGES = sorted(HERE.parents[1].glob("docs/*/*.md"))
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


def paragraphs_of(page: Path) -> list[str]:
    """Those of plain prose."""
    paragraphs = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL).split("\n\n")
    return [" ".join(paragraph.split()) for paragraph in paragraphs if re.match(r"[A-Z`]\w", paragraph)]


def write_conversations(path: Path) -> list[list[dict[str, str]]]:
    """Of one or two exchanges, whose answers are paragraphs of the manual."""
    exchanges = [
        [{"role": "user", "content": f"Tell me about {page.stem}."}, {"role": "assistant", "content": paragraph}]
        for page in PAGES
        for paragraph in paragraphs_of(page)[:8]
    ]
    random.Random(1).shuffle(exchanges)
    conversations = [each + (exchanges[i - 1] if i % 4 == 0 else []) for i, each in enumerate(exchanges)]
    path.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in conversations))
    return conversations


def write_table(path: Path, rows: list[tuple[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def write_images(folder: Path, side: int) -> list[Path]:
    """Smooth and colourful, in two classes."""
    paths = [folder / name / f"{i}.png" for name in ["one", "other"] for i in range(2)]
    for path, pixels in zip(paths, np.random.default_rng(1).integers(0, 256, (4, 6, 6, 3), np.uint8), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((side, side)).save(path)
    return paths


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.failures = options, scratch, 0
        self.text = scratch / "manual.txt"
        self.text.write_text("".join(page.read_text() for page in PAGES))

    def expect(self, holds: bool, finding: str) -> None:
        print(f"  {finding}{'' if holds else '  FAILED'}")
        self.failures += not holds

    def download(self, name: str) -> Path:
        print(name)
        folder = self.options.models / name.split("/")[1]
        if not (folder / "model.safetensors").exists():
            snapshot_download(name, local_dir=folder, allow_patterns=["*.json", "*.txt", "model.safetensors"])
        return folder

    def llm(self, command: str, folder: Path, *arguments: object) -> Output:
        device = [] if command == "tokenize" else ["--device", "eigen"]
        return run(self.options.programs / "llm", command, "--model", folder, *device, *arguments)

    def finetune(self, folder: Path, steps: int, *arguments: object) -> Output:
        options = ["--text", self.text, "--steps", steps, "--in-order", "--save", self.scratch / "tuned", *arguments]
        return self.llm("finetune", folder, *options, "--overwrite")

    def classifier(self, command: str, folder: Path, *arguments: object) -> Output:
        return run(self.options.programs / "classify", command, "--model", folder, "--device", "eigen", *arguments)

    def expect_stored_logits(self, name: str, theirs: Any) -> None:
        difference = np.abs(np.load(self.scratch / "logits.npy") - theirs).max()
        self.expect(difference <= 1e-3, f"{name} differ by at most {difference:.1e}")

    def expect_logits(self, name: str, folder: Path, model: Any, *arguments: object) -> None:
        options = ["--prompt", PROMPT, "--tokens", 0, "--ids", "--logits", self.scratch / "logits.npy", *arguments]
        self.expect_stored_logits(name, peer_llm.logits(model, self.llm("generate", folder, *options).ids()))

    def expect_text_logits(self, name: str, folder: Path, texts: list[str]) -> None:
        self.classifier("predict", folder, "--logits", self.scratch / "logits.npy", *texts)
        self.expect_stored_logits(name, peer_classifiers.text_logits(folder, texts))

    def expect_image_logits(self, name: str, folder: Path, paths: list[Path]) -> None:
        self.classifier("predict", folder, "--logits", self.scratch / "logits.npy", *paths)
        self.expect_stored_logits(name, peer_classifiers.image_logits(folder, [Image.open(path) for path in paths]))

    def tune_classifier(self, folder: Path, *data: object) -> Path:
        tuned = self.scratch / "tuned"
        self.classifier("finetune", folder, *data, "--steps", 2, "--no-held-out", "--save", tuned, "--overwrite")
        return tuned

    def expect_adapter(self, folder: Path, *arguments: object) -> None:
        tuned = self.scratch / "tuned"
        self.finetune(folder, 3, "--lora", "--dtype", "float32", *arguments)
        adapted = peft.AutoPeftModelForCausalLM.from_pretrained(tuned / "adapter", dtype="float32")
        self.expect_logits("logits of PEFT with our adapter", folder, adapted, "--adapter", tuned / "adapter")
        self.expect_logits("logits of that and of our merged folder", tuned, adapted)

    def expect_losses(self, ours: Output, theirs: list[float]) -> None:
        losses = ours.numbers(r"loss (\S+),")
        worst = max(abs(a / b - 1) for a, b in zip(losses, theirs, strict=True))
        finding = f"loss at step {len(losses)}: {losses[-1]:.4f} against {theirs[-1]:.4f}; any step within {worst:.4%}"
        self.expect(worst <= 0.01, finding)

    def tiny_language_models(self) -> None:
        text, self.text = self.text, self.scratch / "short.txt"
        self.text.write_text(PROMPT * 20)
        for name in tiny_models.LANGUAGE_MODELS:
            print(name)
            folder, tuned = self.scratch / name, self.scratch / "tuned"
            tiny_models.write_language_model(name, folder)
            shutil.copy(HERE.parents[1] / "test/fixtures/published/gpt2/tokenizer.json", folder)
            model = peer_llm.load(folder)
            self.expect_logits("logits", folder, model)
            ids = self.llm("tokenize", folder, "--text", self.text).ids()
            ours = self.finetune(folder, 5, "--batch", 2, "--context", 16, "--rate", 0.01)
            self.expect_losses(ours, list(peer_llm.finetune(model, ids, 5, 2, 16, 0.01)))
            self.expect_logits("logits from the saved folder", tuned, peer_llm.load(tuned))
            self.expect_adapter(folder, "--rate", 0.01, "--targets", "all-linear")
            config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, use_rslora=True, init_lora_weights=False)
            config.target_modules = r"(?!.*vision).*\.(c_attn|q_proj|down_proj)"
            theirs = peft.get_peft_model(peer_llm.load(folder), config).eval()
            theirs.save_pretrained(self.scratch / "theirs")
            self.expect_logits("logits with PEFT's adapter", self.scratch / "theirs", theirs)
        self.text = text

    def tiny_classifiers(self) -> None:
        texts = ["the cats sat on a mat .", "bad [PAD] film", "a very , very good dog ran in the park !"]
        table = write_table(self.scratch / "texts.csv", list(zip(texts, "aba", strict=True)))
        for name in tiny_models.TEXT_CLASSIFIERS:
            print(name)
            tiny_models.write_text_classifier(name, folder := self.scratch / name)
            self.expect_text_logits("logits", folder, texts)
            self.expect_text_logits(
                "logits from the saved folder", self.tune_classifier(folder, "--texts", table), texts
            )
        images, larger = (write_images(self.scratch / str(side), side) for side in [tiny_models.SIDE, 48])
        for name in tiny_models.IMAGE_CLASSIFIERS:
            print(name)
            tiny_models.write_image_classifier(name, folder := self.scratch / name)
            self.expect_image_logits("logits", folder, images)
            tuned = self.tune_classifier(folder, "--images", self.scratch / "48", "--size", 48)
            self.expect_image_logits("logits from the saved folder, at another size", tuned, larger)

    def classifiers(self) -> None:
        texts = [PROMPT, "Déjà vu 🙂", paragraphs_of(PAGES[0])[0]]
        table = write_table(self.scratch / "texts.csv", list(zip(texts, "aba", strict=True)))
        for name in self.options.encoders:
            tuned = self.tune_classifier(self.download(name), "--texts", table)
            self.expect_text_logits("logits from the saved folder", tuned, texts)
        for name in self.options.image_models:
            folder = self.download(name)
            # At these sizes the models' own preparation only crops, so that the rounding of pixels plays no part.
            side = {RESNET: 235, "microsoft/resnet-50": 256}.get(name, 224)
            self.expect_image_logits("logits", folder, write_images(self.scratch / "whole", side)[:2])
            images = write_images(self.scratch / "small", 64)
            tuned = self.tune_classifier(folder, "--images", self.scratch / "small", "--size", 64)
            self.expect_image_logits("logits from the saved folder", tuned, images)

    def chat(self) -> None:
        folder, data = self.download(CHAT_MODEL), self.scratch / "chat.jsonl"
        tokenizer, model = peer_llm.load_tokenizer(folder), peer_llm.load(folder)
        question = "What is the capital of France?"
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
        theirs = tokenizer.decode(peer_llm.generate(model, prompt["input_ids"], 24))
        ours = self.llm("chat", folder, "--prompt", question, "--tokens", 24, "--temperature", 0).text
        self.expect(ours == theirs + "\n", f"the same answer: {theirs}")

        examples = [peer_chat.encode(tokenizer, messages, 96) for messages in write_conversations(data)[:40]]
        batches = [peer_chat.padded(examples[i : i + 2]) for i in range(0, 40, 2)]
        options = ["--data", data, "--batch", 2, "--context", 96, "--save", self.scratch / "tuned", "--overwrite"]
        trained = self.llm("finetune", folder, *options, "--steps", 20, "--in-order")
        self.expect_losses(trained, [float(loss) for loss in peer_chat.finetune(model, batches, 5e-5)])

        options += ["--steps", 4, "--lora", "--adapter-only", "--schedule", "cosine", "--deterministic"]
        adapter = self.scratch / "tuned/adapter/adapter_model.safetensors"
        self.llm("finetune", folder, *options)
        whole = adapter.read_bytes()
        command = [self.options.programs / "llm", "finetune", "--model", folder, "--device", "eigen", *options]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None and any(line.startswith("step") for line in process.stdout)
            process.send_signal(signal.SIGINT)
            process.communicate()
        has_resumed = "resuming" in self.llm("finetune", folder, *options).text
        self.expect(has_resumed and adapter.read_bytes() == whole, "the same bits after Ctrl-C and resuming")

    def texts(self) -> None:
        """The task is to tell which page of the manual a sentence is from."""
        pages = [page for page in PAGES if page.stem in {"architecture", "data", "devices", "training"}]
        rows = [(s, page.stem) for page in pages for text in paragraphs_of(page) for s in re.split(r"(?<=\.) ", text)]
        random.Random(1).shuffle(rows)
        arguments: list[object] = ["--model", self.download(MINILM), "--epochs", self.options.epochs, "--batch", 32]
        arguments += ["--texts", write_table(self.scratch / "train.csv", rows[100:])]
        arguments += ["--held-out", write_table(self.scratch / "test.csv", rows[:100]), "--save"]
        for batching in [[], ["--group-by-length"]]:
            pairs = []
            for _ in range(self.options.pairs):
                start = time.perf_counter()
                options = [self.scratch / "tuned", "--overwrite", "--device", "eigen"]
                ours = run(self.options.programs / "classify", *arguments, *options)
                seconds = time.perf_counter() - start
                theirs = peer("peer_classifiers.py", *arguments, self.scratch / "theirs", *batching)
                pairs.append((seconds, theirs.numbers(r"(\S+) s without")[0]))
            report_speed(" ".join([f"{len(rows) - 100} texts", *batching]), pairs, "s")
            print(
                "    held-out accuracy: {}% against {}%".format(*(x.numbers(r"acy: (\S+)%")[0] for x in (ours, theirs)))
            )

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

            self.expect_adapter(folder)
            ids = tokenizer.encode(self.text.read_text())
            self.expect_losses(
                self.finetune(folder, 20, *RECIPE), list(peer_llm.finetune(model, ids, 20, 4, 128, 5e-5))
            )
            self.expect_logits("logits from the saved folder", tuned, peer_llm.load(tuned))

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
                a, b = (statistics.median(x.numbers(r", (\S+) s\b")[2:]) for x in (ours, theirs))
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
    checks = ["tiny_language_models", "tiny_classifiers", "results", "chat", "classifiers", "classify"]
    parts = [*checks, "generation", "steps", "texts", "loader"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the build's bin folder")
    parser.add_argument("--models", type=Path, required=True, help="where to keep the downloads")
    parser.add_argument("--parts", nargs="+", choices=["checks", *parts], default=parts, help="checks time nothing")
    parser.add_argument("--language-models", nargs="+", default=LANGUAGE_MODELS)
    parser.add_argument("--encoders", nargs="+", default=ENCODERS)
    parser.add_argument("--image-models", nargs="+", default=IMAGE_MODELS)
    parser.add_argument("--epochs", type=int, default=3, help="of the part texts")
    parser.add_argument("--pairs", type=int, default=3, help="how often to time each side, in turns")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        for part in checks if options.parts == ["checks"] else options.parts:
            getattr(comparison, part)()
    return 1 if comparison.failures else 0


if __name__ == "__main__":
    sys.exit(main())
