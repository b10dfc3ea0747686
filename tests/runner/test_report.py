"""The content of the report's figures, read from the matplotlib objects."""

from pathlib import Path

import numpy as np
import pytest

from runner.report import assign_colors, canvas


@pytest.fixture
def draw_figures(run, monkeypatch):
    """Run a command and return its figures in report order."""
    figures = []
    monkeypatch.setattr(
        canvas, "export_figure", lambda figure, _: figures.append(figure) or {"svg": b""}
    )

    def call(line):
        run(line, report=True, figures=["svg"], out="o")
        return figures

    return call


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_axis_is_widened_when_mistakes_equal_bound(draw_figures):
    low, high = draw_figures("experiment=novikoff_tight")[0].axes[0].get_xlim()
    assert low < 15 < 25 < high


def test_ladder_legend_for_uncovered_order(draw_figures):
    names = get_legend_labels(draw_figures("experiment=uncovered_order")[-1])
    assert {"mistakes/(K + 1)", "rows updated/(K + 1)"} <= set(names)
    assert "bound holds" not in Path("o/report.html").read_text("utf-8")


@pytest.mark.parametrize(("bias", "name"), [("true", " of (x, 1)"), ("false", "")])
def test_separator_legend_names_augmented_space(draw_figures, bias, name):
    plane = draw_figures(f"dataset.n=50 dataset.d=2 bias={bias} checks=novikoff")[0]
    assert f"widest separator{name}" in get_legend_labels(plane)


def test_trend_legend_names_each_line(draw_figures):
    trend = draw_figures("experiment=dimension_free dataset.n=20,40 dataset.d=3,5")[1]
    assert set(get_legend_labels(trend)) == {"bound", "n=20", "n=40", "d=3", "d=5"}


@pytest.mark.parametrize("count", [8, 10, 40])
def test_assigned_colors_are_distinct(count):
    assert len(set(assign_colors(map(str, range(count))).values())) == count


def test_verdict_column_is_sticky(draw_figures):
    draw_figures("dataset=points checks=out_of_sample sizes=2 trials=3")
    page = Path("o/report.html").read_text("utf-8")
    assert '<td class="verdict">' in page
    assert ".verdict { position: sticky; right: 0;" in page


def get_contour_vertices(figure):
    drawn = (c for c in figure.axes[0].collections if not c.filled)
    return [path.vertices for contours in drawn for path in contours.get_paths()]


def test_kernel_boundary_lies_between_the_circles(draw_figures):
    plane = draw_figures(
        "dataset=circles dataset.n=200 kernel=polynomial kernel.degree=2 checks=novikoff"
    )[0]
    widest, learned = (points @ [1, 1j] for points in get_contour_vertices(plane))
    for curve in (widest, learned):
        assert 0.5 < abs(curve).min() <= abs(curve).max() < 1
        assert np.ptp(np.angle(curve)) > 6


def test_multiclass_plane_has_labels_and_boundaries(draw_figures):
    rows = "dataset.rows=[[0,0],[4,0],[0,4]] dataset.labels=[a,b,c] bias=true"
    plane = draw_figures(f"dataset=points {rows} multiclass=true checks=novikoff")[0]
    assert {"a", "b", "c"} <= set(get_legend_labels(plane))
    assert [len(points) > 20 for points in get_contour_vertices(plane)] == [True] * 4


def test_huge_bound_is_drawn_off_scale(draw_figures):
    rows = "dataset.rows=[[1,1e-30],[-1,1e-30]] dataset.labels=[1,1]"
    figures = draw_figures(f"dataset=points {rows} checks=novikoff")
    (figure,) = [figure for figure in figures if "mistakes made" in get_legend_labels(figure)]
    assert "bound, off scale" in get_legend_labels(figure)
    assert figure.axes[0].get_xlim()[1] < 1e4


def test_title_is_the_file_name_and_empty_sections_are_one_line(cli, write):
    rows = "".join(f"{x},{'ab'[x > 0]}\n" for x in [5, -5, 6, -6] * 10)
    write({"data/<mine>.csv": f"size,kind\n{rows}"})
    line = "dataset=file checks=[novikoff,soft] out=o report=true figures=svg"
    status, out, _ = cli(line, "dataset.path=data/<mine>.csv")
    page = Path("o/report.html").read_text("utf-8")
    assert (status, out.splitlines()[0]) == (0, "<mine>.csv")
    assert "<title>&lt;mine&gt;.csv</title>" in page
    assert "<li>The data is separable: some linear classifier gets every row right" in page
    assert '<p class="one-line"><strong>Out-of-sample bound with the best slack:' in page
