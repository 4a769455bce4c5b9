"""Fixtures of the module tests."""

import functools

import pytest

import module_support as support
from binding_modules import Module
from module_support import ECHOES


@pytest.fixture(scope="session")
def formats(device, missing):
    endings = device.properties().get("module_formats", "").split(",")
    if not endings[-1] or not support.compiler_of(endings[-1]):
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
def on_gpu(formats):
    if "so" in formats:
        pytest.skip("concerns a GPU's modules")


@pytest.fixture(scope="session")
def on_hip(formats):
    if "hsaco" not in formats:
        pytest.skip("needs --device hip")


@pytest.fixture(scope="session")
def on_xpu(formats):
    if "spv" not in formats:
        pytest.skip("needs --device xpu")


@pytest.fixture(scope="session")
def build(device, formats, prefix, tmp_path_factory):
    """build(source, *flags) compiles the common kernels and `source`, and gives the file."""
    capability = device.properties().get("compute_capability", "").replace(".", "")
    target = [f"-arch=sm_{capability}"] if capability else []
    if "target" in device.properties():
        target = [f"--offload-arch={device.properties()['target'].partition(':')[0]}"]

    @functools.cache
    def run(source, *flags, ending=formats[-1]):
        path = tmp_path_factory.mktemp("module") / f"kernels.{ending}"
        text = support.KERNELS.read_text() + source
        return support.compile_module(text, path, prefix, *target, *flags)

    return run


@pytest.fixture(scope="session")
def image(build, formats):
    names = [name for name in ECHOES if name != "most_bytes" or "spv" not in formats]
    return build("".join(support.echo_source(name, ECHOES[name]) for name in names))


@pytest.fixture(scope="session")
def module(device, formats, image):
    with Module.load(device, image) as loaded:
        loaded.takes_most_bytes = "spv" not in formats
        yield loaded
