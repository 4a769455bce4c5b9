"""`torch.devplug`: the counterpart of `torch.cuda`. Importing it probes and opens nothing."""

import atexit
import contextlib
import warnings
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from torch_devplug import _C
from torch_devplug._loading import NAME as _NAME

_Device = torch.device | str | int | None


def _index(device: _Device) -> int:
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != _NAME:
            raise ValueError(f"Expected a devplug device, but got {device}")
        device = device.index
    return _C.existing_index(-1 if device is None else device)


def _device(device: _Device) -> torch.device:
    return torch.device(_NAME, _index(device))


# Devices


def device_count() -> int:
    """How many devices are numbered. A bad DEVPLUG_DEVICES gives a warning and 0."""
    try:
        return _C.device_count()
    except RuntimeError as error:
        warnings.warn(str(error), stacklevel=2)
        return 0


def is_available() -> bool:
    return device_count() > 0


def init() -> None:
    """Opens the current device, which its first use does too."""
    _C.stream_handle(-1)


def _lazy_init() -> None:
    """Without it PyTorch 2.11 takes the back end as unused, and so synchronises nothing."""


def is_initialized() -> bool:
    return _C.any_is_open()


def _is_in_bad_fork() -> bool:
    return _C.is_in_bad_fork()


def current_device() -> int:
    return _index(None)


def set_device(device: _Device) -> None:
    """Chooses this thread's current device. A negative index does nothing."""
    if not (isinstance(device, int) and device < 0):
        torch.accelerator.set_device_index(_index(device))


@contextlib.contextmanager
def device(device: _Device) -> Iterator[None]:
    """A context with another current device. None and negative indices change nothing."""
    previous = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(previous)


def get_device_properties(device: _Device = None) -> SimpleNamespace:
    """The device's properties in devplug, with its `id`, such as cuda:0, and `total_memory`."""
    properties = _C.properties(_index(device))
    return SimpleNamespace(**properties | {"total_memory": properties["memory_bytes"]})


def get_device_name(device: _Device = None) -> str:
    return str(get_device_properties(device).name)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Always: devplug composes what a plugin lacks."""
    return True


def synchronize(device: _Device = None) -> None:
    """Waits for every stream of the device, and raises the first error of their work."""
    _C.synchronize(_index(device))


@atexit.register
def _finish_queued_work() -> None:
    """It may use host memory and libraries, which are about to go."""
    for index in range(_C.device_count() if _C.any_is_open() else 0):
        try:
            _C.synchronize(index)
        except RuntimeError as error:
            warnings.warn(f"At exit: {error}", stacklevel=1)


# Streams and events


class Stream(torch.Stream):
    """A torch.Stream of a devplug device. A lower priority is more urgent."""

    def __new__(cls, device: _Device = None, priority: int = 0) -> "Stream":
        return super().__new__(cls, _device(device), priority=priority)


class Event(torch.Event):
    """A torch.Event for devplug's streams."""

    def __new__(cls, enable_timing: bool = False, blocking: bool = False) -> "Event":
        return super().__new__(cls, _NAME, enable_timing=enable_timing, blocking=blocking)


def current_stream(device: _Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(_index(device))


def default_stream(device: _Device = None) -> torch.Stream:
    current = current_stream(device)
    return torch.Stream(
        stream_id=0, device_index=current.device_index, device_type=current.device_type
    )


def set_stream(stream: torch.Stream) -> None:
    torch.accelerator.set_stream(stream)


@contextlib.contextmanager
def stream(stream: torch.Stream | None) -> Iterator[None]:
    """A context in which the stream and its device are current. None changes nothing."""
    if stream is None:
        yield
        return
    with device(stream.device):
        previous = current_stream()
        set_stream(stream)
        try:
            yield
        finally:
            set_stream(previous)


# Random state


def _generator(device: _Device = None) -> torch.Generator:
    return _C.default_generator(_index(device))


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    _C.seed_default_generators(int(seed) % 2**64)


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


# Memory


def empty_cache() -> None:
    """Gives the cached memory of every open device back to its driver."""
    torch.accelerator.empty_cache()


def memory_stats(device: _Device = None) -> dict[str, Any]:
    return torch.accelerator.memory_stats(_index(device))


def memory_allocated(device: _Device = None) -> int:
    return torch.accelerator.memory_allocated(_index(device))


def max_memory_allocated(device: _Device = None) -> int:
    return torch.accelerator.max_memory_allocated(_index(device))


def memory_reserved(device: _Device = None) -> int:
    return torch.accelerator.memory_reserved(_index(device))


def max_memory_reserved(device: _Device = None) -> int:
    return torch.accelerator.max_memory_reserved(_index(device))


def reset_peak_memory_stats(device: _Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(_index(device))


def reset_accumulated_memory_stats(device: _Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(_index(device))


def mem_get_info(device: _Device = None) -> tuple[int, int]:
    """The bytes that are free, and all that there are."""
    return torch.accelerator.get_memory_info(_index(device))


def set_memory_limit(limit: int | None, device: _Device = None) -> None:
    """Caps the bytes that devplug takes from the device's driver. None lifts the cap."""
    if limit is not None and limit <= 0:
        raise ValueError(f"A memory limit is a positive number of bytes or None, not {limit}")
    _C.set_memory_limit(_index(device), limit or 0)


def get_memory_limit(device: _Device = None) -> int | None:
    return _C.memory_limit(_index(device)) or None


def set_per_process_memory_fraction(fraction: float, device: _Device = None) -> None:
    if not 0 <= fraction <= 1:
        raise ValueError(f"A fraction of memory is from 0 to 1, not {fraction}")
    total = get_device_properties(device).total_memory
    if total == 0:
        raise RuntimeError(f"The memory of {_device(device)} is unknown; use set_memory_limit")
    set_memory_limit(max(1, int(total * fraction)), device)


def __getattr__(name: str) -> Any:
    """What torch.cuda has as variables. Checkpointing keeps random state only if `_initialized`."""
    if name == "default_generators":
        return tuple(map(_generator, range(device_count())))
    if name == "_initialized":
        return is_initialized()
    raise AttributeError(f"module 'torch.devplug' has no attribute '{name}'")
