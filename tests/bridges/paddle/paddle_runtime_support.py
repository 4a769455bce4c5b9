"""What the tests of the bridge's runtime share."""

import contextlib
import ctypes
import os
import subprocess
import sys
import textwrap

import devplug
import paddle_devplug

LIBC = ctypes.CDLL(None)
LIBDEVPLUG = ctypes.CDLL("libdevplug.so.1")
_semaphores = []


def index_of(device):
    return int(device.partition(":")[2])


def host_calls(device):
    return devplug.Device(index_of(device)).route_counts()["host"]


def queue_callback(device, function, argument):
    stream = ctypes.c_void_p(paddle_devplug.stream_handle(index_of(device)))
    assert LIBDEVPLUG.dp_stream_callback(stream, function, argument) == 0


def delay(device):
    """Makes the current stream lag, so that work which fails to wait for it goes wrong."""
    queue_callback(device, LIBC.usleep, ctypes.c_void_p(100_000))


@contextlib.contextmanager
def held(device):
    """Stops the current stream of an asynchronous device for the length of the block."""
    semaphore = (ctypes.c_long * 8)()
    LIBC.sem_init(semaphore, 0, 0)
    _semaphores.append(semaphore)  # The stream may reach it after the block.
    queue_callback(device, LIBC.sem_wait, semaphore)
    try:
        yield
    finally:
        LIBC.sem_post(semaphore)


def run_python(code, **settings):
    """Runs `code` in a new process, which must succeed. A setting of None is unset."""
    env = {key: str(value) for key, value in (os.environ | settings).items() if value is not None}
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process
