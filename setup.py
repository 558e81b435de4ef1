"""Maps the top-level folders into the package, and builds the C library with its own Makefile."""

import os
import subprocess
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext

SUBPACKAGES = ["hw", "host_c", "notebooks", "overlays"]


class BuildWithLibrary(build_ext):
    def build_extension(self, extension):
        subprocess.run(["make", "-C", "host_c", f"-j{os.cpu_count()}", "library"], check=True)
        library = str(Path("host_c/build/libkaf.a").resolve())
        extension.extra_objects = extension.depends = [library]
        super().build_extension(extension)


packages = find_packages(include=["pynq_kaf*"])
packages += [f"pynq_kaf.{name}" for name in find_packages(include=[f"{top}*" for top in SUBPACKAGES])]

setup(
    packages=packages,
    package_dir={"pynq_kaf": "pynq_kaf", **{f"pynq_kaf.{top}": top for top in SUBPACKAGES}},
    cffi_modules=["host_c/bindings.py:builder"],
    cmdclass={"build_ext": BuildWithLibrary},
)
