"""The options of the group `kernel`. Each is `f(population, **options)` and returns a kernel."""

import numpy as np

import fastptron
from runner.kernel_width import estimate_log2_gamma, select_evenly, to_gamma
from runner.population import Population


def linear(population: Population) -> None:
    return None


def polynomial(
    population: Population, degree: int, gamma: float | str, coef0: float
) -> fastptron.Polynomial:
    """With `gamma="auto"`, gamma is 1, and is chosen again if a check normalizes the columns."""
    population.settings.automatic_gamma = _is_keyword(gamma, "auto")
    return fastptron.Polynomial(degree, 1.0 if gamma == "auto" else float(gamma), coef0)


def rbf(population: Population, gamma: float | str) -> fastptron.RBF:
    if not _is_keyword(gamma, "scale"):
        return fastptron.RBF(float(gamma))
    rows = select_evenly(np.arange(population.n), population.entries_per_row)
    exponent = estimate_log2_gamma(population.copy_rows(rows), population.width)
    population.settings.automatic_gamma = True
    # A union bound over the exponents j, with weights 2/(3·(|j| + 1)·(|j| + 2)) that sum to 1.
    population.settings.delta_fraction = 2 / (3 * (abs(exponent) + 1) * (abs(exponent) + 2))
    return fastptron.RBF(to_gamma(exponent))


def _is_keyword(gamma: float | str, keyword: str) -> bool:
    """Whether `gamma` is `keyword`. Raises if it is neither that nor a number."""
    if gamma != keyword and (isinstance(gamma, bool) or not isinstance(gamma, int | float)):
        raise ValueError(f"kernel.gamma must be a number or {keyword}, not {gamma!r}")
    return gamma == keyword
