"""The labelled rows under study, with their margin."""

import copy
import dataclasses
import hashlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fastptron
from runner import duplicates, kernel_width, margin_probe, progress
from runner.errors import RunError
from runner.settings import Settings

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.integer[Any]]
_BLOCK_ENTRIES = 1 << 19  # entries of X converted to float64 at a time
_MIN_COMPACTED_WIDTH = 1 << 16  # empty columns are dropped only from wider sparse matrices
_BINARY_COLUMN_SCALE = 1 / 1.64  # the scale that `fastptron.Normalization` gives a 0/1 column
_OUTLIER_CLIP = 4  # normalized values are clipped to this magnitude when gamma is estimated


class Population:
    """The data set that orders and checks receive.

    `X` is a numpy array, possibly memory-mapped, or a scipy CSR matrix. `y` holds -1 and +1, or
    with `multiclass` indices into `classes`. No method copies all of X. Methods that take or
    return a vector use z = y·(x, 1), or y·x without a bias, and require two classes and no kernel.
    """

    def __init__(self, data: Any, settings: Settings) -> None:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise RunError(f"a data set must return (X, y), not {type(data).__name__}")
        #: The tuple that the data set returned, with any attributes.
        self.data: Any = data
        self.prepared = fastptron.prepare(data[0], threads=settings.threads, assume_unchanged=True)
        self.X: Any = self.prepared.X
        self.n, self.width = self.prepared.shape
        self.lines: Any = getattr(data, "lines", None)
        #: Each row's index in its file, if the reader dropped rows.
        self.row_numbers: Any = getattr(data, "rows", None)
        self.declared_groups: Any = getattr(data, "groups", None)
        self.classes: Any = getattr(data, "classes", None)
        if settings.multiclass:
            run = fastptron.train(self.prepared, data[1], multiclass=True, max_mistakes=0)
            self.y = run.classes.searchsorted(np.ravel(data[1])).astype(np.int64)
            self.classes = self.classes or tuple(map(str, run.classes))
        else:
            self.y = fastptron.signs(data[1])
        if len(self.y) != self.n:
            raise RunError(f"X has {self.n:,} rows but y has {len(self.y):,} labels")
        self.settings, self.sparse = settings, not isinstance(self.X, np.ndarray)
        self.bias = settings.bias
        self.threshold = settings.threshold
        self.threads = settings.threads
        names = getattr(data, "columns", self.prepared.columns)
        if self.sparse and self.width > max(self.X.nnz, _MIN_COMPACTED_WIDTH) and self.X.nnz:
            # An empty column's weight stays 0, so leaving it out changes no result.
            self.features, indices = np.unique(self.X.indices, return_inverse=True)
            self.X = type(self.X)((self.X.data, indices, self.X.indptr))
            self.prepared = fastptron.prepare(self.X, threads=self.threads, assume_unchanged=True)
        else:
            self.features = np.arange(self.width)
        self.columns = None if names is None else [str(names[j]) for j in self.features]
        self.d = len(self.features)
        self.entries_per_row = float(self.X.nnz / self.n if self.sparse else self.d)  # on average

    @cached_property
    def equal_rows(self) -> IndexArray:
        """For each row, the index of the first row with the same features."""
        return duplicates.find_equal_rows(self.X)

    @cached_property
    def _first_copies(self) -> IndexArray:
        """For each row, the index of the first row with the same features and label."""
        return duplicates.find_first_occurrences(self.equal_rows * (self.n + 2) + self.y)

    @property
    def duplicate_count(self) -> int:
        """The number of rows that equal an earlier row in every feature and in the label."""
        return int(np.count_nonzero(self._first_copies != np.arange(self.n)))

    @cached_property
    def groups(self) -> IndexArray:
        """For each row, the index of the first row of its group.

        The groups are those that the data set declares, or else the sets of duplicate rows.
        """
        if self.declared_groups is None:
            return self._first_copies
        return duplicates.find_first_occurrences(self.declared_groups)

    def call[T](self, function: Callable[..., T], label: str, **options: Any) -> T:
        """Call the library's `function(X, y, **options)` under a progress bar named `label`."""
        with progress.bar(label) as advance:
            return function(self.prepared, self.y, progress=advance, **options)

    def with_settings(self, **changes: Any) -> Population:
        """A shallow copy with `changes` applied to the settings and the cached margin cleared."""
        other = copy.copy(self)
        other.settings = dataclasses.replace(self.settings, **changes)
        for name in ("slack", "margin", "direction"):
            vars(other).pop(name, None)
        return other

    def with_normalization(self, reference_rows: IndexArray | None = None) -> Population:
        """A shallow copy whose runs, margins and vectors z are those of the normalized rows.

        The statistics and any automatic gamma depend only on `reference_rows`, by default all rows.
        """
        rows = np.arange(self.n) if reference_rows is None else reference_rows
        reference = self.prepared if reference_rows is None else self.X[rows]
        normalization = fastptron.Normalization.fit(reference, bias=self.bias)
        scale, kernel = normalization.scale, self.settings.kernel
        if reference_rows is not None:  # a column may be constant only in these rows
            scale = np.where(np.isinf(scale), _BINARY_COLUMN_SCALE, scale)
        normalization = dataclasses.replace(normalization, scale=scale, unit_rows=not kernel)
        if self.settings.automatic_gamma:
            X = self.copy_rows(kernel_width.select_evenly(rows, self.entries_per_row))
            X = normalization.transform(X, threads=self.threads)
            exponent = kernel_width.estimate_log2_gamma(X, self.width, _OUTLIER_CLIP)
            kernel = dataclasses.replace(kernel, gamma=kernel_width.to_gamma(exponent))
        other = self.with_settings(normalization=normalization, kernel=kernel, delta_fraction=1.0)
        vars(other).pop("hard_margin", None)
        return other

    @property
    def dimension(self) -> float:
        """The dimension of the feature space, including the bias and the kernel's feature map."""
        kernel = self.settings.kernel
        if isinstance(kernel, fastptron.RBF):
            return math.inf
        if kernel and kernel.coef0:  # the constant is among these monomials
            return math.comb(self.d + kernel.degree, kernel.degree)
        degree = kernel.degree if kernel else 1
        return math.comb(self.d + degree - 1, degree) + self.bias

    @cached_property
    def slack(self) -> float:
        """The numeric value of λ, with `slack=auto` resolved."""
        if self.settings.slack != "auto":
            return float(self.settings.slack)
        options = self.settings.geometry()
        return fastptron.train(self.prepared, self.y, max_mistakes=0, **options).slack

    def margin_with(self, slack: float) -> fastptron.Margin:
        """Solve the margin with `slack` instead of `settings.slack`."""
        options = self.settings.geometry() | {"slack": slack}
        if not self.supports_margin:
            raise RunError(
                "multiclass cannot be combined with kernel under an order that needs the margin"
            )
        may_skip = not slack and margin_probe.applies_to(self.n, self.settings)
        if may_skip and (margin := margin_probe.find_small_margin(self.X, self.y, options)):
            return margin
        label = "Solving the soft margin" if slack else "Solving the margin"
        return self.call(fastptron.margin, label, **options)

    @cached_property
    def margin(self) -> fastptron.Margin:
        return self.margin_with(self.slack)

    @property
    def has_margin(self) -> bool:
        """Whether `margin` has been computed."""
        return "margin" in vars(self)

    @cached_property
    def hard_margin(self) -> fastptron.Margin | None:
        """The margin at slack 0, or None for a kernel job that would not otherwise solve it."""
        if not self.supports_margin or (self.settings.kernel and self.slack):
            return None
        return self.margin_with(0) if self.slack else self.margin

    @property
    def supports_margin(self) -> bool:
        """Whether `margin` can be solved, which it cannot for many classes with a kernel."""
        return not (self.settings.multiclass and self.settings.kernel)

    @property
    def separable(self) -> bool:
        return self.margin.status == "separable"

    @property
    def bound(self) -> float:
        """(D² + 2·threshold)/M², rounded up; infinite without a separator."""
        return self.margin.bound(self.threshold)

    @property
    def effective_radius(self) -> float:
        """√(D² + 2·threshold). One update adds at most its square to |w|²."""
        return math.hypot(self.margin.radius, *[math.sqrt(self.threshold)] * 2)

    @cached_property
    def direction(self) -> FloatArray:
        """The unit maximum-margin separator u, excluding any slack coordinates."""
        self._require_one_vector()
        vector = self.get_weight_vector(self.margin)
        return vector if self.slack else vector / compute_norm(vector)

    def get_weight_vector(self, model: Any) -> FloatArray:
        """The weights and bias of a `Run` or a `Margin` as one vector in the space of z.

        With `multiclass` it has one row per class.
        """
        if self.settings.normalization:
            return np.asarray(model.normalized_weights)
        vector = np.asarray(model.weights, dtype=np.float64)
        return np.append(vector, np.expand_dims(model.bias, -1), axis=-1) if self.bias else vector

    def scores(self, vector: FloatArray) -> FloatArray:
        """vector·z for every row."""
        return np.asarray(self._score_rows(vector) * self.y)

    def _require_one_vector(self) -> None:
        self.settings.refuse("a plugin that needs one vector of weights", "multiclass", "kernel")

    def _score_rows(self, vector: FloatArray) -> FloatArray:
        """The scores of all rows, for a `vector` in the format of `get_weight_vector`."""
        blocks: Any = [self.prepared]
        if normalization := self.settings.normalization:
            blocks = map(self.copy_normalized_rows, self.split_into_blocks(np.arange(self.n)))
        width = self.d + bool(normalization and normalization.bias)
        weights, bias = vector[..., :width], vector[..., width:].sum(axis=-1)
        parts = [fastptron.scores(X, weights, bias, threads=self.threads) for X in blocks]
        return np.concatenate(parts)

    def combine(self, rows: IndexArray, coefficients: NDArray[Any]) -> FloatArray:
        """The sum of coefficient·z over the given rows."""
        self._require_one_vector()
        signed = coefficients * self.y[rows].astype(np.float64)
        total = np.zeros(self.d + self.bias)
        for block in self.split_into_blocks(np.arange(len(rows))):
            X = self.copy_normalized_rows(rows[block])
            # einsum avoids BLAS, whose thread pool ignores `threads` and oversubscribes cores.
            part = X.T @ signed[block] if self.sparse else np.einsum("i,ij->j", signed[block], X)
            total[: len(part)] += part
        if self.bias and not self.settings.normalization:
            total[-1] = signed.sum()
        return total

    def leads(self, model: Any) -> FloatArray:
        """Each row's functional margin under `model`, a `Run` or a `Margin`.

        That is y·score, or with `multiclass` the score of the row's class minus the highest other
        score. Signs are exact, and the slack term is excluded.
        """
        if self.settings.normalization and not self.settings.kernel:
            scores = self._score_rows(self.get_weight_vector(model))
        else:
            scores = model.decision_function(self.prepared, threads=self.threads)
        if not self.settings.multiclass:
            return np.asarray(scores * self.y)
        own_class = np.arange(self.n), self.y
        leads, scores[own_class] = scores[own_class], -np.inf
        return np.asarray(leads - scores.max(axis=1))

    def norm(self, model: Any) -> float:
        """The Euclidean norm of the weights and bias of `model`, excluding slack coordinates."""
        if (expansion := model.expansion) is None:
            return compute_norm(self.get_weight_vector(model))
        scores = model.decision_function(self.X[expansion.support], threads=self.threads)
        return math.sqrt(max(0, (expansion.coefficients * scores).sum()))

    def get_row_numbers(self, rows: IndexArray) -> IndexArray:
        """Map indices into X to the row numbers shown to users, which count dropped rows too."""
        return rows if self.row_numbers is None else np.take(self.row_numbers, rows)

    def listed(self, rows: IndexArray) -> pd.DataFrame:
        """A table of `rows` with the columns `row`, `line` and `label`, numbered as in the file."""
        class_indices = self.y[rows] if self.settings.multiclass else (self.y[rows] + 1) // 2
        labels = np.array(self.classes or ("negative", "positive"), object)[class_indices]
        lines = None if self.lines is None else np.take(self.lines, rows)
        table = pd.DataFrame({"row": self.get_row_numbers(rows), "line": lines, "label": labels})
        return table.astype({"row": "int64", "line": "Int64", "label": "string"})

    def list_features(self) -> pd.DataFrame:
        """A table of the columns of X, with their original `feature` index and their `name`."""
        table = pd.DataFrame({"feature": self.features, "name": self.columns})
        return table.astype({"feature": "Int64", "name": "string"})

    def split_into_blocks(self, rows: IndexArray) -> list[IndexArray]:
        """Consecutive parts of `rows`, each selecting about `_BLOCK_ENTRIES` entries of X."""
        block_size = max(1, int(_BLOCK_ENTRIES / (self.entries_per_row + 1)))
        return [rows[start : start + block_size] for start in range(0, len(rows), block_size)]

    def copy_rows(self, rows: IndexArray) -> Any:
        """A float64 copy of `rows` of X, sparse if X is sparse."""
        return self.X[rows].astype(np.float64, copy=False)

    def copy_normalized_rows(self, rows: IndexArray) -> Any:
        """`copy_rows` after any normalization, which without a kernel appends the bias column."""
        if normalization := self.settings.normalization:
            return normalization.transform(self.X[rows], threads=self.threads)
        return self.copy_rows(rows)

    def compute_digest(self) -> str:
        """A SHA-256 hash of the data, used to detect stale stored results."""
        X, lines = self.X, np.ravel(() if self.lines is None else self.lines)
        metadata = [self.width, self.columns, self.classes, self.sparse or X.flags.fnc]
        hasher = hashlib.sha256(repr(metadata).encode())
        arrays = [X.data, X.indices, X.indptr] if self.sparse else [X.T if X.flags.fnc else X]
        arrays += [self.y, self.features, lines, self.row_numbers, self.declared_groups]
        for array in (np.asarray(array) for array in arrays if array is not None):
            hasher.update(f"{array.dtype} {array.shape}".encode())
            for block in np.array_split(array, array.size // _BLOCK_ENTRIES + 1):
                hasher.update(block.tobytes())
        return hasher.hexdigest()


def compute_norm(vector: Any) -> float:
    """The Euclidean norm, computed with scaling to avoid overflow and underflow."""
    vector = np.asarray(vector, dtype=np.float64)
    scale = float(np.abs(vector).max(initial=0))
    return scale * math.sqrt(np.square(vector / scale).sum()) if scale else 0.0
