"""One exception for each dp_status. Each carries the library's message."""


class Error(RuntimeError):
    """A call of devplug failed. `status` is its dp_status."""

    status = 0


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, dtype, attribute or overlap. Nothing was queued."""

    status = 1


class NotFoundError(Error, LookupError):
    """There is no such plugin, device or operator."""

    status = 2


class UnsupportedError(Error):
    """The device, or the fallback setting, does not allow it. Nothing was queued."""

    status = 3


class OutOfMemoryError(Error, MemoryError):
    """The device or the host has no more memory."""

    status = 4


class NoDeviceError(Error):
    """The plugin works, but its driver or hardware is absent."""

    status = 5


class PluginError(Error):
    """A manifest or library cannot be used."""

    status = 6


class DeviceError(Error):
    """The driver refused or failed."""

    status = 7


class DeviceLostError(DeviceError):
    """Every later call on the device fails. So do a parent's objects in a forked child."""

    status = 8


class BadDataError(Error):
    """A kernel met a bad index or length in a tensor."""

    status = 9


class OperatingSystemError(Error):
    """The operating system refused."""

    status = 10


class CommunicationError(Error):
    """Another rank of a collective is dead, late or in another call."""

    status = 11


class PluginWarning(UserWarning):
    """An installed package announces a plugin that cannot be found."""


_CLASSES = {kind.status: kind for kind in Error.__subclasses__() + DeviceError.__subclasses__()}


def from_status(status: int, message: str) -> Error:
    error = _CLASSES.get(status, Error)(message)
    error.status = status
    return error
