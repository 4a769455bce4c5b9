"""Devices, memory, copies, streams and events."""

import ctypes
import gc
import os
import threading

import devplug
import numpy as np
import paddle
import paddle_devplug
import pytest
from numpy.testing import assert_array_equal
from paddle_runtime_support import LIBDEVPLUG, delay, held, index_of

CARD = "devplug:0"
VALUES = np.arange(24, dtype="float32").reshape(4, 6)


def place_of(device):
    return paddle.CPUPlace() if device == "cpu" else paddle.CustomPlace("devplug", index_of(device))


def test_the_devices_are_those_of_devplug_devices():
    assert paddle.device.get_available_custom_device() == ["devplug:0", "devplug:1", "devplug:2"]
    LIBDEVPLUG.dp_stream_device.restype = ctypes.c_void_p
    LIBDEVPLUG.dp_device_id.restype = ctypes.c_char_p
    for index, name in enumerate(os.environ["DEVPLUG_DEVICES"].split(",")):
        handle = LIBDEVPLUG.dp_stream_device(ctypes.c_void_p(paddle_devplug.stream_handle(index)))
        assert LIBDEVPLUG.dp_device_id(ctypes.c_void_p(handle)).decode() == devplug.Device(name).id


def test_a_device_past_the_last_is_refused():
    with pytest.raises(ValueError):
        paddle.set_device("devplug:3")
    with pytest.raises(ValueError, match="no devplug:3"):
        paddle_devplug.stream_handle(3)


def test_properties(device):
    expected = devplug.Device(index_of(device)).properties
    found = paddle.base.core.get_device_properties("devplug", index_of(device))
    assert (found.name, found.total_memory) == (expected["name"], expected["memory_bytes"])
    assert paddle.amp.is_bfloat16_supported(device)
    assert paddle.amp.is_float16_supported(device)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)], ids=str)
def test_values_come_back(device, dtype, shape):
    values = np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)
    tensor = paddle.to_tensor(values, place=device)
    assert tensor.place.custom_device_id() == index_of(device)
    assert_array_equal(tensor.numpy(), values, strict=True)


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("target", ["cpu", "devplug:0", "devplug:1", "devplug:2"])
def test_a_copy_follows_the_work_on_its_source(device, target, blocking):
    paddle.set_device(device)
    values = np.random.default_rng().random(100, "float32")
    delay(device)
    source = paddle.to_tensor(values, place="cpu")._copy_to(place_of(device), False)
    copied = source._copy_to(place_of(target), blocking)
    assert copied.place._equals(paddle.empty([1], device=target).place)
    assert_array_equal(copied.numpy(), values)


@pytest.mark.parametrize("count", [100, 1 << 19], ids=["staged", "awaited"])
def test_the_source_of_a_queued_copy_may_change_at_once(device, count):
    source = paddle.ones([count])
    target = paddle.to_tensor(np.zeros(count, "float32"), place=device)
    delay(device)
    target.copy_(source, False)
    ctypes.memset(source.data_ptr(), 0xFF, 4 * count)
    assert_array_equal(target.numpy(), np.ones(count))


def test_the_target_of_a_queued_copy_may_be_read_at_once(device):
    source = paddle.to_tensor(VALUES, place=device)
    delay(device)
    target = source._copy_to(paddle.CPUPlace(), False)
    assert ctypes.string_at(target.data_ptr(), VALUES.nbytes) == VALUES.tobytes()


def test_tensors_have_the_alignment_and_the_padding_of_the_device(device):
    paddle.set_device(device)
    properties = devplug.Device(index_of(device)).properties
    tensors = [paddle.empty([size], "uint8") for size in (1, 512, 1024, 513, 256, 512) * 20]
    tensors.sort(key=lambda tensor: tensor.data_ptr())
    assert all(tensor.data_ptr() % properties["alignment"] == 0 for tensor in tensors)
    for tensor, after in zip(tensors, tensors[1:], strict=False):
        assert after.data_ptr() - tensor.data_ptr() >= tensor.size + properties["tail_padding"]


def test_memory_is_counted_and_given_back(device):
    paddle.set_device(device)
    size = 16 << 20
    gc.collect()
    paddle.device.empty_cache()
    stats = devplug.Device(index_of(device)).memory_stats
    allocated, held_bytes = paddle.device.memory_allocated(device), stats().held_bytes
    tensor = paddle.empty([size], "uint8")
    assert paddle.device.memory_allocated(device) == allocated + size
    del tensor
    assert paddle.device.memory_allocated(device) == allocated
    assert paddle.device.max_memory_allocated(device) >= size
    assert paddle.device.memory_reserved(device) >= size
    assert stats().held_bytes >= held_bytes + size
    paddle.device.empty_cache()
    assert paddle.device.memory_reserved(device) == stats().held_bytes <= held_bytes


def test_a_full_device_frees_its_cache_and_then_raises_memory_error(device):
    paddle.set_device(device)
    paddle.device.empty_cache()
    ours = devplug.Device(index_of(device))
    ours.set_memory_limit(ours.memory_stats().held_bytes + (40 << 20))
    try:
        paddle.empty([24 << 20], "uint8")
        kept = paddle.empty([32 << 20], "uint8")
        with pytest.raises(MemoryError, match=ours.id):
            paddle.empty([32 << 20], "uint8")
        del kept
        assert_array_equal(paddle.to_tensor(VALUES).numpy(), VALUES)
    finally:
        ours.set_memory_limit(0)
        paddle.device.empty_cache()


def test_stream_guard_changes_the_current_stream(device):
    paddle.set_device(device)
    default = paddle_devplug.stream_handle(index_of(device))
    stream = paddle.device.Stream(device)
    with paddle.device.stream_guard(stream):
        assert paddle_devplug.stream_handle(index_of(device)) == stream.stream_base.raw_stream
        assert paddle_devplug.stream_handle(index_of(device)) != default
    assert paddle_devplug.stream_handle(index_of(device)) == default


@pytest.mark.parametrize("wait", ["event", "stream", "host", "device"])
def test_one_stream_waits_for_another(device, wait):
    paddle.set_device(device)
    source, middle = paddle.to_tensor(VALUES), paddle.to_tensor(np.zeros_like(VALUES))
    side, main = paddle.device.Stream(device), paddle.device.current_stream(device)
    side.wait_stream(main)
    with paddle.device.stream_guard(side):
        delay(device)
        middle.copy_(source, False)
    {
        "event": lambda: main.wait_event(side.record_event()),
        "stream": lambda: main.wait_stream(side),
        "host": lambda: side.record_event().synchronize(),
        "device": lambda: paddle.device.synchronize(device),
    }[wait]()
    assert_array_equal(middle.numpy(), VALUES)
    assert side.query()


def test_work_is_queued_and_an_event_tells_when_it_is_done():
    paddle.set_device(CARD)
    event = paddle.device.Event()
    target = paddle.to_tensor(np.zeros_like(VALUES))
    assert event.query()
    with held(CARD):
        target.copy_(paddle.to_tensor(VALUES, place="cpu"), False)
        event.record()
        assert not event.query()
    event.synchronize()
    assert event.query()
    assert_array_equal(target.numpy(), VALUES)


def test_memory_freed_on_one_stream_is_not_reused_under_its_work():
    paddle.set_device(CARD)
    target, side = paddle.to_tensor(np.zeros_like(VALUES)), paddle.device.Stream(CARD)
    source = paddle.to_tensor(VALUES)
    delay(CARD)
    target.copy_(source, False)
    del source
    with paddle.device.stream_guard(side):
        others = [paddle.to_tensor(-VALUES) for _ in range(20)]
    assert_array_equal(target.numpy(), VALUES)
    del others


def test_threads_share_a_device(device):
    results = {}

    def work(number):
        results[number] = [paddle.to_tensor(VALUES + number, place=device) for _ in range(50)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number in range(3):
        assert all((tensor.numpy() == VALUES + number).all() for tensor in results[number])


def test_a_seed_or_a_saved_state_repeats_random_numbers(device):
    paddle.set_device(device)
    paddle.seed(7)
    first = paddle.rand([50]).numpy()
    state = paddle.get_rng_state(device)
    second = paddle.rand([50]).numpy()
    assert not np.array_equal(first, second)
    paddle.set_rng_state(state, device)
    assert_array_equal(paddle.rand([50]).numpy(), second)
    paddle.seed(7)
    assert_array_equal(paddle.rand([50]).numpy(), first)


def test_a_layer_is_saved_and_loaded(device, tmp_path):
    paddle.set_device(device)
    saved, path = paddle.nn.Linear(6, 3), str(tmp_path / "layer.pdparams")
    paddle.save(saved.state_dict(), path)
    for where in (device, "cpu"):
        paddle.set_device(where)
        loaded = paddle.nn.Linear(6, 3)
        loaded.set_state_dict(paddle.load(path))
        assert loaded.weight.place.is_custom_place() == (where == device)
        assert_array_equal(loaded.weight.numpy(), saved.weight.numpy())


class Rows(paddle.io.Dataset):
    def __init__(self, convert):
        self.convert = convert

    def __len__(self):
        return len(VALUES)

    def __getitem__(self, index):
        return self.convert(VALUES[index])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_delivers_to_the_device(device, workers):
    paddle.set_device(device)
    kept = paddle.to_tensor(VALUES)
    batches = list(paddle.io.DataLoader(Rows(np.asarray), batch_size=2, num_workers=workers))
    assert all(batch.place._equals(kept.place) for batch in batches)
    assert_array_equal(np.concatenate([batch.numpy() for batch in batches]), kept.numpy())


def test_workers_make_tensors_on_the_cpu(device):
    paddle.set_device(device)
    kept = paddle.to_tensor(VALUES)
    rows = Rows(lambda row: paddle.to_tensor(row) * 2)
    (batch,) = paddle.io.DataLoader(rows, batch_size=4, num_workers=1, timeout=60)
    assert_array_equal(batch.numpy(), 2 * kept.numpy())


def test_a_fork_is_told_that_it_cannot_use_the_device(device):
    tensor = paddle.to_tensor(VALUES, place=device)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            tensor.numpy()
        except OSError as error:
            del tensor
            paddle.device.empty_cache()
            os.write(writer, str(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    assert os.waitpid(child, 0)[1] == 0
    with open(reader) as message:
        assert "fork" in message.read()
    assert_array_equal(tensor.numpy(), VALUES)
