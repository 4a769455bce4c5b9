"""The devices that the tests of the devplug package run on, and ways to watch their streams."""

import contextlib
import ctypes
import os
import subprocess
import sys
import textwrap

import devplug
import pytest


def pytest_addoption(parser):
    parser.addoption("--device", default="discrete:0", help="the device that is number 0")


def pytest_configure(config):
    os.environ["DEVPLUG_DEVICES"] = f"{config.getoption('device')},cpu,discrete:1"
    for variable in ("DEVPLUG_DISABLE", "DEVPLUG_FALLBACK", "DEVPLUG_LOG"):
        os.environ.pop(variable, None)


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = [metafunc.config.getoption("device").split(":")[0], "cpu"]
        metafunc.parametrize("device", [0, 1], ids=names, indirect=True)


@pytest.fixture
def device(request):
    return devplug.Device(request.param)


@pytest.fixture
def card():
    """A device whose streams run later, and whose memory the host cannot touch."""
    return devplug.Device("discrete:1")


@pytest.fixture(scope="session")
def stalled():
    """`with stalled(stream):` lets no later work of the stream start before the block ends."""
    libc, library = ctypes.CDLL(None), ctypes.CDLL("libdevplug.so.1")
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    semaphores = []  # a stream may still be leaving one

    @contextlib.contextmanager
    def stall(stream):
        semaphore = (ctypes.c_long * 8)()
        semaphores.append(semaphore)
        assert libc.sem_init(semaphore, 0, 0) == 0
        address = ctypes.c_void_p(pointer_of(stream._handle, b"devplug stream"))
        assert library.dp_stream_callback(address, libc.sem_wait, semaphore) == 0
        try:
            yield
        finally:
            libc.sem_post(semaphore)

    return stall


@pytest.fixture(scope="session")
def python():
    """python(code, NAME=value) runs code after `import devplug` in a new process, to success."""

    def run(code, *options, **variables):
        process = subprocess.run(
            [sys.executable, *options, "-c", "import devplug\n" + textwrap.dedent(code)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert process.returncode == 0, process.stderr
        return process

    return run
