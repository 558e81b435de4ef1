"""Compiles a core's Verilog, with the DMA model and the clock loop, into one shared library."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

from ..cache import announce, cached, digest, verilog_file
from ..cores.base import Core
from ..errors import BackendError
from ..programs import run_program
from . import memories

SOURCES = Path(str(files("pynq_kaf.host_c")), "sim")
VERILATE = [
    *("verilator", "--cc", "--prefix", "Vcore", "--Mdir", ".", "-O3", "-Wno-fatal", "-Wno-lint"),
    *("--x-assign", "fast", "--x-initial", "0", "--unroll-count", "1", "--inline-mult", "100"),
    *("--output-split", "20000", "--output-split-cfuncs", "500"),  # GCC is slow on long functions
]
COMPILE = ["gcc", "-c", "-w", "-fPIC", "-fvisibility=hidden"]
EVERY_CYCLE = ["-O2"]
MAX_JOBS = 4


def library_file(core: Core) -> Path:
    """The simulated fabric for this core. Verilator is needed only when the cache does not have it."""
    verilog = verilog_file(core)
    key = digest([verilog, *_recipe()])
    return cached(f"{core.top_module}-{key}.so", lambda library: _build(core, verilog, library))


def _recipe() -> list[str | Path]:
    sources = [Path(memories.__file__), *sorted(SOURCES.glob("*.[ch]*"))]
    return [platform.machine(), *VERILATE, *COMPILE, *EVERY_CYCLE, *sources]


def _run(folder: Path, *command: str | Path) -> str:
    return run_program(command, folder, f"{command[0]} could not build the simulated board")


def _compile(folder: Path, root: str, units: list[tuple[list[Path], list[str]]]) -> list[str]:
    """Compile each list of C++ files as one unit, since reading Verilator's headers takes a second."""

    def compile_unit(number: int) -> str:
        sources, flags = units[number]
        includes = [part for source in sources for part in ("-include", str(source))]
        paths = ["-I.", f"-I{root}/include", f"-I{root}/include/vltstd"]
        _run(folder, *COMPILE, *flags, *paths, *includes, "-x", "c++", os.devnull, "-o", f"{number}.o")
        return f"{number}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_unit, range(len(units))))


def _runtime(folder: Path, root: str) -> Path:
    """What all cores have in common: Verilator's library, the DMA model and the clock loop."""
    version = _run(folder, "verilator", "--version")

    def make(target: Path) -> None:
        names = ["verilated.cpp"] if version.split()[1] < "5" else ["verilated.cpp", "verilated_threads.cpp"]
        library = [Path(root, "include", name) for name in names]
        objects = _compile(target.parent, root, [(library, ["-O1"])])
        _run(target.parent, *COMPILE, "-O2", SOURCES / "dma.c", SOURCES / "fabric.c")
        _run(target.parent, "ld", "-r", *objects, "dma.o", "fabric.o", "-o", target)

    return cached(f"runtime-{digest([version, *_recipe()])}.o", make)


def _build(core: Core, verilog: Path, library: Path) -> None:
    if missing := [tool for tool in ("verilator", "g++") if not shutil.which(tool)]:
        raise BackendError(
            f'backend="sim" needs {" and ".join(missing)}; run `sudo apt install verilator g++`, '
            'or use backend="emulator", which gives the same bits'
        )
    announce(f"compiling the simulated {core.kind} core with Verilator, which takes some seconds")
    folder = library.parent
    root = _run(folder, "verilator", "--getenv", "VERILATOR_ROOT")
    with ThreadPoolExecutor(1) as background:
        runtime = background.submit(_runtime, folder, root)
        for name, text in zip(("core.v", "contents.h"), memories.move_contents(verilog.read_text())):
            (folder / name).write_text(text)
        _run(folder, *VERILATE, "--top-module", core.top_module, "core.v")

        sources = sorted(folder.glob("Vcore*.cpp"), key=lambda path: -path.stat().st_size)
        once = [path for path in sources if "__Slow" in path.stem or "__Syms" in path.stem]
        hot = [*(path for path in sources if path not in once), SOURCES / "core.cpp"]
        jobs = min(os.cpu_count() or 1, MAX_JOBS, 1 + sum(path.stat().st_size for path in hot) // 500_000)
        units = [(hot[job::jobs], EVERY_CYCLE) for job in range(jobs)]
        objects = _compile(folder, root, [*units, ([folder / "contents.h", *once], ["-O0"])])
        _run(folder, "g++", "-shared", *objects, runtime.result(), "-pthread", "-latomic", "-o", library)
