import shlex

import pytest

import runner
from runner.files import QuestionsError

ROWS = [f"{i + 101},{i % 4}.5,{['Red', 'red', 'blue'][i % 3]},{'ab'[i % 2]}" for i in range(12)]
ROWS[3], ROWS[5] = ROWS[3].replace("3.5", "3..5"), ROWS[5].replace("1.5", "NULL")
CONTENT = "\n".join(["trial,mass,colour,kind", *ROWS, "Total,9,,"])


def test_all_questions_are_reported_at_once(load_content):
    with pytest.raises(QuestionsError) as error:
        load_content(CONTENT)
    assert len(error.value.questions) == 4
    assert error.value.overrides == {
        "footer": 1,
        "ignore": ["trial"],
        "missing": ["NULL", "3..5"],
        "spelling": "loose",
    }


def test_pasted_command_runs_and_keeps_the_other_arguments(write_file, tmp_path):
    path = write_file(CONTENT, "it's (my) $data.csv")
    arguments = ["checks=novikoff", "seed=7", "report=false", f"out={tmp_path / 'out'}"]
    with pytest.raises(ValueError, match="first answer") as error:
        runner.run("dataset=file", f"dataset.path={path}", "dataset.positive=a", *arguments)
    command = shlex.split(str(error.value).splitlines()[-1])
    assert command[:3] == ["python", "-m", "runner"]
    assert "dataset.positive=a" in command
    assert runner.run(*command[3:])["novikoff"].seed.tolist() == [7]


def test_no_command_is_offered_if_an_error_remains(load_content):
    with pytest.raises(QuestionsError, match=r"error remains: .* no row has the label") as error:
        load_content(CONTENT, positive="c")
    assert "python -m runner" not in str(error.value)
