"""An exact, fast perceptron with certified margins.

>>> import fastptron
>>> run = fastptron.train([[2, 1], [1, 2], [-1, -2], [-2, -1]], [1, 1, -1, -1])
>>> run.weights, run.bias, run.mistakes, run.status
(array([2, 1]), 1, 1, 'converged')
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastptron._core import MISTAKE_CAP
from fastptron._core import VERSION as __version__
from fastptron._expansion import Expansion
from fastptron._guarantee import error_bound
from fastptron._kernels import RBF, Polynomial
from fastptron._labels import signs
from fastptron._matrix import Prepared, prepare
from fastptron._normalization import Normalization
from fastptron._orders import ORDERS, Greedy, State
from fastptron._predict import scores
from fastptron._stopping import StoppedWarning
from fastptron._train import Run, train

if TYPE_CHECKING:
    from fastptron import reference
    from fastptron._adversary import adversary
    from fastptron._estimator import Perceptron
    from fastptron._geometry import (
        Margin,
        SvmMargin,
        UndecidedError,
        is_separable,
        margin,
        svm_margin,
    )
    from fastptron._holdout import Holdout, Ladder, holdout, ladder
    from fastptron._kernel_estimator import KernelPerceptron
    from fastptron._separation import Separation, separation
    from fastptron._worst_case import WorstCase, worst_case

__all__ = [
    "MISTAKE_CAP",
    "ORDERS",
    "RBF",
    "Expansion",
    "Greedy",
    "Holdout",
    "KernelPerceptron",
    "Ladder",
    "Margin",
    "Normalization",
    "Perceptron",
    "Polynomial",
    "Prepared",
    "Run",
    "Separation",
    "State",
    "StoppedWarning",
    "SvmMargin",
    "UndecidedError",
    "WorstCase",
    "__version__",
    "adversary",
    "error_bound",
    "holdout",
    "is_separable",
    "ladder",
    "margin",
    "prepare",
    "reference",
    "scores",
    "separation",
    "signs",
    "svm_margin",
    "train",
    "worst_case",
]

# These are imported on first use, to keep start-up short. scikit-learn alone takes about a second.
_LAZY_NAMES = {
    "_adversary": ["adversary"],
    "_estimator": ["Perceptron"],
    "_geometry": ["Margin", "SvmMargin", "UndecidedError", "is_separable", "margin", "svm_margin"],
    "_holdout": ["Holdout", "Ladder", "holdout", "ladder"],
    "_kernel_estimator": ["KernelPerceptron"],
    "_separation": ["Separation", "separation"],
    "_worst_case": ["WorstCase", "worst_case"],
}


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module("fastptron.reference")
    for module, names in _LAZY_NAMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"fastptron.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
