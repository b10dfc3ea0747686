from collections.abc import Callable
from typing import Any, Literal, Self, TypedDict, final

import numpy as np
from numpy.typing import NDArray

from fastptron._estimator_input import Examples, Labels
from fastptron._options import Progress
from fastptron._rule import Rule
from fastptron._schedule import Schedule
from fastptron._stopping import Status

VERSION: str
MISTAKE_CAP: int

class DuplicateEntries(ValueError): ...

@final
class Matrix:
    def __new__(cls, array: NDArray[Any]) -> Self: ...
    @staticmethod
    def sparse(
        values: NDArray[Any],
        indices: NDArray[Any],
        starts: NDArray[np.int64],
        columns: int,
        source: Any,
    ) -> Matrix: ...
    def fingerprint(self) -> int: ...
    @property
    def source(self) -> Any: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def is_integer(self) -> bool: ...

@final
class Normalizer:
    def __new__(
        cls,
        center: NDArray[np.float64],
        scale: NDArray[np.float64],
        unit_rows: bool,
        bias_value: float,
    ) -> Normalizer: ...
    def apply[T](
        self, matrix: Matrix, function: Callable[[Matrix], T], records_factors: bool
    ) -> tuple[T, NDArray[np.float64]]: ...
    def prepare(
        self, scan: ValidatedMatrix, bias: bool, threads: int | None
    ) -> ValidatedMatrix: ...
    def copy_rows(
        self, matrix: Matrix, threads: int | None
    ) -> (
        NDArray[np.float64] | tuple[NDArray[np.float64], NDArray[np.uint32], NDArray[np.int64]]
    ): ...
    def to_original_units(self, weights: NDArray[np.float64]) -> list[float]: ...

def estimate_column_statistics(
    matrix: Matrix,
    rows: NDArray[np.uint32] | None,
    sample_size: int,
    is_centered: bool,
    amplifies_rare: bool = False,
) -> tuple[NDArray[np.float64], NDArray[np.float64], float]: ...

@final
class ValidatedMatrix:
    def __new__(cls, matrix: Matrix, bias: bool, threads: int | None) -> Self: ...
    @property
    def matrix(self) -> Matrix: ...

@final
class Data:
    def __new__(cls, validated: ValidatedMatrix, positive: NDArray[np.uint8]) -> Self: ...
    @staticmethod
    def with_classes(
        validated: ValidatedMatrix, class_indices: NDArray[np.uint32], count: int
    ) -> Data: ...
    def longest(self, threads: int | None) -> tuple[int, str, int]: ...
    @property
    def matrix(self) -> Matrix: ...
    def labels(self) -> NDArray[np.int64]: ...

type _Out = NDArray[Any] | tuple[NDArray[Any], list[int]]
type _History = tuple[
    NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float64], NDArray[np.uint64]
]

type _Formula = tuple[int, float, float]
type _Query = tuple[_Formula, bool, ValidatedMatrix, ValidatedMatrix, int | None]

def estimate_spread(examples: Examples) -> float: ...
def compute_moments(examples: Examples, threads: int | None) -> tuple[float, float]: ...
def kernel_score(query: _Query, coefficients: NDArray[np.float64], out: NDArray[Any]) -> None: ...
def kernel_votes(
    query: _Query, history: _History, end_time: int, output_count: int, out: NDArray[np.float64]
) -> None: ...
def kernel_fit(
    examples: Examples,
    classes: int,
    kernel: tuple[_Formula, bool, int],
    passes: Schedule,
    threads: int | None,
) -> tuple[_History, int, int, int, bool]: ...

@final
class LinearModel:
    def __new__(
        cls,
        plane_count: int,
        feature_count: int,
        config: tuple[bool, str, bool],
        start: list[NDArray[np.float64]] | None,
    ) -> Self: ...
    def get_state(self) -> object: ...
    @staticmethod
    def from_state(state: object) -> LinearModel: ...
    def copy(self) -> LinearModel: ...
    def set_normalizer(self, normalizer: Normalizer) -> None: ...
    def get_statistics(self) -> tuple[NDArray[np.float64], NDArray[np.float64], float] | None: ...
    def shift_averaged_intercepts(self, offsets: list[float]) -> None: ...
    def fit_blocks(
        self,
        source: Matrix | list[NDArray[Any]],
        labels: Labels,
        schedule: Schedule,
        update_limit: int,
        threads: int,
    ) -> None: ...
    def fit(self, examples: Examples, schedule: Schedule, threads: int) -> float: ...
    def partial_fit(
        self, chunk: Examples, schedule: Schedule, threads: int, sample: tuple[Matrix, bool] | None
    ) -> None: ...
    def score(self, matrix: Matrix, out: _Out, threads: int | None) -> None: ...
    def get_coefficients(self) -> NDArray[np.float64]: ...
    def get_intercepts(self) -> list[float]: ...
    def get_histories(self) -> list[tuple[_History, int]]: ...
    @property
    def feature_count(self) -> int: ...
    @property
    def is_normalized(self) -> bool: ...
    @property
    def config(self) -> tuple[bool, str, bool]: ...
    @property
    def converged(self) -> list[bool]: ...
    @property
    def mistakes(self) -> list[int]: ...
    @property
    def last_call_passes(self) -> list[int]: ...

def read_integers(text: bytes) -> tuple[NDArray[np.int64], int | None]: ...
def standard_arithmetic[T](
    function: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> T: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str) -> None: ...
def score(
    matrix: Matrix,
    weights: NDArray[Any],
    out: _Out,
    threads: int | None,
) -> None: ...
def train(
    data: Data, rule: Rule, start: NDArray[Any] | None, traced: bool
) -> tuple[
    Any,
    int,
    int | None,
    Status,
    tuple[NDArray[np.uint8], dict[int, int]],
    NDArray[np.int64] | None,
]: ...
def holdout(
    data: Data, rule: Rule, drawing: tuple[int, int] | NDArray[np.uint32]
) -> tuple[Any, ...]: ...
def ladder(
    data: Data, rule: Rule, drawing: tuple[int, int] | NDArray[np.uint32]
) -> tuple[Any, ...]: ...
def adversary_priorities(
    data: Data, goal: NDArray[np.float64], gain: float, threads: int | None
) -> NDArray[np.float64]: ...
def worst_case(data: Data, threshold: float, progress: Progress | None) -> NDArray[np.int64]: ...

class _Proofs(TypedDict):
    status: _Verdict
    lower: float
    upper: float
    weights: NDArray[np.float64] | None
    representable: bool
    support: NDArray[np.int64]
    rivals: NDArray[np.int64] | None
    coefficients: NDArray[np.float64]
    total_shortfall: float

type _Verdict = Literal["separable", "inseparable", "undecided"]

type _MarginOptions = tuple[_Formula | None, int, float, int | None, Progress | None]

def margin(data: Data, options: _MarginOptions) -> tuple[_Proofs, float, str]: ...
def bound_kernel_scores(
    query: _Query, coefficients: list[float], out: NDArray[np.float64]
) -> None: ...
def mistake_bound(radius: float, threshold: float, margin: float, updates: str) -> float: ...
def svm_margin(data: Data, options: _MarginOptions) -> _Proofs: ...
def separation(
    data: Data, options: _MarginOptions
) -> (
    tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_] | None]
    | None
): ...
def separability(data: Data, options: _MarginOptions) -> _Verdict: ...
