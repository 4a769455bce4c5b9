"""Builds the bridge against the PyTorch and the devplug that are installed."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

try:
    import devplug

    TORCH = importlib.metadata.distribution("torch")
except ImportError as error:
    raise SystemExit(
        f"{error}: install devplug and torch first, and give pip --no-build-isolation"
    ) from error

VERSION = "1.0.0"
MAJOR, MINOR = map(int, TORCH.version.split(".")[:2])
RELEASE = f"{MAJOR}.{MINOR}"
if (MAJOR, MINOR) < (2, 11):
    raise SystemExit(f"torch-devplug needs PyTorch 2.11 or later, and this is {TORCH.version}")
TORCH_FOLDER = Path(str(TORCH.locate_file("torch")))
SOURCE = Path("src")
EXTENSION = Extension("torch_devplug._C", sorted(map(str, SOURCE.rglob("*.cpp"))))


def setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def run(*command: object) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words, check=False).returncode != 0:
        raise SystemExit(f"failed: {shlex.join(words)}")


def clang_flags(compiler: list[str]) -> list[str]:
    """Templates are instantiated once, in the precompiled header, and named as GCC names them."""
    query = [*compiler, "-dM", "-E", "-x", "c++", os.devnull]
    macros = subprocess.run(query, check=True, capture_output=True, text=True).stdout.split()
    if "__clang_major__" not in macros:
        return []
    major = int(macros[macros.index("__clang_major__") + 1])
    return ["-fpch-instantiate-templates", *(["-fclang-abi-compat=17"] if major > 17 else [])]


def build(library: Path, work: Path) -> None:
    compiler = setting("CXX", "c++")
    flags = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", *setting("CXXFLAGS")]
    folders = [TORCH_FOLDER / "include", TORCH_FOLDER / "include/torch/csrc/api/include"]
    folders += [devplug.prefix() / "include", Path(sysconfig.get_path("include"))]
    command = [*compiler, *clang_flags(compiler), *flags, f"-I{SOURCE}"]
    command += [f"-isystem{folder}" for folder in folders]
    header = shutil.copy(SOURCE / "precompiled.h", work)
    run(*command, "-x", "c++-header", header, "-o", f"{header}.gch")

    def compile_one(source: str) -> Path:
        target = work / (source.replace("/", "-") + ".o")
        run(*command, "-include", header, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", len(os.sched_getaffinity(0))))) as pool:
        objects = list(pool.map(compile_one, EXTENSION.sources))
    # No search path is recorded: the process has PyTorch's libraries and libdevplug by then.
    libraries = [f"-L{TORCH_FOLDER / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    libraries += [str(devplug.prefix() / "lib/libdevplug.so.1")]
    run(*compiler, *flags, "-shared", *objects, *setting("LDFLAGS"), *libraries, "-o", library)


class BuildExtension(build_ext):
    """setuptools compiles an extension's files one by one, and with no precompiled header."""

    def build_extension(self, extension: Extension) -> None:
        library = Path(self.get_ext_fullpath(extension.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            build(library, Path(work))

    def run(self) -> None:
        super().run()
        library = Path(self.get_ext_fullpath(EXTENSION.name))
        library.with_name("built_for.txt").write_text(f"{RELEASE}\n")


setup(
    version=f"{VERSION}+torch{RELEASE}",
    install_requires=["devplug==1.*", f"torch=={RELEASE}.*"],
    ext_modules=[EXTENSION],
    cmdclass={"build_ext": BuildExtension},
)
