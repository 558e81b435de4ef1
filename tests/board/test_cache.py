import multiprocessing
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from loopback import CORE, LoopbackCore

from pynq_kaf import BackendError, cache
from pynq_kaf.board import connect, connection
from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.sim.memories import move_contents
from pynq_kaf.sim.verilator import library_file


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pynq_kaf"


def make_slowly(_):
    def make(path):
        with path.open("w") as file:
            file.write("made by ")
            file.flush()
            time.sleep(0.2)
            file.write(str(os.getpid()))

    return cache.cached("slow", make).read_text()


def test_one_process_makes_a_file_and_the_others_get_it_whole(empty_cache):
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        (text,) = set(pool.map(make_slowly, range(3)))
    assert re.fullmatch(r"made by \d+", text)


def test_an_interrupted_build_leaves_nothing_in_the_cache(empty_cache):
    def make(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("file", make)
    assert [path.name for path in empty_cache.iterdir()] == ["file.lock"]
    assert cache.cached("file", lambda path: path.write_text("whole")).read_text() == "whole"


@pytest.mark.board
def test_a_warm_cache_needs_neither_amaranth_nor_verilator_and_says_nothing():
    library_file(CORE)
    program = """
import sys, numpy
sys.modules["amaranth"] = None
import pynq_kaf.board
assert pynq_kaf.board.detect() is None and "pynq" not in sys.modules
from loopback import CORE
with pynq_kaf.board.connect("sim", CORE) as link:
    print(link.exchange(numpy.array([20, 25], "u4"), 1))
"""
    environment = {**os.environ, "PATH": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[42]\n", "")


@pytest.mark.parametrize(("cls", "other"), [(FilterCore, "svm"), (SvmCore, "filter")])
def test_the_cache_key_covers_every_source_that_a_datapath_imports(cls, other):
    program = f"""
import sys, pynq_kaf.hw.verilog, pynq_kaf.hw.{cls.kind}
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("pynq_kaf.")), sep="\\n")
"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    covered = {str(path) for path in cache._sources(resolve_core(None, cls))}
    harmless = {"checks.py", "errors.py", "arrays.py", "__init__.py"}
    assert {os.path.basename(path) for path in set(imported) - covered} <= harmless
    assert not [path for path in covered if os.path.basename(path).startswith(other)]


def test_each_missing_tool_is_named_with_the_way_out(monkeypatch):
    cache.verilog_file(CORE)
    monkeypatch.setattr(connection, "hosts", {})
    monkeypatch.setattr("pynq_kaf.sim.verilator.EVERY_CYCLE", ["-DNEVER_BUILT"])
    monkeypatch.setenv("PATH", "")

    def refused(core, message):
        with pytest.raises(BackendError, match=message), connect("sim", core):
            pass

    refused(CORE, "needs verilator and g.*apt install verilator")
    monkeypatch.setattr(
        cache, "find_spec", lambda name, find=cache.find_spec: (name != "amaranth" and find(name)) or None
    )
    refused(LoopbackCore(stages=77), r"needs Amaranth.*\[sim\]")
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    refused(LoopbackCore(board="ultra96"), r"needs pynq.*\[sim\].*emulator")


def test_a_shared_block_is_written_once_also_when_nested():
    verilog = cache.verilog_file(CORE).read_text()
    assert verilog.count("\nmodule kaf_loopback_stage(") == verilog.count("\nmodule kaf_loopback_slice(") == 1
    assert (verilog.count("  kaf_loopback_stage "), verilog.count("  kaf_loopback_slice ")) == (3, 1)
    assert "/" not in verilog.replace("//", "").replace("/* empty */", "")


def test_memory_contents_move_into_c_low_word_first():
    def block(name, *words):
        return (
            "  initial begin\n"
            + "".join(f"    {name}[{n}] = {w};\n" for n, w in enumerate(words))
            + "  end\n"
        )

    verilog, c = move_contents(
        block("blank", "8'h00", "8'h00") + block("\\U$1 ", "40'h1200000034", "40'h0000000056")
    )
    assert c.endswith("{0x0, 0x34, 0x12, 0x56, 0x0};\n") and "blank" not in verilog
    assert re.findall(r", (\d) \+ 2 \* at", verilog) == ["2", "1"] and "\\U$1 [at]" in verilog
