"""usage: python -m fastptron < input

Reads integers from standard input: n d q, then n rows of y x1 ... xd with y 1 or -1, then q rows
of x1 ... xd. Trains a perceptron with a bias in input order, and prints 1 or -1 for each query,
or FAILED if training needs more than 1,000,000 updates. For the bounds, see python -m runner.
"""

import signal
import sys

from fastptron._contest import generate_output, parse_input


def main(arguments: list[str]) -> int:
    if arguments:
        is_help = arguments[0] in ("-h", "--help")
        print(__doc__, end="", file=sys.stdout if is_help else sys.stderr)
        return 0 if is_help else 2
    try:
        problem = parse_input(sys.stdin.buffer.read())
        if problem is not None:
            sys.stdout.buffer.writelines(generate_output(problem))
            sys.stdout.buffer.flush()
    except OverflowError:
        print("fastptron: a weight does not fit in 64 bits", file=sys.stderr)
        return 2
    except (ValueError, MemoryError, OSError) as error:
        print(f"fastptron: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    # Like other filters, exit without a traceback on Ctrl-C or a closed pipe.
    for name in ("SIGINT", "SIGPIPE"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    sys.exit(main(sys.argv[1:]))
