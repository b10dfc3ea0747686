"""Python imports point down the layers and form no cycle, and _core.pyi matches the extension."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "python"
#: Each package's top-level modules and subpackages, lowest layer first. A module may import from
#: its own layer and from lower ones.
LAYERS = {
    "fastptron": [
        "_core _options _ieee _display _stopping _exponentials",
        "_arrays _sparse _labels _matrix _kernels _guarantee _normalization",
        "_expansion _predict _problem _orders reference",
        "_geometry _separation _adversary",
        "_rule _train _holdout _worst_case",
        "_estimator_input _estimator_data _schedule _calibration _estimator_stream",
        "_estimator_model _estimator_fit _estimator _kernel_estimator",
        "_contest __init__ __main__",
    ],
    "runner": [
        "errors text shell progress duplicates datasets cover kernel_width",
        "settings identity files",
        "plugins results app margin_probe population kernels orders",
        "command config job description report",
        "checks tables launch",
        "session __init__ __main__",
    ],
}


def find_modules(package):
    """Map the dotted name of each module of `package` to its path."""
    return {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (SOURCE / package).rglob("*.py")
    }


def find_imports(module, path, known):
    """Return the `known` modules that `module` imports, inside functions and for typing too."""
    parent = module if path.stem == "__init__" else module.rpartition(".")[0]
    imported = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
            names = (f"{base}.{alias.name}" for alias in node.names)
            imported |= {name if name in known else base for name in names}
    return imported & known - {module}


def build_import_graph():
    modules = find_modules("fastptron") | find_modules("runner")
    known = {*modules, "fastptron._core"}
    return {module: find_imports(module, path, known) for module, path in modules.items()}


def get_layer(module):
    """Return (package index, layer index), so that all of fastptron is below the runner."""
    package, name, *_ = [*module.split("."), "__init__"]
    indices = [index for index, names in enumerate(LAYERS[package]) if name in names.split()]
    assert indices, f"add {module} to LAYERS"
    return list(LAYERS).index(package), indices[0]


def find_upward_imports(graph):
    return [
        (module, imported)
        for module, imports in graph.items()
        for imported in imports
        if get_layer(imported) > get_layer(module)
    ]


def test_no_import_points_up_a_layer():
    assert find_upward_imports(build_import_graph()) == []


def test_imports_form_no_cycle():
    graph = build_import_graph()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(graph)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("from fastptron._train import Run", "fastptron._train"),
        ("from fastptron import _train", "fastptron._train"),
        ("from fastptron import train", "fastptron"),
        ("def load():\n    from ._train import Run", "fastptron._train"),
        ("import runner.errors", "runner.errors"),
    ],
)
def test_an_upward_import_is_detected(tmp_path, statement, expected):
    (path := tmp_path / "_arrays.py").write_text(statement)
    imports = find_imports("fastptron._arrays", path, set(build_import_graph()))
    assert find_upward_imports({"fastptron._arrays": imports}) == [("fastptron._arrays", expected)]


def test_stub_matches_the_extension(tmp_path):
    # Only the stub is type-checked: following its imports into SciPy and pandas takes a minute.
    config = tmp_path / "mypy.ini"
    config.write_text(
        f"[mypy]\nmypy_path = {SOURCE}\ncache_dir = {tmp_path}\n"
        "[mypy-fastptron,fastptron.*]\nfollow_imports = skip\n"
        "[mypy-fastptron._core]\nfollow_imports = normal\n"
    )
    # PyO3 generates __all__.
    (allowlist := tmp_path / "allowlist").write_text("fastptron._core.__all__")
    command = [sys.executable, "-m", "mypy.stubtest", "fastptron._core", "--concise"]
    command += ["--mypy-config-file", config, "--allowlist", allowlist]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
