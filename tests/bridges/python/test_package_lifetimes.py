"""Objects may go in any order, at exit and after a fork."""

import os
import signal

import devplug
import pytest
from devplug import _runtime, ops

SET_UP = """
import itertools, os, sys
from devplug import ops

def make(name):
    stream = devplug.Stream(name)
    with stream:
        x = devplug.tensor([1.0, 2.0])
    with devplug.Graph(name) as graph:
        y = ops.exp(ops.add(x, x))
    graph.replay()
    return dict(stream=stream, x=x, graph=graph, y=y, event=stream.record(),
                capsule=y.__dlpack__(stream=-1))
"""


@pytest.mark.parametrize("traits", ["graphs", "no-streams"])
def test_any_order_of_release_passes_validation(python, traits):
    code = """
for order in list(itertools.permutations(make("discrete")))[::11]:
    objects = make("discrete")
    for name in order:
        del objects[name]
    assert devplug.Device("discrete").memory_stats().used_bytes == 0
"""
    settings = {"DEVPLUG_DEVICES": "discrete", "DEVPLUG_VALIDATE": 1, "DISCRETE_TRAITS": traits}
    process = python(SET_UP + code, "-Xdev", **settings)
    assert process.stderr == ""


def test_exit_with_cycles_pending_work_a_capture_and_a_busy_thread(python, device):
    code = f"""
import numpy, threading
objects = make({device.id!r})
objects["cycle"] = objects
shared = numpy.from_dlpack(devplug.tensor([1.0], device="cpu"))
def work():
    while True:
        ops.add(objects["x"], 1.0).tolist()
threading.Thread(target=work, daemon=True).start()
unfinished = devplug.Graph({device.id!r}).__enter__()
z = ops.add(objects["y"], 1.0)
"""
    assert python(SET_UP + code, "-Xdev").stderr == ""


def test_an_error_that_nobody_waited_for_is_printed(python):
    code = """
def fail():
    return ops.embedding(devplug.tensor([5]), devplug.tensor([[1.0]]))
with devplug.Stream("discrete"):
    fail()
print("dropped", file=sys.stderr)
kept = fail()
"""
    dropped, at_exit = python(SET_UP + code, DEVPLUG_DEVICES="discrete").stderr.split("dropped")
    assert "BadDataError" in dropped and "embedding" in at_exit


def test_a_forked_child_starts_anew_and_leaves_its_parent_alone(python):
    code = """
import numpy
parents = {name: make(name) for name in ("discrete", "cpu")}
assert ops.neg(numpy.ones(1)) == -1
with parents["cpu"]["stream"]:
    child = os.fork()
    if child == 0:
        for name, objects in parents.items():
            try:
                objects["x"].tolist()
            except devplug.DeviceLostError as error:
                print(error)
            objects.clear()
            assert make(name)["x"].tolist() == [1, 2]
        assert ops.neg(numpy.ones(1)) == -1
        sys.exit()
assert os.waitpid(child, 0)[1] == 0
assert all(objects["x"].tolist() == [1, 2] for objects in parents.values())
"""
    process = python(SET_UP + code, "-Wignore::DeprecationWarning", DEVPLUG_DEVICES="discrete,cpu")
    assert process.stdout.count("before this process was forked") == 2 and process.stderr == ""


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_works_though_its_parents_streams_were_waiting(card, stalled):
    busy, waiting, idle = (devplug.Stream(card) for _ in range(3))
    with stalled(busy):
        waiting.wait(busy)
        for _ in range(20):  # time for the waiting one to get there
            idle.synchronize()
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(30)
                x = devplug.tensor([1.0], device=card.id)
                os._exit(any(ops.neg(x).tolist() != [-1] for _ in range(50)))
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_finalizer_may_call_devplug_while_finished_work_is_let_go(card, monkeypatch):
    def interrupted(*arguments):
        monkeypatch.undo()
        card.synchronize()
        return True

    _runtime.hold(card.default_stream, [])
    monkeypatch.setattr(_runtime, "_is_over", interrupted)
    _runtime.release_finished()
    assert not _runtime._state.holds
