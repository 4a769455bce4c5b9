"""Lets `paddle.amp` use bfloat16 on devplug.

Paddle 3.3 allows that only on four custom devices that it lists by name, and elsewhere warns and
stays in float32. This extends its check, and changes nothing for other devices.
"""

import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

MODULE = "paddle.amp.auto_cast"


def _extend(module: Any) -> None:
    listed = getattr(module, "_is_custom_device_bfloat16_supported", None)
    if listed is not None:
        module._is_custom_device_bfloat16_supported = lambda: (
            module._current_expected_place().get_device_type() == "devplug" or listed()
        )


class _ExtendingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend(module)


class _Finder:
    """Serves one import, and then leaves."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != MODULE:
            return None
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.origin and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _ExtendingLoader(name, spec.origin)
        return spec


def allow_bfloat16() -> None:
    """Takes effect now, or as soon as `import paddle` has got that far."""
    if MODULE in sys.modules:
        _extend(sys.modules[MODULE])
    else:
        sys.meta_path.insert(0, _Finder())
