"""A module's kernels in a graph, on the device under test."""

import pytest
import torch

from binding import view
from binding_graph import Graph
from binding_modules import Module, Pointer
from module_support import on_device

pytest_plugins = ["module_fixtures"]


@pytest.mark.parametrize("by_core", [False, True])
def test_a_kernel_writes_a_temporary_after_its_module_is_destroyed(device, stream, image, by_core):
    total, term = torch.tensor([100], dtype=torch.int32), torch.empty(1, dtype=torch.int32)
    with on_device(stream, total) as out:

        def work():
            with Module.load(device, image) as module:
                for value in (3, 20):
                    temporary = stream.alloc(4)
                    module.function("one_i32", "i32, ptr").launch(stream, value, Pointer(temporary))
                    so_far = view(total, out.address)
                    stream.call("add", x=so_far, y=view(term, temporary), out=so_far)
                    stream.free(temporary)

        with Graph.capture(stream, work, by_core=by_core) as graph:
            graph.replay(stream)
            graph.replay(stream)
            assert "0 one_i32 (launch)" in graph.describe()
            assert graph.info().memory_bytes == 4
            has_graphs = device.id.startswith(("cuda", "hip"))
            assert graph.info().by_driver == (has_graphs and not by_core)
    assert total.item() == 146
