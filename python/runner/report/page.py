"""Renders report.html, with its figures embedded, and the same figures as separate files."""

import base64
import re
import warnings
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any

import jinja2
import matplotlib

from runner import identity
from runner.errors import RunError
from runner.report import Section, canvas
from runner.report.summary import get_column_styles, get_verdict_style
from runner.text import escape_controls


def render_files(
    sections: list[Section],
    formats: list[str],
    tables: list[str],
    config: str,
    link: Callable[[str], str],
) -> Iterator[tuple[str, bytes]]:
    """Yield (name, content) pairs. `link` maps a file name to its name in the output directory."""
    figures: dict[str, dict[str, Any]] = {}
    files = []
    with matplotlib.rc_context(canvas.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for index, section in enumerate(sections):
            for name, caption, figure in section.figures():
                if not re.fullmatch(r"\w[\w-]*", name) or name.lower() in map(str.lower, figures):
                    raise RunError(f"the figure name {name!r} is not a plain word, or is taken")
                images = canvas.export_figure(figure, {"svg", *formats})
                figures[name] = dict(images, name=name, section_index=index, caption=caption)
                for file_format in dict.fromkeys(formats):
                    files.append((f"{name}.{file_format}", images[file_format]))
    yield from files
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        printable=escape_controls,
        verdict_style=get_verdict_style,
        column_styles=get_column_styles,
        link=link,
        base64=lambda content: base64.b64encode(content).decode(),
    )
    source = (resources.files("runner.report") / "page.html").read_text("utf-8")
    context = {"sections": sections, "formats": formats, "tables": tables, "config": config}
    template = environment.from_string(source, identity.get_provenance())
    page = template.render(context, figures=list(figures.values()))
    yield "report.html", page.encode()
