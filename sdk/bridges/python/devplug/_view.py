"""Where a tensor's elements lie, and the arithmetic of views."""

import math
import operator
from collections.abc import Iterable
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, cast

from ._dtypes import SIZES, DType
from ._errors import InvalidArgumentError

MAX_RANK = 8
_MAX_BYTES = 1 << 60

Shape = SupportsIndex | Iterable[SupportsIndex]
Index = SupportsIndex | slice | EllipsisType | None


class View(NamedTuple):
    """A dp_tensor, as the extension reads it."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * SIZES[self.dtype]

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, _row_major(self.shape), strict=True)
        return 0 in self.shape or all(n == 1 or stride == wanted for n, stride, wanted in axes)

    @property
    def runs_backwards(self) -> bool:
        return any(stride < 0 for stride in self.strides)

    def describe(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(n or 1 for n in shape[axis + 1 :]) for axis in range(len(shape)))


def integers(values: Shape) -> tuple[int, ...]:
    several = isinstance(values, Iterable) and getattr(values, "ndim", None) != 0
    items: tuple[Any, ...] = tuple(cast(Iterable[Any], values)) if several else (values,)
    if any(isinstance(item, bool) for item in items):
        raise TypeError("a length or an axis is an int, not a bool")
    return tuple(map(operator.index, items))


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise InvalidArgumentError(f"the rank is {rank}; ranks run from 0 to {MAX_RANK}")


def contiguous(dtype: DType, shape: tuple[int, ...], address: int = 0) -> View:
    check_rank(len(shape))
    if any(length < 0 for length in shape):
        raise InvalidArgumentError(f"the shape {shape} has a negative length")
    if math.prod(length or 1 for length in shape) * SIZES[dtype] > _MAX_BYTES:
        raise InvalidArgumentError(f"the size of the shape {shape} overflows")
    return View(address, dtype, shape, _row_major(shape))


def reshaped(view: View, shape: tuple[int, ...]) -> View:
    """`view` is contiguous."""
    count, known = math.prod(view.shape), -math.prod(shape)
    if shape.count(-1) == 1 and known > 0 and count % known == 0:
        shape = tuple(count // known if length == -1 else length for length in shape)
    if math.prod(shape) != count:
        raise InvalidArgumentError(f"cannot reshape {view.describe()} to {list(shape)}")
    return contiguous(view.dtype, shape, view.address)


def permuted(view: View, axes: tuple[int, ...]) -> View:
    rank = len(view.shape)
    if sorted(axis + rank if axis < 0 else axis for axis in axes) != list(range(rank)):
        raise InvalidArgumentError(f"{list(axes)} is no order of the axes of {view.describe()}")
    shape, strides = (tuple(of[axis] for axis in axes) for of in (view.shape, view.strides))
    return View(view.address, view.dtype, shape, strides)


def _expand_ellipsis(key: tuple[Index, ...], rank: int) -> list[Index]:
    gaps = [i for i, item in enumerate(key) if item is ...]
    spare = rank - sum(item is not None and item is not ... for item in key)
    if spare < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for a tensor of rank {rank}")
    gap = gaps[0] if gaps else len(key)
    return [*key[:gap], *[slice(None)] * spare, *key[gap + 1 :]]


def _position(item: object, length: int) -> int:
    if isinstance(item, bool) or not isinstance(item, SupportsIndex):
        raise TypeError(f"an index is an int, a slice, None or ..., not {type(item).__name__}")
    if not -length <= item.__index__() < length:
        raise IndexError(f"the index {item} is outside an axis of length {length}")
    return item.__index__() % length


def indexed(view: View, key: tuple[Index, ...]) -> View:
    """NumPy's basic indexing."""
    axes = zip(view.shape, view.strides, strict=True)
    offset, kept = 0, []
    for item in _expand_ellipsis(key, len(view.shape)):
        length, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            taken = range(length)[item or slice(None)]
            offset += taken.start * stride if taken else 0
            kept.append((len(taken), stride * taken.step if len(taken) > 1 else stride))
        else:
            offset += _position(item, length) * stride
    check_rank(len(kept))
    address = view.address + (0 if 0 in view.shape else offset * SIZES[view.dtype])
    return View(address, view.dtype, tuple(n for n, _ in kept), tuple(s for _, s in kept))
