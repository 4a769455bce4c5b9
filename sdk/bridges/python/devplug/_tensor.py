"""Tensors, and the ways into and out of them."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from . import _core, _dlpack, _frameworks, _runtime, _view
from ._dlpack import Array
from ._dtypes import DType, parse
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._runtime import Device, DeviceLike, Stream
from ._storage import Storage, settle
from ._view import Index, Shape, View

_COPY, _CAST = (_core.op_find(name)[0] for name in ("copy", "cast"))


class Tensor:
    """A strided view of a device's memory. `tensor`, `empty` and `from_dlpack` make one.

    Work on it is queued on its device's current stream, after earlier work on it on any stream.
    """

    __slots__ = ("__weakref__", "_storage", "_view")
    _storage: Storage
    _view: View

    def __init__(self) -> None:
        raise TypeError("make a tensor with devplug.tensor, devplug.empty or devplug.from_dlpack")

    @classmethod
    def _over(cls, storage: Storage, view: View) -> Tensor:
        self = object.__new__(cls)
        self._storage, self._view = storage, view
        return self

    @classmethod
    def _allocate(cls, stream: Stream, layout: View) -> Tensor:
        storage = Storage.allocate(stream, layout.nbytes)
        return cls._over(storage, View(storage.address, *layout[1:]))

    @property
    def device(self) -> Device:
        return self._storage.device

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return self._view.strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def address(self) -> int:
        """Of the element whose indices are all 0."""
        return self._view.address

    @property
    def readonly(self) -> bool:
        return self._storage.readonly

    @property
    def is_contiguous(self) -> bool:
        return self._view.is_contiguous

    def __repr__(self) -> str:
        return f"<devplug.Tensor {self._view.describe()} on {self.device.id}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensor cannot be pickled or deep-copied; use its numpy() or copy()")

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        """A view, by ints, slices, None and ..., as in NumPy."""
        items = key if isinstance(key, tuple) else (key,)
        return Tensor._over(self._storage, _view.indexed(self._view, items))

    def reshape(self, shape: Shape) -> Tensor:
        """A view if the tensor is contiguous, and else a copy. One length may be -1."""
        source = self.contiguous()
        return Tensor._over(source._storage, _view.reshaped(source._view, _view.integers(shape)))

    def permute(self, axes: Shape) -> Tensor:
        """A view with the axes in that order."""
        return Tensor._over(self._storage, _view.permuted(self._view, _view.integers(axes)))

    def contiguous(self) -> Tensor:
        """The tensor itself if it is row-major without gaps, and else a copy."""
        return self if self.is_contiguous else self.copy()

    def copy(self) -> Tensor:
        return self._converted(self.dtype)

    def _converted(self, dtype: DType) -> Tensor:
        result = empty(self.shape, dtype, self.device)
        result._compute(self)
        return result

    def to(self, device: DeviceLike) -> Tensor:
        """The tensor itself if it is on that device, and else a copy there."""
        if Device(device) is self.device:
            return self
        result = empty(self.shape, self.dtype, device)
        result.copy_from(self)
        return result

    def copy_from(self, source: Array) -> None:
        """Overwrites the elements with those of an array of this dtype and shape, on any device."""
        given = from_dlpack(source)
        if self.readonly:
            raise InvalidArgumentError("the tensor is read-only")
        if (given.dtype, given.shape) != (self.dtype, self.shape):
            raise InvalidArgumentError(f"cannot copy {given!r} to {self!r}")
        if given.device is self.device:
            self._compute(given)
        elif self.is_contiguous:
            self._receive(given.contiguous())
        else:
            self._compute(given.to(self.device))

    def _compute(self, source: Tensor) -> None:
        stream = self.device.current_stream
        source._storage.use(stream, written=False)
        self._storage.use(stream, written=True)
        op, attributes = (_COPY, []) if source.dtype == self.dtype else (_CAST, [self.dtype])
        try:
            _core.op_call(stream._handle, op, [source._view, *attributes, self._view])
        finally:
            settle(stream, (source._storage, self._storage), [])

    def _receive(self, source: Tensor) -> None:
        to, of = self.device.current_stream, source.device.current_stream
        source._storage.use(of, written=False)
        self._storage.use(to, written=True)
        # The copy would wait too, but would leave an error of that work on both streams.
        of.synchronize()
        try:
            _core.copy_between(to._handle, self.address, of._handle, source.address, self.nbytes)
        finally:
            settle(of, (source._storage,), [])
            settle(to, (self._storage,), [])

    def _on_host(self) -> Tensor:
        host = self if self.device._on_host else self.to(_runtime.host_device())
        host._storage.use(host.device.current_stream, written=False)
        host.device.current_stream.synchronize()
        return host

    def tolist(self) -> Any:
        """Nested lists of Python's numbers. Waits, and raises an error of the work so far."""
        host = self._on_host()
        return _core.numbers_load(host._view)

    def item(self) -> bool | int | float:
        if self.size != 1:
            raise InvalidArgumentError(f"{self!r} is not one number")
        number: bool | int | float = self[(0,) * self.ndim].tolist()
        return number

    def numpy(self) -> Any:
        """A copy as a NumPy array. numpy.from_dlpack shares a host tensor's memory instead."""
        if _runtime.host_device().current_stream._capture:
            raise UnsupportedError("a graph cannot wait for numpy(); call it after the capture")
        result = _frameworks.NUMPY.empty(None, self.dtype, self.shape)
        from_dlpack(result).copy_from(self)
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("only numpy.from_dlpack shares a tensor's memory")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.place_of(self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        source = self._exported(dl_device and (int(dl_device[0]), dl_device[1]), copy)
        versioned = max_version is not None and max_version[0] >= _dlpack.VERSION[0]
        if source.readonly and not versioned:
            raise BufferError("the tensor is read-only, which DLPack can say only from version 1")
        if source._view.runs_backwards:
            _frameworks.refuse_negative_strides(sys._getframe().f_back)
        place = source.__dlpack_device__()
        if source.device is not self.device and place[0] == _dlpack.CPU:
            stream = None  # a consumer may name a stream of the device that is left behind
        if stream != -1:
            source._hand_over(place, _dlpack.native_stream(place[0], stream))
        source._storage.exposed = True
        return _core.dlpack_export(
            source._view, place, source._storage, versioned, source.readonly, source is not self
        )

    def _exported(self, place: tuple[int, int] | None, copy: bool | None) -> Tensor:
        to_host = place == (_dlpack.CPU, 0) and not self.device._on_host
        if place is None or (not to_host and place == self.__dlpack_device__()):
            return self.copy() if copy else self
        if copy is False:
            raise BufferError(f"{self!r} would have to be copied to DLPack's device {place}")
        try:
            device = _dlpack.device_at(*place) or _runtime.host_device()
        except Error as error:
            raise BufferError(str(error)) from error
        return self.copy() if device is self.device else self.to(device)

    def _hand_over(self, place: tuple[int, int], native: int | None) -> None:
        storage, stream = self._storage, self.device.current_stream
        storage.use(stream, written=not storage.readonly)
        if native is None:
            stream.synchronize()
        else:
            _runtime.lasting_stream(self.device, native, runs_calls=False).wait(stream)
        # A consumer may drop the tensor while its work on it is still queued.
        if storage.address:
            for consumer in _frameworks.consumer_streams(self.device, place, native):
                _core.memory_record_use(consumer._handle, storage.address)


def empty(shape: Shape, dtype: DType | object = "f32", device: DeviceLike | None = None) -> Tensor:
    """A contiguous tensor whose elements are unspecified."""
    layout = _view.contiguous(parse(dtype), _view.integers(shape))
    _runtime.release_finished()
    return Tensor._allocate(Device(device).current_stream, layout)


def from_dlpack(array: Array | object) -> Tensor:
    """A tensor that shares the memory of an array or a DLPack capsule, and keeps it alive."""
    if isinstance(array, Tensor):
        return array
    framework = _frameworks.framework_of(array)
    if framework is None and type(array).__name__ != "PyCapsule":
        raise TypeError(f"{type(array).__name__} has no __dlpack__")
    loan = framework.borrow(array, "the array") if framework else _dlpack.borrow(array)
    _view.check_rank(len(loan.view.shape))
    device = loan.device or _runtime.host_device()
    stream = device.current_stream
    if framework and framework.is_capturing(array):
        raise BufferError("call devplug.from_dlpack on this array before the capture begins")
    theirs = framework.stream(array, device) if framework and loan.device else None
    if theirs:
        stream.wait(theirs)
    return Tensor._over(Storage(stream, loan.owner, loan.readonly), loan.view)


def _flatten(data: object) -> tuple[list[object], tuple[int, ...]]:
    items: list[Any] = [data]
    shape: list[int] = []
    while len(shape) <= _view.MAX_RANK:
        lengths = {len(item) if isinstance(item, list | tuple | range) else -1 for item in items}
        if len(lengths) > 1:
            raise InvalidArgumentError("the nested lists have unequal lengths")
        if lengths <= {-1}:
            break
        shape += lengths
        items = [inner for item in items for inner in item]
    _view.check_rank(len(shape))
    numbers = [_frameworks.plain_number(item) for item in items]
    for number in numbers:
        if not isinstance(number, int | float):
            kind = type(number).__name__
            raise TypeError(f"a tensor is made of one array or of real numbers, not of {kind}")
    return numbers, tuple(shape)


def _natural_dtype(numbers: Sequence[object]) -> DType:
    if not numbers or not all(isinstance(number, int) for number in numbers):
        return "f32"
    return "bool" if all(isinstance(number, bool) for number in numbers) else "i64"


def _from_numbers(data: object, dtype: DType | None, device: Device) -> Tensor:
    numbers, shape = _flatten(data)
    host = device if device._on_host else _runtime.host_device()
    result = empty(shape, dtype or _natural_dtype(numbers), host)
    host.current_stream.synchronize()  # its earlier work may still use this block
    _core.numbers_store(result._view, numbers)
    return result.to(device)


def tensor(data: object, dtype: DType | object = None, device: DeviceLike | None = None) -> Tensor:
    """A copy, on `device`, of an array, a number or nested lists.

    Without a dtype, Python's floats become f32 and its ints i64.
    """
    target = Device(device)
    wanted = None if dtype is None else parse(dtype)
    number = _frameworks.plain_number(data)
    if number is not data:  # NumPy's scalars have a dtype
        wanted = wanted or parse(getattr(data, "dtype", None))
    if _frameworks.framework_of(number) is None:
        return _from_numbers(data, wanted, target)
    source = from_dlpack(data)
    moved = source.to(target)
    if moved is not source and wanted in (None, moved.dtype):
        return moved
    return moved._converted(wanted or moved.dtype)
