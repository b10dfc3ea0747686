"""Each top-level module of the crate imports only the modules below it."""

import re
from pathlib import Path

import pytest

CRATE = Path(__file__).parents[1] / "rust"
LAYERS = [
    *("runtime", "numeric", "data", "kernel", "model", "certify", "solver", "margin"),
    *("screening", "train", "holdout", "estimator", "bindings"),
]


def find_imported_layers(source):
    """Return the layers that `source` names, outside its comments and its test module."""
    code = re.sub(r"//.*", "", source.partition("#[cfg(test)]\nmod tests {")[0])
    paths = re.findall(r"\b(?:crate|super::super)::(\w+|\{[^;]*\})", code)
    return {name for path in paths for name in re.findall(r"(?<![:\w])\w+", path) if name in LAYERS}


def test_find_imported_layers_reads_paths_and_groups():
    source = "use crate::{data, train::{kernel_fit}};\ncrate::margin::f(); // crate::holdout"
    assert find_imported_layers(source) == {"data", "train", "margin"}


def test_every_module_is_in_a_layer():
    modules = {path.stem for path in CRATE.iterdir()}
    assert modules == {*LAYERS, "build", "lib", "testing"}


@pytest.mark.parametrize("layer", LAYERS)
def test_no_import_points_upward(layer):
    higher_layers = set(LAYERS[LAYERS.index(layer) + 1 :])
    violations = {
        path.relative_to(CRATE).as_posix(): imported
        for path in (CRATE / layer).rglob("*.rs")
        if path.name != "tests.rs"
        and (imported := find_imported_layers(path.read_text(encoding="utf-8")) & higher_layers)
    }
    assert violations == {}
