"""Numbers the devices before Paddle is imported, and runs each test on the first two."""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))

DEVICES = ["discrete:0", "cpu", "discrete:1"]


def pytest_addoption(parser):
    parser.addoption("--device", help="test this device in place of discrete:0, such as cuda")


def pytest_configure(config):
    DEVICES[0] = config.getoption("--device") or DEVICES[0]
    os.environ["DEVPLUG_DEVICES"] = ",".join(DEVICES)


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", ["devplug:0", "devplug:1"], ids=DEVICES[:2], indirect=True)


@pytest.fixture(autouse=True)
def start_on_the_cpu():
    import paddle

    paddle.set_device("cpu")


@pytest.fixture
def device(request):
    """Paddle's name for the device. Paddle's own CPU is current until the test sets another."""
    return request.param
