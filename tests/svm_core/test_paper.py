"""The paper's 54 rows on the shipped Pynq-Z1 core's gateware."""

import subprocess
import sys
from pathlib import Path


def rerun(*arguments, folder):
    root = Path(__file__).resolve().parents[2]
    command = [sys.executable, root / "benchmarks/svm_paper.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def totals(output):
    return [line.split() for line in output.splitlines() if line.startswith("all ")]


def test_the_core_meets_its_goals_against_the_paper(shared, tmp_path):
    table = shared / "reference/co-svm-tables.csv"
    done = rerun(table, "--protocol", "equal", "--protocol", "scaled", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    equal, scaled = ([int(figure.replace(",", "")) for figure in line[-2:]] for line in totals(done.stdout))
    assert min(equal[0], scaled[0]) >= 50 and equal[1] >= 800 and scaled[1] >= 1000


def test_every_scaled_row_converges_and_is_printed_without_the_papers_table(tmp_path):
    done = rerun("--protocol", "scaled", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "the paper's figures are left out" in done.stdout
    assert totals(done.stdout)[0][1:4] == ["54", "of", "54"]
