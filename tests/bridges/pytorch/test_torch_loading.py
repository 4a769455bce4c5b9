"""What `import torch` does with the package installed, and forks and exits. Each process costs
seconds, so each checks several things."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import _torch_devplug_autoload as autoload
import pytest
import torch
import torch_devplug

PRELUDE = """
import os, sys, warnings

def error_of(function):
    try:
        function()
    except Exception as error:
        return str(error)
    return ""

def train_on_cpu():
    torch.manual_seed(0)
    x = torch.ones(1, requires_grad=True)
    (2 * x).sum().backward()
    assert x.grad.item() == 2

def use(device):
    return error_of(lambda: torch.ones(1).to(device))

def passes_in_fork(function):
    if (child := os.fork()) == 0:
        os._exit(0 if function() else 1)
    return os.waitpid(child, 0)[1] == 0

import torch
"""


def run(script, first_on_path=None, **settings):
    """Returns what the process wrote to stderr."""
    environment = os.environ | settings
    if first_on_path:
        environment["PYTHONPATH"] = f"{first_on_path}:{os.environ.get('PYTHONPATH', '')}"
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_the_package_pins_its_release_of_pytorch():
    release = ".".join(torch.__version__.split(".")[:2])
    assert f"torch=={release}.*" in importlib.metadata.requires("torch-devplug")


def test_a_process_from_import_to_exit(tmp_path):
    manifest = '{"format": 1, "name": "broken", "version": "1", "abi": "1.0", "library": "bad.so"}'
    (tmp_path / "broken.json").write_text(manifest)
    (tmp_path / "bad.so").write_text("no library")
    errors = run(
        """
        torch.manual_seed(1)
        assert "libdevplug-" not in open("/proc/self/maps").read()
        assert not torch.devplug.is_initialized()
        assert passes_in_fork(lambda: use("devplug:0") == "")

        assert "bad.so" in use("devplug:1")
        assert "absent" in use("devplug:2")
        x = torch.ones(3, 2, device="devplug:0")
        pinned = [torch.ones(2).pin_memory()]
        assert torch.devplug.is_initialized()
        assert passes_in_fork(lambda: "'spawn'" in error_of(x.cpu) and not pinned.clear())
        train_on_cpu()

        torch.embedding(x, torch.tensor([7], device=x.device))
        pinned[0].to(x.device, non_blocking=True)
        """,
        DEVPLUG_DEVICES="discrete:0,broken,absent",
        DEVPLUG_PATH=f"{tmp_path}:{os.environ['DEVPLUG_PATH']}",
    )
    assert "At exit: discrete:0" in errors


def test_by_default_the_accelerators_come_first_and_importing_probes_nothing():
    run(
        """
        import torch_devplug
        os.environ["DEVPLUG_DEVICES"] = "cpu;,,"
        assert "DEVPLUG_DEVICES is" in use("devplug")
        with warnings.catch_warnings(record=True) as caught:
            assert not torch.devplug.is_available()
        assert "DEVPLUG_DEVICES is" in str(caught[0].message)

        del os.environ["DEVPLUG_DEVICES"]
        count = torch.devplug.device_count()
        ids = [torch.devplug.get_device_properties(index).id for index in range(count)]
        assert "discrete:1" in ids and ids[-1] == "cpu:0", ids
        """,
        DEVPLUG_DEVICES="",
    )


def test_a_bad_setting_leaves_the_cpu_working():
    run(
        """
        train_on_cpu()
        assert "DEVPLUG_DEVICES is" in use("devplug")
        """,
        DEVPLUG_DEVICES="cpu,,",
    )


def test_an_extension_for_another_release_is_never_loaded(tmp_path):
    package = tmp_path / "torch_devplug"
    shutil.copytree(
        Path(torch_devplug.__file__).parent, package, ignore=shutil.ignore_patterns("*.so")
    )
    (package / "built_for.txt").write_text("2.3\n")
    errors = run(
        """
        train_on_cpu()
        assert not torch.devplug.is_available() and not torch.accelerator.is_available()
        assert "built for PyTorch 2.3" in use("devplug:0")
        assert "built for PyTorch 2.3" in error_of(lambda: __import__("torch_devplug"))
        """,
        tmp_path,
    )
    assert "devplug cannot be used: torch-devplug was built for PyTorch 2.3" in errors


def test_another_back_end_keeps_its_place(tmp_path):
    (tmp_path / "rival.py").write_text(
        "import torch\ntorch.utils.rename_privateuse1_backend('rival')\ndef start(): pass\n"
    )
    (record := tmp_path / "rival-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[torch.backends]\nrival = rival:start\n")
    errors = run(
        """assert "`rival` has taken it" in error_of(lambda: __import__("torch_devplug"))""",
        tmp_path,
    )
    assert "`rival` has taken it" in errors


@pytest.mark.parametrize(
    ("setting", "files", "loads"),
    [("", [], True), ("", ["/dev/kfd"], False), ("cpu", ["/dev/kfd"], True)],
)
def test_pytorchs_own_gpu_keeps_its_place_unless_devices_are_named(
    monkeypatch, setting, files, loads
):
    imported = []
    with monkeypatch.context() as patch:
        patch.setenv("DEVPLUG_DEVICES", setting)
        patch.setattr(torch.version, "hip", "7.0")
        patch.setattr(os.path, "exists", files.__contains__)
        patch.setattr(importlib, "import_module", imported.append)
        autoload.autoload()
    assert imported == ["torch_devplug"] * loads
