"""Prints the summary. All strings pass through `Text`, so rich parses no markup in them."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from runner.report import Section
from runner.report.summary import get_column_styles, get_verdict_style
from runner.text import escape_controls

_STYLES = {"good": "bold green", "bad": "bold red", "open": "bold yellow", "muted": "dim"}
_PIPE_WIDTH = 10_000  # output to a pipe is not wrapped


def print_sections(sections: list[Section]) -> None:
    console = Console(highlight=False, force_jupyter=False)
    console.width = console.width if console.is_terminal else _PIPE_WIDTH
    width = min(console.width, 100) if console.is_terminal else _PIPE_WIDTH
    for index, section in enumerate(sections):
        if index and section.is_empty:
            continue
        if index > 1 and section.is_one_line:
            title, sentence = map(escape_controls, (section.title, *section.before))
            console.print(Text.assemble((f"{title}: ", "bold"), sentence), width=width, end="\n\n")
            continue
        title = escape_controls(section.title) + (": " if section.verdict else "")
        console.print(Text.assemble((title, "bold"), _style_verdict(section.verdict)))
        for part in (*section.before, section.table, *section.after):
            if isinstance(part, str):
                for piece in Text(escape_controls(part)).wrap(console, width - 2):
                    console.print(Text(f"  {piece.plain.rstrip()}"))
            elif part is not None:
                console.print(Padding(_create_table(part), (0, 0, 0, 2), expand=False))
        console.print()


def _create_table(cells: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    styles = get_column_styles(cells)
    for name, style in zip(map(Text, cells.columns), styles, strict=True):
        table.add_column(name, justify="right" if style == "number" else "left", overflow="fold")
    for row in cells.to_numpy():
        table.add_row(
            *((_style_verdict if styles[i] == "verdict" else Text)(c) for i, c in enumerate(row))
        )
    return table


def _style_verdict(word: str) -> Text:
    return Text(escape_controls(word), _STYLES.get(get_verdict_style(word), ""))
