#!/usr/bin/env python3
"""Fails if a public name has no comment in the API reference. The overloads of one name may share a comment."""

import argparse
import sys
from pathlib import Path
from xml.etree import ElementTree

SCOPES = {"namespace", "class", "struct", "concept"}


def has_comment(element):
    return any("".join(element.find(part).itertext()).strip() for part in ("briefdescription", "detaileddescription"))


def explains_itself(member, scope):
    """Destructors, copies, moves, default constructors, and overrides, which have the comment of what they override."""
    name, arguments = member.findtext("name"), member.findtext("argsstring") or ""
    is_constructor = name == scope.rsplit("::", 1)[-1]
    types = ["".join(each.itertext()) for each in member.iterfind("param/type")]
    return (
        name.startswith("~")
        or name == "operator="
        or (is_constructor and types in ([], [f"const {name} &"], [f"{name} &&"]))
        or arguments.endswith("override")
    )


def names_in(compound):
    """Yields each public name, and whether that declaration of it has a comment."""
    scope = compound.findtext("compoundname")
    if compound.get("prot") == "private" or scope.rsplit("::", 1)[-1] == "detail":
        return
    if compound.get("kind") in SCOPES:
        yield scope, has_comment(compound)
    for member in compound.iterfind("sectiondef/memberdef"):
        if member.get("prot") == "private" or member.get("kind") == "friend":
            continue
        name = member.findtext("name") if member.get("kind") == "define" else f"{scope}::{member.findtext('name')}"
        if has_comment(member) or not explains_itself(member, scope):
            yield name, has_comment(member)
        for value in member.iterfind("enumvalue"):
            yield f"{name}::{value.findtext('name')}", has_comment(value)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xml", type=Path, help="the folder of Doxygen's XML")
    compounds = [
        each for file in parser.parse_args().xml.glob("*.xml") for each in ElementTree.parse(file).iter("compounddef")
    ]
    names = [pair for compound in compounds for pair in names_in(compound)]
    if not names:
        sys.exit("the API reference is empty")
    missing = {name for name, _ in names} - {name for name, is_commented in names if is_commented}
    sys.exit("\n".join(f"{name} is public, but has no comment" for name in sorted(missing)) or None)


if __name__ == "__main__":
    main()
