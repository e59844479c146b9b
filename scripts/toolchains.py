"""What a release is built with: conda-forge's GCC and an old glibc, for each architecture."""

from __future__ import annotations

import platform
from pathlib import Path
from typing import NamedTuple

from scripts import debian, libraries, pypi
from scripts.shell import DEPS, provide

GLIBC = (2, 28)
GLIBC_TEXT = "{}.{}".format(*GLIBC)
GCC = "14.3"
QEMU = "10.2"
BUILD_TOOLS = ("cmake", "ninja")


class Toolchain(NamedTuple):
    machine: str  # as uname -m prints it
    conda_platform: str
    debian_architecture: str
    largest_page: int  # that a kernel of this architecture may use
    oldest_cpu: str  # qemu's name of a processor with no optional instructions

    @property
    def is_foreign(self) -> bool:
        return self.machine != platform.machine()

    @property
    def wheel_tag(self) -> str:
        return "manylinux_{}_{}_{}".format(*GLIBC, self.machine)

    @property
    def _triple(self) -> str:
        return f"{self.machine}-conda-linux-gnu"

    def _compilers(self) -> Path:
        prefix = DEPS / f"gcc-{self.machine}"
        specs = [f"gcc_impl_{self.conda_platform}={GCC}"]
        specs.append(f"sysroot_{self.conda_platform}={GLIBC_TEXT}")

        def fill() -> None:
            libraries.conda_install(prefix, specs)
            # As packaged, GCC puts its own prefix into the run path of all that it links.
            for file in prefix.glob("lib/gcc/*/*/specs"):
                text = file.read_text().replace(f"-rpath {prefix}/lib", "")
                file.unlink()  # it may be a hard link into the package cache
                file.write_text(text)

        return provide(prefix, " ".join(["no run path", *specs]), fill)

    def program(self, name: str) -> Path:
        """gcc, or one of binutils."""
        return self._compilers() / "bin" / f"{self._triple}-{name}"

    def sysroot(self) -> Path:
        return self._compilers() / self._triple / "sysroot"

    def libraries(self) -> Path:
        """A prefix with environment.yml's libraries. Debian's fill in for those that a mirror of
        conda-forge lacks for this architecture."""
        prefix = DEPS / f"libraries-{self.machine}"
        specs = [spec for spec in libraries.environment_yml() if not spec.startswith(BUILD_TOOLS)]
        options = [f"--platform={self.conda_platform}", f"--glibc={GLIBC_TEXT}"]

        def fill() -> None:
            libraries.conda_install(prefix, specs, *options)
            missing = [
                library.debian
                for library in libraries.LIBRARIES
                if not (prefix / "include" / library.header).exists()
            ]
            if missing:
                debian.unpack(missing, self.debian_architecture, prefix)

        return provide(prefix, " ".join(options + specs), fill)

    def engine(self) -> Path:
        minors = range(GLIBC[1], 16, -1)
        return pypi.engine(self.machine, [f"manylinux_2_{n}_{self.machine}" for n in minors])

    def cmake_options(self) -> list[str]:
        options = {
            "SYSTEM_NAME": "Linux",
            "SYSTEM_PROCESSOR": self.machine,
            "C_COMPILER": self.program("gcc"),
            "LIBRARY_PATH": "/lib",  # both under the root path
            "INCLUDE_PATH": "/include",
            "EXE_LINKER_FLAGS": f'-Wl,-rpath-link,"{self.libraries()}/lib"',
        }
        return [f"-DCMAKE_{name}={value}" for name, value in options.items()]

    def runner(self) -> list[str]:
        """The words before a program's path that run it on the old glibc: qemu if need be."""
        # An engine is C++, and its runtime library is not in the sysroot.
        runtime = next(self._compilers().glob(f"lib/gcc/{self._triple}/*/libstdc++.so.6")).parent
        search_path = f"{self.sysroot()}/lib64:{runtime}"
        if not self.is_foreign:
            (loader,) = (self.sysroot() / "lib64").glob("ld-linux-*.so.*")
            return [str(loader), "--library-path", search_path]
        name = f"qemu-execve-{self.machine}"
        qemu = libraries.conda_packages(f"qemu-{self.machine}", [f"{name}={QEMU}"]) / "bin" / name
        options = ["-cpu", self.oldest_cpu, "-L", str(self.sysroot())]
        return [str(qemu), *options, "-E", f"LD_LIBRARY_PATH={search_path}"]


ARM64 = Toolchain("aarch64", "linux-aarch64", "arm64", 64 << 10, "cortex-a72")
X86_64 = Toolchain("x86_64", "linux-64", "amd64", 4 << 10, "Nehalem")
