#!/usr/bin/env python3
"""Fails if a file of the library does not open with a comment on what it is for, unless its header does."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def opens_with_comment(file):
    return file.exists() and file.read_text(encoding="utf-8").startswith("//")


def main():
    faults = [
        f"{file.relative_to(ROOT)} does not open with a comment that says what it is for"
        for file in sorted([*ROOT.glob("primitiv/**/*.h"), *ROOT.glob("primitiv/**/*.cc")])
        if not opens_with_comment(file) and not opens_with_comment(file.with_suffix(".h"))
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
