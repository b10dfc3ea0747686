"""pyproject.toml declares every distribution that the packages import."""

import ast
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

import fastptron

SOURCE = Path(fastptron.__file__).parents[1]


def normalize_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def iterate_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].values()
    requirements = [*project["dependencies"], *(name for extra in extras for name in extra)]
    declared = set(map(normalize_name, requirements))
    packages = {"fastptron", "runner"}
    paths = (path for package in packages for path in (SOURCE / package).rglob("*.py"))
    imported = {module for path in paths for module in iterate_imports(path)}
    distributions = importlib.metadata.packages_distributions()
    undeclared = [
        module
        for module in imported - sys.stdlib_module_names - packages
        if declared.isdisjoint(map(normalize_name, distributions.get(module, [module])))
    ]
    assert undeclared == []
