"""A device with kernels for the primitives alone runs every operator, and whole models."""

import json
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from llm_support import gpt2_config, joined, llama_config, make_checkpoint, prompt_ids, report_of
from suite_support import best_route, cases_of, run_suite
from test_ops_vision import detections, kept_of

pytestmark = pytest.mark.usefixtures("discrete")

BARE = {"DISCRETE_TRAITS": "primitives", "DEVPLUG_FALLBACK": "error"}
LEAST = BARE | {"DISCRETE_TRAITS": "primitives,few-dtypes,no-scalars,contiguous-only"}


def routes_of(devctl, device, **settings):
    report = json.loads(devctl("ops", device, "--json", env=settings).stdout)
    return {op["name"]: set(op["routes"].values()) for op in report["ops"] if "." not in op["name"]}


def run_bare(devctl, folder, op, *attributes, **tensors):
    save_file(tensors, folder / "in")
    files = ["-i", folder / "in", "-o", folder / "out"]
    result = devctl("run", op, "-d", "discrete", *files, *attributes, env=BARE)
    assert result.returncode == 0, result.stderr
    return load_file(folder / "out")


def test_the_documented_primitives_give_every_operator(devctl):
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    documented = set(re.findall(r"^`(\w+)`$", page, re.MULTILINE))
    routes = routes_of(devctl, "discrete", **BARE)
    assert len(documented) <= 30 and len(routes) >= 110
    assert {name for name in routes if "native" in routes[name]} <= documented
    assert {name for name in routes if routes[name] == {"composed"}} >= set(routes) - documented
    assert not [name for name in routes if "host" in routes[name]]


def test_the_plainest_kernels_give_every_operator(devctl):
    report = json.loads(devctl("ops", "discrete", "--json", env=LEAST).stdout)
    gaps = {
        (op["name"], dtype)
        for op in report["ops"]
        for dtype in ("f32", "f16", "bf16", "i64", "bool")
        if op["routes"].get(dtype) == "host" and "." not in op["name"]
    }
    assert gaps == set()


@pytest.mark.parametrize(
    "op", ["matmul*", "full", "index_add", "rope", "tril", "*fp8*", "*moe*", "weight_*", "top_p*"]
)
def test_the_plainest_kernels_pass_the_suite(devctl, op):
    report = run_suite(devctl, "discrete", "--quick", "--op", op, **LEAST)
    floats = [case for case in report["cases"] if re.search("/(f32|f16|bf16)/", case["name"])]
    assert report["failed"] == 0 and {case["status"] for case in floats} == {"passed"}


def test_fp8_quant_is_exact_though_divide_is_not(devctl, tmp_path):
    rough = BARE | {"DISCRETE_TRAITS": "primitives,rough-divide"}
    save_file({"x": torch.ones(1), "y": torch.ones(1)}, tmp_path / "in")
    files = ["-i", tmp_path / "in", "-o", tmp_path / "out"]
    assert devctl("run", "divide", "-d", "discrete", *files, env=rough).returncode == 0
    assert load_file(tmp_path / "out")["out"] < 1
    report = run_suite(devctl, "discrete", "--op", "fp8_quant/*/f32/plain", **rough)
    assert report["passed"] == len(report["cases"]) > 10


def test_fp8_quant_spans_bands_of_rows(devctl, library, tmp_path):
    x = torch.randn(2 * 128 + 5, 4099)  # a band holds about 2^20 elements
    composed = run_bare(devctl, tmp_path, "fp8_quant", "-ablock_rows=128", x=x)
    with library.open("ref") as ref, ref.stream() as stream:
        wanted = stream.run("fp8_quant", x=x, block_rows=128)
    assert torch.equal(composed["q"].view(torch.uint8), wanted["q"].view(torch.uint8))
    assert torch.equal(composed["scale"], wanted["scale"])


def test_index_add_keeps_the_bits_of_other_elements(devctl, tmp_path):
    signalling_nan = 0x7D01
    x = torch.tensor([signalling_nan, 0], dtype=torch.int16).view(torch.float16)
    indices, source = torch.tensor([1, -1]), torch.tensor([1.0, 2.0]).half()
    out = run_bare(devctl, tmp_path, "index_add", x=x, indices=indices, source=source)["out"]
    assert out.view(torch.int16)[0] == signalling_nan and out[1] == 3


def test_attention_and_its_gradient_span_bands_of_queries(devctl, tmp_path):
    queries, keys = 150, 2**15  # a band holds about 2^22 logits
    q, k, v = (torch.randn(1, rows, 1, 1, requires_grad=True) for rows in (queries, keys, keys))
    mask, dout = torch.rand(queries, keys) < 0.001, torch.randn_like(q)
    heads = [tensor.transpose(1, 2) for tensor in (q, k, v)]
    out = F.scaled_dot_product_attention(*heads, mask.tril(keys - queries)).transpose(1, 2)
    out.backward(dout)
    given = {"q": q.detach(), "k": k.detach(), "v": v.detach(), "mask": mask}
    forward = run_bare(devctl, tmp_path, "attention", "-acausal=true", **given)
    torch.testing.assert_close(forward["out"], out)
    given |= forward | {"dout": dout}
    gradients = run_bare(devctl, tmp_path, "attention_bwd", "-acausal=true", **given)
    torch.testing.assert_close(gradients, {"dq": q.grad, "dk": k.grad, "dv": v.grad})


def test_pooling_spans_bands_of_planes(devctl, tmp_path):
    x = torch.randn(2, 3, 1, 2000)  # a band has 2^22 places, by the longer size of each axis
    pooled = run_bare(devctl, tmp_path, "adaptive_max_pool2d", "-asize=1000,1", x=x)["out"]
    assert torch.equal(pooled, F.adaptive_max_pool2d(x, (1000, 1)))


def test_pooling_spans_bands_of_windows(devctl, tmp_path):
    x = torch.randn(1, 1, 520, 64)  # a band gathers 2^22 elements
    pooled = run_bare(devctl, tmp_path, "avg_pool2d", "-akernel=260,64", "-astrides=1", x=x)["out"]
    torch.testing.assert_close(pooled, F.avg_pool2d(x, (260, 64), 1))


def test_nms_spans_bands_of_boxes(devctl, tmp_path):
    given = detections(1100)  # a band holds 2^20 pairs
    kept = run_bare(devctl, tmp_path, "nms", "-athreshold=0.5", **given)
    torch.testing.assert_close(kept, kept_of(**given, threshold=0.5))


def test_our_own_device_composes_only_what_is_meant_to_be(devctl, device_name):
    routes = routes_of(devctl, device_name)
    assert routes == {name: {best_route(name, device_name)} for name in routes}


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
