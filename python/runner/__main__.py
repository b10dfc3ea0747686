"""The command line: `python -m runner`, or the `fastptron-runner` script."""

import atexit
import gc
import io
import os
import sys

from runner.errors import format_error
from runner.text import escape_controls


def main() -> int:
    """Returns 0 if the checks ran, 1 if a theorem was violated, 2 on an error, 130 on Ctrl-C."""
    atexit.register(gc.freeze)  # skips the collection of cycles at exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        from runner import command, plugins, session

        jobs, _ = session.execute_request(
            command.parse_arguments(sys.argv[1:]), plugins.FunctionLoader(), {}
        )
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {escape_controls(str(interrupt))}".strip(), file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        lines = map(escape_controls, format_error(error).splitlines())
        print("error:", "\n".join(lines), file=sys.stderr)
        return 2
    return 2 if any(job.message for job in jobs) else int(any(job.has_violation for job in jobs))


if __name__ == "__main__":
    sys.exit(main())
