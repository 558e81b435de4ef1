#!/usr/bin/env bash
# Installs the committed tree outside the checkout in the three ways that users do, and runs it.
# $PYTHON has the dev extra. python3.10 and python3.12 must be on the path, or in pyenv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$root" clone

runs_on() { # ENVIRONMENT BACKEND...
    "$1/bin/python" - "${@:2}" <<'PYTHON'
import sys

import pynq_kaf

assert "site-packages" in pynq_kaf.__file__
for backend in sys.argv[1:]:
    result = pynq_kaf.run(pynq_kaf.datasets.mackey_glass(2000), backend=backend)
    assert result.mse < 0.1 * result.baselines["repeat-last-value"], result
    result = pynq_kaf.run(*pynq_kaf.datasets.wdbc(), algorithm="svc", backend=backend)
    assert result.accuracy > 0.95, result
    print(f"runs on {backend}")
PYTHON
}

echo "From a wheel that is built from the source archive, with no extra"
"$PYTHON" -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }
"$PYTHON" -m venv wheel
wheel/bin/pip install -q --no-compile dist/*.whl
runs_on wheel cpu emulator
wheel/bin/pynq-kaf demo --backend emulator >/dev/null

echo "From a git URL, with the sim extra: on Python 3.12, as PYNQ 4 has it, that brings pynq 4"
PYENV_VERSION=3.12 python3.12 -m venv git
git/bin/pip install -q --no-compile "pynq_kaf[sim] @ git+file://localhost$work/clone" pytest pytest-xdist hypothesis
git/bin/pip freeze | grep -x pynq==4.0.0
runs_on git cpu emulator sim
git/bin/pytest -q -m board clone/tests/board/test_{zynq,device,selftest}.py
PATH="$work/git/bin:$PATH" pynq get-notebooks pynq_kaf --ignore-overlays -p notebooks >/dev/null
test -f notebooks/pynq_kaf/1_getting_started.ipynb

echo "As on a board: Python 3.10 with the packages of the PYNQ 3.0.1 image, none of which may change"
PYENV_VERSION=3.10 python3.10 -m venv board
board/bin/pip install -q wheel
board/bin/pip install -q --no-compile pynq==3.0.1 pynqmetadata==0.1.0 pynqutils==0.1.1 numpy==1.21.5 \
    pydantic==1.9.1 pycparser==2.19 setuptools==59.6.0 ipython==8.4.0 cffi==1.15.0 scipy==1.8.0 \
    matplotlib==3.5.1 tqdm pytest pytest-xdist hypothesis
board/bin/pip freeze >before.txt
board/bin/pip install -q --no-build-isolation ./clone
board/bin/pip freeze | grep -viE '^pynq.kaf' | diff before.txt -
# A board cannot generate Verilog, so the simulated cores come from the cache that `make test` has filled.
runs_on board cpu emulator sim
board/bin/pynq-kaf demo >/dev/null
mapfile -t driver_tests < <(grep -rlF --include='test_*.py' mark.board clone/tests)
board/bin/pytest -q -m board "${driver_tests[@]}"
board/bin/pytest -q clone/tests/{filters,svm}/test_cases.py clone/tests/filters/test_{defaults,run}.py \
    clone/tests/files/test_saved_models.py
