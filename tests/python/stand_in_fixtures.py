"""Fixtures that run the hip and xpu plugins on the stand-ins of the build around the prefix."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DRIVERS = {"hip": "rocm7/.libs/libamdhip64.so.7", "xpu": ".libs/libze_stand_in.so"}


@pytest.fixture(scope="session")
def under(prefix, missing):
    """under("hip", *command, **variables) gives the finished process."""

    def run(plugin, *command, **variables):
        if not (prefix.parent / "tests" / "stand-ins" / DRIVERS[plugin]).exists():
            missing(f"the build around the prefix has no stand-in for {plugin}")
        settings = {"STAND_IN_BUILD": prefix.parent, "PYTHONPATH": HERE} | variables
        return subprocess.run(
            [ROOT / "scripts" / "with-stand-in", plugin, *map(str, command)],
            env=os.environ | {key: str(value) for key, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=900,
        )

    return run


@pytest.fixture(scope="session")
def python_under(under):
    """python_under("hip", code, **variables) is the same for Python code."""
    return lambda plugin, code, **variables: under(plugin, sys.executable, "-c", code, **variables)


@pytest.fixture(scope="session")
def workload(under, prefix, tmp_path_factory):
    """workload("hip", **variables) runs driver_workload.c on the second device."""
    program, folder = tmp_path_factory.mktemp("workload") / "workload", prefix / "lib"
    flags = [f"-I{prefix / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ldevplug"]
    subprocess.run(["cc", HERE / "driver_workload.c", "-o", program, *flags], check=True)

    def run(plugin, **variables):
        module = folder / "devplug-custom-kernel" / f"saxpy.{'spv' if plugin == 'xpu' else 'hsaco'}"
        return under(
            plugin, "timeout", 120, program, f"{plugin}:1", module, STAND_IN_LEAKS=1, **variables
        )

    return run
