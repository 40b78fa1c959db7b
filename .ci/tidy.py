"""Runs clang-tidy on C++ files, several at a time.

Most of clang-tidy's time on a file goes to its headers. So neighbours with the same flags are joined into one source,
as in a unity build. That only serves to pass them quickly: a file with a finding, or one that does not compile beside
the others, is checked again by itself, and only that result counts.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES_IN_A_GROUP = 10
# What a file declares from the first column: a type, an alias, a macro, or else a function or a variable.
DECLARATION = re.compile(
    r"^(?:(?:class|struct|enum class|enum|using|concept|#define) (\w+)\b(?!::)(?<!namespace)|namespace (\w+) ="
    r"|(?!TEST|PRIMITIV_|INSTANTIATE_|namespace |using )[\w\[][^(={;\n]*?[ *&](\w+)(?:\(|\[\w*\]| =|\{|;)).*",
    re.MULTILINE,
)


@dataclass
class Group:
    flags: list[str]
    files: list[Path] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)

    def take(self, file: Path, names: dict[str, str]) -> bool:
        """Adds the file, unless it gives a name another meaning. An alias may be repeated."""
        shared = names.keys() & self.names.keys()
        are_aliases = all(names[n] == self.names[n] and names[n].startswith(("using", "namespace")) for n in shared)
        if len(self.files) == MOST_FILES_IN_A_GROUP or not are_aliases:
            return False
        self.files.append(file)
        self.names |= names
        return True


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = words[1 : words.index("-o")]
    return flags


def make_groups(files: list[Path], flags: dict[Path, list[str]]) -> list[Group]:
    groups: dict[tuple[object, ...], list[Group]] = {}
    for file in files:
        names = {next(filter(None, match.groups())): match[0] for match in DECLARATION.finditer(file.read_text())}
        # clang-tidy guesses the flags of a file that the build does not know, so that stays alone.
        candidates = groups.setdefault((file.parent, *flags[file]) if file in flags else (file,), [])
        if not any(group.take(file, names) for group in candidates):
            candidates.append(Group(flags.get(file, []), [file], names))
    return sorted((group for each in groups.values() for group in each), key=lambda group: -len(group.files))


def run(*command: str | Path) -> tuple[bool, str]:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return result.returncode == 0, result.stdout


def suspects_among(tidy: list[str], files: list[Path], flags: list[str]) -> list[Path]:
    """The files that must be checked alone."""
    if len(files) < 2:
        return files
    texts = [file.read_text() for file in files]
    owners = [file for file, text in zip(files, texts, strict=True) for _ in range(text.count("\n") + 1)]
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder) / "joined.cc"
        joined.write_text("\n".join(texts))
        options = [f"--config-file={ROOT / '.clang-tidy'}", "--checks=-readability-duplicate-include"]
        passed, output = run(*tidy, *options, joined, "--", *flags, f"-iquote{files[0].parent}")
    if passed:
        return []
    blamed = {owners[int(line) - 1] for line in re.findall(r"joined\.cc:(\d+):\d+: error", output)}
    rest = [file for file in files if file not in blamed]
    return [*blamed, *suspects_among(tidy, rest, flags)] if blamed else files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", type=shlex.split, required=True, help="the command of clang-tidy")
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--apart", action="store_true", help="check each file alone, which shows bad includes too")
    parser.add_argument("files", type=lambda name: Path(name).resolve(), nargs="+")
    args = parser.parse_args()

    def check(group: Group) -> bool:
        alone = suspects_among(args.tidy, group.files, group.flags)
        results = [run(*args.tidy, "-p", args.build, file) for file in alone]
        print(*(output for passed, output in results if not passed), sep="", end="", flush=True)
        return all(passed for passed, _ in results)

    groups = make_groups(args.files, {} if args.apart else flags_by_file(args.build))
    with ThreadPoolExecutor(args.jobs) as pool:
        sys.exit(0 if all(list(pool.map(check, groups))) else 1)


if __name__ == "__main__":
    main()
