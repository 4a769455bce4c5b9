"""A device with kernels for the primitives alone runs every operator, and whole models."""

import json
import re
from pathlib import Path

import pytest

from llm_support import gpt2_config, joined, llama_config, make_checkpoint, prompt_ids, report_of
from suite_support import cases_of, run_suite

pytestmark = pytest.mark.usefixtures("discrete")

BARE = {"DISCRETE_TRAITS": "primitives", "DEVPLUG_FALLBACK": "error"}


def routes_of(devctl, device, **settings):
    report = json.loads(devctl("ops", device, "--json", env=settings).stdout)
    return {op["name"]: set(op["routes"].values()) for op in report["ops"] if "." not in op["name"]}


def test_the_documented_primitives_give_every_operator(devctl):
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    documented = set(re.findall(r"^`(\w+)`$", page, re.MULTILINE))
    routes = routes_of(devctl, "discrete", **BARE)
    assert len(documented) <= 30 and len(routes) >= 110
    assert {name for name in routes if "native" in routes[name]} <= documented
    assert {name for name in routes if routes[name] == {"composed"}} >= set(routes) - documented
    assert not [name for name in routes if "host" in routes[name]]


def test_our_own_device_needs_no_composition(devctl, device_name):
    routes = routes_of(devctl, device_name)
    assert {name: kinds for name, kinds in routes.items() if kinds != {"native"}} == {}


def test_compositions_pass_the_suite(devctl):
    report = run_suite(devctl, "discrete", "--quick", "--op", "*", "--jobs", 2, **BARE)
    assert cases_of(report, "failed") == []
    assert all(case["name"].startswith("discrete.") for case in cases_of(report, "skipped"))


@pytest.mark.parametrize("traits", ["primitives", "primitives,no-scalars"])
@pytest.mark.parametrize("config", [llama_config, gpt2_config])
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_model_gives_the_tokens_of_cpu(devplug_llm, tmp_path, config, dtype, traits):
    model = make_checkpoint(tmp_path, config())
    common = ["--model", model, "--prompt-ids", joined(prompt_ids(37)), "--dtype", dtype, "--json"]
    settings = BARE | {"DISCRETE_TRAITS": traits, "DEVPLUG_VALIDATE": 1}
    on_cpu = report_of(devplug_llm(*common, "--max-tokens", 6, "--device", "cpu"))
    bare = report_of(devplug_llm(*common, "--max-tokens", 6, "--device", "discrete", env=settings))
    assert bare["tokens"] == on_cpu["tokens"]
    assert bare["routes"]["host"] == 0 < bare["routes"]["composed"]
