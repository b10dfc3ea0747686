"""Speed and memory, measured beside peers. Run `python -m benchmarks`."""
