"""Compares two folders that primitiv-dump-plans wrote, for .ci/compare-plans. dump.h describes their files.

It prints a line for each workload, the names that changed, and each distinct change once. Comments, blank lines and
the layout of kernel sources do not count. It exits with 1 if anything else differs, and with 2 on bad input.
"""

import argparse
import functools
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PARTS = ("plans", "kernels", "launches", "arguments")
MOST_CHANGES_OF_A_PART = 8
MOST_LINES_OF_A_CHANGE = 12

STRING = r'"(?:[^"\\\n]|\\.)*"'
STRING_OR_COMMENT = re.compile(rf"({STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
# The spaces within `a + +b` and `#define F (x)` change the meaning, so operators are whole and the latter is marked.
KERNEL_TOKEN = re.compile(rf"{STRING}|\w+|\+\+|--|->|&&|\|\||##|(?:<<|>>|[-+*/%&|^<>=!])=?|\S")
MACRO_WITH_PARAMETERS = re.compile(r"#\s*define\s+\w+\(")
# The label of a step, which follows a colon and a space, counts as one name.
PLAN_TOKEN = re.compile(r": .*|\w+|\S")
# Slots, terms and values are numbered, as in s1 and t2. Another number is no new name.
NAME = re.compile(r": .*|(?![stv]\d+$)[A-Za-z_]\w*")

Renames = set[tuple[str, str]]


def without_comments(source: str) -> str:
    code = STRING_OR_COMMENT.sub(lambda match: match[1] or " ", source.replace("\\\n", ""))
    return "".join(f"{line}\n" for line in map(str.strip, code.splitlines()) if line)


@functools.cache
def kernel_tokens(line: str) -> list[str]:
    tokens = KERNEL_TOKEN.findall(line)
    if line.startswith("#"):
        tokens.append("\n(" if MACRO_WITH_PARAMETERS.match(line) else "\n")
    return tokens


def tokens_of(part: str, text: str) -> list[str]:
    split = kernel_tokens if part == "kernels" else PLAN_TOKEN.findall
    return [token for line in text.splitlines() for token in split(line)]


def find_renames(part: str, old_text: str, new_text: str) -> Renames | None:
    """The pairs of names that turn one text into the other, or None if more than names differ."""
    if part not in ("plans", "kernels"):
        return None
    old, new = tokens_of(part, old_text), tokens_of(part, new_text)
    if len(old) != len(new):
        return None
    pairs = {(before, after) for before, after in set(zip(old, new, strict=True)) if before != after}
    old_tokens, new_tokens = set(old), set(new)
    for before, after in pairs:
        # If both texts use both names, one was put in place of the other.
        is_swap = before in new_tokens and after in old_tokens and not before.startswith(":")
        if is_swap or not (NAME.fullmatch(before) and NAME.fullmatch(after)):
            return None
    return pairs


def hunks(old_text: str, new_text: str) -> Iterator[tuple[str, str, str]]:
    """The line numbers, the old lines and the new lines of each change. difflib takes minutes for a large plan."""
    with tempfile.NamedTemporaryFile("w") as old_file:
        old_file.write(old_text)
        old_file.flush()
        diff = subprocess.run(["diff", "-U0", old_file.name, "-"], input=new_text, capture_output=True, text=True)
    if diff.returncode > 1:
        raise OSError(diff.stderr)
    for hunk in diff.stdout.split("\n@@ ")[1:]:
        place, *lines = hunk.splitlines()
        removed, added = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
        yield f"@@ {place}", removed, added


@dataclass
class Comparison:
    """Gathers the differences of all workloads, most of which share their kernels and so their changes."""

    old: Path
    new: Path
    renames: Renames = field(default_factory=set)
    # For each part: how often a pair of old and new lines was met, and where first.
    changes: dict[str, Counter[tuple[str, str]]] = field(default_factory=lambda: {part: Counter() for part in PARTS})
    places: dict[tuple[str, str], str] = field(default_factory=dict)
    kernel_verdicts: dict[tuple[str, str], str] = field(default_factory=dict)

    def compare_texts(self, part: str, place: str, old_text: str, new_text: str) -> str:
        """Returns "same", "renamed" or "different"."""
        if old_text == new_text:
            return "same"
        renames = find_renames(part, old_text, new_text)
        if renames is not None:
            self.renames |= renames
            return "renamed" if renames else "same"
        for lines, removed, added in hunks(old_text, new_text):
            self.changes[part][removed, added] += 1
            self.places.setdefault((removed, added), f"{place} {lines}")
        return "different"

    def compare_kernels(self, workload: str) -> set[str]:
        old_files, new_files = ((side / workload / "kernels.txt").read_text().split() for side in (self.old, self.new))
        verdicts = set()
        if len(old_files) != len(new_files):
            verdicts.add("different")
            # A kernel that was added or dropped shifts the others, which must not be paired with their neighbours.
            common = set(old_files) & set(new_files)
            old_files, new_files = ([name for name in files if name not in common] for files in (old_files, new_files))
        for old_file, new_file in zip(old_files, new_files, strict=False):
            if old_file != new_file and (old_file, new_file) not in self.kernel_verdicts:
                texts = (without_comments(path.read_text()) for path in (self.old / old_file, self.new / new_file))
                place = f"{workload}, {old_file} and {new_file}"
                self.kernel_verdicts[old_file, new_file] = self.compare_texts("kernels", place, *texts)
            verdicts.add(self.kernel_verdicts.get((old_file, new_file), "same"))
        return verdicts

    def compare_part(self, workload: str, part: str) -> set[str]:
        if part == "kernels":
            return self.compare_kernels(workload)
        texts = ((side / workload / f"{part}.txt").read_text() for side in (self.old, self.new))
        return {self.compare_texts(part, f"{workload}/{part}.txt", *texts)}

    def compare_workload(self, workload: str) -> str:
        """Prints its line of the summary, and returns the verdict."""
        old_totals, new_totals = totals_of(self.old / workload), totals_of(self.new / workload)
        if old_totals is None or new_totals is None:
            print_row(workload, "", "", "", f"DIFFERENT: only in {'NEW' if old_totals is None else 'OLD'}")
            return "different"
        verdicts = {part: self.compare_part(workload, part) for part in PARTS}
        different = [part for part in PARTS if "different" in verdicts[part]]
        renamed = [part for part in PARTS if "renamed" in verdicts[part]]
        if old_totals[2] != new_totals[2]:
            different.append("memory")
        if different:
            verdict, text = "different", f"DIFFERENT: {', '.join(different)}"
        elif renamed:
            verdict, text = "renamed", f"only names differ: {', '.join(renamed)}"
        else:
            verdict, text = "same", "same"
        steps, launches = (change(str(old_totals[i]), str(new_totals[i])) for i in (0, 1))
        print_row(workload, steps, launches, change(f"{old_totals[2] / 1e6:.1f}", f"{new_totals[2] / 1e6:.1f}"), text)
        return verdict

    def print_renames(self) -> None:
        if self.renames:
            print("\nNames that changed. Check that each pair means the same, as fmax and fmin would not:")
        for before, after in sorted(self.renames):
            print(f"  {before.removeprefix(': ')} -> {after.removeprefix(': ')}")

    def print_changes(self, part: str) -> None:
        # Changes that the renames explain would hide the others.
        changes = [
            (lines, count)
            for lines, count in self.changes[part].most_common()
            if (renames := find_renames(part, *lines)) is None or not renames <= self.renames
        ]
        if changes:
            print(f"\nChanges in {part}, the most frequent first: {len(changes)}")
        for lines, count in changes[:MOST_CHANGES_OF_A_PART]:
            print(f"{count} x, first in {self.places[lines]}")
            for sign, text in zip("-+", lines, strict=True):
                for line in text.splitlines()[:MOST_LINES_OF_A_CHANGE]:
                    print(sign + line)
                if text.count("\n") >= MOST_LINES_OF_A_CHANGE:
                    print(f"{sign}...")


def totals_of(folder: Path) -> list[int] | None:
    """Steps, launches and the peak in bytes, or None if the dump lacks this workload."""
    path = folder / "totals.txt"
    return [int(number) for number in path.read_text().split()[1::2]] if path.exists() else None


def change(old: str, new: str) -> str:
    return old if old == new else f"{old}->{new}"


def print_row(workload: str, steps: str, launches: str, megabytes: str, verdict: str) -> None:
    print(f"{workload:<36} {steps:>14} {launches:>14} {megabytes:>16}  {verdict}".rstrip())


def workloads_in(folder: Path, only: str) -> set[str]:
    names = (path.parent.relative_to(folder).as_posix() for path in folder.glob("*/*/totals.txt"))
    found = {name for name in names if only in name}
    if not found:
        raise ValueError(f"{folder} holds no dump of a workload" + (f" whose name contains '{only}'" if only else ""))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--only", default="", help="compare just the workloads whose name contains this")
    options = parser.parse_args()
    workloads = sorted(workloads_in(options.old, options.only) | workloads_in(options.new, options.only))

    comparison = Comparison(options.old, options.new)
    print_row("workload", "steps", "launches", "peak MB", "")
    verdicts = Counter(comparison.compare_workload(workload) for workload in workloads)
    comparison.print_renames()
    for part in PARTS:
        comparison.print_changes(part)
    print(f"\n{verdicts['same']} same, {verdicts['renamed']} differ only in names, {verdicts['different']} different")
    return 0 if verdicts["same"] == len(workloads) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        print(f"compare-plans: {error}", file=sys.stderr)
        sys.exit(2)
