"""Training in chunks on the shipped Pynq-Z1 core: the gateware, and the model of its cycles."""

import re
import subprocess
import sys
from pathlib import Path


def test_the_gateware_takes_the_modelled_cycles():
    options = ["--task", "rbf", "--rows", "2000", "--features", "10", "--simulate"]
    command, root = [sys.executable, "-m", "benchmarks.svm_cycles", *options], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert "simulated: " in done.stdout
    assert float(re.search(r"geometric mean ([\d.]+)", done.stdout)[1]) >= 3
