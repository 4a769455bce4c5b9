"""devplug's devices in PyTorch: importing this registers `torch.device("devplug")`."""

from torch_devplug import _loading

_loading.load_extension()

from torch_devplug import _C, device, distributed, ops  # noqa: E402

_loading.register(device)
distributed._register()

__all__ = ["distributed", "ops", "stream_handle"]


def stream_handle(index: int) -> int:
    """The address of the dp_stream that is this thread's current stream on devplug:index."""
    return _C.stream_handle(index)
