"""The arrays of NumPy, PyTorch and Paddle, and those of any other DLPack producer.

The three are read directly, since DLPack alone would tell neither their current stream nor whether
they need a gradient, and lacks NumPy's bf16 and Paddle's custom devices. None is imported here: a
program that holds such an array has done that.
"""

import importlib
import sys
from types import FrameType
from typing import Any

from . import _dlpack, _runtime
from ._dlpack import Loan
from ._dtypes import LONG_NAMES, DType, parse
from ._errors import InvalidArgumentError, UnsupportedError
from ._runtime import Device, Stream
from ._view import View


class Framework:
    """Any DLPack producer."""

    name = ""
    array_type = ""
    allocates = False

    @property
    def module(self) -> Any:
        return sys.modules[self.name]

    def borrow(self, array: Any, name: str) -> Loan:
        """`name` is for messages."""
        return _dlpack.borrow(array)

    def stream(self, array: Any, device: Device) -> Stream | None:
        """The framework's current stream for an array on a device, if it tells."""
        return None

    def native_stream(self, kind: int, index: int) -> int | None:
        """The driver's handle of its current stream on DLPack's device, if it uses that one."""
        return None

    def is_capturing(self, array: Any) -> bool:
        """Whether the framework is recording a graph of its own."""
        return False

    def empty(self, like: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def note_written(self, array: Any) -> None:
        """Lets autograd notice that a value that it saved has changed."""

    def convert(self, like: Any, tensor: Any) -> Any:
        """Makes a result the kind of array that `like` is, if its library has from_dlpack."""
        if hasattr(like, "__array_namespace__"):
            library = like.__array_namespace__()
        else:
            library = sys.modules.get(type(like).__module__.partition(".")[0])
        convert = getattr(library, "from_dlpack", None)
        return convert(tensor) if convert else tensor


class NumPy(Framework):
    name, array_type, allocates = "numpy", "ndarray", True

    def borrow(self, array: Any, name: str) -> Loan:
        dtype = parse(array.dtype)
        if hasattr(array, "mask"):
            raise TypeError(f"{name} is a masked array, and devplug would ignore its mask")
        if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
            raise InvalidArgumentError(f"the elements of {name} are not aligned; copy it")
        address, readonly = array.__array_interface__["data"]
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return Loan(View(address, dtype, array.shape, strides), None, array, readonly)

    def dtype(self, dtype: DType) -> Any:
        if dtype not in ("bf16", "f8e4m3", "f8e5m2"):
            return LONG_NAMES[dtype]
        try:
            return getattr(importlib.import_module("ml_dtypes"), LONG_NAMES[dtype])
        except ImportError as error:
            raise TypeError(f"NumPy has {dtype} only with the package ml_dtypes") from error

    def empty(self, like: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
        return importlib.import_module("numpy").empty(shape, self.dtype(dtype))


class Differentiating(Framework):
    """A framework with autograd and a bridge."""

    allocates = True

    def refuse_gradient(self, name: str) -> UnsupportedError:
        return UnsupportedError(
            f"{name} needs a gradient, and devplug's own calls record none. Detach it, use "
            f"{self.name}.no_grad(), or call a differentiable function of {self.name}_devplug"
        )

    def bridge_stream(self, number: int) -> Stream:
        bridge = importlib.import_module(f"{self.name}_devplug")
        return _runtime.borrowed_stream(Device(number), bridge.stream_handle(number))

    def place(self, array: Any) -> tuple[int, int]:
        """As DLPack would say it."""
        raise NotImplementedError

    def stream(self, array: Any, device: Device) -> Stream | None:
        kind, index = self.place(array)
        if kind == _dlpack.EXTENSION:
            return self.bridge_stream(index)
        native = self.native_stream(kind, index)
        return None if native is None else _runtime.lasting_stream(device, native, runs_calls=True)


class Torch(Differentiating):
    name, array_type = "torch", "Tensor"

    def gpu_kind(self) -> int:
        return _dlpack.ROCM if self.module.version.hip else _dlpack.CUDA

    def place(self, array: Any) -> tuple[int, int]:
        device = array.device
        if device.type == "cpu":
            return _dlpack.CPU, 0
        if device.type not in ("cuda", "devplug"):
            raise UnsupportedError(f"devplug cannot reach PyTorch's device {device}")
        return self.gpu_kind() if device.type == "cuda" else _dlpack.EXTENSION, device.index

    def is_tracing(self) -> bool:
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return bool(self.module.jit.is_tracing() or (proxies and proxies.get_proxy_mode()))

    def is_plain(self, array: Any) -> bool:
        if array.layout is not self.module.strided or array.is_nested or array.is_neg():
            return False
        try:
            return bool(array.untyped_storage().data_ptr() or array.numel() == 0)
        except RuntimeError:  # the wrappers of vmap and its like have no storage
            return False

    def borrow(self, array: Any, name: str) -> Loan:
        torch = self.module
        if array.requires_grad and torch.is_grad_enabled():
            raise self.refuse_gradient(name)
        if torch.autograd.forward_ad.unpack_dual(array).tangent is not None:
            raise self.refuse_gradient(name)
        if self.is_tracing():
            raise UnsupportedError(
                f"{name} is being traced, and the trace would miss devplug's work on it; wrap "
                "the call in a torch.library.custom_op"
            )
        device, dtype = _dlpack.device_at(*self.place(array)), parse(array.dtype)
        if not self.is_plain(array):
            raise UnsupportedError(f"{name} is not a plain strided tensor with memory of its own")
        view = View(array.data_ptr(), dtype, tuple(array.shape), array.stride())
        return Loan(view, device, array.untyped_storage())

    def native_stream(self, kind: int, index: int) -> int | None:
        cuda = self.module.cuda
        if kind != self.gpu_kind() or not cuda.is_initialized():
            return None
        return int(cuda.current_stream(index).cuda_stream)

    def is_capturing(self, array: Any) -> bool:
        return bool(array.is_cuda and self.module.cuda.is_current_stream_capturing())

    def empty(self, like: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
        torch = self.module
        return torch.empty(shape, dtype=getattr(torch, LONG_NAMES[dtype]), device=like.device)

    def note_written(self, array: Any) -> None:
        self.module.autograd.graph.increment_version(array)


class Paddle(Differentiating):
    name, array_type = "paddle", "Tensor"

    def gpu_kind(self) -> int | None:
        if self.module.is_compiled_with_rocm():
            return _dlpack.ROCM
        return _dlpack.CUDA if self.module.is_compiled_with_cuda() else None

    def place(self, array: Any) -> tuple[int, int]:
        place = array.place
        if place.is_cpu_place() or place.is_cuda_pinned_place():
            return _dlpack.CPU, 0
        if place.is_custom_place() and place.custom_device_type() == "devplug":
            return _dlpack.EXTENSION, place.custom_device_id()
        if place.is_gpu_place() and (kind := self.gpu_kind()):
            return kind, place.gpu_device_id()
        raise UnsupportedError(f"devplug cannot reach Paddle's {place}")

    def borrow(self, array: Any, name: str) -> Loan:
        if not array.stop_gradient and self.module.is_grad_enabled():
            raise self.refuse_gradient(name)
        if not array.is_dense() or (array.size != 0 and not array._is_initialized()):
            raise UnsupportedError(f"{name} is not a plain dense tensor with memory of its own")
        view = View(array.data_ptr(), parse(array.dtype), tuple(array.shape), tuple(array.strides))
        # A tensor can be given other memory; its detached twin keeps this.
        return Loan(view, _dlpack.device_at(*self.place(array)), array.detach())

    def native_stream(self, kind: int, index: int) -> int | None:
        if kind != self.gpu_kind():
            return None
        stream = self.module.device.current_stream(self.module.CUDAPlace(index))
        return int(stream.stream_base.raw_stream)

    def is_capturing(self, array: Any) -> bool:
        return bool(array.place.is_gpu_place() and self.module.device.is_current_stream_capturing())

    def empty(self, like: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
        return self.module.empty(shape, LONG_NAMES[dtype], device=like.place)

    def note_written(self, array: Any) -> None:
        array._bump_inplace_version()


NUMPY = NumPy()
_DIFFERENTIATING = (Torch(), Paddle())
_ANY_OTHER = Framework()


def framework_of(value: object) -> Framework | None:
    for framework in (NUMPY, *_DIFFERENTIATING):
        if isinstance(value, getattr(sys.modules.get(framework.name), framework.array_type, ())):
            return framework
    return _ANY_OTHER if hasattr(value, "__dlpack__") else None


def plain_number(value: object) -> object:
    """Python's number for one of NumPy's; anything else stays."""
    scalar: Any = value
    is_scalar = isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    return scalar.item() if is_scalar else value


def refuse_negative_strides(consumer: FrameType | None) -> None:
    """DLPack allows them, but PyTorch aborts on them and Paddle reads out of bounds.

    The protocol does not say who asks, so this goes by the frame that called __dlpack__.
    """
    package = str(consumer and consumer.f_globals.get("__name__")).partition(".")[0]
    if any(framework.name == package for framework in _DIFFERENTIATING):
        raise BufferError(f"{package} cannot take negative strides; give it tensor.contiguous()")


def consumer_streams(device: Device, place: tuple[int, int], native: int | None) -> list[Stream]:
    """The streams that a DLPack consumer may be using, of those that will not go away."""
    loaded = [framework for framework in _DIFFERENTIATING if framework.name in sys.modules]
    if place[0] == _dlpack.EXTENSION:
        return [f.bridge_stream(place[1]) for f in loaded if f"{f.name}_devplug" in sys.modules]
    if native is None or (native and all(f.native_stream(*place) != native for f in loaded)):
        return []
    return [_runtime.lasting_stream(device, native, runs_calls=False)]
