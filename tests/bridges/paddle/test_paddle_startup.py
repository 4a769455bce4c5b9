"""What `import paddle` does with the bridge installed, whatever else is wrong."""

import json
import os
import pathlib
import subprocess

import _paddle_devplug_start
import devplug
import paddle
import pytest
from paddle_runtime_support import run_python
from vendor_package import vendor_plugins  # noqa: F401

BROKEN_PLUGIN = pathlib.Path(__file__).parents[2] / "plugins" / "broken.c"
CPU_WORKS = "assert (paddle.to_tensor([1.0], place='cpu') + 1).tolist() == [2]"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.delenv("DEVPLUG_DEVICES")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    # Paddle sets this one itself, if the bridge is installed beside it.
    if _paddle_devplug_start.LIBRARY.parents[1] == pathlib.Path(paddle.__file__).parents[1]:
        monkeypatch.delenv("CUSTOM_DEVICE_ROOT")


def add_plugin(folder, name, fault=None):
    """Without a fault, its library is missing."""
    library = folder / f"lib{name}.so"
    if fault:
        flags = ["-shared", "-fPIC", f"-I{devplug.prefix() / 'include'}", f"-DFAULT=FAULT_{fault}"]
        subprocess.run(["cc", *flags, BROKEN_PLUGIN, "-o", library], check=True)
    manifest = {"format": 1, "name": name, "abi": "1.0", "version": "1", "library": library.name}
    (folder / f"{name}.json").write_text(json.dumps(manifest))


def add_wheel_of_discrete(site):
    """What installing a vendor's wheel leaves."""
    (manifest,) = [each.manifest for each in devplug.plugins(0) if each.name == "discrete"]
    metadata = site / "vendor-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[devplug.plugins]\nvendor = vendor:MANIFEST\n")
    (site / "vendor.py").write_text(f"MANIFEST = {str(manifest)!r}\n")
    return os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


def test_the_plugins_of_wheels_are_numbered_and_broken_ones_are_not(tmp_path):
    faults = {"crashing": "CRASH", "unloadable": "CRASH_LOADING", "absent": None}
    for name, fault in faults.items():
        add_plugin(tmp_path, name, fault)
    process = run_python(
        """
        import paddle
        assert paddle.get_device() == "devplug:0"
        first = paddle.to_tensor([1.0, 2.0])
        assert first.tolist() == [1, 2]

        import devplug
        names = devplug.numbering()
        assert paddle.device.device_count() == len(names)
        assert names[-3:] == ["discrete:0", "discrete:1", "cpu:0"], names
        del first
        paddle.device.empty_cache()
        assert devplug.Device(0).memory_stats().held_bytes == 0
        """,
        DEVPLUG_PATH=tmp_path,
        PYTHONPATH=add_wheel_of_discrete(tmp_path / "site"),
    )
    assert all(name in process.stderr for name in faults), process.stderr


@pytest.mark.full
def test_a_plugin_that_hangs_is_left_out(tmp_path):
    add_plugin(tmp_path, "hanging", "HANG")
    code = "import paddle; assert paddle.to_tensor([1.0]).place.is_custom_place()"
    assert "hanging" in run_python(code, DEVPLUG_PATH=tmp_path).stderr


def test_a_device_is_not_opened_until_it_is_used(tmp_path):
    add_plugin(tmp_path, "crashing", "CRASH_LOADING")
    add_plugin(tmp_path, "absent")
    run_python(
        f"""
        import paddle, paddle_devplug, pytest
        paddle.seed(1)
        paddle.set_device("cpu")
        {CPU_WORKS}
        for index, cause in [(1, "libabsent.so"), (2, "unknown device"), (2, "unknown device")]:
            with pytest.raises(RuntimeError, match=cause):
                paddle.to_tensor([1.0], place=f"devplug:{{index}}")
        paddle.set_device("devplug:3")
        x = paddle.to_tensor([[2.0]])
        with paddle.amp.auto_cast(dtype="bfloat16"):
            assert (x @ x).dtype == paddle.bfloat16 and (x @ x).item() == 4
        paddle.device.empty_cache()
        """,
        DEVPLUG_PATH=tmp_path,
        DEVPLUG_DEVICES="crashing,absent,misspelt,cpu",
    )


ELSEWHERE = """
import _paddle_devplug_start as start, pathlib
start.LIBRARY = pathlib.Path("libbridge.so").absolute()
pathlib.Path("built_for.txt").write_text("{}")
"""
FAILURES = {
    "DEVPLUG_DEVICES is": "import os; os.environ['DEVPLUG_DEVICES'] = 'cpu,,'",
    "import of devplug": "import sys; sys.modules['devplug'] = None",
    "built for Paddle 3.2.0": ELSEWHERE.format("3.2.0"),
    "libbridge.so: cannot open": ELSEWHERE.format(paddle.__version__),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_paddle_goes_on_without_the_device_and_says_why(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [
        FAILURES[cause],
        "import paddle, pytest",
        "assert paddle.get_device() == 'cpu'",
        CPU_WORKS,
        f"pytest.raises(ImportError, __import__, 'paddle_devplug').match({cause!r})",
    ]
    assert cause in run_python("\n".join(lines)).stderr


def test_the_process_ends_with_work_queued_and_reports_an_unseen_fault():
    process = run_python(
        """
        import paddle, paddle_devplug
        stream, event = paddle.device.Stream(), paddle.device.Event()
        ids, lengths = paddle.to_tensor([[1, 2]]), paddle.to_tensor([3], "int32")
        with paddle.device.stream_guard(stream):
            kept = paddle_devplug.speculate_pre_process(3, ids, lengths, ids, lengths, None)
            event.record()
        """,
        DEVPLUG_DEVICES="discrete",
    )
    reports = [line for line in process.stderr.splitlines() if "devplug: " in line]
    assert len(reports) == 1 and "speculate_pre_process" in reports[0], process.stderr


def test_the_package_of_devctl_new_runs_a_model(vendor_plugins):  # noqa: F811
    run_python(
        """
        import devplug, numpy as np, paddle

        def train(device):
            paddle.set_device("cpu")
            paddle.seed(0)
            layer = paddle.nn.TransformerEncoderLayer(16, 2, 32, dropout=0)
            model, x = paddle.nn.TransformerEncoder(layer, 2), paddle.randn([2, 5, 16])
            paddle.set_device(device)
            model, x = model.to(device), x.to(device)
            optimizer = paddle.optimizer.SGD(0.1, model.parameters())
            losses = []
            for _ in range(3):
                loss = paddle.nn.functional.mse_loss(model(x), x)
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                losses.append(loss.item())
            return losses

        expected = train("cpu")
        assert expected[-1] < expected[0]
        np.testing.assert_allclose(train("devplug:0"), expected, rtol=1e-4)
        assert sum(devplug.Device("acme").route_counts().values()) > 100
        """,
        DEVPLUG_PATH=vendor_plugins,
        DEVPLUG_DEVICES="acme",
        FLAGS_enable_api_kernel_fallback=0,
    )
