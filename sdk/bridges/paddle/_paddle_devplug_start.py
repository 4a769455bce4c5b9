"""Starts the devplug device while `import paddle` is under way.

It stands outside `paddle_devplug`, which cannot be imported until Paddle has been.
"""

import ctypes
import importlib
import pathlib
import sys

import _paddle_devplug_amp

LIBRARY = pathlib.Path(__file__).parent / "paddle_devplug" / "libbridge.so"

# Why Paddle has no devplug device, or None if it has.
failure: str | None = (
    "Paddle did not open its library: unset CUSTOM_DEVICE_ROOT, or link the files of "
    f"{LIBRARY.parent.with_name('paddle_custom_device')} into the folder that it names"
)


def _start(params: int) -> str | None:
    built_for = LIBRARY.with_name("built_for.txt").read_text().strip()
    running = importlib.import_module("paddle.version").full_version
    if running.split(".")[:2] != built_for.split(".")[:2]:
        return f"paddle-devplug was built for Paddle {built_for}, and this is {running}"
    importlib.import_module("devplug")  # Loads libdevplug, and adds the plugins of other wheels.
    function = ctypes.CDLL(str(LIBRARY)).paddle_devplug_start
    function.restype = ctypes.c_char_p
    message: bytes | None = function(ctypes.c_void_p(params))
    if message:
        return message.decode(errors="replace").strip()
    _paddle_devplug_amp.allow_bfloat16()
    return None


def start(params: int) -> None:
    """Fills in the CustomRuntimeParams at that address, or says why it cannot."""
    global failure
    try:
        failure = _start(params)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    if failure:
        # A warning could be turned into an exception.
        print(f"paddle-devplug: Paddle has no devplug device: {failure}", file=sys.stderr)
