"""The cffi recipe for `pynq_kaf._native`. cffi reads the declarations from the public headers."""

import re
from pathlib import Path

from cffi import FFI

INCLUDE = Path("host_c/include")

builder = FFI()
for header in sorted(INCLUDE.glob("*.h")):
    builder.cdef(re.sub(r"^#.*$", "", header.read_text(), flags=re.MULTILINE))
SOURCE = '#include "kaf.h"'
builder.set_source("pynq_kaf._native", SOURCE, include_dirs=[str(INCLUDE)], libraries=["m", "pthread"])
