"""Builds the native part of the devplug wheel: the SDK, and the extension on top of it.

DEVPLUG_CONFIGURE  more options for configure, such as --disable-cuda
DEVPLUG_PREFIX     an installed SDK to package, in place of building one
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCES = ("Makefile.am", "configure.ac", "README.md", "m4", "plugins", "samples", "sdk", "tests")
# Only a tarball, or a tree in which autoreconf has run, has these.
GENERATED = ("Makefile.in", "aclocal.m4", "build-aux", "configure")
# What a build inside the source tree leaves there, and would mislead one outside it.
LITTER = ("*.o", "*.lo", "*.la", ".deps", ".libs", "Makefile", "config.status", "autom4te.cache")
PACKAGED = (
    "bin/devctl",
    "include/devplug",
    "lib/cmake/devplug",
    "lib/devplug",
    "lib/libdevplug.so.1",
    "lib/pkgconfig/devplug.pc",
    "share/devplug",
)
# The libraries that a machine may lack, with the folders in which distributions keep licences.
BUNDLED = {"libjansson": ("libjansson4", "jansson"), "libffi": ("libffi[0-9]*", "libffi")}
# Packaged as it was linked, search path and all: its libmpi must be that of the user's mpirun.
MPI_MODULE = "devplug-mpi.so"


class BuildError(SystemExit):
    """Ends the build with a message and no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(f"error: devplug: {message}")


def require(*tools: str) -> None:
    absent = [tool for tool in tools if not shutil.which(tool)]
    if absent:
        raise BuildError(
            f"building it needs {', '.join(absent)}. On Debian or Ubuntu: apt-get install autoconf "
            "automake gcc libffi-dev libjansson-dev libtool make patchelf pkg-config python3-dev"
        )


def run(*command: str | Path, folder: Path | None = None, quiet: bool = False) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE if quiet else None, text=True)
    if result.returncode != 0:
        raise BuildError(f"'{shlex.join(words)}' failed; its messages are above")
    return result.stdout


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def copy(source: Path, target: Path, ignored: tuple[str, ...] = ()) -> None:
    """Follows symbolic links, which a wheel cannot hold."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*ignored))
    else:
        shutil.copy2(source, target)


def build_sdk(root: Path, work: Path) -> Path:
    """Works on a copy, since autoreconf writes beside the sources."""
    source, build = work / "source", work / "build"
    generate = shutil.which("autoreconf") or not (root / "configure").exists()
    autotools = ("autoreconf", "automake", "libtoolize") if generate else ()
    require("make", os.environ.get("PKG_CONFIG", "pkg-config"), *autotools)
    for name in (*SOURCES, *GENERATED):
        if (root / name).exists():
            copy(root / name, source / name, LITTER)
    if generate:
        run("autoreconf", "--install", folder=source)
    build.mkdir()
    options = ["--disable-llm", "--disable-tests", "--disable-vision", "--sysconfdir=/etc"]
    options += ["--disable-dependency-tracking", f"CFLAGS={os.environ.get('CFLAGS', '-O2')}"]
    options += [*setting("DEVPLUG_CONFIGURE"), "--prefix=/devplug", "--libdir=/devplug/lib"]
    run("../source/configure", "--quiet", *options, folder=build)
    jobs = [] if "-j" in os.environ.get("MAKEFLAGS", "") else [f"-j{len(os.sched_getaffinity(0))}"]
    run("make", *jobs, folder=build)
    run("make", "--silent", "install", f"DESTDIR={work}", folder=build)
    return work / "devplug"


def copy_sdk(prefix: Path, sdk: Path, version: str) -> None:
    for name in PACKAGED:
        if not (prefix / name).exists():
            raise BuildError(f"{prefix / name} is missing; DEVPLUG_PREFIX names an installed SDK")
        copy(prefix / name, sdk / name, ("*.la",))
    if f"\nVersion: {version}\n" not in (sdk / "lib/pkgconfig/devplug.pc").read_text():
        raise BuildError(f"the SDK in {prefix} is not version {version}, as these sources are")
    # A linker script does for -ldevplug what a symbolic link would.
    (sdk / "lib/libdevplug.so").write_text("INPUT(libdevplug.so.1)\n")


def build_extension(sdk: Path, target: Path) -> None:
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        raise BuildError(f"{include}/Python.h is missing; install python3-dev or python3-devel")
    flags = ["-std=c11", "-Wall", "-Wextra", "-fvisibility=hidden", "-shared", "-fPIC"]
    flags += [f"-I{sdk / 'include'}", "-isystem", str(include), f"-L{sdk / 'lib'}"]
    flags += [*setting("CPPFLAGS"), *setting("CFLAGS", "-O2"), *setting("LDFLAGS")]
    sources = sorted(Path(__file__).with_name("src").glob("*.c"))
    run(*compiler(), *flags, *sources, "-ldevplug", "-lm", "-o", target)


def find_licence(library: Path, packages: tuple[str, ...]) -> Path | None:
    patterns = [
        f"share/{pattern.format(package)}"
        for package in packages
        for pattern in ("doc/{}/copyright", "licenses/{}/LICENSE*", "doc/{}/LICENSE*")
    ]
    prefixes = library.resolve().parents[1:3]  # of lib/ and of lib/TRIPLET/
    found = (path for prefix in prefixes for pattern in patterns for path in prefix.glob(pattern))
    return next(found, None)


def bundle(library: Path, packages: tuple[str, ...], sdk: Path) -> str | None:
    """Copies a library in, under a name that no other copy in a process can have."""
    stem, _, ending = library.name.partition(".")
    name = f"{stem}-{hashlib.sha256(library.read_bytes()).hexdigest()[:8]}.{ending}"
    licence = find_licence(library, packages)
    if licence is None:
        print(f"warning: no licence found for {library}, so the wheel needs it", file=sys.stderr)
        return None
    if not (sdk / "lib" / name).exists():
        copy(licence, sdk / "share/licenses" / f"{stem}.txt")
        shutil.copyfile(library, sdk / "lib" / name)
        run("patchelf", "--set-soname", name, sdk / "lib" / name)
        run("patchelf", "--remove-rpath", sdk / "lib" / name)
    return name


def make_movable(binary: Path, sdk: Path) -> None:
    """Lets `binary` find libdevplug, and the bundled libraries, relative to itself."""
    needed = run("patchelf", "--print-needed", binary, quiet=True).split()
    located = dict(re.findall(r"(\S+) => (/.*) \(0x", run("ldd", binary, quiet=True)))
    for name in needed:
        packages = BUNDLED.get(name.partition(".")[0])
        if packages and name not in located:
            raise BuildError(f"{binary.name} needs {name}, which the loader cannot find")
        if packages and (bundled := bundle(Path(located[name]), packages, sdk)):
            run("patchelf", "--replace-needed", name, bundled, binary)
    # Unlike a RUNPATH, an RPATH comes before another devplug on LD_LIBRARY_PATH.
    rpath = f"$ORIGIN/{os.path.relpath(sdk / 'lib', binary.parent)}"
    run("patchelf", "--remove-rpath", binary)
    run("patchelf", "--force-rpath", "--set-rpath", rpath, binary)


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def build_native(root: Path, work: Path, version: str) -> Path:
    """Returns the folder whose files join the Python package."""
    require(compiler()[0], "ldd", "patchelf")
    package = work / "package"
    sdk, extension = package / "sdk", package / "_core.abi3.so"
    installed = os.environ.get("DEVPLUG_PREFIX")
    if installed:
        print(f"devplug: packaging the SDK in DEVPLUG_PREFIX, {installed}", file=sys.stderr)
    copy_sdk(Path(installed) if installed else build_sdk(root, work), sdk, version)
    build_extension(sdk, extension)
    programs = [extension, sdk / "bin/devctl", sdk / "lib/libdevplug.so.1"]
    for binary in programs + [path for path in (sdk / "lib/devplug").iterdir() if is_elf(path)]:
        if binary.name != MPI_MODULE:
            make_movable(binary, sdk)
    return package


# Its type parameters differ between releases of hatchling.
class NativeHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        return [] if shutil.which("patchelf") else ["patchelf"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise BuildError("an editable install is not supported; set DEVPLUG_PREFIX for speed")
        if not sysconfig.get_platform().startswith("linux"):
            raise BuildError("it runs on Linux only")
        self.work = tempfile.TemporaryDirectory(prefix="devplug-wheel-")
        package = build_native(Path(self.root), Path(self.work.name), self.metadata.version)
        build_data["force_include"][str(package)] = "devplug"
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
