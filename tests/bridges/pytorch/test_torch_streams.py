"""Devices, streams, events and memory. What needs work to be still queued runs on devplug:2, the
discrete plugin, whose streams a test can hold back."""

import contextlib
import ctypes
import gc
import threading

import devplug
import pytest
import torch
import torch_devplug

CARD = torch.device("devplug", 2)
MIB = 2**20
pinned_by_devplug = pytest.mark.skipif(
    torch.cuda.is_available(), reason="PyTorch gives new tensors CUDA's pinned memory if it can"
)


@contextlib.contextmanager
def held(stream):
    """What is queued on the stream inside this does not run before it ends."""
    libc, library = ctypes.CDLL(None), ctypes.CDLL("libdevplug.so.1")
    gate = (ctypes.c_int64 * 8)()
    libc.sem_init(gate, 0, 0)
    with torch.devplug.stream(stream):
        handle = ctypes.c_void_p(torch_devplug.stream_handle(stream.device_index))
    assert library.dp_stream_callback(handle, libc.sem_wait, gate) == 0
    passed = stream.record_event()
    rescue = threading.Timer(20, libc.sem_post, [gate])
    rescue.start()
    try:
        yield
        assert not passed.query(), "the host waited for the stream"
    finally:
        rescue.cancel()
        libc.sem_post(gate)
        passed.synchronize()


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_devices_are_numbered_by_the_setting():
    assert torch.accelerator.current_accelerator().type == "devplug"
    assert torch.devplug.is_available()
    assert torch.devplug.device_count() == torch.accelerator.device_count() == 3
    assert [torch.devplug.get_device_properties(i).id for i in (1, 2)] == ["cpu:0", "discrete:1"]
    assert (
        torch.devplug.get_device_name("devplug:2")
        == devplug.Device("discrete:1").properties["name"]
    )
    with pytest.raises(RuntimeError, match="no devplug:3.*discrete:1.*DEVPLUG_DEVICES"):
        torch.empty(1, device="devplug:3")
    with pytest.raises(RuntimeError, match="no devplug:300"):
        torch.devplug.set_device(300)
    with pytest.raises(ValueError, match="Expected a devplug device"):
        torch.devplug.synchronize("cpu")


def test_the_current_device_and_stream_are_each_threads_own():
    side = torch.Stream(CARD)
    default = torch_devplug.stream_handle(2)
    for context in torch.devplug.stream(side), side:
        with context:
            assert torch.ones(1).devplug().device == torch.empty(1, device="devplug").device == CARD
            assert torch.accelerator.current_stream() == side
            assert torch_devplug.stream_handle(2) != default
            assert in_thread(torch.devplug.current_device) == 0
            assert in_thread(lambda: torch_devplug.stream_handle(2)) == default
        assert torch.devplug.current_device() == 0
        assert torch.devplug.current_stream(CARD) == torch.devplug.default_stream(CARD)


def test_a_lower_priority_is_more_urgent():
    torch.devplug.Stream(CARD, priority=-2)
    with open("/proc/self/maps") as maps:
        path = next(line.split()[-1] for line in maps if "libdevplug-discrete" in line)
    controls = (ctypes.c_int * 9).in_dll(ctypes.CDLL(path), "discrete_control")
    last_priority = 8  # its place in tests/plugins/discrete/control.h
    assert controls[last_priority] == 2
    assert len({torch.Stream(CARD, priority=1).stream_id for _ in range(3)}) == 3
    assert controls[last_priority] == -1


def test_events_order_streams():
    first, second = torch.Stream(CARD), torch.devplug.Stream(CARD)
    x, y = torch.zeros(4, device=CARD), torch.ones(4, device=CARD)
    torch.devplug.synchronize(CARD)
    event = torch.devplug.Event()
    assert event.query()
    with held(first):
        with first:
            x.copy_(y)
            event.record()
        second.wait_event(event)
        with second:
            z = x.clone()
        assert not (event.query() or first.query() or second.query())
    second.synchronize()
    assert event.query() and second.query()
    assert z.tolist() == [1] * 4
    assert torch.devplug.current_stream(CARD).query() and torch.Stream(CARD).query()


def test_polling_a_stream_sees_it_finish():
    with torch.Stream(CARD) as side:
        torch.ones(4, device=CARD)
    assert any(side.query() or threading.Event().wait(0.01) for _ in range(2000))


def test_events_time_work(device):
    start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
    stream = torch.devplug.current_stream(device)
    start.record(stream)
    start.synchronize()
    threading.Event().wait(0.02)
    end.record(stream)
    end.synchronize()
    assert 19 <= start.elapsed_time(end) < 19000  # in milliseconds
    with pytest.raises(RuntimeError, match="cannot be recorded on a stream of devplug:2"):
        start.record(torch.Stream(CARD))


def test_backward_follows_the_forward_passes_streams_and_devices(device):
    side = torch.Stream(CARD)
    x = torch.arange(4.0, device=device, requires_grad=True)
    seen = []
    with side:
        y = x.to(CARD).square()
        y.register_hook(lambda _: seen.append(torch.devplug.current_stream(CARD)))
    torch.devplug.current_stream(CARD).wait_stream(side)
    (y.to(device) * x).sum().backward()
    assert seen == [side]
    assert x.grad.tolist() == [0, 3, 12, 27]


def test_record_stream_keeps_memory_from_reuse():
    side = torch.Stream(CARD)
    x = torch.ones(1000, device=CARD)
    torch.devplug.synchronize(CARD)
    with held(side):
        with side:
            copy = x.clone()
        x[3:].record_stream(side)
        address = x.data_ptr()
        del x
        others = [torch.zeros(1000, device=CARD) for _ in range(4)]
        assert address not in [other.data_ptr() for other in others]
    side.synchronize()
    assert copy.tolist() == [1] * 1000


def test_an_upload_that_does_not_wait_outlives_its_source():
    with held(torch.devplug.current_stream(CARD)):
        pinned, pageable = torch.ones(100).pin_memory(), torch.ones(100)
        copies = [source.to(CARD, non_blocking=True) for source in (pinned[1:], pageable[1:])]
        copies.append(pinned[1:].to(CARD, torch.int16, non_blocking=True))
        del pinned
        pageable.zero_()
        others = [torch.zeros(100).pin_memory() for _ in range(8)]
    assert [copy.tolist() for copy in copies] == [[1] * 99] * 3
    assert not any(other.any() for other in others)


@pinned_by_devplug
def test_a_download_that_does_not_wait_lands_in_pinned_memory():
    x = torch.arange(6, device=CARD)
    with held(torch.devplug.current_stream(CARD)):
        whole = x.to("cpu", non_blocking=True)
        part = x[::2].to("cpu", torch.float32, non_blocking=True)
        x.to("cpu", non_blocking=True)
        others = [torch.zeros(6, dtype=torch.int64).pin_memory() for _ in range(4)]
    torch.devplug.synchronize(CARD)
    assert whole.is_pinned()
    assert (whole.tolist(), part.tolist()) == ([0, 1, 2, 3, 4, 5], [0, 2, 4])
    assert not any(other.any() for other in others)


@pinned_by_devplug
def test_pinned_memory_is_known_and_reused(device):
    with torch.devplug.device(device):
        pinned = torch.empty(12345, pin_memory=True)
        assert pinned.is_pinned() and pinned[5:].is_pinned() and not pinned.clone().is_pinned()
        address = pinned.data_ptr()
        del pinned
        assert torch.empty(12345, pin_memory=True).data_ptr() == address


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader_pins_its_batches(workers):
    data = torch.arange(8.0)
    batches = list(torch.utils.data.DataLoader(data, 4, pin_memory=True, num_workers=workers))
    assert all(batch.is_pinned() for batch in batches)
    joined = torch.cat([batch.to(CARD, non_blocking=True) for batch in batches])
    assert joined.tolist() == data.tolist()


def test_memory_statistics(device):
    gc.collect()
    torch.empty(0, device=device)
    torch.devplug.empty_cache()
    torch.devplug.reset_peak_memory_stats(device)
    torch.devplug.reset_accumulated_memory_stats(device)
    used, reserved = torch.devplug.memory_allocated(device), torch.devplug.memory_reserved(device)
    x = torch.empty(200 * MIB, dtype=torch.uint8, device=device)
    assert torch.accelerator.memory_allocated(device) == used + x.nbytes
    del x
    stats = torch.devplug.memory_stats(device)
    assert stats["allocation.all.allocated"] == stats["allocation.all.freed"] == 1
    assert torch.devplug.memory_allocated(device) == used
    assert torch.devplug.max_memory_allocated(device) == used + 200 * MIB
    assert torch.devplug.memory_reserved(device) >= reserved + 200 * MIB
    torch.devplug.empty_cache()
    assert torch.devplug.memory_reserved(device) == reserved
    assert torch.devplug.max_memory_reserved(device) >= reserved + 200 * MIB
    torch.devplug.reset_peak_memory_stats(device)
    assert torch.devplug.max_memory_allocated(device) == used
    assert torch.devplug.max_memory_reserved(device) == reserved
    free, total = torch.devplug.mem_get_info(device)
    assert 0 < free <= total == torch.devplug.get_device_properties(device).total_memory


def test_a_memory_limit_raises_out_of_memory(device):
    torch.devplug.empty_cache()
    limit = torch.devplug.memory_reserved(device) + 64 * MIB
    failures = torch.devplug.memory_stats(device).get("num_ooms", 0)
    torch.devplug.set_memory_limit(limit, device)
    try:
        assert torch.devplug.get_memory_limit(device) == limit
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            torch.empty(limit + 1, dtype=torch.uint8, device=device)
        assert torch.ones(2, device=device).tolist() == [1, 1]
        torch.devplug.set_per_process_memory_fraction(0.5, device)
        assert torch.devplug.get_memory_limit(device) == torch.devplug.mem_get_info(device)[1] // 2
    finally:
        torch.devplug.set_memory_limit(None, device)
    assert torch.devplug.memory_stats(device)["num_ooms"] == failures + 1


def test_the_profiler_sees_memory(device):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        x = torch.empty(1000, device=device)
    assert [event.device_memory_usage for event in profile.function_events] == [x.nbytes]


@pytest.mark.parametrize("wait", [torch.devplug.synchronize, torch.accelerator.synchronize, None])
def test_a_fault_is_raised_by_the_next_synchronisation(device, wait):
    table = torch.ones(3, 2, device=device)
    rows = torch.nn.functional.embedding(torch.tensor([7], device=device), table)
    with pytest.raises(RuntimeError, match="embedding.*index"):
        wait(device) if wait else rows.cpu()
    assert table.sum().item() == 6


def test_threads_share_a_device(device):
    def work(number):
        with torch.Stream(device):
            x = torch.full((64,), number).pin_memory()
            for _ in range(50):
                x = (x.to(device, non_blocking=True) + 1).cpu()
            results[number] = x.unique().tolist()

    results = {}
    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: [number + 50] for number in range(4)}
