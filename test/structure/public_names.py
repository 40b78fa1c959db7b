#!/usr/bin/env python3
"""Fails unless public_names.txt lists just the names that the installed headers give users.

It also fails if those headers declare a function that the libraries would not export, or a function of several Vars
that does not refuse mixed arguments.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = Path(__file__).with_suffix(".txt")
HEADERS = ("primitiv", "data", "text", "models", "distributed/world")
SOURCE = "".join(f'#include "primitiv/{name}.h"\n' for name in HEADERS)
INTERNAL = {"detail", "plan"}
# The helpers of base/api.h and graph/mixed_arguments.h, and the macros that depend on the build's options.
INTERNAL_MACROS = r"PRIMITIV_(USE_.*|STATIC|EXPORT|IMPORT|.*API|REFUS.*|MIXING_ADVICE)"
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl"}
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


def has(declaration, kind):
    return any(part.get("kind") == kind for part in declaration.get("inner", []))


def functions_in(declaration, scope=(), is_exported=False):
    """Yields each function's name, its declaration, and whether it or its class has an export macro."""
    name, kind = declaration.get("name", ""), declaration.get("kind")
    is_exported = is_exported or has(declaration, "VisibilityAttr")
    if kind in FUNCTIONS and not declaration.get("isImplicit"):
        yield "::".join([*scope, name]), declaration, is_exported
    elif kind == "FunctionTemplateDecl":
        first = next(part for part in declaration["inner"] if part["kind"] in FUNCTIONS)  # The rest are instances.
        yield from functions_in(first, scope, is_exported)
    elif kind in {"NamespaceDecl", "CXXRecordDecl"} and name != "AnyKind":  # Its constructors are never called.
        for member in declaration.get("inner", []):
            yield from functions_in(member, (*scope, name), is_exported)


def faults_of_functions(namespaces, public):
    functions = [each for namespace in namespaces for each in functions_in(namespace)]
    declared_again = {function.get("previousDecl") for _, function, _ in functions}
    refusing = {name for name, function, _ in functions if has(function, "DiagnoseIfAttr")}
    for name, function, is_exported in functions:
        needs_no_symbol = function["id"] in declared_again or any(
            [has(function, "CompoundStmt"), has(function, "DiagnoseIfAttr"), function.get("explicitlyDefaulted")]
        )
        if not is_exported and not needs_no_symbol and not function.get("explicitlyDeleted"):
            yield f"{name} is not defined in its header, so it or its class needs the macro of primitiv/base/api.h"
        if name in public and name not in refusing and function["type"]["qualType"].count("const Var &") > 1:
            yield f"{name} takes several Vars, so it needs PRIMITIV_REFUSE_MIXING"


def parse_headers(clang, generated):
    """The declarations of the namespace primitiv, and the public macros."""

    def run(*options):
        command = [clang, "-std=c++20", "-xc++", f"-I{ROOT}", f"-I{generated}", *options, "-"]
        return subprocess.run(command, input=SOURCE, stdout=subprocess.PIPE, text=True, check=True).stdout

    # The dump is one JSON object after another, of which only the last line starts with a closing brace.
    dump = run("-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=primitiv")
    declarations = json.loads("[" + dump.replace("\n}\n{", "},{") + "]")
    ours = [each for each in declarations if each.get("name") == "primitiv"]
    macros = {line.split()[1].split("(")[0] for line in run("-E", "-dM").splitlines()}
    return ours, {name for name in macros if name.startswith("PRIMITIV_") and not re.fullmatch(INTERNAL_MACROS, name)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang")
    parser.add_argument("generated", help="the build's include folder")
    args = parser.parse_args()
    namespaces, macros = parse_headers(args.clang, args.generated)
    internal = dict(pair for each in namespaces for pair in internal_classes(each))
    declared = macros | {name for each in namespaces for name in names_in(each, [], internal)}
    listed = set(LIST.read_text(encoding="utf-8").splitlines())
    faults = [f"{name} is public, but not in {LIST}" for name in sorted(declared - listed)]
    faults += [f"{name} is in {LIST}, but gone; programs may use it" for name in sorted(listed - declared)]
    faults += sorted(set(faults_of_functions(namespaces, declared)))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
