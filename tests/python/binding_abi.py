"""The structs, constants and prototypes of devplug.h, for ctypes."""

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
)
from enum import IntEnum
from pathlib import Path
from typing import Any

import torch

MAX_RANK = 8
ARG_OUTPUT, ARG_OPTIONAL, ARG_IN_PLACE = 1, 2, 4
ARG_SCALAR = 16
EVENT_TIMED = 1
ROUTES = ("native", "composed", "host")
FALLBACKS = ("warn", "allow", "error")


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    NOT_FOUND = 2
    UNSUPPORTED = 3
    OUT_OF_MEMORY = 4
    NO_DEVICE = 5
    PLUGIN = 6
    DEVICE = 7
    DEVICE_LOST = 8
    BAD_DATA = 9
    SYSTEM = 10


class Kind(IntEnum):
    NONE = 0
    TENSOR = 1
    INT = 2
    FLOAT = 3
    BOOL = 4
    DTYPE = 5
    INTS = 6
    STRING = 7
    POINTER = 8
    BYTES = 9


_DLPACK_CODES = {
    torch.bool: 6,
    torch.uint8: 1,
    torch.int8: 0,
    torch.int16: 0,
    torch.int32: 0,
    torch.int64: 0,
    torch.float16: 2,
    torch.bfloat16: 4,
    torch.float32: 2,
    torch.float64: 2,
    torch.float8_e4m3fn: 10,
    torch.float8_e5m2: 12,
}
DTYPES = {dtype: code | dtype.itemsize << 11 | 1 << 16 for dtype, code in _DLPACK_CODES.items()}
TORCH_DTYPES = {number: dtype for dtype, number in DTYPES.items()}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_uint32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("layout", c_uint64),
    )


class Payload(ctypes.Union):
    _fields_ = (
        ("tensor", POINTER(Tensor)),
        ("integers", POINTER(c_int64)),
        ("string", c_char_p),
        ("integer", c_int64),
        ("real", c_double),
    )


class Value(ctypes.Structure):
    _fields_ = (("payload", Payload), ("kind", c_uint32), ("count", c_uint32))


class ArgDef(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("kind", c_uint32),
        ("flags", c_uint32),
        ("may_alias", c_uint32),
        ("name", c_char_p),
        ("doc", c_char_p),
        ("default_value", Value),
        ("choices", POINTER(c_char_p)),
    )


class OpDef(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("number", c_uint32),
        ("name", c_char_p),
        ("doc", c_char_p),
        ("flags", c_uint32),
        ("dtype_arg", c_uint32),
        ("dtypes", POINTER(c_uint32)),
        ("args", POINTER(ArgDef)),
        ("cases", c_void_p),
        ("arg_count", c_uint32),
        ("case_count", c_uint32),
    )


class MemoryStats(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("used_bytes", c_uint64),
        ("held_bytes", c_uint64),
        ("peak_used_bytes", c_uint64),
        ("peak_held_bytes", c_uint64),
        ("limit_bytes", c_uint64),
        ("available_bytes", c_uint64),
        ("allocations", c_uint64),
        ("driver_allocations", c_uint64),
    )


class GraphInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("by_driver", c_uint32),
        ("captured_nodes", c_uint64),
        ("nodes", c_uint64),
        ("host_nodes", c_uint64),
        ("fusions_made", c_uint64),
        ("fusions_declined", c_uint64),
        ("memory_bytes", c_uint64),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
    )


_OUT = POINTER(c_void_p)
_COPY = (c_int32, c_void_p, c_void_p, c_void_p, c_uint64)
_CALL = (c_uint32, POINTER(Value), c_uint32)

# The result's type, then the arguments'.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "dp_version": (c_char_p,),
    "dp_last_error": (c_char_p,),
    "dp_device_open": (c_int32, c_char_p, _OUT),
    "dp_device_close": (None, c_void_p),
    "dp_device_id": (c_char_p, c_void_p),
    "dp_device_property": (c_int32, c_void_p, c_char_p, POINTER(Value)),
    "dp_device_property_name": (c_char_p, c_void_p, c_uint32),
    "dp_device_route_count": (c_uint64, c_void_p, c_int32),
    "dp_device_set_fallback": (c_int32, c_void_p, c_int32),
    "dp_stream_create": (c_int32, c_void_p, _OUT),
    "dp_stream_wrap": (c_int32, c_void_p, c_void_p, _OUT),
    "dp_stream_native": (c_int32, c_void_p, _OUT),
    "dp_stream_destroy": (c_int32, c_void_p),
    "dp_stream_synchronize": (c_int32, c_void_p),
    "dp_stream_wait": (c_int32, c_void_p, c_void_p),
    "dp_stream_callback": (c_int32, c_void_p, c_void_p, c_void_p),
    "dp_event_create": (c_int32, c_void_p, c_uint32, _OUT),
    "dp_event_destroy": (None, c_void_p),
    "dp_event_record": (c_int32, c_void_p, c_void_p),
    "dp_event_query": (c_int32, c_void_p, POINTER(c_int32)),
    "dp_event_synchronize": (c_int32, c_void_p),
    "dp_event_elapsed": (c_int32, c_void_p, c_void_p, POINTER(c_double)),
    "dp_memory_alloc": (c_int32, c_void_p, c_uint64, _OUT),
    "dp_memory_free": (c_int32, c_void_p, c_void_p),
    "dp_memory_get_stats": (c_int32, c_void_p, POINTER(MemoryStats)),
    "dp_memory_trim": (c_int32, c_void_p),
    "dp_copy_to_device": _COPY,
    "dp_copy_to_host": _COPY,
    "dp_copy_on_device": _COPY,
    "dp_module_load": (c_int32, c_void_p, c_char_p, c_uint64, _OUT),
    "dp_module_load_file": (c_int32, c_void_p, c_char_p, _OUT),
    "dp_module_destroy": (c_int32, c_void_p),
    "dp_module_function": (c_int32, c_void_p, c_char_p, c_char_p, _OUT),
    "dp_function_launch": (c_int32, c_void_p, c_void_p, POINTER(Launch), POINTER(Value), c_uint32),
    "dp_graph_begin": (c_int32, c_void_p),
    "dp_graph_end": (c_int32, c_void_p, c_uint32, _OUT),
    "dp_graph_replay": (c_int32, c_void_p, c_void_p),
    "dp_graph_destroy": (c_int32, c_void_p),
    "dp_graph_get_info": (c_int32, c_void_p, POINTER(GraphInfo)),
    "dp_graph_describe": (c_int32, c_void_p, c_int32, POINTER(c_char_p)),
    "dp_op_definition": (POINTER(OpDef), c_uint32),
    "dp_op_at": (POINTER(OpDef), c_uint32),
    "dp_op_find": (c_int32, c_char_p, POINTER(c_uint32)),
    "dp_op_infer": (c_int32, *_CALL, POINTER(Tensor)),
    "dp_op_call": (c_int32, c_void_p, *_CALL),
    "dp_op_prepare": (c_int32, c_void_p, *_CALL),
    "dp_tensor_pack": (c_int32, c_void_p, *_CALL, c_uint32, POINTER(Tensor)),
    "dp_op_route": (c_int32, c_void_p, *_CALL, POINTER(c_int32), POINTER(c_char_p)),
}


def load(prefix: Path) -> ctypes.CDLL:
    """The library that is installed under `prefix`, with its prototypes declared."""
    paths = sorted(prefix.glob("lib*/**/libdevplug.so.1"))
    if not paths:
        raise FileNotFoundError(f"no libdevplug.so.1 under {prefix}; run `make install` first")
    library = ctypes.CDLL(str(paths[0]))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
