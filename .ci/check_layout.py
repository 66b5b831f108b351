"""Checks the direction of the includes among the given source files, and the size of their folders."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# A part builds on those of a lower level. Parts of one level do not see each other.
LEVELS = [
    ["core"],
    ["ops"],
    ["autograd"],
    ["compiler"],
    ["targets"],
    ["targets/cpu", "targets/c", "targets/cuda"],
    ["nn"],
    ["io", "mpi"],
    ["onnx"],
    ["tools", "examples", "bench", "cmake", ".ci"],
    ["tests"],
]
LEVEL_OF = {part: level for level, parts in enumerate(LEVELS) for part in parts}
USERS = {"tools", "examples", "cmake", ".ci"}
MOST_FILES = 30
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^">]+)[">]')


def part_of(path: Path) -> str:
    inner = "/".join(path.parts[:2])
    return inner if inner in LEVEL_OF else path.parts[0]


def room_of(path: Path) -> str:
    """The folder that holds the file within its part, such as `include` or `internal`."""
    return path.relative_to(part_of(path)).parts[0]


def broken_rule(source: Path, header: Path) -> str | None:
    user, owner = part_of(source), part_of(header)
    if room_of(source) == "include" and room_of(header) != "include":
        return "a public header includes only public ones"
    if user == owner:
        return None
    if LEVEL_OF[owner] >= LEVEL_OF[user]:
        return f"{user} does not build on {owner}"
    if room_of(header) == "include" or user == "tests" or user.startswith(f"{owner}/"):
        return None
    if user in USERS:
        return f"{user} has only the public headers"
    return None if room_of(header) == "internal" else f"it is private to {owner}"


def wrong_includes(files: set[Path]) -> Iterator[str]:
    roots = [Path(), *(Path(part, "include") for part in LEVEL_OF)]
    for source in sorted(files):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            places = (Path(os.path.normpath(root / include[1])) for root in [source.parent, *roots])
            header = next((place for place in places if place in files), None)
            if header and (rule := broken_rule(source, header)):
                yield f"{source}:{number}: includes {header}, but {rule}"


def main(names: list[str]) -> int:
    files = {Path(name) for name in names}
    unknown = {part_of(path) for path in files} - LEVEL_OF.keys()
    faults = [f"{part}: give it a level in {sys.argv[0]}" for part in sorted(unknown)]
    faults += wrong_includes({path for path in files if part_of(path) not in unknown})
    for folder, count in Counter(path.parent for path in files).items():
        if count > MOST_FILES:
            faults.append(f"{folder}: {count} source files, but a folder may have {MOST_FILES}")
    if not files:
        faults.append("name the source files")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
