#!/usr/bin/env python3
"""Fails if a file of the library includes one that comes later in ORDER, or if headers include each other."""

import graphlib
import re
import sys
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2] / "primitiv"
# A path has the place of the longest entry that begins it. So devices/ holds what the devices share, and the files that
# choose among them are named after those.
ORDER = """
    config.h version.h base/ io/ plan/ runtime/ tensor/ autodiff/ model/ graph/ functions/ blas.h
    devices/ devices/naive/ devices/eigen/ devices/gpu/ devices/opencl/ devices/cuda/ devices/opengl/ devices/openmp/
    devices/gpu_choice devices/make_device devices/blas_engine.cc devices/blas.cc
    train/ nn/ primitiv.h data/ data.h
    text/api.h text/chat_template.h text/tokenizer.h text/decode_stream.h text/common/ text/jinja/ text/pipeline/
    text/ text.h models/ models.h distributed/ cli/
""".split()


def place_of(path):
    entries = [entry for entry in ORDER if path.startswith(entry)]
    if not entries:
        sys.exit(f"primitiv/{path} has no place in the order of {__file__}")
    return ORDER.index(max(entries, key=len))


def main():
    faults, includes = [], {}
    for file in sorted([*LIBRARY.rglob("*.h"), *LIBRARY.rglob("*.cc")]):
        path = file.relative_to(LIBRARY).as_posix()
        names = re.findall(r'^\s*#\s*include [<"](.+?)[">]', file.read_text(encoding="utf-8"), re.MULTILINE)
        includes[f"primitiv/{path}"] = names
        for included in names:
            is_later = included.startswith("primitiv/") and place_of(included.split("/", 1)[1]) > place_of(path)
            if is_later or included.startswith(("../", "bench/", "examples/", "test/")):
                faults.append(f"primitiv/{path} includes {included}, against the order of folders")
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        faults.append("these headers include each other: " + " -> ".join(reversed(error.args[1])))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
