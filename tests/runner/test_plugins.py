"""One function and one YAML file add a data set, an order or a check."""

import base64
import importlib
import pickle
from pathlib import Path

import pandas as pd
import pytest

from runner import RunError

CODE = """
    import logging
    import pandas as pd
    import fastptron

    def line(seed, n):
        logging.getLogger("runner.mine").info("Made %d rows.", n)
        return [[i] for i in range(n)], [i > 1 for i in range(n)]

    def last(population):
        return lambda state: state.wrong[-1]

    def count(population, order, settings, times):
        run = fastptron.train(population.X, population.y, order=order, **settings.training())
        return {"count": pd.DataFrame({"total": [run.mistakes * times]})}

    def broken(population):
        return lambda state: {}["oops"]
"""
LINE = "dataset=line order=last checks=[novikoff,out_of_sample,count] trials=5"


def create_option_files(directory, module):
    return {
        f"{directory}/dataset/line.yaml": f"# Rows on a line.\n_target_: {module}.line\nn: 5",
        f"{directory}/order/last.yaml": f"_target_: {module}.last",
        f"{directory}/check/count.yaml": f"_target_: {module}.count\ntimes: 2",
    }


@pytest.fixture
def local_plugins(write):
    write({**create_option_files("p", "mine"), "p/mine.py": CODE})


def test_plugins_load_from_config_directory(local_plugins, cli):
    status, out, _ = cli(f"-cd p {LINE} dataset.n=6 check.count.times=3 out=o")
    assert status == 0
    assert "Made 6 rows." in out
    row = pd.read_csv("o/count.csv").iloc[0]
    assert (row.dataset, row.order) == ("line", "last")
    assert row.total == 3 * pd.read_csv("o/novikoff.csv").mistakes[0]
    assert not pd.read_csv("o/out_of_sample.csv").covered.any()
    assert "Rows on a line." in cli("-cd p --help")[1]


def test_unresolved_annotations_are_accepted(write, run):
    code = CODE.replace("def line(seed, n):", "def line(seed: Seed, n: int) -> np.ndarray:")
    write({**create_option_files("p", "annotated"), "p/annotated.py": code})
    assert run(f"-cd p {LINE}")["novikoff"].verdict[0] == "holds"
    with pytest.raises(RunError, match="an integer"):
        run(f"-cd p {LINE} dataset.n=many")


def test_plugins_load_from_entry_point(write, run, monkeypatch, tmp_path):
    write(
        {
            **create_option_files("site/extras/conf", "extras"),
            "site/extras/__init__.py": CODE,
            "site/extras-1.0.dist-info/METADATA": "Name: extras\nVersion: 1.0",
            "site/extras-1.0.dist-info/entry_points.txt": "[fastptron.plugins]\nx = extras.conf",
        }
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    tables = run(LINE)
    assert tables["count"].total[0] == 2 * tables["novikoff"].mistakes[0]


@pytest.mark.parametrize(
    ("file", "line"),
    [("dataset/iris", "dataset=iris"), ("order/shuffled", ""), ("check/hinge", "checks=[hinge]")],
)
def test_name_conflict_is_an_error_only_if_selected(write, cli, file, line):
    write({f"p/{file}.yaml": "_target_: mine.f"})
    status, _, err = cli(f"-cd p {line}")
    assert (status, err.count(f"{file}.yaml")) == (2, 2)
    status, _, err = cli("-cd p dataset=xor order=cyclic")
    assert (status, "name clash" in err) == (0, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("_target_: absent.f", "No module named 'absent'"),
        ("covered: true", "_target_"),
        ("_target_: [", "YAML"),
        ("_target_: mine.last\ncovered: maybe", "true or false"),
        ("_target_: mine.broken", "KeyError: 'oops' (mine.py, line"),
    ],
)
def test_plugin_error_names_its_cause(local_plugins, write, cli, text, cause):
    write({"p/order/bad.yaml": text})
    status, _, err = cli("-cd p dataset=points order=bad")
    assert (status, cause in err) == (2, True)


def test_run_propagates_plugin_exception(local_plugins, write, run):
    write({"p/order/bad.yaml": "_target_: mine.broken"})
    with pytest.raises(KeyError, match="oops"):
        run("-cd p dataset=points order=bad")


REPORTING_CODE = """
    import pandas as pd
    from matplotlib.figure import Figure
    from runner.report import Section

    def check(population, order, settings, tol):
        return {"tol": pd.DataFrame({"doubled": [2 * tol]}), "_dots": pd.DataFrame({"x": [1, 2]})}

    def summary(results):
        doubled = results[0].tables["tol"].doubled[0]
        return [Section("Mine", [f"<Twice> is {doubled}."], html="<button>Step</button>")]

    def figures(results):
        figure = Figure()
        figure.add_subplot(title="$a$").plot(results[0].tables["_dots"].x)
        yield "dots", "Two <dots>.", figure
"""


def test_check_hooks_add_sentences_figure_and_html(write, cli):
    hooks = "_target_: own.check\n_summary_: own.summary\n_figures_: own.figures\ntol: 1e-3"
    write({"p/check/own.yaml": hooks, "p/own.py": REPORTING_CODE})
    status, out, _ = cli("-cd p dataset=xor checks=own out=o report=true figures=svg")
    assert (status, "<Twice> is 0.002." in out) == (0, True)
    page, svg = Path("o/report.html").read_text("utf-8"), Path("o/dots.svg").read_bytes()
    assert base64.b64encode(svg).decode() in page
    for text in ("&lt;Twice&gt; is 0.002.", "Two &lt;dots&gt;.", "<button>Step</button>"):
        assert text in page


def test_tables_are_written_despite_figure_error(write, cli):
    hooks = "_target_: own.check\n_figures_: own.absent\ntol: 1"
    write({"p/check/own.yaml": hooks, "p/own.py": REPORTING_CODE})
    status, _, err = cli("-cd p dataset=xor checks=own out=o report=true")
    assert (status, "check.own._figures_" in err) == (2, True)
    assert pd.read_csv("o/tol.csv").doubled[0] == 2


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_edited_plugin_is_reloaded(local_plugins, write, run, launcher):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher", reason="needs the cluster extra")
    line = "-cd p dataset=points order=cyclic checks=count"
    sweep = f"-m {line} seed=0,1 hydra/launcher={launcher}"
    assert run(line, out="o")["count"].total.tolist() == [8]
    for factor in (3, 5):
        write({"p/mine.py": CODE.replace("* times", f"* {factor}")})
        assert run(sweep, out="o")["count"].total.tolist() == [4 * factor] * 2


def test_preimported_plugin_disables_result_cache(local_plugins, run, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path / "p")
    module = importlib.import_module("mine")
    for total in (1, 2):
        module.count = lambda *_, total=total, **__: {"count": pd.DataFrame({"total": [total]})}
        assert run("-cd p dataset=xor checks=count", out="o")["count"].total[0] == total


def test_run_takes_functions(run):
    def seen(population, order, settings):
        return {"seen": pd.DataFrame({"covered": [settings.covered], "n": [population.n]})}

    def last(population):
        return lambda state: state.wrong[-1]

    tables = run("dataset=points", order=last, checks=["novikoff", seen])
    assert tables["seen"][["order", "covered", "n"]].to_numpy().tolist() == [["last", False, 5]]
    direct = run("dataset=points", order=lambda state: state.wrong[-1], checks="novikoff")
    assert direct["novikoff"].mistakes[0] == tables["novikoff"].mistakes[0]
    declared = run("dataset=points", order={"_target_": last, "covered": True}, checks=seen)
    assert declared["seen"].covered[0]


def test_order_traits_are_declared_or_inferred(run):
    def shuffled(population):
        return "shuffled"

    for order in (shuffled, {"_target_": lambda state: state.wrong[0], "traits": ["random"]}):
        with pytest.raises(RunError, match="deterministic"):
            run("dataset=points exact=true", order=order)
    backwards = run("dataset=points checks=hinge", order=lambda population: [4, 3, 2, 1, 0])
    assert backwards["hinge"].own_order[0]


def test_dataset_metadata_reaches_population(write, run):
    code = """
        class Data(tuple):
            columns, lines, classes = ["=a", "b"], [2, 4], ("no", "yes")

        def load(seed):
            return Data(([[2, 1], [-1, -2]], [1, -1]))
    """
    write({"p/dataset/named.yaml": "_target_: named.load", "p/named.py": code})

    def about(population, order, settings):
        return {"about": pd.DataFrame({"line": population.lines, "label": population.classes})}

    tables = run("-cd p dataset=named order=cyclic", checks=["novikoff", about], out="o")
    assert tables["about"][["line", "label"]].to_numpy().tolist() == [[2, "no"], [4, "yes"]]
    weights = pd.read_csv("o/weights.csv")[["name", "weight"]]
    assert weights.to_numpy().tolist() == [["'=a", 2], ["b", 1], ["(bias)", 1]]


def test_check_pickles_are_published_per_job(run):
    def save_seed(population, order, settings):
        return {"seed.pickle": pickle.dumps(settings.seed)}

    run("dataset=xor seed=3", checks=save_seed, out="single")
    run("-m dataset=xor seed=4,5", checks=save_seed, out="sweep")
    actual = {
        path.as_posix(): pickle.loads(path.read_bytes()) for path in Path().glob("*/*.pickle")
    }
    assert actual == {"single/seed.pickle": 3, "sweep/seed-0.pickle": 4, "sweep/seed-1.pickle": 5}
