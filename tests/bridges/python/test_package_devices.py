"""Plugins, devices, streams, events, memory, routes and errors."""

import json
import os
import pickle
import re
import subprocess
import threading

import devplug
import pytest
from devplug import ops


def devctl(*arguments):
    command = [devplug.prefix() / "bin/devctl", *arguments, "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def test_importing_loads_no_plugin_and_no_framework(python):
    python("""
        import sys
        assert "libdevplug.so.1" in open("/proc/self/maps").read()
        assert "libdevplug-" not in open("/proc/self/maps").read()
        assert not {"numpy", "torch", "paddle"} & set(sys.modules)
    """)


def test_plugins_are_those_that_devctl_lists():
    listed = [(p["name"], p["status"], p["manifest"]) for p in devctl("list")["plugins"]]
    found = devplug.plugins()
    assert [(p.name, p.status, str(p.manifest)) for p in found] == listed
    (discrete,) = (plugin for plugin in found if plugin.name == "discrete")
    assert discrete.devices[1] == devplug.DeviceInfo("discrete:1", "Discrete test card", 8 << 30)
    assert {plugin.status for plugin in devplug.plugins(0)} == {"not-probed"}


def test_properties_are_those_that_devctl_shows(device):
    assert dict(device.properties) == devctl("info", device.id)["properties"]
    assert device.properties["host_addressable"] is (device.id == "cpu:0")


def test_a_device_is_one_object_under_all_its_names():
    cpu = devplug.Device("cpu")
    assert devplug.numbering() == os.environ["DEVPLUG_DEVICES"].split(",")
    assert all(devplug.Device(name) is cpu for name in ("CPU:0", 1, cpu))
    assert pickle.loads(pickle.dumps(cpu)) is cpu
    assert devplug.Device() is devplug.Device(0)
    with devplug.Stream(cpu):
        assert devplug.Device() is cpu


@pytest.mark.parametrize(
    ("name", "message"),
    [("nothing", "nothing"), ("discrete:7", "last device is discrete:1"), (3, "number 3")],
)
def test_an_absent_device_is_named(name, message):
    with pytest.raises(devplug.NotFoundError, match=message) as raised:
        devplug.Device(name)
    assert raised.value.status == 2


def test_each_status_of_the_header_has_its_exception():
    header = (devplug.prefix() / "include/devplug/types.h").read_text()
    statuses = {int(number): name for name, number in re.findall(r"DP_ERROR_(\w+) = (\d+)", header)}
    assert len(statuses) >= 10
    for status, name in statuses.items():
        error = pickle.loads(pickle.dumps(devplug._errors.from_status(status, "why")))
        assert type(error).__name__.endswith(name.title().replace("_", "") + "Error")
        assert type(error) is getattr(devplug, type(error).__name__)
        assert (error.status, str(error)) == (status, "why")


def test_a_bad_index_is_raised_once_by_the_next_wait(device):
    weight = devplug.tensor([[1.0], [2.0]], device=device)
    rows = ops.embedding(devplug.tensor([5], device=device), weight)
    with pytest.raises(devplug.BadDataError, match="embedding"):
        rows.tolist()
    assert weight.tolist() == [[1.0], [2.0]]


def test_memory_is_counted_limited_and_given_back(card):
    card.trim_memory()
    before = card.memory_stats()
    block = devplug.empty(1 << 22, "u8", card)
    assert card.memory_stats().used_bytes >= before.used_bytes + (1 << 22)
    del block
    card.trim_memory()
    after = card.memory_stats()
    assert (after.used_bytes, after.held_bytes) == (before.used_bytes, before.held_bytes)
    assert after.allocations == before.allocations + 1
    card.set_memory_limit(1 << 20)
    try:
        with pytest.raises(devplug.OutOfMemoryError, match="discrete:1"):
            devplug.empty(1 << 26, "u8", card)
    finally:
        card.set_memory_limit(0)


def test_events_follow_their_stream(card, stalled):
    first, second = devplug.Stream(card), devplug.Stream(card, priority=1)
    assert devplug.Event(card).query()
    start = first.record(timed=True)
    with stalled(first):
        end = first.record(timed=True)
        second.wait(end)
        after = second.record()
        assert not end.query() and not after.query()
    after.synchronize()
    assert end.query() and start.seconds_until(end) >= 0
    with pytest.raises(devplug.InvalidArgumentError, match="timed"):
        start.seconds_until(after)


def test_a_wrapped_stream_queues_on_the_native_one(card, stalled):
    stream = devplug.Stream(card)
    wrapped = devplug.Stream.wrap(card, stream.native)
    with stalled(stream):
        event = wrapped.record()
        assert not event.query()
    wrapped.synchronize()
    assert event.query()


def test_the_current_stream_is_per_device_and_per_thread(card):
    seen = []
    with devplug.Stream(card) as outer, devplug.Stream("cpu"):
        thread = threading.Thread(target=lambda: seen.append(card.current_stream))
        thread.start()
        thread.join()
        assert card.current_stream is outer
    assert seen == [card.default_stream] == [card.current_stream]


def test_waiting_lets_other_threads_run(card, stalled):
    stream = devplug.Stream(card)
    with stalled(stream):
        waits = (stream.synchronize, stream.record().synchronize)
        threads = [threading.Thread(target=wait) for wait in waits]
        for thread in threads:
            thread.start()
            thread.join(0.02)  # would never return if the wait held the GIL
            assert thread.is_alive()
    for thread in threads:
        thread.join()


def test_routes_are_told_counted_ranked_and_governed(python):
    process = python(
        """
        from devplug import ops
        card = devplug.Device("discrete")
        x = devplug.tensor([1.0, 4.0], device=card)
        assert ops.add.route(x, x).name == "native"
        assert ops.add.route(devplug.empty(2, "bf16", card), 1.0).name == "composed"
        route = ops.sqrt.route(x)
        assert route.name == "host" and route.reason
        assert ops.sqrt.route(x, device="cpu").name == "native"
        assert card.route_counts() == {"native": 0, "composed": 0, "host": 0}
        assert card.route_summary() == []

        card.set_fallback("error")
        try:
            ops.sqrt(x)
        except devplug.UnsupportedError as error:
            print(error)
        card.set_fallback("allow")
        assert ops.sqrt(ops.add(x, 0.0)).tolist() == [1, 2]
        assert card.route_counts() == {"native": 1, "composed": 0, "host": 1}
        (loss,) = card.route_summary()
        assert (loss.name, loss.dtype, loss.calls, loss.copied_bytes) == ("sqrt", "f32", 1, 16)

        names = "sin cos tan asin acos atan exp log erf".split()
        for y in (x, devplug.tensor(x, "f64", "cpu").to(card)):
            for name in names:
                getattr(ops, name)(y)
        assert len(card.route_summary()) == 1 + 2 * len(names)
        """,
        DISCRETE_OPS="add,cast",
        DISCRETE_TRAITS="f32-only",
    )
    assert "sqrt" in process.stdout and process.stderr == ""
    with pytest.raises(ValueError, match="warn, allow or error"):
        devplug.Device("cpu").set_fallback("never")
