"""Dtypes are strings, with the names that they have in C."""

import functools
from typing import Literal

from . import _core

DType = Literal[
    "bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2"
]

SIZES = dict(_core.dtype_sizes())

# What NumPy with ml_dtypes, PyTorch and Paddle call them.
LONG_NAMES: dict[DType, str] = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}

_BY_NAME: dict[str, DType] = {
    name: dtype for dtype, long_name in LONG_NAMES.items() for name in (dtype, long_name)
}


@functools.lru_cache(typed=True)
def parse(dtype: object) -> DType:
    """Takes "f32", "float32", or that dtype of a framework."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    found = _BY_NAME.get(name.rpartition(".")[2])
    if found is None:
        raise TypeError(f"devplug has no dtype {name}; it has {', '.join(SIZES)}")
    return found
