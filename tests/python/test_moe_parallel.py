"""devplug-moe under mpirun, against autograd and against a single process."""

import re

import pytest
import torch
from safetensors.torch import load_file

from llm_support import assert_refused, report_of
from moe_support import expert_layer, route
from mpi_support import mpirun, require_mpi
from test_moe_sample import F32_ERROR, RESULTS, TINY, error_of, succeed

pytestmark = pytest.mark.usefixtures("discrete")

INPUTS = ["x", "logits", "w1", "w2", "dout"]
UNEVEN = {"tokens": 37, "experts": 7, "top-k": 3, "width": 201, "inner": 71}
# An expert gets more than one block of 128 rows, from both ranks.
CROWDED = {"tokens": 301, "experts": 3, "top-k": 2, "width": 128, "inner": 64}
# Of four ranks, three have no token, one has no expert, and another one's expert is not chosen.
IDLE = {"tokens": 1, "experts": 3, "top-k": 2, "width": 64, "inner": 32}


@pytest.fixture
def launch(program, prefix):
    """launch(options, ...) runs a rank for each list of options. mpirun itself is silent."""
    require_mpi(prefix)
    path = program("devplug-moe").path
    env = {"DEVPLUG_VALIDATE": 1, "DEVPLUG_COMM_TRANSPORT": "mpi"}
    return lambda *ranks: mpirun(
        *[[path, *options] for options in ranks], options=["--quiet"], env=env
    )


def assert_spread(report, saved, devices):
    """The first ranks get what does not divide, as with tensor_split."""
    chosen, _ = route(saved["logits"], report["top_k"], renormalize=True)
    rows = chosen.flatten().bincount(minlength=report["experts"]).tensor_split(len(devices))
    shares = zip(devices, chosen.tensor_split(len(devices)), rows, strict=True)
    assert [rank | {"device": rank["device"].split(":")[0]} for rank in report["ranks"]] == [
        {"device": device, "tokens": len(tokens), "experts": len(each), "rows": int(each.sum())}
        for device, tokens, each in shares
    ]


def assert_agrees_with_autograd(report, saved):
    inputs = [saved[name].double().requires_grad_() for name in INPUTS[:4]]
    out = expert_layer(*inputs, report["top_k"], renormalize=True)
    wanted = [out.detach(), *torch.autograd.grad(out, inputs, saved["dout"].double())]
    for name, tensor in zip(RESULTS, wanted, strict=True):
        assert error_of(saved[f"f32.{name}"], tensor) < F32_ERROR, name


@pytest.mark.parametrize(
    ("sizes", "devices"),
    [
        (CROWDED, ["cpu"] * 2),
        (UNEVEN, ["discrete"] * 3),
        (UNEVEN, ["cpu", "discrete"] * 2),
        (IDLE, ["cpu"] * 4),
        (IDLE, ["discrete"] * 4),
    ],
)
def test_the_results_are_those_of_one_process(launch, program, tmp_path, sizes, devices):
    options = [*(f"--{name}={value}" for name, value in sizes.items()), "--repeats=2", "--json"]
    ranks = [[*options, "--device", device, "--save", tmp_path / "spread"] for device in devices]
    report = report_of(launch(*ranks))
    report_of(program("devplug-moe")(*ranks[0], "--save", tmp_path / "alone"))
    saved, alone = load_file(tmp_path / "spread"), load_file(tmp_path / "alone")

    assert_spread(report, saved, devices)
    assert_agrees_with_autograd(report, saved)
    errors = {name: error_of(saved[f"fp8.{name}"], saved[f"f32.{name}"]) for name in RESULTS}
    assert report["errors"] == pytest.approx(errors, rel=1e-3)
    # Devices of two kinds sum in different orders.
    for name in alone if len(set(devices)) == 1 else INPUTS:
        assert torch.equal(saved[name], alone[name]), name


def test_the_text_comes_once(launch):
    text = succeed(launch(*[[*TINY, "--device=cpu"]] * 2)).stdout
    assert re.findall(r"^  (\w+) +\d", text, re.M) == ["forward", "backward", *RESULTS]
    assert re.findall(r"^ +(\d) +cpu:0 +(\d) +(\d)", text, re.M) == [
        ("0", "5", "2"),
        ("1", "4", "1"),
    ]


def test_ranks_with_different_layers_are_refused(launch):
    process = launch([*TINY, "--device=cpu"], [*TINY, "--device=cpu", "--seed=1"])
    assert_refused(process, "rank 1: --seed differs from rank 0's", status=2, name="devplug-moe")
