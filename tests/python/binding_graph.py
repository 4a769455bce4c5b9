"""graph.h, for the tests and benchmarks.

with Graph.capture(stream, lambda: stream.call("relu", x=x, out=y)) as graph:
    graph.replay(stream)
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import binding_abi as abi
from binding import Handle, Stream

NO_FUSION, BY_CORE = 1, 2


class Graph(Handle):
    release = "dp_graph_destroy"

    @staticmethod
    def capture(
        stream: Stream, work: Callable[[], object], fuse: bool = True, by_core: bool = False
    ) -> Graph:
        """What `work` queues on the stream."""
        stream.check(stream.c.dp_graph_begin(stream.handle))
        try:
            work()
        except BaseException:
            stream.check(stream.c.dp_graph_end(stream.handle, 0, None))
            raise
        flags = (0 if fuse else NO_FUSION) | (BY_CORE if by_core else 0)
        return Graph(stream.library, stream.library.create("dp_graph_end", stream.handle, flags))

    def replay(self, stream: Stream) -> None:
        self.check(self.c.dp_graph_replay(stream.handle, self.handle))

    def info(self) -> abi.GraphInfo:
        info = abi.GraphInfo(ctypes.sizeof(abi.GraphInfo))
        self.check(self.c.dp_graph_get_info(self.handle, ctypes.byref(info)))
        return info

    def describe(self, graphviz: bool = False) -> str:
        text = ctypes.c_char_p()
        self.check(self.c.dp_graph_describe(self.handle, graphviz, ctypes.byref(text)))
        return (text.value or b"").decode()
