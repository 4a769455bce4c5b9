"""DLPack both ways, with NumPy, PyTorch and producers that know only the protocol."""

import ctypes
import weakref

import devplug
import numpy as np
import pytest
import torch
from devplug import ops

A = np.arange(12, dtype=np.float32).reshape(3, 4)


class Producer:
    """Hides what an array is, so that only the protocol is left."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.streams.append(options["stream"])
        return self.array.__dlpack__(**options)


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def field(capsule, kind, offset):
    """Of a DLManagedTensorVersioned, whose flags are at byte 24 and whose tensor is at 32."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return kind.from_address(pointer_of(capsule, b"dltensor_versioned") + offset)


@pytest.mark.parametrize(
    "wrap", [lambda array: array, Producer, LegacyProducer, np.ndarray.__dlpack__]
)
@pytest.mark.parametrize("key", [np.s_[...], np.s_[1:, ::-2], np.s_[1, 2, ...], np.s_[:0]])
def test_an_array_is_shared_both_ways_and_kept_alive(wrap, key):
    source = A.copy()
    alive = weakref.ref(source)
    shared = devplug.from_dlpack(wrap(source[key]))
    ops.add(shared, 1.0, out=shared)
    assert source[key].tolist() == (A[key] + 1).tolist()
    back = np.from_dlpack(shared)
    assert np.shares_memory(back, source) or back.size == 0
    del source, shared
    assert back.tolist() == (A[key] + 1).tolist() and alive() is not None
    del back
    assert alive() is None


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bool", torch.bool),
        ("i16", torch.int16),
        ("f16", torch.float16),
        ("bf16", torch.bfloat16),
        ("f8e4m3", torch.float8_e4m3fn),
        ("f8e5m2", torch.float8_e5m2),
    ],
)
@pytest.mark.parametrize("wrap", [lambda array: array, Producer, LegacyProducer])
def test_pytorch_agrees_on_dtypes_and_strides(name, dtype, wrap):
    source = torch.tensor(A * 0.7).to(dtype).T[1:]
    shared = devplug.from_dlpack(wrap(source))
    assert (shared.dtype, shared.strides, shared.tolist()) == (name, (1, 4), source.tolist())
    for back in (torch.from_dlpack(shared), torch.from_dlpack(shared.__dlpack__())):
        assert (back.dtype, back.data_ptr(), back.stride()) == (dtype, source.data_ptr(), (1, 4))


def test_pytorch_is_not_given_the_negative_strides_that_abort_it():
    backwards = devplug.tensor(A, device="cpu")[:, ::-1]
    with pytest.raises(BufferError, match="negative strides"):
        torch.from_dlpack(backwards)
    assert torch.from_dlpack(backwards, copy=True).tolist() == A[:, ::-1].tolist()


def test_a_byte_offset_is_added_and_absent_strides_are_row_major():
    capsule = A[:2].__dlpack__(max_version=(1, 0))
    field(capsule, ctypes.c_void_p, 64).value = None
    field(capsule, ctypes.c_uint64, 72).value = 16
    assert devplug.from_dlpack(capsule).tolist() == A[1:].tolist()
    with pytest.raises(BufferError, match="taken already"):
        devplug.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("kind", "offset", "value", "message"),
    [
        (ctypes.c_uint32, 0, 2, "DLPack 2"),
        (ctypes.c_int32, 40, 8, "device 0 of type 8"),
        (ctypes.c_uint8, 52, 5, "code 5 with 32 bits"),
        (ctypes.c_uint16, 54, 4, "4 lanes"),
    ],
)
def test_what_cannot_be_read_is_refused_and_released(kind, offset, value, message):
    source = A.copy()
    alive, capsule = weakref.ref(source), source.__dlpack__(max_version=(1, 0))
    field(capsule, kind, offset).value = value
    with pytest.raises(BufferError, match=message):
        devplug.from_dlpack(capsule)
    del source, capsule
    assert alive() is None


@pytest.mark.parametrize("wrap", [lambda array: array, Producer])
def test_read_only_memory_stays_so(wrap):
    shared = devplug.from_dlpack(wrap(np.broadcast_to(A[0], (2, 4))))[:1]
    assert shared.readonly and not np.from_dlpack(shared).flags.writeable
    assert np.from_dlpack(shared, copy=True).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        shared.__dlpack__()
    with pytest.raises(ValueError, match="read-only"):
        ops.neg(shared, out=shared)
    with pytest.raises(ValueError, match="read-only"):
        shared.copy_from(A[:1])


def test_an_export_keeps_its_memory_until_the_consumer_is_done():
    cpu = devplug.Device("cpu")
    used = cpu.memory_stats().used_bytes
    taken = np.from_dlpack(ops.neg(devplug.tensor(A, device=cpu)))
    untaken = devplug.tensor(A, device=cpu).__dlpack__()
    assert taken.tolist() == (-A).tolist() and cpu.memory_stats().used_bytes > used
    del taken, untaken
    assert cpu.memory_stats().used_bytes == used


def test_a_consumer_may_ask_for_a_copy_or_for_the_host(card):
    x = devplug.tensor(A, device=card)
    assert np.from_dlpack(x, device="cpu").tolist() == A.tolist()
    with pytest.raises(BufferError, match="copied"):
        np.from_dlpack(x, device="cpu", copy=False)
    for copy in (False, True):
        capsule = x.__dlpack__(max_version=(1, 0), copy=copy)
        assert field(capsule, ctypes.c_uint64, 24).value == 2 * copy
        assert (devplug.from_dlpack(capsule).address != x.address) == copy


def test_other_devices_go_by_their_number(card, python):
    x = devplug.tensor(A, device=card)
    assert x.__dlpack_device__() == (12, 2)
    assert devplug.empty(1, device="cpu").__dlpack_device__() == (1, 0)
    back = ops.neg(Producer(x))
    assert (back.device, back.tolist()) == (card, (-A).tolist())
    with pytest.raises(ValueError, match="no stream 5"):
        x.__dlpack__(stream=5)
    code = """
        try:
            devplug.empty(1, device="discrete").__dlpack_device__()
        except BufferError as error:
            print(error)
    """
    assert "add it to DEVPLUG_DEVICES" in python(code, DEVPLUG_DEVICES="absent,cpu").stdout


def test_a_result_is_made_by_the_producers_library():
    class Standard(Producer):
        def __array_namespace__(self):
            return torch

    result = ops.neg(Standard(A))
    assert isinstance(result, torch.Tensor) and result.tolist() == (-A).tolist()


def test_lent_memory_is_kept_until_the_queued_work_is_done(card, stalled):
    source = devplug.tensor(A, device=card)
    alive = weakref.ref(source._storage)
    shared = devplug.from_dlpack(Producer(source))
    with stalled(card.current_stream):
        result = ops.neg(shared)
        del source, shared
        ops.neg(result)
        assert alive() is not None
    card.synchronize()
    assert alive() is None and result.tolist() == (-A).tolist()
