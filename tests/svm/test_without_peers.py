"""The SVM's whole path with NumPy and Matplotlib alone, as on a board."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pynq_kaf
from pynq_kaf.files import write_columns

pytestmark = pytest.mark.board


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize("algorithm", ["svc", "svr"])
def test_from_a_file_to_a_saved_model(tmp_path, algorithm, backend):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [-0.5, 0.5])] if algorithm == "svc" else X[:, 0]
    table = tmp_path / "table.csv"
    write_columns(table, {**dict(zip("abc", X.T)), "target": y})

    result = pynq_kaf.run(table, algorithm=algorithm, backend=backend)
    assert result.model.score(X, y) > 0.9
    assert result.to_dict()["test_rows"] == 60 and "support vectors" in str(result)
    assert pynq_kaf.tune(table, algorithm=algorithm, backend=backend, trials=3).score(X, y) > 0.9

    result.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    result.model.export_libsvm(tmp_path / "model.txt")
    assert f"total_sv {len(result.support_rows)}\n" in (tmp_path / "model.txt").read_text()
    result.model.save(tmp_path / "model.npz")
    for same in (pynq_kaf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(result.model))):
        assert_allclose(same.score(X, y), result.model.score(X, y))
