"""The devices that the tests of torch-devplug run on."""

import contextlib
import importlib
import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--device", default="discrete:0", help="the device that is devplug:0")


def pytest_configure(config):
    os.environ["DEVPLUG_DEVICES"] = f"{config.getoption('device')},cpu,discrete:1"
    importlib.import_module("torch_devplug")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = [metafunc.config.getoption("device").split(":")[0], "cpu"]
        metafunc.parametrize("device", [0, 1], ids=names, indirect=True)


@pytest.fixture(scope="session")
def device(request):
    """devplug:0 and then devplug:1, as a torch.device."""
    return importlib.import_module("torch").device("devplug", request.param)


@pytest.fixture(scope="session")
def host_calls():
    """host_calls(device) is how many calls have taken the `host` route on a torch.device."""
    devplug = importlib.import_module("devplug")
    return lambda device: devplug.Device(devplug.numbering()[device.index]).route_counts()["host"]


@pytest.fixture
def stays_on_device(device, host_calls):
    """`with stays_on_device():` fails if anything inside it takes the `host` route."""

    @contextlib.contextmanager
    def context():
        before = host_calls(device)
        yield
        assert host_calls(device) == before, f"a call on {device} ran on the host"

    return context


@pytest.fixture
def no_fallback(stays_on_device):
    """Fails a test in which anything takes the `host` route."""
    with stays_on_device():
        yield
