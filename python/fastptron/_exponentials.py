"""Exact arithmetic for the RBF scores of the reference implementation."""

from decimal import MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
from functools import total_ordering
from typing import Any


@total_ordering
class ExponentialSum:
    """Σ c·exp(-r) for rational c and r. It is zero only if every c is (Lindemann, Weierstrass)."""

    def __init__(self, terms: dict[Any, Any]) -> None:
        self.terms = {r: c for r, c in terms.items() if c}

    def __add__(self, other: Any) -> ExponentialSum:
        other_terms = other.terms if isinstance(other, ExponentialSum) else {0: Fraction(other)}
        return ExponentialSum(
            self.terms | {r: self.terms.get(r, 0) + c for r, c in other_terms.items()}
        )

    def __mul__(self, factor: int | Fraction) -> ExponentialSum:
        return ExponentialSum({r: factor * c for r, c in self.terms.items()})

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> ExponentialSum:
        return self * -1

    def __eq__(self, other: Any) -> bool:
        return not (self + -other).terms

    def __lt__(self, other: Any) -> bool:
        """Double the precision until the difference exceeds its rounding error bound."""
        terms, digits = (self + -other).terms, 30
        min_exponent = min(terms, default=0)
        while terms:
            with localcontext(Context(prec=digits, Emin=MIN_EMIN)):
                parts = (
                    _to_decimal(c) * _to_decimal(min_exponent - r).exp() for r, c in terms.items()
                )
                total = sum(parts, Decimal(0))
                absolute_sum = _to_decimal(sum(map(abs, terms.values())))
                if abs(total) > absolute_sum * len(terms) * Decimal(10) ** (3 - digits):
                    return total < 0
            digits *= 2
        return False


def _to_decimal(number: int | Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator
