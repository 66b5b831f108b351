"""Lists the public names without a sentence, from Doxygen's XML in the given folder.

Overloads may share one.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, parse


def has_sentence(element: Element) -> bool:
    parts = (element.find("briefdescription"), element.find("detaileddescription"))
    return any("".join(part.itertext()).strip() for part in parts if part is not None)


def names_in(compound: Element) -> Iterator[tuple[str, Element, bool]]:
    """Each name, the element that says where it stands, and whether it has a sentence."""
    scope = compound.findtext("compoundname", "")
    yield scope, compound, has_sentence(compound)
    for member in compound.iter("memberdef"):
        name = member.findtext("name", "")
        # Constructors are named by their class, and an override by what it overrides.
        ending = member.findtext("argsstring", "").replace(" ", "")
        if name.lstrip("~") == scope.split("::")[-1] or "override" in ending or ending.endswith("=delete"):
            continue
        if member.get("prot") != "public" or member.get("kind") == "friend":
            continue
        yield f"{scope}::{name}", member, has_sentence(member)
        for value in member.iter("enumvalue"):
            yield (
                f"{scope}::{name}::{value.findtext('name')}",
                member,
                has_sentence(value) or has_sentence(member),
            )


def main(folder: str) -> int:
    places: dict[str, tuple[str, int]] = {}
    explained = set()
    for path in Path(folder).glob("*.xml"):
        for compound in parse(path).iterfind("compounddef"):
            if (
                compound.get("kind") not in ("namespace", "class", "struct", "concept")
                or compound.get("prot") == "private"
            ):
                continue
            for name, element, is_explained in names_in(compound):
                location = element.find("location")
                if is_explained:
                    explained.add(name)
                elif location is not None and name.startswith("spool"):
                    places.setdefault(name, (location.get("file", ""), int(location.get("line", 0))))
    missing = sorted((place, name) for name, place in places.items() if name not in explained)
    for (file, line), name in missing:
        print(f"{file}:{line}: {name} has no sentence", file=sys.stderr)
    print(f"{len(explained)} public names have a sentence")
    return 1 if missing or not explained else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
