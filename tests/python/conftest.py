"""Fixtures for tests of the installed tree at $DEVPLUG_TEST_PREFIX."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import binding

pytest.register_assert_rewrite("ops_support")

# Settings that would change what is found or printed. The cpu plugin's are the caller's to choose.
for variable in ("DEVPLUG_DISABLE", "DEVPLUG_FALLBACK", "DEVPLUG_LOG", "NO_COLOR"):
    os.environ.pop(variable, None)


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device to test (default: cpu)")


@pytest.fixture(scope="session")
def missing():
    """missing(reason) skips the test for want of a dependency, or fails it if CI=true."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def prefix():
    value = os.environ.get(binding.PREFIX_VARIABLE)
    if not value or not Path(value).is_dir():
        pytest.exit(f"set {binding.PREFIX_VARIABLE} to the prefix of an installed devplug", 2)
    return Path(value).resolve()


@pytest.fixture(scope="session")
def program(prefix, missing):
    """program(name) gives a function that runs the installed program and returns the process.

    It takes the arguments, `env` with variables to add, and options of subprocess.run. Output is
    captured as strict UTF-8. Its attribute `path` is the program's file.
    """

    def find(name):
        path = prefix / "bin" / name
        if not path.exists():
            missing(f"{path} is not installed")

        def run(*arguments, env=None, **options):
            pipe = subprocess.PIPE
            defaults = {"stdout": pipe, "stderr": pipe, "encoding": "utf-8", "timeout": 600}
            added = {key: str(value) for key, value in (env or {}).items()}
            command = [path, *map(str, arguments)]
            return subprocess.run(command, env=os.environ | added, **(defaults | options))

        run.path = path
        return run

    return find


@pytest.fixture(scope="session")
def devctl(program):
    return program("devctl")


@pytest.fixture(scope="session")
def devplug_llm(program):
    return program("devplug-llm")


@pytest.fixture(scope="session")
def devplug_classify(program):
    return program("devplug-classify")


@pytest.fixture(scope="session")
def library(prefix):
    return binding.Library(prefix)


@pytest.fixture(scope="session")
def device_name(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def device(library, device_name):
    with library.open(device_name) as opened:
        yield opened


@pytest.fixture
def stream(device):
    with device.stream() as created:
        yield created


@pytest.fixture(scope="session", params=["ref", "device"])
def either_device(request, library, device_name):
    """The operators' references, then the device under test."""
    with library.open("ref" if request.param == "ref" else device_name) as opened:
        yield opened


@pytest.fixture
def either_stream(either_device):
    with either_device.stream() as created:
        yield created


@pytest.fixture(scope="session")
def cuda_device(device):
    """The device under test, if it is a GPU that PyTorch sees too."""
    if not device.id.startswith("cuda:"):
        pytest.skip("needs an NVIDIA GPU and --device cuda")
    assert torch.cuda.is_available(), "this PyTorch cannot use the GPU"
    return device


@pytest.fixture
def cuda_stream(cuda_device):
    """A stream that is also PyTorch's current one."""
    own = torch.cuda.Stream()
    with torch.cuda.stream(own), cuda_device.wrap(own.cuda_stream) as stream:
        yield stream
        stream.synchronize()


@pytest.fixture
def hopper_stream(cuda_stream):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")
    return cuda_stream


@pytest.fixture(scope="session")
def broken_library(prefix, missing, tmp_path_factory):
    """broken_library("CRASH") compiles tests/plugins/broken.c with that fault."""
    if not shutil.which("cc"):
        missing("cc is needed to compile the test plugins")
    source = Path(__file__).parents[1] / "plugins" / "broken.c"
    folder = tmp_path_factory.mktemp("libraries")

    @functools.cache
    def build(fault):
        path = folder / f"lib{len(os.listdir(folder))}.so"
        flags = ["-shared", "-fPIC", f"-I{prefix / 'include'}", f"-DFAULT=FAULT_{fault}"]
        subprocess.run(["cc", *flags, source, "-o", path], check=True)
        path.chmod(0o755)
        return path

    return build


@pytest.fixture(scope="session")
def vendor_library(prefix, tmp_path_factory):
    source = Path(__file__).parents[1] / "plugins" / "vendor.c"
    path = tmp_path_factory.mktemp("vendor") / "libacme.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{prefix}/include", source, "-o", path], check=True
    )
    path.chmod(0o755)
    return path


@pytest.fixture
def add_plugin(broken_library, tmp_path, monkeypatch):
    """add_plugin(name, fault, **keys) writes a manifest, by default on DEVPLUG_PATH.

    A key that is None is left out. Returns the manifest's path.
    """
    searched = tmp_path / "plugins"
    monkeypatch.setenv("DEVPLUG_PATH", str(searched))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    def add(name, fault="NONE", /, folder=searched, **keys):
        manifest = {"format": 1, "name": name, "abi": "1.0", "version": "2.3.4"}
        manifest |= {"library": str(broken_library(fault))} | keys
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name}.json"
        path.write_text(json.dumps({k: v for k, v in manifest.items() if v is not None}, indent=2))
        return path

    return add


@pytest.fixture
def discrete(prefix, missing, monkeypatch):
    """The plugin is not installed: it is on DEVPLUG_PATH, or in the build around the prefix."""
    folders = [*os.environ.get("DEVPLUG_PATH", "").split(":"), prefix.parent / "tests" / ".libs"]
    found = [folder for folder in folders if folder and Path(folder, "discrete.json").exists()]
    if not found:
        missing("run make check, and put the build's tests/.libs on DEVPLUG_PATH")
    monkeypatch.setenv("DEVPLUG_PATH", str(found[0]))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
