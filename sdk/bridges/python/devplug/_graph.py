"""Graphs: work that is captured once and replayed."""

from __future__ import annotations

from dataclasses import dataclass

from . import _core
from ._errors import InvalidArgumentError
from ._runtime import Device, DeviceLike, Stream
from ._storage import Capture, Storage


@dataclass(frozen=True)
class GraphInfo:
    by_driver: bool
    captured_nodes: int
    nodes: int
    """After fusion."""
    host_nodes: int
    fusions_made: int
    fusions_declined: int
    memory_bytes: int


class Graph:
    """`with Graph(device) as graph:` records this thread's calls on the device, and runs none.

    A tensor that is made and dropped inside the block is a temporary, which fusion may remove. The
    graph keeps every other array that it uses alive.
    """

    def __init__(
        self, device: DeviceLike | None = None, *, fuse: bool = True, by_driver: bool = True
    ) -> None:
        self.device = Device(device)
        self._options = fuse, by_driver
        self._stream: Stream | None = None
        self._finished: _core.Handle | None = None
        self._uses: list[tuple[Storage, bool]] = []
        self._blocks = False

    def __enter__(self) -> Graph:
        if self._stream or self._finished:
            raise InvalidArgumentError("a graph is captured once; make a new one")
        stream = Stream(self.device)  # its own, so that other threads' work is not caught
        stream._capture = Capture()
        _core.graph_begin(stream._handle)
        self._stream = stream.__enter__()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        stream, self._stream = self._stream, None
        if stream is None or stream._capture is None:
            raise InvalidArgumentError("the graph is not being captured")
        stream.__exit__()
        capture = stream._capture
        uses = list(capture.written.items())
        try:
            if failure:
                _core.graph_discard(stream._handle)
                return
            kept = capture.owners, [storage.owner for storage, _ in uses]
            self._finished = _core.graph_end(stream._handle, *self._options, kept)
            self._uses, self._blocks = uses, capture.blocks
        finally:
            stream._capture = None

    @property
    def _handle(self) -> _core.Handle:
        if self._finished is None:
            raise InvalidArgumentError("the graph is not finished; capture it in a `with` block")
        return self._finished

    def replay(self) -> None:
        """Queues the work on the device's current stream. With host arrays, also waits for it."""
        handle, stream = self._handle, self.device.current_stream
        for storage, written in self._uses:
            storage.use(stream, written)
        _core.graph_replay(stream._handle, handle)
        if self._blocks or any(storage.is_seen_by_host for storage, _ in self._uses):
            stream.synchronize()

    def info(self) -> GraphInfo:
        return GraphInfo(*_core.graph_info(self._handle))

    def describe(self, *, graphviz: bool = False) -> str:
        """The nodes with their routes, and each fusion that was made or declined and why."""
        return _core.graph_describe(self._handle, graphviz)
