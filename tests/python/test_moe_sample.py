"""devplug-moe: its results against PyTorch's autograd, its use of the device, and its usage."""

import json
import re

import pytest
import torch
from safetensors.torch import load_file

from moe_support import expert_layer

RESULTS = ["out", "dx", "dlogits", "dw1", "dw2"]
LAYERS = {
    "tiles": {"tokens": 200, "experts": 3, "top-k": 2, "width": 256, "inner": 128},
    "odd": {"tokens": 37, "experts": 5, "top-k": 3, "width": 200, "inner": 72},
    "idle-experts": {"tokens": 48, "experts": 192, "top-k": 4, "width": 128, "inner": 64},
}
TINY = ["--tokens=9", "--experts=3", "--top-k=2", "--width=16", "--inner=8"]

# Of the norm of a result. Rounding to e4m3 gives an operand an error of 2.6%, and the errors of up
# to 8 operands, counting both halves of w1's product, add in squares to 7.4%. That is a mean,
# which holds for results of a hundred numbers or more.
F32_ERROR, FP8_ERROR = 2e-6, 0.08


@pytest.fixture(scope="session")
def moe(program):
    return program("devplug-moe")


def succeed(process):
    assert process.returncode == 0, process.stderr
    return process


def error_of(actual, wanted):
    return float((actual.double() - wanted).norm() / wanted.double().norm())


@pytest.fixture(scope="module", params=LAYERS.values(), ids=LAYERS)
def run(request, moe, device_name, tmp_path_factory):
    """The program's report, the tensors that it saved, and autograd's results for its inputs."""
    path = tmp_path_factory.mktemp("moe") / "layer.safetensors"
    options = [f"--{name}={value}" for name, value in request.param.items()]
    done = succeed(moe("--device", device_name, *options, "--repeats=2", "--json", "--save", path))
    saved = load_file(path)
    inputs = [saved[name].double().requires_grad_() for name in ("x", "logits", "w1", "w2")]
    out = expert_layer(*inputs, request.param["top-k"], renormalize=True)
    gradients = torch.autograd.grad(out, inputs, saved["dout"].double())
    wanted = dict(zip(RESULTS, [out.detach(), *gradients], strict=True))
    return json.loads(done.stdout), saved, wanted


@pytest.mark.parametrize(("precision", "limit"), [("f32", F32_ERROR), ("fp8", FP8_ERROR)])
def test_the_output_and_gradients_agree_with_autograd(run, precision, limit):
    _, saved, wanted = run
    for name in RESULTS:
        actual = saved[f"{precision}.{name}"]
        assert actual.shape == wanted[name].shape
        assert error_of(actual, wanted[name]) < limit, name
    idle = ~wanted["dw1"].flatten(1).any(1)
    assert not saved[f"{precision}.dw1"][idle].any() and not saved[f"{precision}.dw2"][idle].any()


def test_the_report_is_true(run, device):
    report, saved, _ = run
    errors = {name: error_of(saved[f"fp8.{name}"], saved[f"f32.{name}"]) for name in RESULTS}
    assert report["errors"] == pytest.approx(errors, rel=1e-3)
    assert min(errors.values()) > 0.01, "the layer did not run in fp8"
    assert (report["device"], report["routes"]["host"]) == (device.id, 0)
    assert saved["w2"].shape == (report["experts"], report["width"], report["inner"])
    work = 6 * report["tokens"] * report["top_k"] * report["width"] * report["inner"] / 1e12
    for name, share in (("forward", 1), ("backward", 2)):
        assert report["tflops"][name] * report["seconds"][name] == pytest.approx(share * work, 1e-4)


def test_the_text_has_every_figure_and_validation_finds_nothing(moe, device_name):
    done = succeed(moe("--device", device_name, *TINY, env={"DEVPLUG_VALIDATE": 1}))
    assert re.findall(r"^  (\w+) +\d", done.stdout, re.M) == ["forward", "backward", *RESULTS]
    assert done.stderr == ""


def test_the_seed_chooses_the_inputs(moe, device_name):
    first, again, other = (
        json.loads(moe("--device", device_name, *TINY, "--json", "--seed", seed).stdout)["errors"]
        for seed in (1, 1, 2)
    )
    assert first == again != other


def journal_of_runs(moe, **settings):
    """What the test plugin is asked between the first and last event of each of two runs."""
    done = moe("--device=discrete", *TINY, "--repeats=2", env=settings | {"DISCRETE_JOURNAL": 1})
    lines = re.findall(r"^discrete: (.*)", succeed(done).stderr, re.M)
    events = [number for number, line in enumerate(lines) if line == "(time)"]
    assert len(events) == 2 * 3
    return lines[events[0] : events[2]], lines[events[3] : events[5]]


@pytest.mark.usefixtures("discrete")
def test_the_layer_only_launches_kernels(moe):
    forward = "moe_route moe_permute fp8_quant fp8_gemm_grouped fused_swiglu_scale_fp8_quant"
    for lines in journal_of_runs(moe):
        assert lines[1:9] == [*forward.split(), "fp8_gemm_grouped", "moe_unpermute", "(time)"]
        assert lines[-1] == "moe_route_bwd"
        assert {line for line in lines if line.startswith("(")} == {"(time)"}


@pytest.mark.usefixtures("discrete")
def test_the_composed_layer_never_waits_either(moe):
    for lines in journal_of_runs(moe, DISCRETE_TRAITS="primitives"):
        assert "matmul" in lines and not {"(wait)", "(poll)", "(copy)"} & set(lines)


@pytest.mark.usefixtures("discrete")
def test_the_journal_shows_the_waits_of_a_layer_that_leaves_the_device(moe):
    for lines in journal_of_runs(moe, DISCRETE_OPS="copy"):
        assert {"(wait)", "(copy)"} <= set(lines)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--tokens", "0"], "--tokens takes a number from 1 to 16777216, not '0'"),
        (["--width", "7k"], "--width takes a number from 1 to 1048576, not '7k'"),
        (["--inner", "9" * 30], "--inner takes a number from 1 to"),
        (["--experts", "-1"], "--experts takes a number"),
        (["--repeats="], "--repeats takes a number"),
        (["--experts", "4"], "--top-k is 8, but --experts is only 4"),
        (["--seed"], "--seed needs a value"),
        (["--save="], "--save needs a file's name"),
        (["--fast"], "unknown option '--fast'"),
        (["cuda"], "unexpected argument 'cuda'"),
    ],
)
def test_wrong_usage_is_explained(moe, options, words):
    done = moe(*options)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr and "--help" in done.stderr


@pytest.mark.parametrize(("option", "name"), [("--device", "absent"), ("--save", "absent/file")])
def test_a_failure_names_its_cause(moe, tmp_path, option, name):
    done = moe("--device=ref", *TINY, option, name, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("devplug-moe: ") and name in done.stderr


@pytest.mark.usefixtures("discrete")
def test_a_layer_that_does_not_fit_leaves_no_file(moe, tmp_path):
    done = moe("--device=discrete", "--save", tmp_path / "out", env={"DISCRETE_MEMORY": 2**26})
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "out of memory" in done.stderr and "smaller layer" in done.stderr
