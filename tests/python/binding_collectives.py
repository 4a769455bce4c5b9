"""The collectives of libdevplug, on NumPy arrays. It leaves out PyTorch, which every rank of every
job would take seconds to import."""

import ctypes
import functools
import os
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

INVALID_ARGUMENT, UNSUPPORTED, COMMUNICATION = 1, 3, 11
TRANSPORTS = ("auto", "native", "mpi")
REDUCTIONS = ("sum", "product", "min", "max", "mean")
ID_BYTES = 256

# DLPack's codes.
CODES = {"bool": 6, "uint8": 1, "bfloat16": 4, "float8_e4m3fn": 10}
CODES |= dict.fromkeys(["int8", "int16", "int32", "int64"], 0)
CODES |= dict.fromkeys(["float16", "float32", "float64"], 2)


def dtype_code(dtype):
    dtype = np.dtype(dtype)
    return CODES[dtype.name] | dtype.itemsize * 8 << 8 | 1 << 16


class Error(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class JobInfo(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("rank", c_int32), ("ranks", c_int32), ("local_rank", c_int32))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("transport", c_int32),
        ("timeout_seconds", c_double),
        ("members", POINTER(c_int32)),
        ("member_count", c_uint32),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("rank", c_int32),
        ("ranks", c_int32),
        ("transport", c_int32),
        ("timeout_seconds", c_double),
        ("library", c_char_p),
        ("reason", c_char_p),
    )


@functools.cache
def library():
    c = ctypes.CDLL(next(Path(os.environ["DEVPLUG_TEST_PREFIX"]).glob("lib*/**/libdevplug.so.1")))
    c.dp_last_error.restype = c.dp_device_id.restype = c_char_p
    return c


def call(function, *arguments):
    if status := getattr(library(), function)(*arguments):
        raise Error(status, library().dp_last_error().decode())


def create(function, *arguments):
    handle = c_void_p()
    call(function, *arguments, byref(handle))
    return handle


def job():
    info = JobInfo(ctypes.sizeof(JobInfo))
    call("dp_job_get_info", byref(info))
    return info


def open_device(name):
    return create("dp_job_open_device", name.encode())


def make_id(device):
    buffer = ctypes.create_string_buffer(ID_BYTES)
    call("dp_comm_id_create", device, buffer)
    return buffer.raw


class Buffer:
    """Elements in device memory. A slice shares them."""

    def __init__(self, address, count, dtype):
        self.address, self.count, self.dtype = address, count, np.dtype(dtype)
        self._as_parameter_ = c_void_p(address)

    def __getitem__(self, part):
        start, stop, _ = part.indices(self.count)
        return Buffer(self.address + start * self.dtype.itemsize, stop - start, self.dtype)


class Stream:
    """Nothing waits but `synchronize`, which frees the buffers too."""

    def __init__(self, device):
        self._as_parameter_ = create("dp_stream_create", device)
        self.arrays, self.buffers = [], []

    def upload(self, array):
        self.arrays.append(np.ascontiguousarray(array))
        memory = create("dp_memory_alloc", self, c_uint64(array.nbytes))
        self.buffers.append(memory)
        host = c_void_p(self.arrays[-1].ctypes.data)
        call("dp_copy_to_device", self, memory, host, c_uint64(array.nbytes))
        return Buffer(memory.value or 0, array.size, array.dtype)

    def download(self, buffer):
        """The array is filled once the stream has come this far."""
        array = np.zeros(buffer.count, buffer.dtype)
        self.arrays.append(array)
        call("dp_copy_to_host", self, c_void_p(array.ctypes.data), buffer, c_uint64(array.nbytes))
        return array

    def synchronize(self):
        call("dp_stream_synchronize", self)
        for memory in self.buffers:
            call("dp_memory_free", self, memory)
        self.arrays, self.buffers = [], []


class Comm:
    """Of the job, or with `from_id` = (id, rank, ranks) of those who have the id."""

    def __init__(self, device, transport="auto", timeout=0, members=None, from_id=None):
        options = Options(ctypes.sizeof(Options), TRANSPORTS.index(transport), timeout)
        if members is not None:
            options.members, options.member_count = (c_int32 * len(members))(*members), len(members)
        if from_id:
            self._as_parameter_ = create("dp_comm_create_from_id", device, *from_id, byref(options))
        else:
            self._as_parameter_ = create("dp_comm_create", device, byref(options))
        self.info = Info(ctypes.sizeof(Info))
        call("dp_comm_get_info", self, byref(self.info))
        self.rank, self.ranks = self.info.rank, self.info.ranks

    def destroy(self):
        call("dp_comm_destroy", self)

    def set_timeout(self, seconds):
        call("dp_comm_set_timeout", self, c_double(seconds))

    def all_reduce(self, stream, target, source, reduction="sum"):
        rest = *_elements(target), REDUCTIONS.index(reduction)
        call("dp_comm_all_reduce", stream, self, target, source, *rest)

    def reduce_scatter(self, stream, target, source, reduction="sum"):
        rest = *_elements(target), REDUCTIONS.index(reduction)
        call("dp_comm_reduce_scatter", stream, self, target, source, *rest)

    def all_gather(self, stream, target, source):
        call("dp_comm_all_gather", stream, self, target, source, *_elements(source))

    def broadcast(self, stream, memory, root):
        call("dp_comm_broadcast", stream, self, memory, *_elements(memory), root)

    def all_to_all(self, stream, target, target_counts, source, source_counts):
        counts = c_uint64 * self.ranks
        sides = target, counts(*target_counts), source, counts(*source_counts)
        call("dp_comm_all_to_all", stream, self, *sides, dtype_code(source.dtype))

    def barrier(self, stream):
        call("dp_comm_barrier", stream, self)

    def send(self, stream, source, to):
        call("dp_comm_send", stream, self, source, *_elements(source), to)

    def receive(self, stream, target, origin):
        call("dp_comm_receive", stream, self, target, *_elements(target), origin)

    def send_receive(self, stream, target, origin, source, to):
        sides = target, c_uint64(target.count), origin, source, c_uint64(source.count), to
        call("dp_comm_send_receive", stream, self, *sides, dtype_code(source.dtype))


def _elements(buffer):
    return c_uint64(buffer.count), dtype_code(buffer.dtype)
