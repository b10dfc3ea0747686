"""The extension under signals, failing callbacks, threads, forks and memory limits."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cases
import fastptron

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, forks and rlimits")
NOISE = np.random.default_rng(0).standard_normal((3000, 8)), np.arange(3000) % 2
UNLIMITED_PASSES = {"max_passes": 10**15}
CALLS = {
    **{
        order: lambda order=order, **options: fastptron.train(*NOISE, order=order, **options)
        for order in ("cyclic", "reshuffled", "uniform", "most_violated")
    },
    **{
        name: lambda lift_options=lift_options, **options: fastptron.train(
            *NOISE, **lift_options, **options
        )
        for name, lift_options in {
            "classes": {"multiclass": True},
            "kernel": {"kernel": fastptron.Polynomial(2)},
        }.items()
    },
    "holdout": lambda **options: fastptron.holdout(*NOISE, size=900, trials=40, **options),
    "ladder": lambda **options: fastptron.ladder(*NOISE, size=900, trials=40, **options),
}


class CallbackError(Exception):
    pass


def raise_callback_error(*_):
    raise CallbackError("from the callback")


@linux_only
@pytest.mark.parametrize("name", CALLS)
def test_sigint_interrupts_a_call(name):
    """Another thread sends SIGINT once the `progress` callback shows that the core is running."""
    running = threading.Event()
    sender = threading.Thread(
        target=lambda: running.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True
    )
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        CALLS[name](progress=lambda *_: running.set(), **UNLIMITED_PASSES)
    sender.join()


@pytest.mark.parametrize("name", CALLS)
def test_an_exception_in_progress_propagates(name):
    with pytest.raises(CallbackError, match="from the callback"):
        CALLS[name](progress=raise_callback_error, **UNLIMITED_PASSES)


def test_an_exception_in_an_order_propagates():
    with pytest.raises(CallbackError, match="from the callback"):
        CALLS["holdout"](order=raise_callback_error)


def compute_holdout_errors(_=None):
    X, y = cases.generate_separable(np.random.default_rng(1), 20_000, 60, 0.2)
    option_sets = {}, {"slack": "auto", "multiclass": True}, {"kernel": fastptron.RBF(0.01)}
    return [
        fastptron.holdout(
            X[:n], y[:n], size=200, trials=40, threads=2, **lift_options
        ).errors.tolist()
        for n, lift_options in zip((20_000, 2000, 700), option_sets, strict=True)
    ]


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compute_holdout_errors, range(4))) == [compute_holdout_errors()] * 4


@linux_only
def test_a_call_after_a_fork():
    context, expected = multiprocessing.get_context("fork"), compute_holdout_errors()
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(compute_holdout_errors()), daemon=True)
    child.start()
    assert queue.get(timeout=60) == expected
    child.join()


def run_with_memory_limit(setup, call, megabytes):
    """Run `call` in a process whose address space can grow by `megabytes` after `setup`."""
    script = f"""
import resource, sys, numpy as np, scipy.sparse as sp, fastptron
{setup}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {megabytes} * 2**20,) * 2)
try:
    {call}
except MemoryError as error:
    print("refused")
    print("MemoryError:", error, file=sys.stderr)
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "fastptron.train(wide, [0, 1])",
        "fastptron.holdout([[0], [1]], [0, 1], size=1, trials=10**8)",
        "fastptron.train([[0], [0]], [0, 1], max_passes=10**9, trace=True)",
        "fastptron.train(np.broadcast_to(1.0, (10**8, 1)), np.ones(10**8, 'i1'))",
        "fastptron.train(np.broadcast_to(1.0, (10**7, 1)), np.ones(10**7), order='shuffled')",
    ],
)
def test_failed_allocation_raises_memory_error(call):
    wide = "wide = sp.csr_array(([1.0, 2.0], [0, 5], [0, 1, 2]), shape=(2, 2**31 - 1))"
    process = run_with_memory_limit(wide, call, megabytes=250)
    assert process.stdout == "refused\n", process.stderr


ALLOCATING_CALLS = [
    "f.scores(wide, w)",
    "f.scores(dense_wide, np.ones((3, D)), np.ones(3))",
    "f.train(wide, two[:4], **limits).predict(wide)",
    "f.train(dense_wide, two[:4], order='most_violated', start=(w, 0), **limits)",
    "f.train(dense_wide, two[:4], order='adversarial', **limits)",
    "f.train(dense_wide, three[:4], multiclass=True, slack='auto', **limits)",
    "f.train(dense_wide, two[:4], kernel=f.RBF(1), **limits)",
    "f.train(tall, two, kernel=f.RBF(1), order='uniform', **limits).predict(tall, threads=1)",
    "f.train(tall, three, multiclass=True, slack=1, order='reshuffled', **limits)",
    "f.train(tall, two, order=lambda state: state.wrong[0], **limits)",
    "f.train(tall, two, order=f.Greedy(1, np.arange(N)), **limits)",
    "f.holdout(tall, two, size=N // 2, trials=3, **limits)",
    "f.holdout(dense_wide, two[:4], size=2, trials=3, **limits)",
    "f.ladder(wide, two[:4], size=2, trials=1, **limits)",
    "f.margin(dense_wide, two[:4], threads=1)",
    "f.margin(tall, two, slack=1, threads=1)",
    "f.margin(wide, three[:4], multiclass=True, threads=1)",
    "f.margin(tall, two, kernel=f.RBF(1), threads=1)",
    "pickle.dumps(Perceptron(weights='pocket').fit(wide, three[:4]).partial_fit(wide, two[:4]))",
    "Perceptron(max_iter=2, n_jobs=1).fit(dense_wide, three[:4]).predict(dense_wide)",
    "Perceptron(weights='voted', max_iter=1, n_jobs=1).fit(tall, two)",
]


@linux_only
def test_call_returns_or_raises_memory_error_under_any_limit():
    """The MALLOC variables stop glibc from reusing memory that is already mapped."""
    script = [sys.executable, Path(__file__).with_name("memory_limits.py"), *ALLOCATING_CALLS]
    env = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    env["RUST_BACKTRACE"] = "0"
    process = subprocess.run(script, capture_output=True, text=True, env=env)
    outcomes = dict(zip(ALLOCATING_CALLS, process.stdout.splitlines(), strict=True))
    assert [
        call for call, outcome in outcomes.items() if outcome != "MemoryError returned"
    ] == [], process.stdout


@linux_only
def test_failed_support_allocation_raises_memory_error():
    data = """
rng = np.random.default_rng(0)
X, y = rng.standard_normal((5000, 2500)), rng.integers(2, size=5000)
"""
    process = run_with_memory_limit(data, "fastptron.margin(X, y, threads=1)", megabytes=15)
    assert "MemoryError: no memory for the support" in process.stderr


def test_importing_loads_only_numpy():
    slow_modules = "{'scipy', 'pandas', 'sklearn', 'hydra', 'matplotlib'}"
    check = f"import sys, fastptron; assert not {slow_modules} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
