import io
import json
import os
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_equal

import pynq_kaf
from pynq_kaf import modelfile
from pynq_kaf.estimator import Estimator

pytestmark = pytest.mark.board

STATE = {
    "weights": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "classes": np.array(["é", "b"]),
    "empty": np.empty((0, 3)),
    "labels": ["a", 1],
    "clip": np.inf,
    "gamma": np.float32(0.5),
    "core": {"lanes": 4, "name": None},
}


class Box(Estimator):
    """A model that is nothing but its state."""

    def __init__(self, state=None, backend=None):
        self.state, self.backend = state, backend

    def _export(self):
        return self.state

    @classmethod
    def _restore(cls, saved, backend, core):
        saved["weights"].shape  # noqa: B018
        return cls(saved, backend)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(pynq_kaf, "Box", Box, raising=False)
    monkeypatch.setattr(pynq_kaf, "__all__", [*pynq_kaf.__all__, "Box"])
    Box(STATE).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, save=np.savez, arrays=(), **changes):
    with np.load(path) as file:
        members = {**file, **dict(arrays)}
    description = {**json.loads(members["model"].tobytes()), **changes}
    members["model"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    with open(path, "wb") as file:
        save(file, **members)


def test_state_comes_back_the_same(path):
    model = pynq_kaf.load(path, backend="emulator")
    assert_equal(model.state, STATE)
    assert (model.backend, model.state["weights"].dtype) == ("emulator", np.float32)
    assert type(model.state["clip"]) is float


def test_numpy_and_json_alone_read_the_file(path):
    with np.load(path) as file:
        description = json.loads(file["model"].tobytes())
        assert description["version"] == 2
        assert_equal({**description["values"], **{name: file[name] for name in description["arrays"]}}, STATE)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot hold"):
        Box({"kernel": print}).save(path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        Box({"weights": np.zeros(3)}).save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"version": 3}, "format version 3.*upgrade"),
        ({"format": "other"}, "not a pynq_kaf model file"),
        ({"class": "load"}, "no model called 'load'"),
        ({"class": "os.system"}, "no model called"),
        ({"values": 3}, "damaged"),
        ({"values": {}, "version": 1}, "damaged"),
        ({"save": np.savez_compressed}, "compressed"),
    ],
)
def test_other_files_are_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=f"cannot load the model in .*{message}"):
        pynq_kaf.load(path)


def test_a_pickle_is_not_run(path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("ran")),)

    rewrite(path, arrays={"weights": np.array([MakesFolder()])})
    with pytest.raises(ValueError, match="pickled"):
        pynq_kaf.load(path)
    assert not path.with_name("ran").exists()


def test_an_oversized_file_is_refused(path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(path.with_name("huge"), "w") as archive:
        archive.writestr("model.npy", header.getvalue())
    with pytest.raises(ValueError, match="needs 8,000,000,000,000 bytes"):
        pynq_kaf.load(path.with_name("huge"))
    monkeypatch.setattr(modelfile, "MAX_BYTES", 100)
    for action in (pynq_kaf.load, Box(STATE).save):
        with pytest.raises(ValueError, match="at most 100"):
            action(path)


def test_no_damaged_byte_changes_the_model(path):
    sound = path.read_bytes()
    for place in range(0, len(sound), 3):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        with suppress(ValueError):
            assert_equal(pynq_kaf.load(path).state, STATE)
    for size in range(0, len(sound), 97):
        path.write_bytes(sound[:size])
        with pytest.raises(ValueError, match="damaged"):
            pynq_kaf.load(path)
