"""Ambiguities that only the user can resolve, collected into one error with one command."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .messages import format_command, format_overrides
from .options import Options

type Answer = dict[str, Any]  # values for fields of `Options`

_MAX_QUESTIONS = 20


class Question(ValueError):
    """An ambiguity in a file. `answers` maps each reading to its keys, the most likely first."""

    def __init__(self, problem: str, answers: dict[str, Answer]) -> None:
        super().__init__(problem, answers)
        self.problem, self.answers = problem, answers

    def __str__(self) -> str:
        choices = (f"{format_overrides(keys)} ({text})" for text, keys in self.answers.items())
        return f"{self.problem}. Answer with {' or '.join(choices)}."


def ask_boolean(problem: str, key: str, if_true: str, if_false: str, is_likely: bool) -> Question:
    """Return the question whose two readings are the values of `key`, the likelier one first."""
    readings = {True: if_true, False: if_false}
    return Question(problem, {readings[flag]: {key: flag} for flag in (is_likely, not is_likely)})


class QuestionsError(ValueError):
    """All questions about a file. `overrides` holds the first answer to each."""

    def __init__(
        self, options: Options, questions: list[Question], overrides: Answer, failure: str | None
    ) -> None:
        super().__init__(options, questions, overrides, failure)
        self.options, self.questions, self.overrides = options, questions, overrides
        self.failure = failure  # the error that remains under `overrides`
        self.other_arguments: list[str] = []  # the job's overrides outside `dataset.*`

    def __str__(self) -> str:
        lines = [f"{self.options.path}: the file has more than one reading."]
        lines += (f"{number}. {question}" for number, question in enumerate(self.questions, 1))
        if self.failure:
            lines.append(f"With the first answer to each, this error remains: {self.failure}")
        else:
            command = format_command([*self.other_arguments, "dataset=file"])
            keys = format_overrides(self.options.get_non_default_keys() | self.overrides)
            lines += ["To accept the first answer to each, run:", f"{command} {keys}"]
        return "\n".join(lines)


def collect_questions[T](read: Callable[[Options], T], options: Options) -> T:
    """Return `read(options)`, or raise one QuestionsError with every Question that it raises.

    After a question, the file is read again under its first answer. So later questions are about
    the table as it would then be parsed, and the suggested command is known to succeed.
    """
    questions: list[Question] = []
    overrides: Answer = {}
    while True:
        try:
            result = read(replace(options, decisions=[], **overrides))
        except Question as question:
            answered = overrides | next(iter(question.answers.values()))
            if answered == overrides or len(questions) == _MAX_QUESTIONS:
                raise QuestionsError(options, questions, overrides, question.problem) from None
            questions.append(question)
            overrides = answered
            if options.path.is_fifo():  # A pipe cannot be read again.
                break
        except ValueError as error:
            if not questions:
                raise
            raise QuestionsError(options, questions, overrides, str(error)) from None
        else:
            if not questions:
                return result
            break
    raise QuestionsError(options, questions, overrides, None)
