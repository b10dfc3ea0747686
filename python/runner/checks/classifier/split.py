"""Train/test splits that keep dependent rows on one side, and the test-set bound for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.duplicates import list_groups
from runner.population import IndexArray, Population

MIN_GROUPS = 10  # with fewer, the test set would have under 3 independent rows
_TEST_FRACTION = 0.3
_SEED_STREAM = 70  # decouples the split from other uses of the seed


@dataclass(frozen=True)
class Split:
    """Row indices of one random split. No group has rows in both `train` and `test`."""

    train: IndexArray
    test: IndexArray
    #: One random row of each test group: an independent sample if repeated rows are copies.
    representatives: IndexArray
    #: Rows that influenced no part of the fit: an independent sample if all rows are independent.
    unused: IndexArray


def find_groups(population: Population) -> IndexArray:
    """Return the first row of each row's group: by `dataset.group`, or else by equal features.

    Declared groups are independent, so equal rows do not merge them: a merged group would count as
    one draw, however much of the distribution it holds. Labels are ignored, or a split could train
    on only the minority label of a repeated row.
    """
    return population.equal_rows if population.declared_groups is None else population.groups


def split_rows(groups: IndexArray, seed: int, has_declared_groups: bool = False) -> Split:
    """Assign 30% of the groups to the test set.

    Without declared groups, repeated rows may be copies or independent observations, and the
    bound must hold in both cases. So 30% of the rows are set aside first, and the test groups are
    chosen from the remainder alone. A group with c remaining rows is chosen with probability
    0.3 + 0.7·(-3/7)^c, whose mean over the binomial c is 0.3 for every group size. It is 1 for
    c = 0 and 0 for c = 1, so distinct rows get the plain random split.
    """
    rng = np.random.default_rng([seed, _SEED_STREAM])
    permutation = rng.permutation(len(groups))
    group_ids, first_positions, shuffled_groups = np.unique(
        groups[permutation], return_index=True, return_inverse=True
    )
    group_order = rng.permutation(len(group_ids))
    if has_declared_groups:
        is_test_group = group_order < _compute_test_size(len(group_ids))
        is_unused = is_test_group[shuffled_groups]
    else:
        is_unused = np.arange(len(groups)) < _compute_test_size(len(groups))
        counts = np.bincount(shuffled_groups[~is_unused], minlength=len(group_ids))
        is_test_group = counts == 0
        repeated = group_order[counts[group_order] > 1]
        odds = _TEST_FRACTION / (1 - _TEST_FRACTION)
        probabilities = _TEST_FRACTION + (1 - _TEST_FRACTION) * (-odds) ** counts[repeated]
        # Systematic sampling keeps the number of chosen groups within 1 of its mean.
        steps = np.diff(np.floor(rng.random() + probabilities.cumsum()), prepend=0)
        is_test_group[repeated] = steps > 0
    is_test = is_test_group[shuffled_groups]
    return Split(
        train=np.sort(permutation[~is_test & ~is_unused]),
        test=np.sort(permutation[is_test]),
        representatives=permutation[first_positions[is_test_group]],
        unused=permutation[is_unused],
    )


def assign_folds(groups: IndexArray, y: IndexArray, fold_count: int, seed: int) -> IndexArray:
    """Return each row's cross-validation fold, stratified by the label of its group's first row."""
    group_ids = np.random.default_rng([seed, _SEED_STREAM]).permutation(list_groups(groups))
    folds = np.zeros(len(groups), np.intp)
    folds[group_ids[np.argsort(y[group_ids], kind="stable")]] = np.arange(len(group_ids))
    return folds[groups] % fold_count


def compute_error_bound(split: Split, is_error: NDArray[Any], confidence: float) -> float:
    """Return a bound that holds whether repeated rows are copies or independent observations."""
    samples = split.representatives, split.unused, split.test
    return max(compute_clopper_pearson(is_error[rows], confidence) for rows in samples)


def compute_clopper_pearson(is_error: NDArray[Any], confidence: float) -> float:
    """Return the one-sided upper confidence limit of an error rate (Clopper and Pearson, 1934).

    >>> round(compute_clopper_pearson(np.arange(100) < 10, 0.95), 6)
    0.163718
    """
    from scipy.special import betaincinv

    errors, size = int(np.count_nonzero(is_error)), len(is_error)
    return float(betaincinv(errors + 1, size - errors, confidence)) if errors < size else 1.0


def _compute_test_size(count: int) -> int:
    return int(np.ceil(round(_TEST_FRACTION * count, 6)))
