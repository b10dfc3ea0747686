#!/usr/bin/env bash
# Installs a wheel, an sdist or a git URL into a clean environment and runs the main job from
# another directory. Usage: scripts/try_install.sh PYTHON PACKAGE
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH VIRTUAL_ENV PYO3_PYTHON

"$1" -m venv "$scratch/venv"
"$scratch/venv/bin/python" -m pip install --quiet "$2"
cd "$scratch"
venv/bin/python -m runner dataset=gaussian_sep order=adversarial out=main | tee summary.txt
grep -q holds summary.txt
grep -q confirmed summary.txt
test -s main/report.html
venv/bin/fastptron-runner dataset=xor report=false summary=false
test "$(echo '2 1 1  1 1  -1 -1  5' | venv/bin/python -m fastptron)" = 1
test -f venv/lib/python*/site-packages/fastptron/py.typed
echo "installed and ran on $(venv/bin/python --version)"
