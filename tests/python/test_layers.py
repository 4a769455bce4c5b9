"""The samples under DEVPLUG_VALIDATE, DEVPLUG_TRACE and DEVPLUG_LOG=info."""

import collections
import json
import subprocess
import sys
from pathlib import Path

import pytest

from llm_support import gpt2_config, llama_config, make_checkpoint, report_of


@pytest.fixture(scope="module", params=[llama_config, gpt2_config])
def generate(request, devplug_llm, device_name, tmp_path_factory):
    model = make_checkpoint(tmp_path_factory.mktemp("model"), request.param())
    arguments = ["--model", model, "--device", device_name, "--prompt-ids", "5,6,7", "--json"]
    return lambda **env: report_of(devplug_llm(*arguments, "--max-tokens", 4, env=env))


def test_validation_is_silent_on_the_language_model(generate):
    assert generate(DEVPLUG_VALIDATE=1)["tokens"] == generate()["tokens"]


def test_validation_is_silent_on_the_custom_kernel(program):
    sample = program("devplug-custom-kernel")
    plain, checked = sample(), sample(env={"DEVPLUG_VALIDATE": 1})
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, plain.stdout, plain.stderr)
    assert "validation" not in checked.stderr


def test_a_trace_has_every_call_in_order(generate, tmp_path):
    report = generate(DEVPLUG_TRACE=tmp_path / "trace-%p.json")
    (path,) = tmp_path.iterdir()
    assert path.stem.removeprefix("trace-").isdigit()
    slices = [event for event in json.loads(path.read_text()) if event["ph"] == "X"]
    calls = [event for event in slices if event["cat"] == "native"]
    assert collections.Counter(event["name"] for event in calls)["argmax"] == 4
    assert len(calls) >= report["routes"]["native"] > 0
    starts = [event["ts"] for event in calls]
    assert starts == sorted(starts) and all(event["dur"] >= 0 for event in slices)


def test_a_program_that_never_closes_is_reported_at_exit(device_name, monkeypatch):
    script = f"""
import binding, torch
stream = binding.Library().open({device_name!r}).stream()
stream.run("softmax", x=torch.ones(3))
stream.alloc(77)
"""
    monkeypatch.setenv("DEVPLUG_VALIDATE", "1")
    monkeypatch.setenv("DEVPLUG_LOG", "info")
    ended = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert "routes: 1 native, 0 composed, 0 host" in ended.stderr
    assert "leak: 77 bytes in 1 block not freed at exit" in ended.stderr
    assert "not destroyed at exit: 1 stream and 0 events" in ended.stderr
