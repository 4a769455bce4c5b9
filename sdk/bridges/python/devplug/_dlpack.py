"""DLPack's protocol: its names for devices, and its streams."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from . import _core, _runtime
from ._errors import Error
from ._plugins import plugins
from ._runtime import Device
from ._view import View

VERSION = (1, 1)
CPU, CUDA, ROCM, EXTENSION = 1, 2, 10, 12
_CUDA_MANAGED = 13
_ON_HOST = (CPU, 3, 11)  # with CUDA's and ROCm's pinned memory
_USUAL_PLUGINS = {CUDA: "cuda", ROCM: "hip"}
_PROPERTY = "dlpack_device_type"


class Array(Protocol):
    """Any array that DLPack can share."""

    def __dlpack__(self, *args: Any, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


class Loan(NamedTuple):
    """Another library's array, whose memory lasts as long as `owner`."""

    view: View
    device: Device | None  # None for host memory
    owner: object
    readonly: bool = False


def _numbered(first: str) -> Iterator[tuple[int, Device]]:
    """The numbered devices that work. Opening one may be slow, so the likeliest comes first."""
    names = [name.lower() + ("" if ":" in name else ":0") for name in _core.numbering()]
    for number in sorted(range(len(names)), key=lambda number: names[number] != first):
        device = None
        with contextlib.suppress(Error):  # then it is not the one that is looked for
            device = Device(number)
        if device:
            yield number, device


def _declared_place(device: Device) -> tuple[int, int] | None:
    kind = device.properties.get(_PROPERTY)
    return (kind, int(device.id.rpartition(":")[2])) if isinstance(kind, int) else None


def place_of(device: Device) -> tuple[int, int]:
    place = _declared_place(device) or ((CPU, 0) if device._on_host else None)
    if place:
        return place
    for number, numbered in _numbered(device.id):
        if numbered is device:
            return EXTENSION, number
    raise BufferError(f"DLPack knows {device.id} by its number; add it to DEVPLUG_DEVICES")


def device_at(kind: int, index: int) -> Device | None:
    """None for the host."""
    if kind in _ON_HOST:
        return None
    if kind == EXTENSION:
        return Device(index)
    kind = CUDA if kind == _CUDA_MANAGED else kind
    for device in _runtime.open_devices():
        if _declared_place(device) == (kind, index):
            return device
    usual = _USUAL_PLUGINS.get(kind)
    if any((plugin.name, plugin.status) == (usual, "not-probed") for plugin in plugins(0)):
        return Device(f"{usual}:{index}")
    for _, device in _numbered(""):
        if _declared_place(device) == (kind, index):
            return device
    hint = f"; the {usual} plugin is not built, or is disabled" if usual else ""
    raise BufferError(f"no plugin has DLPack's device {index} of type {kind}{hint}")


def native_stream(kind: int, stream: int | None) -> int | None:
    """The driver's handle for a consumer's `stream`, or None if the host has to wait instead."""
    if stream is not None and not isinstance(stream, int):
        raise TypeError(f"stream is an int or None, not {type(stream).__name__}")
    if stream is None:
        return 0 if kind in (CUDA, ROCM) else None
    allowed = {CUDA: stream > 0, ROCM: stream == 0 or stream > 2}.get(kind, False)
    if not allowed:
        raise ValueError(f"DLPack has no stream {stream} on a device of type {kind}")
    return {1: 0, 2: None}.get(stream, stream)  # CUDA's legacy stream, and each thread's own


def _stream_argument(kind: int, device: Device | None) -> int | None:
    if device is None or kind not in (CUDA, _CUDA_MANAGED, ROCM):
        return None
    stream = device.current_stream
    if stream._capture:
        raise BufferError("call devplug.from_dlpack on this array before the capture begins")
    return stream.native or (0 if kind == ROCM else 1)


def _capsule_of(array: Array) -> object:
    kind, index = map(int, array.__dlpack_device__())
    stream = _stream_argument(kind, device_at(kind, index))
    try:
        return array.__dlpack__(stream=stream, max_version=VERSION)
    except TypeError:  # a producer from before DLPack had versions
        return array.__dlpack__(stream=stream)


def borrow(source: Any) -> Loan:
    """Takes a producer's array, ready on its device's current stream, or a bare capsule."""
    is_capsule = type(source).__name__ == "PyCapsule"
    view, place, owner, readonly = _core.dlpack_import(
        source if is_capsule else _capsule_of(source)
    )
    return Loan(View(*view), device_at(*place), owner, readonly)
