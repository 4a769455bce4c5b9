"""Building and installing the wheel, and vendors' wheels, as users would.

The SDK is compiled once, when pip installs from a git URL; the wheel is the one that pip made then.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import devplug
import pytest

ROOT = Path(__file__).resolve().parents[3]
QUICK = {
    "CFLAGS": "-O0",
    "CONFIG_SHELL": "/bin/sh",  # libtool starts sooner in it than in bash
    "DEVPLUG_CONFIGURE": "--disable-avx --disable-cuda --disable-hip --disable-xpu",
}
SYSTEM_LIBRARIES = r"(libc|libm|libmvec|libdl|libpthread|librt|libgcc_s|ld-linux[-\w]*)\.so\.\d+"


def run(*command, folder=None, check=True, **variables):
    """In an environment that knows nothing of this checkout. Gives all that was printed."""
    ours = ("DEVPLUG_", "PYTHON", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "GIT_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    process = subprocess.run(
        command,
        cwd=folder,
        env=env | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    )
    assert (process.returncode == 0) == check, process.stdout[-6000:]
    return process.stdout


def install(venv, *arguments, **variables):
    """Makes the environment if it is new. It gets no pip of its own, which takes seconds."""
    if not venv.exists():
        run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", *arguments, folder=venv, **variables)
    return venv


def build_wheel(source, folder, **options):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-cache-dir"]
    return run(*pip, "--no-deps", "-w", folder, source, **options)


def check_readme_example(venv):
    (example,) = re.findall(
        r"```python\n(import devplug\n.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    code = f"{example}\nassert devplug.__file__.startswith({str(venv)!r})"
    ((value,),) = json.loads(run(venv / "bin/python", "-c", code, folder=venv))
    assert value == pytest.approx(0.7310586)  # silu(1) * 2 * 0.5


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", "-q", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run(*git, f"--work-tree={ROOT}", "add", "--all")
    run(*git, "-c", "commit.gpgsign=false", "commit", "-qm", "The working tree")
    run(*git, "reset", "-q", "--hard")
    return folder


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    # pip keeps the wheel that it builds only for a URL that names a commit.
    commit = run("git", "-C", repository, "rev-parse", "HEAD").strip()
    folder = tmp_path_factory.mktemp("from-git")
    url = f"git+file://{repository}@{commit}"
    return install(folder / "venv", "--cache-dir", folder / "cache", url, **QUICK)


@pytest.fixture(scope="module")
def wheel(from_git):
    (path,) = from_git.with_name("cache").rglob("devplug-*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("from wheel") / "venv", "--no-index", wheel)


@pytest.fixture(scope="module")
def sdk(from_wheel):
    (folder,) = from_wheel.glob("lib/*/site-packages/devplug/sdk")
    return folder


def test_the_readme_example_runs_after_installing_from_git(from_git):
    check_readme_example(from_git)


def test_the_readme_example_runs_after_installing_the_wheel(from_wheel):
    check_readme_example(from_wheel)


def test_the_wheel_is_typed_licensed_and_for_every_later_python(wheel):
    assert wheel.name.startswith(f"devplug-{devplug.__version__}-cp310-abi3-linux_")
    names = {name.removeprefix("devplug/") for name in zipfile.ZipFile(wheel).namelist()}
    assert {"py.typed", "ops.pyi", "_core.pyi", "sdk/include/devplug/plugin.h"} <= names
    assert {f"sdk/share/licenses/{name}.txt" for name in ("libffi", "libjansson")} <= names


def test_its_binaries_need_only_the_c_library_and_each_other(sdk):
    files = [path for path in sdk.parent.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    binaries = [path for path in binaries if path.name != "devplug-mpi.so"]
    assert len(binaries) == 7 and not any(path.is_symlink() for path in files)
    for binary in binaries:
        for rpath in re.findall(r"PATH\).*\[(.*)\]", run("readelf", "-d", binary)):
            assert rpath.startswith("$ORIGIN") and ":" not in rpath
        for name, path in re.findall(r"(\S+) => (.*)", run("ldd", binary)):
            assert re.fullmatch(SYSTEM_LIBRARIES, name) or path.startswith(str(sdk.parent))


def test_the_mpi_module_uses_the_machines_own_library(sdk):
    if subprocess.run(["pkg-config", "--exists", "ompi-c"]).returncode != 0:
        pytest.skip("needs Open MPI's headers")
    needed = dict(re.findall(r"(\S+) => (\S+)", run("ldd", sdk / "lib/devplug/devplug-mpi.so")))
    folder = run("pkg-config", "--variable=libdir", "ompi-c").strip()
    (library,) = [path for name, path in needed.items() if name.startswith("libmpi.so.")]
    assert Path(library).samefile(f"{folder}/libmpi.so")
    bundled = {re.split(r"[-.]", path.name)[0] for path in sdk.glob("lib/*.so*")}
    assert bundled == {"libdevplug", "libffi", "libjansson"}


def test_a_c_program_builds_against_it(sdk, tmp_path):
    source = "#include <devplug/devplug.h>\nint main(void) { return !*dp_version(); }\n"
    (tmp_path / "main.c").write_text(source)
    flags = [f"-I{sdk}/include", f"-L{sdk}/lib", "-ldevplug", f"-Wl,-rpath,{sdk}/lib"]
    run("cc", "main.c", *flags, folder=tmp_path)
    run(tmp_path / "a.out")


def test_a_vendors_wheel_is_found_by_python_and_devctl(wheel, tmp_path):
    venv = install(tmp_path / "venv", "--no-index", wheel)
    run(venv / "bin/devctl", "new", "Acme-2", "source", folder=tmp_path)
    (tmp_path / "source/.devctl-path").unlink()  # as in a clone of the vendor's repository
    install(venv, "--no-deps", tmp_path / "source", **QUICK)
    assert "acme-2:0" in run(venv / "bin/devctl", "list")
    code = """
from devplug import ops, tensor
rows, weight = tensor([1], device="acme-2"), tensor([[1.0], [2.0]], device="acme-2")
print(ops.embedding.route(rows, weight).name, ops.embedding(rows, weight).tolist())
"""
    assert run(venv / "bin/python", "-c", code, folder=venv) == "native [[2.0]]\n"


def test_broken_entry_points_are_warnings_that_name_them(python, tmp_path):
    broken = {"absent": "no_such_module", "exits": "exits", "empty": "json", "odd": "math:pi"}
    entries = "".join(f"{name} = {value}\n" for name, value in broken.items())
    for name, text in {"good": f"{entries}works = good:place\n", "garbled": "no value\n"}.items():
        folder = tmp_path / f"{name}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[devplug.plugins]\n{text}")
    (tmp_path / "exits.py").write_text("raise SystemExit(1)")
    (tmp_path / "good.py").write_text("import devplug\nplace = lambda: __file__[:-2] + 'json'")
    manifest = {"format": 1, "name": "good", "abi": "1.0", "library": "good.so"}
    (tmp_path / "good.json").write_text(json.dumps(manifest))
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    for option in ("-Wdefault", "-Werror"):
        code = "assert 'good' in [plugin.name for plugin in devplug.plugins(0)]"
        warnings = python(code, option, PYTHONPATH=path).stderr
        assert all(f'"{name} = {value}"' in warnings for name, value in broken.items())
        assert "entry points of garbled" in warnings and "works" not in warnings


def test_the_sdist_has_every_source_and_packages_an_installed_sdk(repository, tmp_path):
    run(
        sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, folder=repository
    )
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == {*run("git", "-C", repository, "ls-files").splitlines(), "PKG-INFO"}
    prefix = Path(os.environ["DEVPLUG_TEST_PREFIX"]).resolve()
    build_wheel(sdist, tmp_path, DEVPLUG_PREFIX=prefix, CFLAGS="-O0 -Werror")
    (wheel,) = tmp_path.glob("*.whl")
    packaged = [Path(name) for name in zipfile.ZipFile(wheel).namelist()]
    plugins = {path.name for path in packaged if path.parent == Path("devplug/sdk/lib/devplug")}
    assert plugins == {path.name for path in prefix.glob("lib/devplug/*") if path.suffix != ".la"}
    for module in prefix.glob("lib/devplug/devplug-mpi.so"):
        carried = zipfile.ZipFile(wheel).read(f"devplug/sdk/lib/devplug/{module.name}")
        assert carried == module.read_bytes()


def test_what_a_build_lacks_is_named(repository, tmp_path):
    for tool in ("cc", "ldd", "patchelf", "pkg-config"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    printed = run(*build, folder=repository, check=False, PATH=tmp_path, CC="cc")
    assert "building it needs make, autoreconf, automake, libtoolize" in printed
    printed = run(*build, folder=repository, check=False, DEVPLUG_PREFIX=tmp_path)
    assert "bin/devctl is missing; DEVPLUG_PREFIX" in printed and "Traceback" not in printed


@pytest.mark.full
def test_the_tarball_makes_a_wheel_and_stays_clean(repository, tmp_path):
    source = tmp_path / "source"
    run("git", "clone", "-q", repository, source)
    script = f"autoreconf -i && ./configure {QUICK['DEVPLUG_CONFIGURE']} && make dist"
    run("sh", "-c", f"{script} && tar -C .. -xf devplug-*.tar.gz", folder=source, **QUICK)
    (unpacked,) = tmp_path.glob("devplug-*")
    before = set(unpacked.rglob("*"))
    build_wheel(unpacked, tmp_path, PYTHONDONTWRITEBYTECODE=1, **QUICK)
    assert set(unpacked.rglob("*")) == before
    check_readme_example(install(tmp_path / "venv", "--no-index", *tmp_path.glob("*.whl")))
