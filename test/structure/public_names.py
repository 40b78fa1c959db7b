#!/usr/bin/env python3
"""Fails unless public_names.txt lists just the names that the installed headers give users."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = Path(__file__).with_suffix(".txt")
SOURCE = "".join(f'#include "primitiv/{name}.h"\n' for name in ("primitiv", "data", "distributed/world"))
INTERNAL = {"detail", "plan"}
SCOPES = {"NamespaceDecl", "CXXRecordDecl", "ClassTemplateDecl", "EnumDecl"}
NAMED = SCOPES | {
    *("FunctionDecl", "FunctionTemplateDecl", "CXXMethodDecl", "CXXConversionDecl", "ConceptDecl", "UsingDecl"),
    *("FieldDecl", "VarDecl", "EnumConstantDecl", "TypeAliasDecl", "TypeAliasTemplateDecl", "NamespaceAliasDecl"),
}


def internal_classes(declaration, is_internal=False):
    name, kind = declaration.get("name"), declaration.get("kind")
    if is_internal and kind == "CXXRecordDecl" and declaration.get("completeDefinition"):
        yield name, declaration
    for member in declaration.get("inner", []) if kind in {"NamespaceDecl", "ClassTemplateDecl"} else []:
        yield from internal_classes(member, is_internal or name in INTERNAL)


def members_of(declaration, internal, shown=("public", "protected")):
    """Those that users see, with the public ones that a class inherits from internal classes."""
    access = "private" if declaration.get("tagUsed") == "class" else "public"
    for member in declaration.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            access = member["access"]
        elif access in shown:
            yield member
    for base in declaration.get("bases", []):
        name = base["type"]["qualType"].split("<")[0].rsplit("::", 1)[-1]
        if base["access"] == "public" and name in internal:
            yield from members_of(internal[name], internal, ("public",))


def names_in(declaration, scope, internal):
    name, kind = declaration.get("name", ""), declaration.get("kind")
    if kind not in NAMED or declaration.get("isImplicit") or (kind == "NamespaceDecl" and name in INTERNAL):
        return
    if kind == "ClassTemplateDecl":
        record = next(member for member in declaration["inner"] if member["kind"] == "CXXRecordDecl")
        yield from names_in(record, scope, internal)
        return
    # A member that is defined outside its class was met within it, and a class that is only declared is not usable.
    if "parentDeclContextId" in declaration or (kind == "CXXRecordDecl" and not declaration.get("completeDefinition")):
        return
    path = [*scope, name.rsplit("::", 1)[-1]] if name else scope
    yield "::".join(path)
    for member in members_of(declaration, internal) if kind in SCOPES else []:
        yield from names_in(member, path, internal)


def declared_names(clang, generated):
    def run(*options):
        command = [clang, "-std=c++20", "-xc++", f"-I{ROOT}", f"-I{generated}", *options, "-"]
        return subprocess.run(command, input=SOURCE, stdout=subprocess.PIPE, text=True, check=True).stdout

    # The dump is one JSON object after another, of which only the last line starts with a closing brace.
    dump = run("-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=primitiv")
    declarations = json.loads("[" + dump.replace("\n}\n{", "},{") + "]")
    ours = [each for each in declarations if each.get("name") == "primitiv"]
    internal = dict(pair for each in ours for pair in internal_classes(each))
    names = {name for each in ours for name in names_in(each, [], internal)}
    macros = {line.split()[1].split("(")[0] for line in run("-E", "-dM").splitlines()}
    # Which of the options' macros exist depends on the build.
    return names | {name for name in macros if name.startswith("PRIMITIV_") and not name.startswith("PRIMITIV_USE_")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang")
    parser.add_argument("generated", help="the build's include folder")
    args = parser.parse_args()
    declared, listed = (
        declared_names(args.clang, args.generated),
        set(LIST.read_text(encoding="utf-8").split("\n")[:-1]),
    )
    faults = [f"{name} is public, but not in {LIST}" for name in sorted(declared - listed)]
    faults += [f"{name} is in {LIST}, but gone; programs may use it" for name in sorted(listed - declared)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
