"""Devices, streams and events."""

from __future__ import annotations

import atexit
import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, SupportsIndex

from . import _core
from ._dtypes import DType
from ._errors import Error, InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from ._storage import Capture

_FALLBACKS = ("warn", "allow", "error")


@dataclass(frozen=True)
class MemoryStats:
    used_bytes: int
    held_bytes: int
    """Taken from the driver: used and cached."""
    peak_used_bytes: int
    peak_held_bytes: int
    limit_bytes: int
    """0 if there is none."""
    available_bytes: int | None
    """What the driver could still give, if it says."""
    allocations: int
    driver_allocations: int


@dataclass(frozen=True)
class RouteLoss:
    """The calls of one operator in one dtype that took the `host` route."""

    name: str
    dtype: DType | None
    calls: int
    copied_bytes: int
    seconds: float


def _plain_name(name: object) -> str | int:
    if isinstance(name, str):
        return name
    if isinstance(name, bool) or not isinstance(name, SupportsIndex):
        raise TypeError(f"a device is a devplug.Device, its name or its number, not {name!r}")
    return operator.index(name)


class Device:
    """A device, by name ("cuda:1", "auto") or by the number that frameworks give it.

    Left out, it is that of the innermost `with` on a stream or graph, and else number 0. A process
    has one object for each device, which stays open.
    """

    id: str
    """Such as "cuda:0"."""
    properties: Mapping[str, int | float | bool | str]
    _handle: _core.Handle
    _on_host: bool
    _streams: dict[str, Stream]

    def __new__(cls, name: Device | str | int | None = None) -> Device:
        if isinstance(name, Device):
            return name
        if name is None:
            return entered_device() or Device(0)
        if type(name) not in (str, int):
            name = _plain_name(name)
        found = _state.devices.get(name)
        if found is None:
            found = _state.devices[name] = cls._open(name)
        return found

    @classmethod
    def _open(cls, name: str | int) -> Device:
        if isinstance(name, int):
            names = _core.numbering()
            if not 0 <= name < len(names):
                raise NotFoundError(f"there is no device number {name}; the devices are {names}")
            return Device(names[name])
        self = object.__new__(cls)
        self._handle, self.id = _core.device_open(name)
        self.properties = MappingProxyType(dict(_core.device_properties(self._handle)))
        self._on_host = bool(self.properties["host_addressable"])
        self._streams = {}
        return _state.devices.setdefault(self.id, self)

    def __repr__(self) -> str:
        return f"Device({self.id!r})"

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self.id,)

    @property
    def extensions(self) -> list[str]:
        return _core.device_extensions(self._handle)

    @property
    def default_stream(self) -> Stream:
        return self._streams.get("default") or self._streams.setdefault("default", Stream(self))

    @property
    def current_stream(self) -> Stream:
        """That of the innermost `with` for this device, and else the default one."""
        return entered_stream(self) or self.default_stream

    def synchronize(self) -> None:
        """Waits for this package's streams on the device, except those being captured."""
        for stream in _state.streams():
            if stream.device is self and stream._capture is None:
                stream.synchronize()
        release_finished()

    def memory_stats(self) -> MemoryStats:
        return MemoryStats(*_core.memory_stats(self._handle))

    def set_memory_limit(self, limit_bytes: int) -> None:
        """Caps `held_bytes` for later allocations; 0 lifts the cap."""
        _core.memory_set_limit(self._handle, limit_bytes)

    def trim_memory(self) -> None:
        """Gives cached memory back to the driver."""
        release_finished()
        _core.memory_trim(self._handle)

    def route_counts(self) -> dict[str, int]:
        """How many calls were "native", "composed" and "host", those of frameworks included."""
        return dict(_core.route_counts(self._handle))

    def route_summary(self) -> list[RouteLoss]:
        """What has left the device, most time first: the kernels to write next."""
        return [RouteLoss(*loss) for loss in _core.route_summary(self._handle)]

    def set_fallback(self, fallback: Literal["warn", "allow", "error"]) -> None:
        """What the `host` route does on this device; overrides DEVPLUG_FALLBACK."""
        if fallback not in _FALLBACKS:
            raise InvalidArgumentError(f"fallback is {fallback!r}; it takes warn, allow or error")
        _core.set_fallback(self._handle, _FALLBACKS.index(fallback))


DeviceLike = Device | str | int


class Stream:
    """A queue of work. `with stream:` makes it current, for this thread or task.

    A greater priority is more urgent.
    """

    device: Device
    _handle: _core.Handle
    _capture: Capture | None = None
    _address = 0  # of a borrowed one
    _unwatched = False  # its owner knows nothing of devplug's errors, and so never collects them
    _failed = False

    def __init__(self, device: DeviceLike | None = None, *, priority: int = 0) -> None:
        self.device = Device(device)
        self._handle = _core.stream_create(self.device._handle, priority)
        _state.add_stream(self)

    @classmethod
    def _adopt(cls, device: Device, handle: _core.Handle) -> Stream:
        self = object.__new__(cls)
        self.device, self._handle = device, handle
        return self

    @classmethod
    def wrap(cls, device: DeviceLike, native: int) -> Stream:
        """Queues on a driver's stream, such as a CUstream.

        That must outlive this object, and the tensors that were used on it.
        """
        device = Device(device)
        self = cls._adopt(device, _core.stream_wrap(device._handle, native, False))
        _state.add_stream(self)
        return self

    def __repr__(self) -> str:
        return f"<devplug.Stream of {self.device.id} at {id(self):#x}>"

    def __enter__(self) -> Stream:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        # A suspended generator may still be inside a block that began after this one.
        entered = list(reversed(_entered.get()))
        if self in entered:
            entered.remove(self)
        _entered.set(tuple(reversed(entered)))

    @property
    def native(self) -> int:
        """The driver's handle, which the stream still owns."""
        return _core.stream_native(self._handle)

    def synchronize(self) -> None:
        """Waits for the work queued so far, and raises and clears the first error that it met."""
        try:
            _core.stream_synchronize(self._handle)
        finally:
            release_finished()
            self._failed = False

    def record(self, *, timed: bool = False) -> Event:
        """A new event after the work queued so far."""
        event = Event(self.device, timed=timed)
        event.record(self)
        return event

    def wait(self, other: Event | Stream) -> None:
        """Later work waits for an event, or for what a stream has queued so far."""
        event = other.record() if isinstance(other, Stream) else other
        _core.stream_wait(self._handle, event._handle)


class Event:
    """A point in a stream's work. One that was never recorded counts as done."""

    def __init__(self, device: DeviceLike | None = None, *, timed: bool = False) -> None:
        self.device = Device(device)
        self._handle = _core.event_create(self.device._handle, timed)

    def record(self, stream: Stream | None = None) -> None:
        _core.event_record(self._handle, (stream or self.device.current_stream)._handle)

    def query(self) -> bool:
        return _core.event_query(self._handle)

    def synchronize(self) -> None:
        """Waits, and raises the first error of the marked work, which stays on its stream."""
        _core.event_synchronize(self._handle)
        release_finished()

    def seconds_until(self, end: Event) -> float:
        """Waits for both timed events, and gives the device's time between them."""
        return _core.event_elapsed(self._handle, end._handle)


class _State:
    """All that a forked child must start anew."""

    def __init__(self) -> None:
        self.devices: dict[str | int, Device] = {}
        self.lasting_streams: dict[tuple[Device, int], Stream] = {}
        self.holds: dict[Stream | int, deque[_core.Handle]] = {}
        self.per_thread = threading.local()
        self.lock = threading.RLock()  # a finalizer may call devplug at any point
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()

    def add_stream(self, stream: Stream) -> None:
        with self.lock:
            self._streams.add(stream)

    def streams(self) -> list[Stream]:
        with self.lock:
            return list(self._streams)


_state = _State()
_entered: ContextVar[tuple[Stream, ...]] = ContextVar("devplug streams", default=())


def open_devices() -> list[Device]:
    return list(_state.devices.copy().values())


def entered_device() -> Device | None:
    entered = _entered.get()
    return entered[-1].device if entered else None


def entered_stream(device: Device) -> Stream | None:
    for stream in reversed(_entered.get()):
        if stream.device is device:
            return stream
    return None


def host_device() -> Device:
    """Where host memory is, unless a call names another device that can reach it."""
    entered = entered_device()
    return entered if entered and entered._on_host else Device("cpu")


def private_stream(device: Device) -> Stream:
    """For calls that finish before they return: no other thread can collect its errors."""
    streams: dict[Device, Stream] = vars(_state.per_thread).setdefault("streams", {})
    if device not in streams:  # and not among those that Device.synchronize waits for
        streams[device] = Stream._adopt(device, _core.stream_create(device._handle, 0))
    return streams[device]


def lasting_stream(device: Device, native: int, *, runs_calls: bool) -> Stream:
    """Another library's stream. It is never destroyed, which would touch a handle that may be gone.

    For the same reason, only one that runs calls is ever synchronised.
    """
    key = device, native
    if key not in _state.lasting_streams:
        handle = _core.stream_wrap(device._handle, native, True)
        _state.lasting_streams.setdefault(key, Stream._adopt(device, handle))
    stream = _state.lasting_streams[key]
    if runs_calls and not stream._unwatched:
        stream._unwatched = True
        _state.add_stream(stream)
    return stream


def borrowed_stream(device: Device, address: int) -> Stream:
    """A bridge's dp_stream, for the length of one call."""
    stream = Stream._adopt(device, _core.stream_borrow(device._handle, address))
    stream._address = address
    return stream


def hold(stream: Stream, owners: object) -> None:
    """Keeps `owners` alive for the work queued so far."""
    event = _core.stream_hold(stream._handle, owners)
    with _state.lock:
        _state.holds.setdefault(stream._address or stream, deque()).append(event)


def _is_over(event: _core.Handle, queue: Stream | int) -> bool:
    try:
        over = _core.event_query(event)
        if over and isinstance(queue, Stream) and queue._unwatched:
            _core.event_synchronize(event)
        return over
    except Error:  # it is still on the stream, whose next call or synchronisation raises it
        if isinstance(queue, Stream):
            queue._failed = True
        return True


def release_finished() -> None:
    """Drops what was held for work that is done."""
    state = _state
    if not state.holds:
        return
    finished = []  # dropped without the lock
    with state.lock:
        for queue, events in list(state.holds.items()):
            while events and _is_over(oldest := events[0], queue):
                finished.append(oldest)
                if events and events[0] is oldest:  # or a finalizer has come here meanwhile
                    events.popleft()
            if not events:
                state.holds.pop(queue, None)


@atexit.register
def _finish() -> None:
    """No work may outlast the interpreter, nor its errors go unseen."""
    for stream in _state.streams():
        try:
            if stream._capture is None:
                stream.synchronize()
        except Error as error:
            print(f"devplug: at exit: {error}", file=sys.stderr)
    _state.holds.clear()


def _start_anew() -> None:
    global _state
    _state = _State()
    _entered.set(())


os.register_at_fork(after_in_child=_start_anew)
