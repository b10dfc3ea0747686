"""Results do not depend on the caller's floating-point mode."""

import contextlib
import ctypes
import ctypes.util
import platform

import ml_dtypes
import numpy as np
import pytest

import fastptron


@contextlib.contextmanager
def set_floating_point_mode(bits):
    """Set `bits` in MXCSR, the last field of glibc's floating-point environment."""
    if (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"):
        pytest.skip("sets the mode through glibc on x86-64")
    libm, original = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(original)
    changed = (ctypes.c_uint32 * 8)(*original[:7], original[7] | bits)
    libm.fesetenv(changed)
    try:
        yield
        libm.fegetenv(changed)
        assert changed[7] & bits == bits, "the caller's mode was not restored"
    finally:
        libm.fesetenv(original)


@pytest.mark.parametrize("bits", [0x8040, 0x4000], ids=["flush to zero", "round upwards"])
@pytest.mark.parametrize(
    "tiny", [np.float32(1e-39), 1e-170, 5e-324, np.float16(1e-7), ml_dtypes.bfloat16(1e-39), 0.1]
)
def test_no_call_depends_on_the_floating_point_mode(bits, tiny):
    rows = (np.array([[3, 1], [-1, 2], [-2, -3], [5, 1]]) * float(tiny)).astype(type(tiny))
    y, tall = np.array([1, -1, -1, 1]), np.tile(rows, (200_000, 1))
    options, lists = {"bias": False}, [list(row) for row in rows]
    kernel_options = {"kernel": fastptron.Polynomial(1, coef0=0), "max_passes": 3}
    calls = [
        lambda: fastptron.is_separable(rows, y, **options),
        lambda: fastptron.is_separable(lists, y, **options),
        lambda: fastptron.margin(rows, y, **options).lower,
        lambda: fastptron.svm_margin(rows, y).upper,
        lambda: fastptron.train(rows, y, **options).decision_function(rows),
        lambda: fastptron.train(rows, y, threshold=5e-324, max_passes=3, **options).weights,
        lambda: fastptron.train(rows, y, **options).predict(tall, threads=2),
        lambda: fastptron.holdout(rows, y, size=2, trials=9, **options).errors,
        lambda: fastptron.ladder(rows, y, size=2, trials=9, **options).bound_upper,
        lambda: fastptron.scores(rows, rows[0]),
        lambda: fastptron.train(rows, y, multiclass=True, slack="auto", **options).predict(rows),
        lambda: fastptron.train(rows, y, **kernel_options, **options).decision_function(rows),
        lambda: fastptron.margin(rows, y, slack=1).shortfalls,
        lambda: fastptron.Perceptron(fit_intercept=False).fit(rows, y).coef_,
    ]
    expected = [np.asarray(call()).tobytes() for call in calls]
    with set_floating_point_mode(bits):
        actual = [call() for call in calls]
    assert [np.asarray(value).tobytes() for value in actual] == expected
