"""Builds each Cython module of src/_native into the package partitioners._native."""

import os
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src/_native")
# Cython resolves a cimport by directory, so it is given a copy laid out as the package is.
STAGING = Path("build/cython")
PACKAGE = STAGING / "partitioners/_native"
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False, "binding": False}
DIRECTIVES["freethreading_compatible"] = True
# Each instruction set's kernels are compiled apart, and linked into the one module that chooses among them.
KERNELS = sorted(SOURCES.glob("kernels/*.c"))
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-Wall"]


class BuildCython(build_ext):
    def run(self):
        shutil.copytree(SOURCES, PACKAGE, dirs_exist_ok=True)
        for package in (PACKAGE.parent, *PACKAGE.glob("**/")):
            (package / "__init__.py").touch()
        for extension in self.extensions:
            staged = Extension(
                extension.name, [str(PACKAGE / Path(extension.sources[0]).relative_to(SOURCES))]
            )
            [translated] = cythonize(staged, include_path=[str(STAGING)], compiler_directives=DIRECTIVES)
            extension.sources[:1] = translated.sources
        self.parallel = os.cpu_count()
        super().run()


setup(
    cmdclass={"build_ext": BuildCython},
    ext_modules=[
        Extension(
            f"partitioners._native.{module.parent.name}.{module.stem}",
            [source.as_posix() for source in (module, *KERNELS * (module.stem == "kernels"))],
            include_dirs=[SOURCES.as_posix()],
            depends=[header.as_posix() for header in SOURCES.glob("*/*.h")],
            extra_compile_args=FLAGS,
        )
        for module in sorted(SOURCES.glob("*/*.pyx"))
    ],
)
