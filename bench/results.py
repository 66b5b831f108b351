"""The measurements of a side-by-side run, as a table and as a chart."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape

BASELINE = "LibTorch"
COLOURS = {BASELINE: "#9aa0a6", "JAX": "#c9cdd1", "Spool eager": "#7fb2e5", "Spool compiled": "#1560bd"}


@dataclass
class Measurement:
    microseconds: list[float] = field(default_factory=list)  # One for each round.
    check: float = math.nan


@dataclass
class Cell:
    microseconds: float
    speed_up: float
    agrees: bool


Table = dict[str, dict[str, Cell]]  # By row and column.


class Results:
    def __init__(self) -> None:
        # By row, column, and the program that ran: there may be several builds of LibTorch.
        self.rows: dict[str, dict[str, dict[str, Measurement]]] = defaultdict(lambda: defaultdict(dict))

    def add(self, library: str, program: str, output: str) -> None:
        for row, mode, microseconds, check in map(str.split, output.splitlines()):
            column = f"{library} {mode}" if library == "Spool" else library
            measurement = self.rows[row][column].setdefault(program, Measurement())
            measurement.microseconds.append(float(microseconds))
            measurement.check = float(check)

    def table(self) -> Table:
        """Each column shows the best round of its fastest program, since a busy machine only adds time."""
        table: Table = {}
        for row, columns in self.rows.items():
            best = {
                column: min(columns[column].values(), key=lambda each: min(each.microseconds))
                for column in COLOURS
                if column in columns
            }
            peer = best[BASELINE]
            table[row] = {
                column: Cell(
                    min(own.microseconds),
                    min(peer.microseconds) / min(own.microseconds),
                    math.isclose(own.check, peer.check, rel_tol=5e-3, abs_tol=1e-5),
                )
                for column, own in best.items()
            }
        return table


def rounded(value: float) -> str:
    """At least three digits, and never an exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def text_of(column: str, cell: Cell, unit: str = "") -> str:
    time = rounded(cell.microseconds) + unit
    if not cell.agrees:
        return f"{time} (RESULTS DIFFER)"
    return time if column == BASELINE else f"{time} ({cell.speed_up:.{2 if cell.speed_up < 10 else 1}f}×)"


def columns_of(table: Table) -> list[str]:
    return [column for column in COLOURS if any(column in cells for cells in table.values())]


def as_markdown(table: Table) -> str:
    columns = columns_of(table)
    lines = [["", *columns]]
    lines += [
        [row, *(text_of(c, cells[c]) if c in cells else "" for c in columns)] for row, cells in table.items()
    ]
    first, *widths = (max(map(len, texts)) for texts in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    padded = ([name.ljust(first), *map(str.rjust, texts, widths)] for name, *texts in lines)
    return "\n".join(f"| {' | '.join(texts)} |" for texts in padded)


def as_svg(table: Table, caption: list[str]) -> str:
    """A panel of bars for each row, on a linear scale of its own: the rows span four orders of magnitude."""
    columns = columns_of(table)
    margin, panel_width, longest_bar, pitch = 20, 390, 250, 17
    panel_height, top = 34 + pitch * len(columns), 50
    bottom = top + panel_height * math.ceil(len(table) / 2)
    parts = []

    def box(x: float, y: float, width: float, column: str) -> None:
        parts.append(f'<rect x="{x}" y="{y}" width="{width:.1f}" height="13" fill="{COLOURS[column]}"/>')

    def label(x: float, y: float, text: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.1f}" y="{y + 11}"{style}>{escape(text)}</text>')

    for i, column in enumerate(columns):
        box(margin + 130 * i, margin, 13, column)
        label(margin + 130 * i + 19, margin, column)
    for i, (row, cells) in enumerate(table.items()):
        x, y = margin + panel_width * (i % 2), top + panel_height * (i // 2)
        label(x, y, row, ' font-size="14" font-weight="bold"')
        slowest = max(cell.microseconds for cell in cells.values())
        for place, (column, cell) in enumerate(cells.items()):
            width = max(1, longest_bar * cell.microseconds / slowest)
            box(x, y + 19 + pitch * place, width, column)
            label(x + width + 6, y + 19 + pitch * place, text_of(column, cell, " µs"))
    for i, line in enumerate(caption):
        label(margin, bottom + pitch * i, line, ' fill="#5f6368"')

    size = f'width="{2 * panel_width + 2 * margin}" height="{bottom + pitch * len(caption) + margin}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} rx="6" fill="white"/>', *parts, "</svg>\n"])
