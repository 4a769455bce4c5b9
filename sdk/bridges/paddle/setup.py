"""Builds the bridge against the Paddle and the devplug that are installed."""

import importlib.metadata
import os
import pathlib
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import devplug
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = pathlib.Path("src")
PADDLE = importlib.metadata.distribution("paddlepaddle")
PADDLE_FOLDER = pathlib.Path(str(PADDLE.locate_file("paddle")))
LOADER = Extension("paddle_custom_device.libpaddle-devplug", ["src/loader.c"])
BRIDGE = Extension("paddle_devplug.libbridge", sorted(map(str, SOURCE.rglob("*.cpp"))))


def setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def run(*command: object) -> None:
    words = [str(word) for word in command]
    print(shlex.join(words), flush=True)
    subprocess.run(words, check=True)


def build_bridge(library: pathlib.Path, work: pathlib.Path) -> None:
    compiler = [*setting("CXX", "c++"), "-std=c++17", "-O2", "-fPIC", *setting("CXXFLAGS")]
    compile_ = [*compiler, "-fvisibility-inlines-hidden", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    compile_ += [f"-I{SOURCE}", f"-isystem{PADDLE_FOLDER / 'include'}"]
    compile_ += [f"-isystem{devplug.prefix() / 'include'}"]
    header = shutil.copy(SOURCE / "precompiled.h", work)
    run(*compile_, "-x", "c++-header", header, "-o", f"{header}.gch")

    def compile_one(source: str) -> pathlib.Path:
        target = work / (source.replace("/", "-") + ".o")
        run(*compile_, "-include", header, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", len(os.sched_getaffinity(0))))) as pool:
        objects = list(pool.map(compile_one, BRIDGE.sources))
    # No search path is recorded: the process has Paddle's libraries and libdevplug by then.
    libraries = [f"-L{PADDLE_FOLDER / 'libs'}", "-lphi_core", "-lcommon", "-lffi"]
    libraries += [str(devplug.prefix() / "lib" / "libdevplug.so.1")]
    run(*compiler, "-shared", *objects, *setting("LDFLAGS"), *libraries, "-o", library)
    library.with_name("built_for.txt").write_text(f"{PADDLE.version}\n")


class BuildLibraries(build_ext):
    """Neither library is a Python extension, so neither takes Python's flags or suffix."""

    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"

    def build_extension(self, extension: Extension) -> None:
        library = pathlib.Path(self.get_ext_fullpath(extension.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        if extension is LOADER:
            compiler = [*setting("CC", "cc"), *setting("CFLAGS", "-O2")]
            run(*compiler, "-shared", "-fPIC", *LOADER.sources, "-ldl", "-o", library)
            return
        with tempfile.TemporaryDirectory() as work:
            build_bridge(library, pathlib.Path(work))


setup(ext_modules=[LOADER, BRIDGE], cmdclass={"build_ext": BuildLibraries})
