"""The examples in the README and the manual run, and their relative links resolve."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import fastptron
import runner

ROOT = Path(__file__).parent.parent
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *(page for page in sorted(ROOT.glob("docs/*.md")) if not (ROOT / page.name).exists()),
]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def parametrize_pages(language):
    pages = [page for page in PAGES if find_code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@parametrize_pages("pycon")
def test_doctest_blocks_pass(page):
    text = "\n".join(find_code_blocks(page, "pycon"))
    session = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(session).failed == 0


@parametrize_pages("python")
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        compile("\n".join(find_code_blocks(page, "python")), str(page), "exec"),
        {"__name__": "example"},
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_public_signatures_can_be_inspected():
    """An annotation that names something imported only for type checkers would raise here."""
    public = [runner.run, *(getattr(fastptron, name) for name in fastptron.__all__)]
    methods = [value for cls in filter(inspect.isclass, public) for value in vars(cls).values()]
    functions = filter(inspect.isfunction, public + methods)
    assert all(inspect.signature(function).parameters for function in functions)


def test_architecture_names_existing_files():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = [
        path.as_posix() + "/" * path.is_dir()
        for directory in ("rust", "python", "tests", "conf")
        for path in (ROOT / directory, *(ROOT / directory).rglob("*"))
    ]
    names = re.findall(r"`([\w/]+(?:\.rs|\.py|/))`", text)
    assert len(names) > 20
    assert [name for name in names if not any(path.endswith(f"/{name}") for path in paths)] == []
