# Builds an abi3 wheel on each platform and runs the tests against it. It publishes nothing.
name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: 2_28
          rust-toolchain: stable
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
      - name: Install the wheel
        env:
          # submitit needs POSIX signals. Its tests are skipped where it is not installed.
          EXTRAS: ${{ runner.os != 'Windows' && '[cluster]' || '' }}
        run: |
          wheels=(dist/*.whl)
          python -m pip install --constraint .ci/constraints.txt "${wheels[0]}$EXTRAS" --group test
      # The checkout has no extension module, so the doctests run from the installed packages.
      - name: Test the wheel
        env:
          # The tests decode the output of subprocesses as UTF-8.
          PYTHONUTF8: 1
        run: |
          python -m pytest --numprocesses auto tests
          python -m pytest --pyargs fastptron runner
