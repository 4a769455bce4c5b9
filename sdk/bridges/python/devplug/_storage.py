"""The memory behind tensors, and the order of the work on it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from . import _core, _runtime
from ._runtime import Stream


class Storage:
    """Memory that devplug allocated, or that `owner` lends."""

    __slots__ = ("__weakref__", "address", "device", "exposed", "owner", "readonly", "streams")

    def __init__(self, stream: Stream, owner: object, readonly: bool, address: int = 0) -> None:
        self.device = stream.device
        self.owner = owner
        self.readonly = readonly
        self.address = address  # 0 for lent memory
        self.exposed = not address  # another library can reach it
        # The stream of the latest write, and then those that have read since.
        self.streams: tuple[Stream, ...] = (stream,)

    @classmethod
    def allocate(cls, stream: Stream, size: int) -> Storage:
        owner, address = _core.memory_alloc(stream._handle, size)
        self = cls(stream, owner, False, address)
        if stream._capture:
            stream._capture.born.add(self)
        return self

    @property
    def is_seen_by_host(self) -> bool:
        """Whether the host may touch it at any time, knowing nothing of streams."""
        return self.exposed and self.device._on_host

    def use(self, stream: Stream, written: bool) -> None:
        """Orders the next work on `stream` after what it depends on."""
        if stream._capture:
            stream._capture.note(self, written)
            return
        known = self.streams
        if stream not in known and self.address:
            _core.memory_record_use(stream._handle, self.address)
        if written:
            for other in known:
                if other is not stream:
                    stream.wait(other)
            self.streams = (stream,)
        elif stream not in known:
            stream.wait(known[0])
            self.streams = (*self.streams, stream)


class Capture:
    """What a graph's work uses.

    Memory that is allocated in the capture is held weakly until its end: what dies before that is
    a temporary, which belongs to the graph and which fusion may remove.
    """

    def __init__(self) -> None:
        self.born: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.written: weakref.WeakKeyDictionary[Storage, bool] = weakref.WeakKeyDictionary()
        self.older: set[Storage] = set()
        self.owners: list[object] = []  # of arrays that are no tensors
        self.blocks = False

    def note(self, storage: Storage, written: bool) -> None:
        self.written[storage] = written or self.written.get(storage, False)
        if storage not in self.born:
            self.older.add(storage)


def settle(
    stream: Stream, storages: Iterable[Storage], owners: list[object], block: bool = False
) -> None:
    """Follows work on `stream` that used these: waits for it, or keeps lent memory for it."""
    lent = list(owners)
    for storage in storages:
        block = block or storage.is_seen_by_host
        if not storage.address:
            lent.append(storage.owner)
    if stream._capture:
        stream._capture.owners += owners
        stream._capture.blocks |= block
    elif block:
        stream.synchronize()
    elif lent:
        _runtime.hold(stream, lent)
