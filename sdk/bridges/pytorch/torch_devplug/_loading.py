"""Checks that the extension can be loaded, which cannot be undone, and registers the back end."""

import importlib
from pathlib import Path
from types import ModuleType

import torch
from torch.utils import backend_registration

NAME = "devplug"


def _check_release() -> None:
    record = Path(__file__).with_name("built_for.txt")
    built_for = record.read_text().strip() if record.exists() else None
    running = ".".join(torch.__version__.split(".")[:2])
    if built_for != running:
        built = f"was built for PyTorch {built_for}" if built_for else "has not been built"
        raise ImportError(
            f"torch-devplug {built}, and this is PyTorch {running}; build it for this one with "
            "`pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps`"
        )


def _check_vacancy() -> None:
    holder = torch._C._get_privateuse1_backend_name()
    if holder not in ("privateuseone", NAME):
        raise ImportError(
            f"PyTorch has room for one PrivateUse1 back end, and `{holder}` has taken it; "
            "TORCH_DEVICE_BACKEND_AUTOLOAD=0 keeps back ends from loading with PyTorch"
        )


def load_extension() -> None:
    _check_release()
    _check_vacancy()
    importlib.import_module("devplug")  # it loads the libdevplug that the extension links
    importlib.import_module("torch_devplug._C")


def register(module: ModuleType) -> None:
    backend_registration.rename_privateuse1_backend(NAME)
    torch._register_device_module(NAME, module)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
