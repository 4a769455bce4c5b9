"""What is installed: this package's SDK, the plugins, and those that vendors' wheels announce."""

import os
import sys
import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _core
from ._errors import PluginWarning

_STATUSES = ("ready", "no-device", "error", "shadowed", "disabled", "not-probed")

added_paths: list[Path] = []


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    name: str
    memory_bytes: int
    """0 if unknown."""


@dataclass(frozen=True)
class PluginInfo:
    name: str
    status: str
    """ready, no-device, error, shadowed, disabled or not-probed."""
    reason: str
    """Why it is not ready."""
    version: str
    abi: str
    vendor: str
    description: str
    manifest: Path
    priority: int
    devices: tuple[DeviceInfo, ...]


def prefix() -> Path:
    """The folder that holds the SDK's include/, lib/ and bin/."""
    return Path(__file__).resolve().with_name("sdk")


def plugins(probe_seconds: float = 10) -> list[PluginInfo]:
    """Every manifest on the search path, in its order.

    Each plugin is tried in a helper process that gets `probe_seconds`. With 0, none is run.
    """
    return [_read_plugin(**fields) for fields in _core.plugins(probe_seconds)]


def _read_plugin(status: int, manifest: str, devices: list[Any], **fields: Any) -> PluginInfo:
    found = tuple(DeviceInfo(*device) for device in devices)
    return PluginInfo(status=_STATUSES[status], manifest=Path(manifest), devices=found, **fields)


def numbering() -> list[str]:
    """The names of the devices that frameworks call 0, 1 and so on; see DEVPLUG_DEVICES."""
    return _core.numbering()


def add_plugin_path(path: str | os.PathLike[str]) -> None:
    """Searches a folder or a manifest too from now on, after DEVPLUG_PATH."""
    _core.plugin_path_add(os.fsencode(path))
    added_paths.append(Path(path).resolve())


def _place_of(entry: metadata.EntryPoint) -> Path:
    target = entry.load()
    if isinstance(target, ModuleType):
        place = Path(target.__file__).parent if target.__file__ else Path(*target.__path__)
    else:
        place = Path(target() if callable(target) else target)
    if not place.is_file() and not any(place.glob("*.json")):
        raise FileNotFoundError(f"there is no manifest in {place}")
    return place


def _warn(subject: str, error: BaseException) -> None:
    message = f"devplug ignores {subject}: {type(error).__name__}: {error}"
    try:
        warnings.warn(message, PluginWarning, stacklevel=2)
    except PluginWarning:  # under -W error, which must not fail a framework's import
        print(message, file=sys.stderr)


def _entry_points() -> list[metadata.EntryPoint]:
    """Unlike metadata.entry_points, this survives a package with broken metadata."""
    found: dict[str, metadata.EntryPoint] = {}
    for package in metadata.distributions():
        try:
            if "devplug.plugins" in (package.read_text("entry_points.txt") or ""):
                for entry in package.entry_points.select(group="devplug.plugins"):
                    found.setdefault(f"{entry.name} = {entry.value}", entry)
        except Exception as error:
            _warn(f"the entry points of {package.name}", error)
    return [found[key] for key in sorted(found)]


def add_announced_plugins() -> None:
    for entry in _entry_points():
        try:
            add_plugin_path(_place_of(entry))
        except (Exception, SystemExit) as error:
            _warn(f'the entry point "{entry.name} = {entry.value}"', error)
