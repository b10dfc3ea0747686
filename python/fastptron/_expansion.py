"""Weights in dual form: a kernel expansion, and the update history of a voted perceptron."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike, to_float64
from fastptron._kernels import Kernel
from fastptron._matrix import scan_matrix
from fastptron._options import check_threads


def _create_query(
    kernel: Kernel, bias: bool, support: Any, X: MatrixLike, threads: int | None
) -> _core._Query:
    threads = check_threads(threads)
    scans = scan_matrix(support, True, threads), scan_matrix(X, True, threads)
    return kernel._formula, bias, *scans, threads


def _is_empty(X: MatrixLike) -> bool:
    return bool(getattr(X, "shape", (1,))[0] == 0)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A kernel expansion: the score of x is Σ coefficients[j]·(k(X[j], x) + has_bias).

    Attributes
    ----------
    kernel : Polynomial or RBF
        The kernel k.
    has_bias : bool
        Whether 1 is added to the kernel.
    X : {ndarray, sparse matrix} of shape (n_support, n_features)
        A copy of the support vectors.
    coefficients : ndarray of shape (n_support,) or (n_support, n_classes)
        The signed dual coefficient of each support vector; with `multiclass`, one for each class.
    support : ndarray of int64, shape (n_support,), or None
        The index of each support vector in the training data. None in an older pickle.

    Examples
    --------
    >>> from fastptron import RBF, train
    >>> expansion = train([[0], [5]], [0, 1], kernel=RBF(1)).expansion
    >>> expansion.X.tolist(), expansion.coefficients.tolist()
    ([[0], [5]], [-1.0, 1.0])
    """

    kernel: Kernel
    has_bias: bool
    X: Any = field(repr=False)
    coefficients: NDArray[np.float64] = field(repr=False)
    support: NDArray[np.int64] | None = field(default=None, repr=False)

    def evaluate(
        self, X: MatrixLike, classes: NDArray[Any] | None, threads: int | None
    ) -> NDArray[Any]:
        """Return the scores of the rows of X, or their predicted labels if `classes` is given."""
        support, multiclass = self.X, self.coefficients.ndim == 2
        coefficients = np.ascontiguousarray(
            self.coefficients if multiclass else self.coefficients[:, None]
        )
        vector_count = coefficients.shape[1]
        if _is_empty(support):
            support, coefficients = np.zeros((1, support.shape[1])), np.zeros((1, vector_count))
        dtype = np.intp if multiclass and classes is not None else np.float64
        out: NDArray[Any] = np.empty(0, dtype)
        if not _is_empty(X):
            query = _create_query(self.kernel, self.has_bias, support, X, threads)
            width = vector_count if classes is None else 1
            out = np.empty(query[3].matrix.shape[0] * width, dtype)
            _core.kernel_score(query, coefficients, out)
        if classes is None:
            return out.reshape(-1, vector_count) if multiclass else out
        return np.asarray(classes.take(out if multiclass else (out >= 0).view(np.uint8)))


def bound_scores(expansion: Expansion, X: MatrixLike, threads: int | None) -> NDArray[np.float64]:
    """Return two rows: the rounded two-class scores of X, and a proved bound on each error."""
    query = _create_query(expansion.kernel, expansion.has_bias, expansion.X, X, threads)
    out = np.empty((2, query[3].matrix.shape[0]))
    _core.bound_kernel_scores(query, expansion.coefficients.tolist(), out.reshape(-1))
    return out


class History(NamedTuple):
    """An update log: at time ``times[i]``, vector ``classes[i]`` gained ``steps[i] * X[rows[i]]``.

    Time counts the rows presented.
    """

    rows: NDArray[np.uint32]
    classes: NDArray[np.uint32]
    steps: NDArray[np.float64]
    times: NDArray[np.uint64]

    def reindex_to_support(self) -> tuple[NDArray[np.uint32], History]:
        """Return the distinct updated rows, and the history with `rows` as indices into them."""
        support, indices = np.unique(self.rows, return_inverse=True)
        return support, self._replace(rows=indices.astype(np.uint32))


@dataclass(eq=False)
class Voters:
    """Every intermediate weight vector of a run, stored as its update log.

    The field names are pickle keys.
    """

    kernel: Kernel
    has_bias: bool
    #: The number of weight vectors: one for each class under the joint rule, otherwise 1.
    planes: int
    #: The number of rows presented.
    end: int = 0
    #: A linked list of (support vectors, history, earlier parts), with one node for each call.
    parts: tuple[Any, History, Any] | None = None

    def with_history(self, X: Any, history: History, end: int) -> Voters:
        """Return a copy with `history` appended. Its `rows` are indices into X."""
        parts = self.parts
        if len(history.rows):
            support, history = history.reindex_to_support()
            parts = X[support], history, parts
        return Voters(self.kernel, self.has_bias, self.planes, end, parts)

    def with_initial_weights(self, start: NDArray[np.float64]) -> Voters:
        """Return a copy that starts from `start`, of shape (planes, n_features + 1), bias last.

        This requires the linear kernel. Adding a row of weights also adds 1 to the bias, so two
        updates on a row of zeros cancel that and add the initial bias.
        """
        indices = np.arange(self.planes, dtype=np.uint32)
        rows = np.r_[indices, np.full(2 * self.planes, self.planes, np.uint32)]
        steps = np.r_[np.ones(self.planes), -np.ones(self.planes), start[:, -1]]
        history = History(rows, np.tile(indices, 3), steps, np.zeros(len(rows), np.uint64))
        return self.with_history(np.r_[start[:, :-1], 0 * start[:1, :-1]], history, 0)

    def compute_vote_fractions(self, X: MatrixLike, threads: int | None) -> NDArray[np.float64]:
        """Return each row's fraction of the votes for each class.

        With one weight vector, the single column is the positive fraction minus the negative one.
        """
        out = np.zeros((X.shape[0], self.planes))
        if (parts := self._merge_parts()) is not None and len(out):
            query = _create_query(self.kernel, self.has_bias, parts[0], X, threads)
            _core.kernel_votes(query, parts[1], self.end, self.planes, out.reshape(-1))
        return out / max(self.end, 1)

    def _merge_parts(self) -> tuple[Any, History, None] | None:
        parts, supports, histories = self.parts, [], []
        while parts is not None:
            support, history, parts = parts
            supports.append(support)
            histories.append(history)
        if len(supports) > 1:
            supports.reverse()
            offsets = np.cumsum([0, *(support.shape[0] for support in supports)], dtype=np.uint32)
            shifted = [
                history._replace(rows=history.rows + offset)
                for history, offset in zip(histories[::-1], offsets, strict=False)
            ]
            history = History(*map(np.concatenate, zip(*shifted, strict=True)))
            self.parts = stack_rows(supports), history, None
        return self.parts

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "parts": self._merge_parts()}


def stack_rows(blocks: Sequence[Any]) -> Any:
    """Stack dense or sparse blocks of mixed dtypes, raising if a value would be rounded."""
    from scipy import sparse

    if len({block.dtype for block in blocks}) > 1:
        for block in blocks:
            to_float64(block if isinstance(block, np.ndarray) else block.data, "X")
        blocks = [block.astype(np.float64) for block in blocks]
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def resolve_votes(fractions: NDArray[np.float64], classes: NDArray[Any] | None) -> NDArray[Any]:
    """Return vote fractions as decision scores, or the winning labels if `classes` is given."""
    if fractions.shape[1] > 1:
        return fractions if classes is None else classes.take(fractions.argmax(axis=1))
    scores = fractions[:, 0]
    return scores if classes is None else classes.take((scores >= 0).view(np.uint8))
