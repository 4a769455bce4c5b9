"""devplug: one plugin for each chip, for every framework."""

from . import _core, _plugins, ops
from ._dlpack import Array
from ._dtypes import DType
from ._errors import (
    BadDataError,
    CommunicationError,
    DeviceError,
    DeviceLostError,
    Error,
    InvalidArgumentError,
    NoDeviceError,
    NotFoundError,
    OperatingSystemError,
    OutOfMemoryError,
    PluginError,
    PluginWarning,
    UnsupportedError,
)
from ._graph import Graph, GraphInfo
from ._operator import Operator, Route, operators
from ._plugins import DeviceInfo, PluginInfo, add_plugin_path, numbering, plugins, prefix
from ._runtime import Device, Event, MemoryStats, RouteLoss, Stream
from ._schema import Argument
from ._tensor import Tensor, empty, from_dlpack, tensor

__all__ = [
    "Argument",
    "Array",
    "BadDataError",
    "CommunicationError",
    "DType",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "Event",
    "Graph",
    "GraphInfo",
    "InvalidArgumentError",
    "MemoryStats",
    "NoDeviceError",
    "NotFoundError",
    "OperatingSystemError",
    "Operator",
    "OutOfMemoryError",
    "PluginError",
    "PluginInfo",
    "PluginWarning",
    "Route",
    "RouteLoss",
    "Stream",
    "Tensor",
    "UnsupportedError",
    "add_plugin_path",
    "empty",
    "from_dlpack",
    "numbering",
    "operators",
    "ops",
    "plugins",
    "prefix",
    "tensor",
]

__version__ = _core.version()

# Last, since a vendor's package may import this one.
_plugins.add_announced_plugins()
