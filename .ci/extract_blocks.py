"""Prints the C++ blocks of the given Markdown files as one program, each block a function body.

A block that follows a line `<!-- from PATH -->` is instead compared with that file. It may be indented
differently, and a line `// ...` stands for any number of lines. The tutorial, with its own
main(), is left out.
"""

import re
import sys
from pathlib import Path

BLOCK = re.compile(
    r"^(?: *<!-- from (?P<source>\S+) -->\s*\n)? *```(?P<language>\S*)\n(?P<code>.*?)^ *```$", re.M | re.S
)
INCLUDE = re.compile(r"^ *#include.*$", re.M)
GIVEN = ["#include <spool/spool.hpp>", "#include <spool/io.hpp>", "#include <iostream>"]


def without_indentation(text: str) -> str:
    return "".join(f"\n{line.strip()}\n" for line in text.splitlines() if line.strip())


def is_cut_from(code: str, source: Path) -> bool:
    pieces = re.split(r"^ *// \.\.\.$", code, flags=re.M)
    pattern = ".*".join(re.escape(without_indentation(piece)) for piece in pieces)
    return source.is_file() and re.search(pattern, without_indentation(source.read_text()), re.S) is not None


def main(pages: list[str]) -> int:
    includes, functions, faults = list(GIVEN), [], []
    for page in pages:
        text = Path(page).read_text()
        for number, block in enumerate(BLOCK.finditer(text)):
            code, line = block["code"], text.count("\n", 0, block.start("code")) + 1
            if block["source"]:
                if not is_cut_from(code, Path(block["source"])):
                    faults.append(f"{page}:{line}: this block is not in {block['source']}")
            elif block["language"] in ("cpp", "c++") and "int main()" not in code:
                includes += INCLUDE.findall(code)
                name = re.sub(r"\W", "_", f"block_{page}_{number}")
                functions.append(f'auto {name}() {{\n#line {line} "{page}"\n{INCLUDE.sub("", code)}}}')
    print(*includes, "using namespace spool;", *functions, "int main() {}", sep="\n")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
