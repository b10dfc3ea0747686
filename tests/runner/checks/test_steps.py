"""The step-through: its numbers against the reference, and its page in a real browser."""

import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import sparse

import fastptron
from fastptron import reference

AND = {"X": np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), "y": np.array([-1, -1, -1, 1])}
LONG = {"X": np.array([[30, 0], [31, 1], [31, 0]]), "y": np.array([-1, 1, 1])}


@pytest.fixture
def write_report(run):
    """The path of a command's report."""

    def call(line="", *more, **keywords):
        run(f"checks=steps {line}", *more, report=True, out="o", **keywords)
        return Path("o/report.html").resolve()

    return call


def read_runs(path):
    data = BeautifulSoup(path.read_text("utf-8"), "html.parser").select_one("#steps script")
    return data and json.loads(data.string)


def parse_chain(step):
    return [float(text.replace(",", "")) for text, _ in step["chain"]]


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("options", [{}, {"threshold": 1.5}, {"slack": 0.5, "threshold": 1}])
def test_each_step_is_the_references_and_obeys_the_inequality(write_report, bias, options):
    X = np.random.default_rng(3).normal(size=(25, 2))
    y = np.where(X @ [1, 2] > 0, 1, -1)
    X += 0.3 * y[:, None]
    y[:3] *= -1 if "slack" in options else 1
    slack, t = options.get("slack", 0), options.get("threshold", 0)
    (shown,) = read_runs(write_report("order=cyclic", X=X, y=y, bias=bias, **options))
    trace = reference.train(X, y, bias=bias, **options).trace

    # The lifted vectors, written out, and the unit separator of those.
    Z = np.column_stack([y[:, None] * X, y * bias, math.sqrt(slack) * np.eye(25)])
    best = fastptron.margin(Z, np.ones(25), bias=False)
    w, points = np.zeros(28), np.array(shown["rows"])[:, :2]
    assert len(shown["steps"]) == len(trace) > 1
    for m, (step, row) in enumerate(zip(shown["steps"], trace, strict=True), 1):
        assert step["text"].startswith(f"Row {row} ")
        score = float(step["text"].split(", is not above")[0].split(" = ")[-1])
        assert score == pytest.approx(w @ Z[row], rel=1e-3)
        assert step["at"] == points[row].tolist()
        planes = [(step["before"], w[:3]), (step["after"], w[:3] + Z[row, :3])]
        offset = t - w[3:] @ Z[row, 3:]
        planes += [(band, w[:3] - [0, 0, y[row] * offset]) for band in step["band"]]
        assert len(planes) == 2 + bool(t)
        for drawn, true in planes:
            seen, scores = points @ drawn[:2] + drawn[2], X @ true[:2] + true[2]
            assert seen * np.abs(scores).max() == pytest.approx(
                scores * np.abs(seen).max(), abs=1e-3 * np.abs(scores).max()
            )
        w += Z[row]
        ceiling = math.sqrt(m * (best.radius**2 + 2 * t))
        terms = [m * best.lower, best.weights @ w, np.linalg.norm(w), ceiling]
        assert parse_chain(step) == pytest.approx(terms, rel=1e-3)
        assert parse_chain(step) == sorted(parse_chain(step))


@pytest.mark.parametrize("line", ["dataset=points", "dataset=xor", "dataset=xor order=lookahead"])
def test_the_default_report_has_the_section_for_two_features(run, line):
    run(line, trials=3, report=True, figures=["svg"], out="o")
    (shown,) = read_runs(Path("o/report.html"))
    assert len(shown["steps"][0]["chain"]) == (2 if "xor" in line else 4)
    assert ("input order" in shown["notes"]) == ("lookahead" in line)


@pytest.mark.parametrize(
    "line", ["dataset=iris", "dataset=xor kernel=rbf", "dataset=xor multiclass=true"]
)
def test_unsupported_data_has_no_section(write_report, line):
    page = write_report(line)
    assert read_runs(page) is None
    assert "Update by update" not in page.read_text("utf-8")


def test_a_long_run_on_many_rows_keeps_its_ends_and_stays_small(write_report):
    X, y = np.tile(LONG["X"], (5000, 1)), np.tile(LONG["y"], 5000)
    full_run = fastptron.train(X, y)
    page = write_report("order=cyclic", X=X, y=y)
    (shown,) = read_runs(page)
    numbers = [step["m"] for step in shown["steps"]]
    assert numbers[:200] == list(range(1, 201))
    assert numbers == sorted(set(numbers))
    assert numbers[-1] == full_run.mistakes > 3000
    assert "to ({}, {}), and b".format(*full_run.weights) in shown["steps"][-1]["text"]
    assert page.stat().st_size < 400_000


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_picture_is_the_same_at_any_scale(write_report, scale):
    X, y = np.array([[1.0, 2], [2, -1], [-1, 3], [3, 1]]), [1, -1, 1, -1]
    plain, scaled = (read_runs(write_report(X=X * s, y=y, bias=False))[0] for s in (1, scale))
    assert scaled["rows"] == plain["rows"]
    assert [s["after"] for s in scaled["steps"]] == [s["after"] for s in plain["steps"]]


def test_sparse_rows_and_integers_past_float64_are_exact(write_report):
    X = sparse.csr_array([[2**60 + 1, 0], [2**60, 1]])
    (shown,) = read_runs(write_report("order=cyclic bias=false max_mistakes=2", X=X, y=[1, -1]))
    assert shown["steps"][1]["text"].endswith("to (1, -1).")
    assert shown["end"] == "Rows are still wrong."


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("FASTPTRON_BROWSER") or next(filter(None, found), None)
    if not path:
        pytest.skip("install chromium, or set FASTPTRON_BROWSER to its path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report alone and offline. It may raise no error, and ask for no other file."""
    context, errors = browser.new_context(offline=True), []

    def call(path, width=1000):
        address = Path(shutil.copy(path, tmp_path / "alone.html")).as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: request.url == address or errors.append(request.url))
        page.goto(address)
        return page

    yield call
    context.close()
    assert errors == []


def get_step_text(page):
    return page.inner_text("#steps .said")


def test_keyboard_navigates_the_run(write_report, open_report):
    page = open_report(write_report("order=cyclic", **AND))
    assert "Update 1 of 18" in get_step_text(page)
    assert "Row 0 has x = (0, 0) and y = -1" in get_step_text(page)
    page.keyboard.press("Tab")
    key_presses = [
        ("ArrowLeft", 1),
        ("ArrowRight", 2),
        ("ArrowRight", 3),
        ("ArrowLeft", 2),
        ("End", 18),
    ]
    key_presses += [
        ("ArrowRight", 18),
        ("Enter", 1),
        ("Tab", 1),
        ("Tab", 1),
        ("Space", 2),
        ("Tab", 2),
    ]
    key_presses += [("Tab", 2), ("ArrowRight", 3), ("ArrowUp", 4), ("Home", 1), ("End", 18)]
    for key, update in key_presses:
        page.keyboard.press(key)
        assert f"Update {update} of 18" in get_step_text(page), key
    assert "to (3, 2), and b from -3 to -4. Now no row is wrong." in get_step_text(page)
    terms = page.locator("#steps .chain .number").all_inner_texts()
    assert terms == [f"{v:.4g}" for v in (18 / 17**0.5, 22 / 17**0.5, 29**0.5, 54**0.5)]


def test_the_drawing_puts_each_row_on_its_side(write_report, open_report):
    page = open_report(write_report("order=cyclic", **AND))
    page.get_by_role("button", name="Last").click()
    inside = """(shape) => [...document.querySelectorAll("#steps .rows > *")].map((row) => {
        const box = row.getBBox();
        const middle = new DOMPoint(box.x + box.width / 2, box.y + box.height / 2);
        return shape.isPointInFill(middle);
    })"""
    assert page.eval_on_selector("#steps .above", inside) == [False, False, False, True]
    assert page.eval_on_selector("#steps .below", inside) == [True, True, True, False]
    assert page.eval_on_selector("#steps .move .ring", inside) == [False, True, False, False]
    # The rows span [0, 1] in a picture of [-0.1, 1.1], which is 360 units wide.
    for name, (w1, w2, b) in {"before": (3, 3, -3), "after": (3, 2, -4)}.items():
        ends = page.get_attribute(f"#steps .move .{name}", "points").replace(",", " ").split()
        s, t = np.array(ends, float).reshape(2, 2).T / 300
        assert w1 * (s - 0.1) + w2 * (1.1 - t) + b == pytest.approx([0, 0], abs=1e-3)


def test_a_sweep_offers_its_runs(write_report, open_report):
    page = open_report(write_report("-m order=cyclic threshold=0,3", **AND))
    assert page.locator("#steps .move .band").count() == 0
    page.get_by_label("Run", exact=False).and_(page.locator("select")).select_option(
        "threshold=3.0"
    )
    assert f"of {fastptron.train(**AND, threshold=3).mistakes}" in get_step_text(page)
    assert page.locator("#steps .move .band").count() == 1


def test_names_stay_text_and_fit_a_phone(write_report, open_report, write):
    name, label = "</script><i>" + "wide" * 30, "<!--<script>{{7*7}}&amp;"
    write({"mine.csv": f"{name},b,kind\n0,0,a\n0,1,a\n1,1,{label}\n"})
    page = open_report(
        write_report("dataset=file dataset.path=mine.csv dataset.positive=a order=cyclic"), 390
    )
    assert "Row 0 (line 2 of the file)" in get_step_text(page)
    assert label in page.inner_text("#steps .key")
    assert name[:20] in page.text_content("#steps .axes")
    assert page.locator("i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
