"""Result directories written by earlier releases still open, and their configs still replay."""

import json
import pkgutil
import shutil
from pathlib import Path

import pandas as pd
import pytest

# Four jobs that run every check of the second release, on generated data and on rows.csv.
ALL_CHECKS = Path(__file__).parent / "released_all_checks"
# Tables whose values depend on normalization or on the choice of suspects may change.
STABLE_TABLES = [
    *("novikoff", "proof", "out_of_sample", "trials", "bounds", "capacity", "homework"),
    *("hinge", "separation", "voting", "kernel_degree", "jobs"),
]
# The released `_target_` paths that the config in ALL_CHECKS does not name.
OTHER_TARGETS = [
    *(f"datasets.{name}" for name in ("breast_cancer", "circles", "cone", "digits", "iris")),
    *(f"datasets.{name}" for name in ("exponential", "gaussian_sep", "integer_sep")),
    *("datasets.orthonormal", "datasets.points", "orders.centroid", "orders.worst_case"),
]


def test_released_tables_open():
    names = json.loads((ALL_CHECKS / "versions.json").read_text())["files"]
    tables = [ALL_CHECKS / name for name in names if name.endswith(".parquet")]
    assert {path.stem for path in tables} > set(STABLE_TABLES)
    for path in tables:
        table = pd.read_parquet(path)
        assert pd.read_csv(path.with_suffix(".csv")).shape == table.shape
        assert set(table.format_version) <= {1}


def test_released_config_replays(cli):
    shutil.copytree(ALL_CHECKS, "old")
    shutil.copy("old/rows.csv", ".")
    status, _, errors = cli("--config-path old out=new report=true figures=svg")
    assert status == 0, errors
    for path in ALL_CHECKS.glob("*.parquet"):
        expected, actual = pd.read_parquet(path), pd.read_parquet(Path("new", path.name))
        assert set(actual) >= set(expected), path.stem
        if path.stem in STABLE_TABLES:
            pd.testing.assert_frame_equal(actual[list(expected)], expected, rtol=1e-6)


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_released_target_resolves(target):
    assert callable(pkgutil.resolve_name(f"runner.{target}"))
