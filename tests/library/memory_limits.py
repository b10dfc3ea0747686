"""Evaluates each argument under increasing memory limits, and prints the distinct outcomes."""

import os
import pickle  # noqa: F401
import sys
import warnings

import numpy as np
import scipy.sparse as sp

import fastptron as f

D, N = 10**6, 400_000
wide = sp.csr_array(([1.0, 2, 3, 1], [0, 5, 9, D - 1], range(5)), shape=(4, D))
dense_wide = np.broadcast_to([[1.0], [-1], [2], [-2]], (4, D))
tall = np.broadcast_to([1.0, 2], (N, 2))
two, three, w = np.arange(N) % 2, np.arange(N) % 3, np.ones(D)
limits = {"max_mistakes": 3, "threads": 1}
Perceptron = f.Perceptron


def run_in_child(call, megabytes):
    import resource  # POSIX only, and pytest imports this module on every platform

    if not (child := os.fork()):
        with open("/proc/self/statm") as statm:
            used = int(statm.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)
        try:
            eval(call)
        except MemoryError:
            os._exit(7)
        os._exit(0)
    return {0: "returned", 7: "MemoryError"}.get(
        os.waitstatus_to_exitcode(os.wait4(child, 0)[1]), "crashed"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for call in sys.argv[1:]:
        outcomes = []
        for megabytes in 3, 7, 12, 19, 28, 40, 60, 90, 140, 2000:
            outcomes.append(run_in_child(call, megabytes))
            if outcomes[-1] == "returned":
                break
        print(*sorted(set(outcomes)), flush=True)
