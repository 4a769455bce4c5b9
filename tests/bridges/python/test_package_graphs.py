"""Graphs, and what they keep alive."""

import gc
import threading
import weakref

import devplug
import numpy as np
import pytest
from devplug import ops

A = np.arange(16, dtype=np.float32).reshape(4, 4) - 8


@pytest.mark.parametrize("fuse", [True, False])
def test_a_graph_runs_at_each_replay_and_fuses_temporaries(device, fuse):
    a = devplug.tensor(A, device=device)
    calls = sum(device.route_counts().values())
    with devplug.Graph(device, fuse=fuse) as graph:
        y = ops.relu(ops.matmul(a, a))
    assert sum(device.route_counts().values()) == calls
    info = graph.info()
    assert (info.captured_nodes, info.nodes, info.fusions_made) == (2, 2 - fuse, fuse)
    assert "matmul" in graph.describe() and graph.describe(graphviz=True).startswith("digraph")
    for value in (A, A.T):
        a.copy_from(value)
        graph.replay()
        assert y.tolist() == np.maximum(value @ value, 0).tolist()


def test_an_intermediate_result_that_is_kept_is_written(device):
    a = devplug.tensor(A, device=device)
    with devplug.Graph(device) as graph:
        product = ops.matmul(a, a)
        y = ops.relu(product)
    graph.replay()
    assert (product.tolist(), y.tolist()) == ((A @ A).tolist(), np.maximum(A @ A, 0).tolist())


def test_tensors_last_as_long_as_the_graph_and_no_longer(device):
    gc.collect()
    used = device.memory_stats().used_bytes
    early, late = devplug.tensor(A, device=device), devplug.tensor(A, device=device)
    with devplug.Graph(device) as graph:
        middle = ops.add(early, late)
        del early
        y = ops.multiply(middle, 2.0)
    del late, middle
    others = [ops.full(value=99, shape=(4, 4), dtype="f32", device=device) for _ in range(8)]
    graph.replay()
    del graph
    assert (y.tolist(), others[0][0, 0].item()) == ((4 * A).tolist(), 99)
    del y, others
    assert device.memory_stats().used_bytes == used


def test_host_arrays_are_kept_and_complete_after_a_replay():
    source, constant = A.copy(), A.copy()
    alive = weakref.ref(constant)
    with devplug.Graph("cpu") as graph:
        y = ops.add(source, constant)
    del constant
    source += 1
    graph.replay()
    assert y.tolist() == (2 * A + 1).tolist() and alive() is not None
    del graph
    assert alive() is None


def test_a_replay_follows_work_on_other_streams(card, stalled):
    x = devplug.tensor([1.0], device=card)
    with devplug.Graph(card) as graph:
        y = ops.multiply(x, 10.0)
    with devplug.Stream(card) as writer, stalled(writer):
        ops.add(x, 1.0, out=x)
        with devplug.Stream(card) as player:
            graph.replay()
        assert not player.record().query()
    assert y.tolist() == [20]


def test_other_threads_are_not_captured(device):
    x, seen = devplug.tensor([1.0], device=device), []
    with devplug.Graph(device) as graph:
        thread = threading.Thread(target=lambda: seen.append(ops.add(x, x).tolist()))
        thread.start()
        thread.join()
    assert seen == [[2]] and graph.info().captured_nodes == 0


def test_a_failed_capture_leaves_no_graph_and_a_working_device(device):
    x, graph = devplug.tensor([1.0], device=device), devplug.Graph(device)
    with pytest.raises(devplug.UnsupportedError, match="being captured"), graph:
        ops.add(x, x, out=x).tolist()
    with pytest.raises(ValueError, match="not finished"):
        graph.replay()
    with graph:
        ops.add(x, 2.0, out=x)
    graph.replay()
    assert x.tolist() == [3]
    with pytest.raises(ValueError, match="captured once"), graph:
        pass
