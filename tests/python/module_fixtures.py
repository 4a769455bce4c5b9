"""Fixtures of the module tests."""

import functools
import shutil

import pytest

import module_support as support
from binding_modules import Module
from module_support import ECHOES


@pytest.fixture(scope="session")
def formats(device, missing):
    endings = device.properties().get("module_formats", "").split(",")
    if not ("so" in endings and shutil.which("cc") or "ptx" in endings and support.find_nvcc()):
        missing(f"{device.id} has no modules, or their compiler is missing")
    return endings


@pytest.fixture(scope="session")
def on_cpu(formats):
    if "so" not in formats:
        pytest.skip("concerns shared objects")


@pytest.fixture(scope="session")
def on_cuda(formats):
    if "ptx" not in formats:
        pytest.skip("needs an NVIDIA GPU and --device cuda")


@pytest.fixture(scope="session")
def build(device, formats, prefix, tmp_path_factory):
    """build(source, *flags) compiles the common kernels and `source`, and gives the file."""
    capability = device.properties().get("compute_capability", "").replace(".", "")
    target = [f"-arch=sm_{capability}"] if capability else []

    @functools.cache
    def run(source, *flags, ending=formats[-1]):
        path = tmp_path_factory.mktemp("module") / f"kernels.{ending}"
        text = support.KERNELS.read_text() + source
        return support.compile_module(text, path, prefix, *target, *flags)

    return run


@pytest.fixture(scope="session")
def image(build):
    return build("".join(support.echo_source(name, kinds) for name, kinds in ECHOES.items()))


@pytest.fixture(scope="session")
def module(device, image):
    with Module.load(device, image) as loaded:
        yield loaded
