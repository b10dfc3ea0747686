"""Every public name has a valid numpydoc docstring and an entry in the API reference."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import fastptron

#: The optional sections (extended summary, See Also); the placement of the quotes, which follows
#: PEP 257; and the order of parameters, which are grouped if they are documented elsewhere.
IGNORED_CHECKS = {"ES01", "SA01", "GL01", "GL02", "PR03"}
#: Methods that are public only within the package.
INTERNAL_METHODS = {"Expansion.evaluate", "Polynomial.diagonal", "RBF.diagonal"}
PUBLIC = {name: getattr(fastptron, name) for name in fastptron.__all__}
CLASSES = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
FUNCTIONS = [
    *(f"fastptron.{name}" for name, value in PUBLIC.items() if inspect.isfunction(value)),
    *(f"fastptron.reference.{name}" for name in ("train", "mix", "draw")),
    "runner.run",
    "runner.files.load",
]
METHODS = [
    f"fastptron.{class_name}.{name}"
    for class_name, cls in CLASSES.items()
    for name, method in inspect.getmembers(cls, inspect.isfunction)
    if method.__module__.startswith("fastptron")
    and not name.startswith("_")
    and f"{class_name}.{name}" not in INTERNAL_METHODS
]


def find_errors(name, ignored=()):
    return [
        error for error in validate(name)["errors"] if error[0] not in {*IGNORED_CHECKS, *ignored}
    ]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_docstring(name):
    assert find_errors(name) == []


@pytest.mark.parametrize("name", METHODS)
def test_method_docstring(name):
    """The example of a method may be in the docstring of its class."""
    assert find_errors(name, {"EX01"}) == []


@pytest.mark.parametrize("name", CLASSES)
def test_class_docstring(name):
    """A class that users construct lists its Parameters, and a result lists its Attributes."""
    cls = CLASSES[name]
    sections = NumpyDocString(inspect.getdoc(cls))
    assert find_errors(f"fastptron.{name}", () if sections["Parameters"] else {"PR01"}) == []
    entries = sections["Parameters"] + sections["Attributes"]
    assert [entry.name for entry in entries if not (entry.type and entry.desc)] == []
    documented = {field for entry in entries for field in entry.name.split(", ")}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    assert {field.name for field in fields if not field.name.startswith("_")} <= documented


def test_api_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs" / "api.rst").read_text("utf-8")
    listed = re.findall(r"^(?:   |\.\. data:: )(\w+)(?:\.\w+)?$", page, re.M)
    assert set(PUBLIC) - set(listed) == {"__version__"}
