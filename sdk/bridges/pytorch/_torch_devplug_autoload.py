"""What `import torch` calls. It is outside the package, since importing that registers it."""

import importlib.metadata
import os
import types
import warnings
from typing import NoReturn

import torch
from torch.utils import backend_registration


def _has_own_gpu() -> bool:
    """By the drivers' files: asking a driver would fix its visible devices and forbid forks."""
    files = {"cuda": "/dev/nvidiactl", "hip": "/dev/kfd", "xpu": "/dev/dri"}
    return any(
        getattr(torch.version, kind, None) and (os.path.exists(file) or os.path.exists("/dev/dxg"))
        for kind, file in files.items()
    )


def _register_stand_in(cause: Exception) -> None:
    """A back end without devices, whose first use gives the cause."""

    def fail(*_: object, **__: object) -> NoReturn:
        raise RuntimeError(f"devplug cannot be used: {cause}") from cause

    module = types.ModuleType("torch.devplug")
    vars(module).update(
        is_available=lambda: False,
        device_count=lambda: 0,
        manual_seed_all=lambda seed: None,
        _is_in_bad_fork=lambda: False,
        **dict.fromkeys(["_lazy_init", "init", "current_device", "set_device"], fail),
    )
    if torch._C._get_privateuse1_backend_name() == "privateuseone":
        backend_registration.rename_privateuse1_backend("devplug")
        torch._register_device_module("devplug", module)


def autoload() -> None:
    entries = importlib.metadata.entry_points(group="torch.backends")
    rivals = [entry for entry in entries if entry.module != __name__]
    # A PrivateUse1 back end becomes the process's one accelerator: torch.accelerator means it, and
    # autograd orders the streams of no other.
    if not os.environ.get("DEVPLUG_DEVICES", "").strip() and (rivals or _has_own_gpu()):
        return
    try:
        for rival in rivals:
            rival.load()  # if it found its place taken, `import torch` would fail
        importlib.import_module("torch_devplug")
    except Exception as error:
        warnings.warn(f"devplug cannot be used: {error}", stacklevel=1)
        if not rivals:
            _register_stand_in(error)
