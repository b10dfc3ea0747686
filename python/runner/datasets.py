"""The built-in data sets. Each is `f(seed, **options) -> (X, y)`."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Data = tuple[NDArray[Any], NDArray[Any]]
ClassKey = str | int | None  # a class name or index
log = logging.getLogger(__name__)


class Standardized(NamedTuple):
    """Rows scaled with statistics of all of them, which makes them dependent."""

    X: NDArray[Any]
    y: NDArray[Any]


def gaussian_sep(seed: int, n: int, d: int, gap: float, unit_norm: bool = False) -> Data:
    """Standard Gaussian rows, labelled by a random plane and moved `gap` away from it."""
    _require_at_least(1, n=n, d=d)
    _require_at_least(0, gap=gap)
    rng = np.random.default_rng(seed)
    normal = _scale_to_unit_norm(rng.standard_normal(d))
    X = rng.standard_normal((n, d))
    y = np.where(np.einsum("ij,j->i", X, normal) >= 0, 1, -1)
    for side in (-1, 1):
        np.add(X, side * gap * normal, out=X, where=(y == side)[:, None])
    return _scale_to_unit_norm(X) if unit_norm else X, y


def integer_sep(seed: int, n: int, d: int, limit: int, gap: float) -> Data:
    """Uniform integer rows at a distance greater than `gap` from a random integer plane."""
    _require_at_least(1, n=n, d=d, limit=limit)
    _require_at_least(0, gap=gap)
    rng = np.random.default_rng(seed)
    normal = rng.integers(1, 4, d) * rng.choice([-1, 1], d)
    accepted = []
    for _ in range(100):
        X = rng.integers(-limit, limit + 1, (n + 100, d))
        accepted.append(X[np.abs(X @ normal) > gap * np.linalg.norm(normal)])
        if sum(map(len, accepted)) >= n:
            X = np.concatenate(accepted)[:n]
            return X, np.sign(X @ normal)
    raise ValueError(f"dataset.gap={gap} leaves almost no rows; lower it or raise dataset.limit")


def cone(seed: int, n: int, d: int, margin: float) -> Data:
    """Unit rows at distance `margin` from a plane. One mirrored pair makes that plane optimal."""
    _require_at_least(2, n=n, d=d)
    if not 0 < margin <= 1:
        raise ValueError(f"dataset.margin must be above 0 and at most 1, not {margin}")
    rng = np.random.default_rng(seed)
    Z = np.full((n, d), float(margin))
    Z[:, 1:] = math.sqrt(1 - margin**2) * _scale_to_unit_norm(rng.standard_normal((n, d - 1)))
    Z[-1, 1:] = -Z[0, 1:]
    return _assign_alternating_labels(Z)


def orthonormal(seed: int, d: int, copies: int = 1, growth: int = 1, padding: int = 0) -> Data:
    """`copies`·`growth`^i copies of each unit vector i, plus `padding` copies of the first."""
    _require_at_least(1, d=d, copies=copies, growth=growth)
    _require_at_least(0, padding=padding)
    if (d - 1) * math.log2(growth) > 40:
        raise ValueError(f"dataset.growth={growth} makes too many rows for dataset.d={d}")
    counts = copies * growth ** np.arange(d)
    axes = np.concatenate([np.repeat(np.arange(d), counts), np.zeros(padding, dtype=int)])
    return _assign_alternating_labels(np.eye(d, dtype=np.int8)[axes])


def exponential(seed: int, d: int) -> Data:
    """The rows (-1, ..., -1, 1, 0, ..., 0), whose margin shrinks as 2^-d."""
    _require_at_least(1, d=d)
    return _assign_alternating_labels(np.eye(d, dtype=np.int8) - np.tri(d, k=-1, dtype=np.int8))


def points(seed: int, rows: list[list[float]], labels: list[Any] | None = None) -> Data:
    """The given rows, all positive unless labelled."""
    if not isinstance(rows, list) or len({np.shape(row) for row in rows}) != 1:
        raise ValueError("dataset.rows must be rows of one length, as in [[1,2],[3,4]]")
    return np.array(rows), np.array([1] * len(rows) if labels is None else labels)


def circles(seed: int, n: int, noise: float, factor: float) -> Data:
    """Points at random on the unit circle, labelled -1, and on a smaller one, labelled +1."""
    if not 0 <= factor < 1:
        raise ValueError(f"dataset.factor must be at least 0 and below 1, not {factor}")
    return _sample_arcs(seed, n, noise, 2 * math.pi, factor, 0)


def moons(seed: int, n: int, noise: float) -> Data:
    """The upper half of the unit circle, labelled -1, and a lower half about (1, 1/2)."""
    return _sample_arcs(seed, n, noise, math.pi, -1, 1 + 0.5j)


def _sample_arcs(
    seed: int, n: int, noise: float, angle: float, scale: float, shift: complex
) -> Data:
    """Independent draws from an arc of the unit circle, or from a scaled and shifted copy of it."""
    _require_at_least(2, n=n)
    _require_at_least(0, noise=noise)
    rng = np.random.default_rng(seed)
    y, arc = rng.choice([-1, 1], n), np.exp(1j * rng.uniform(0, angle, n))
    arc = np.where(y > 0, scale * arc + shift, arc)
    return np.column_stack([arc.real, arc.imag]) + noise * rng.standard_normal((n, 2)), y


def iris(
    seed: int, positive: ClassKey = None, negative: ClassKey = None, multiclass: bool = False
) -> Data:
    return _load_bundled("iris", positive, negative, multiclass)


def digits(
    seed: int, positive: ClassKey = None, negative: ClassKey = None, multiclass: bool = False
) -> Data:
    X, y = _load_bundled("digits", positive, negative, multiclass)
    return X.astype(np.uint8), y


def breast_cancer(seed: int, standardize: bool = False) -> Data:
    X, y = _load_bundled("breast_cancer", "benign", "malignant")
    return Standardized((X - X.mean(axis=0)) / X.std(axis=0), y) if standardize else (X, y)


def _load_bundled(
    name: str, positive: ClassKey, negative: ClassKey, multiclass: bool = False
) -> Data:
    """Load scikit-learn's data set `name`: all classes, or `positive` against `negative`.

    `positive` defaults to the first class, and `negative` to all other classes.
    """
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    names = [str(target) for target in bunch.target_names]
    if multiclass:
        if (positive, negative) != (None, None):
            raise ValueError("multiclass=true takes no dataset.positive or dataset.negative")
        return bunch.data, np.array(names)[bunch.target]
    indices = {text: i for i, target in enumerate(names) for text in (target, str(i))}

    def get_class_index(key: str, value: str | int) -> int:
        if str(value) not in indices:
            raise ValueError(f"dataset.{key}={value} is none of the classes {', '.join(names)}")
        return indices[str(value)]

    positive_index = get_class_index("positive", 0 if positive is None else positive)
    negative_index = None if negative is None else get_class_index("negative", negative)
    if positive_index == negative_index:
        raise ValueError("dataset.positive and dataset.negative name the same class")
    negative_name = "the rest" if negative_index is None else names[negative_index]
    log.info("Class %s against %s.", names[positive_index], negative_name)
    selected = (bunch.target == positive_index) | (bunch.target == negative_index)
    selected |= negative_index is None
    return bunch.data[selected], np.where(bunch.target[selected] == positive_index, 1, -1)


def _assign_alternating_labels(Z: NDArray[Any]) -> Data:
    """Rows x with alternating labels y such that y·x = z."""
    Z[1::2] *= -1
    return Z, np.resize([1, -1], len(Z))


def _scale_to_unit_norm(X: NDArray[Any]) -> NDArray[Any]:
    """Scale each row of X to unit norm, in place."""
    X /= np.sqrt(np.einsum("...j,...j->...", X, X))[..., None]
    return X


def _require_at_least(minimum: int, **options: float) -> None:
    for key, value in options.items():
        if not minimum <= value < math.inf:
            raise ValueError(f"dataset.{key} must be at least {minimum}, not {value}")
