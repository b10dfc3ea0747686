import pytest

from runner.files import QuestionsError, load


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a temporary file, and return its path."""

    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def load_content(write_file):
    """Write text or bytes to a temporary file, and load it."""

    def load_content(content, name="data.csv", **options):
        return load(0, write_file(content, name), **options)

    return load_content


@pytest.fixture
def get_answers(load_content):
    """Expect a QuestionsError, and return the keys of each answer to its first question."""

    def get_answers(content, **options):
        with pytest.raises(QuestionsError) as error:
            load_content(content, **options)
        return [*error.value.questions[0].answers.values()]

    return get_answers
