"""The kernel functions, with scikit-learn's formulas."""

from dataclasses import dataclass
from fractions import Fraction

from fastptron._options import check_integer, check_positive, check_real

#: The default memory limit of the kernel cache, in MB.
CACHE_SIZE = 1024
#: The memory that the kernel margin solver needs for its working set, in MB.
MIN_MARGIN_CACHE_SIZE = 32
MAX_DEGREE = 64


@dataclass(frozen=True)
class Polynomial:
    """The polynomial kernel k(x, x') = (gamma·x·x' + coef0)^degree.

    Parameters
    ----------
    degree : int
        The exponent, from 1 to 64.
    gamma : float, default=1
        The positive factor of the inner product.
    coef0 : float, default=1
        The nonnegative constant term.

    Raises
    ------
    ValueError
        If a parameter is out of range.

    Examples
    --------
    >>> from fastptron import Polynomial, is_separable
    >>> is_separable([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], kernel=Polynomial(2))
    True
    """

    degree: int
    gamma: float = 1
    coef0: float = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_integer(self.degree, "degree", 1, MAX_DEGREE))
        object.__setattr__(self, "gamma", check_positive(self.gamma, "gamma"))
        object.__setattr__(self, "coef0", check_real(self.coef0, "coef0", 0))

    def diagonal(self, squared_norm: Fraction) -> Fraction:
        """Return the exact k(x, x) for a row with this squared norm."""
        return (Fraction(self.gamma) * squared_norm + Fraction(self.coef0)) ** self.degree

    @property
    def _formula(self) -> tuple[int, float, float]:
        return self.degree, self.gamma, self.coef0


@dataclass(frozen=True)
class RBF:
    """The radial basis function (Gaussian) kernel k(x, x') = exp(-gamma·‖x - x'‖²).

    Parameters
    ----------
    gamma : float
        The positive factor of the squared distance. A larger value gives a narrower kernel.

    Raises
    ------
    ValueError
        If `gamma` is not positive and finite.

    Examples
    --------
    >>> from fastptron import RBF, train
    >>> train([[0], [1], [2]], [1, 0, 1], kernel=RBF(1)).predict([[0.9], [2.2]])
    array([0, 1])
    """

    gamma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", check_positive(self.gamma, "gamma"))

    def diagonal(self, squared_norm: Fraction) -> Fraction:
        """Return k(x, x), which is 1 for every row."""
        return Fraction(1)

    @property
    def _formula(self) -> tuple[int, float, float]:
        return 0, self.gamma, 0.0


type Kernel = Polynomial | RBF


def check_cache_size(cache_size: float, minimum: float = 0) -> int:
    """Convert `cache_size` from MB to bytes."""
    return int(min(check_real(cache_size, "cache_size", minimum), 2.0**40) * 2**20)
