"""Builds the plugin with Autotools, in a copy of this folder, as the wheel's one package."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "devplug_%SYMBOL%"
LEFT_OUT = ("*.o", "*.lo", "*.la", ".deps", ".libs", ".git", ".venv", "venv", "autom4te.cache")


def build(root: str, work: Path) -> Path:
    tools = ("autoreconf", "automake", "libtoolize", "make", "pkg-config")
    if absent := [tool for tool in tools if not shutil.which(tool)]:
        sys.exit(f"error: building {PACKAGE} needs {', '.join(absent)}")
    source, package = work / "source", work / PACKAGE
    shutil.copytree(root, source, ignore=shutil.ignore_patterns(*LEFT_OUT))
    # configure finds the SDK by its devctl, so that of this Python's devplug comes first.
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    install = ["make", "install", f"DESTDIR={work}", f"plugindir=/{PACKAGE}"]
    for command in (["autoreconf", "--install"], ["./configure"], install):
        if subprocess.run(command, cwd=source, env=env).returncode != 0:
            sys.exit(f"error: {command[0]} failed; its messages are above")
    for archive in package.glob("*.la"):
        archive.unlink()
    (package / "__init__.py").write_text('"""Holds a devplug plugin and its manifest."""\n')
    return package


class PluginHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory()
        build_data["force_include"][str(build(self.root, Path(self.work.name)))] = PACKAGE
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
