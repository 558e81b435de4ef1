"""Files that are slow to make, kept in the user's cache folder."""

import fcntl
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from .cores.base import Core
from .errors import BackendError


def digest(parts: Iterable[str | Path]) -> str:
    """A short hash of some texts and of the contents of some files."""
    hashes = (hashlib.sha256(p.read_bytes() if isinstance(p, Path) else p.encode()).digest() for p in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:20]


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The cached file of this name. If there is none, one process calls `make(path)` and the rest wait.

    `path` is in an empty folder, which `make` may use for its own work.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pynq_kaf").absolute()
    target = folder / name
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    make(Path(scratch, name))
                    Path(scratch, name).replace(target)
    return target


def announce(work: str) -> None:
    print(f"pynq_kaf: {work} (first use only)", file=sys.stderr, flush=True)


def verilog_file(core: Core) -> Path:
    """The core's Verilog. Amaranth is needed only when the cache does not have it."""

    def generate(path: Path) -> None:
        if find_spec("amaranth") is None:
            raise BackendError(
                "generating a core's Verilog needs Amaranth; in the pynq_kaf folder on a PC, "
                'run `pip install ".[sim]"`'
            )
        from pynq_kaf.hw.verilog import generate

        announce(f"generating the {core.kind} core's Verilog")
        path.write_text(generate(core))

    return cached(f"{core.top_module}-{digest([core.description, *_sources(core)])}.v", generate)


def _files(module: str) -> list[Path]:
    """The source of a module, or of each module directly in a package, found without importing it."""
    spec = find_spec(module)
    assert spec and spec.origin, module
    path = Path(spec.origin)
    return sorted(path.parent.glob("*.py")) if spec.submodule_search_locations else [path]


def _sources(core: Core) -> list[Path]:
    shell = _files("pynq_kaf.hw")
    kinds = {package.parent.name for package in shell[0].parent.glob("*/__init__.py")}
    others = ("boards", *kinds - {core.kind})
    datapath = _files(core.gateware)
    imports = (re.findall(r"(?m)^from (pynq_kaf\.[\w.]+) import", path.read_text()) for path in datapath)
    modules = sorted({"pynq_kaf.cores", type(core).__module__}.union(*imports))
    imported = (path for module in modules for path in _files(module) if not path.name.startswith(others))
    return [*shell, *datapath, *imported]
