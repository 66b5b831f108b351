"""Checks that no link in the given Markdown files is dead, and that the guide stays short."""

import re
import sys
from pathlib import Path

MOST_WORDS_IN_GUIDE = 12_000


def prose_of(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_alive(link: str, page: Path) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def main(pages: list[Path]) -> int:
    faults = [
        f"{page}: the link to {link} is dead"
        for page in pages
        for link in re.findall(r"\]\(([^) ]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
        if not is_alive(link, page)
    ]
    words = sum(len(page.read_text().split()) for page in pages if page.parent.name == "guide")
    print(f"The guide has {words} words")
    if not 0 < words < MOST_WORDS_IN_GUIDE:
        faults.append(f"the guide must have under {MOST_WORDS_IN_GUIDE} words")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
