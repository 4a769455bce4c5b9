"""devplug's own operators in torch_devplug.ops."""

import pytest
import torch
import torch.nn.functional as F
from layer_support import (
    assert_like_cpu,
    derivatives,
    on_cpu,
    operators_in,
    placed,
    tangents_of_gradients,
)
from torch_devplug import ops

pytestmark = pytest.mark.usefixtures("no_fallback")


def gated(x):
    gates, values = x.chunk(2, -1)
    return F.silu(gates) * values


# Each is our function, the same in plain PyTorch, and the shapes of the inputs.
CASES = {
    "packed": (ops.swiglu, gated, (2, 3, 8)),
    "apart": (ops.swiglu, lambda x, y: F.silu(x) * y, (3, 5), (3, 5)),
    "itself": (lambda x: ops.swiglu(x, x), lambda x: F.silu(x) * x, (3, 5)),
    "bias": (lambda x, b: ops.swiglu(x, bias=b), lambda x, b: gated(x + b), (2, 3, 8), (8,)),
    "all": (ops.swiglu, lambda x, y, b: F.silu(x + b) * y, (3, 5), (3, 5), (5,)),
    "scale": (ops.fused_swiglu_scale, lambda x, s: gated(x) * s[:, None], (3, 8), (3,)),
    "column": (ops.fused_swiglu_scale, lambda x, s: gated(x) * s, (3, 8), (3, 1)),
    "empty": (ops.fused_swiglu_scale, lambda x, s: gated(x) * s, (0, 8), (0, 1)),
}


def case(name):
    ours, plain, *shapes = CASES[name]
    torch.manual_seed(0)
    return ours, plain, [torch.randn(shape) for shape in shapes]


def test_the_known_answers(device):
    x, scale = placed(torch.tensor([[1.0, 2]]), device), placed(torch.tensor([0.5]), device)
    out = ops.fused_swiglu_scale(x, scale)
    assert "devplug::_fused_swiglu_scale_backward" in operators_in(out.sum().backward)
    expected = [[[0.731059]], [[0.927671, 0.365529]], [1.462117]]
    torch.testing.assert_close(on_cpu([out, x.grad, scale.grad]), [*map(torch.tensor, expected)])


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_derivatives(device, name, order):
    ours, plain, inputs = case(name)
    assert_like_cpu(device, lambda *x: (plain if x[0].is_cpu else ours)(*x), *inputs, order=order)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", ["packed", "all", "scale"])
def test_forward_mode_over_the_gradient(device, name):
    ours, plain, inputs = case(name)
    actual = tangents_of_gradients(ours, *(placed(x, device) for x in inputs))
    output = plain(*(inputs := [placed(x, "cpu") for x in inputs]))
    tangent = torch.arange(1, output.numel() + 1).sin().view(output.shape).cos()
    torch.testing.assert_close(on_cpu(actual), torch.autograd.grad(output, inputs, tangent))


@pytest.mark.parametrize("name", ["packed", "all", "scale"])
def test_f64_and_the_cpu_take_the_formula(device, name):
    ours, plain, inputs = case(name)
    expected = derivatives(plain, [placed(x, "cpu", torch.float64) for x in inputs], 1)
    for place in (device, "cpu"):
        actual = derivatives(ours, [placed(x, place, torch.float64) for x in inputs], 1)
        torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_keeps_its_tangent(device):
    def tangent(x):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x.detach(), x.detach().cos())
            out = (gated if x.is_cpu else ops.swiglu)(dual)
            return torch.autograd.forward_ad.unpack_dual(out).tangent

    def jacobian(x):
        return torch.func.jacrev(gated if x.is_cpu else ops.swiglu)(x)

    for function in (tangent, jacobian):
        assert_like_cpu(device, function, torch.randn(3, 8), order=0)


def test_bf16_with_a_scale_in_f32(device):
    ours, plain, (x, scale) = case("scale")
    x = x.bfloat16()
    actual = derivatives(ours, [placed(x, device), placed(scale, device)], 1)
    expected = derivatives(
        lambda x, scale: plain(x.float(), scale).bfloat16(),
        [placed(x, "cpu"), placed(scale, "cpu")],
        1,
    )
    torch.testing.assert_close(actual, expected)


def batch(device, lengths=(3, 2)):
    ids = torch.tensor([[100, 101, 102, 103], [200, 201, 202, 203]], device=device)
    drafts = torch.tensor([[10, 11, 12, 13], [20, 21, 22, 23]], device=device)
    lengths, encoder = torch.tensor([lengths, (0, 5)], dtype=torch.int32, device=device)
    return ids, lengths, drafts, encoder


def test_speculate_pre_process(device):
    packed = ops.speculate_pre_process(*batch(device), 5)
    assert {name: x.tolist() for name, x in packed._asdict().items()} == {
        "ids_remove_padding": [10, 11, 12, 200, 201],
        "batch_id_per_token": [0, 0, 0, 1, 1],
        "cu_seqlens_q": [0, 3, 5],
        "cu_seqlens_k": [0, 3, 5],
        "cu_seq_lens_q_output": [0, 3, 4],
        "batch_id_per_token_output": [0, 0, 0, 1, -1],
        "real_output_token_num": [4],
    }
    assert ops.speculate_pre_process(*batch(device, (0, 0)), 0).cu_seqlens_q.tolist() == [0, 0, 0]


def test_bad_arguments_are_named(device):
    x = torch.zeros(3, 8, device=device)
    with pytest.raises(TypeError, match="bfloat16, but got Int"):
        ops.swiglu(x.int())
    with pytest.raises((RuntimeError, ValueError), match="swiglu.*x"):
        ops.swiglu(x[:, :7])
    with pytest.raises((RuntimeError, ValueError), match="scale"):
        ops.fused_swiglu_scale(x, x[0])
    with pytest.raises((RuntimeError, IndexError), match="length"):
        ops.speculate_pre_process(*batch(device), 4).cu_seqlens_q.cpu()


def test_opcheck(device):
    # opcheck's fourth test, of the autograd registration, refuses every PrivateUse1 device.
    tests = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
    x, y, bias, scale = (placed(torch.randn(s), device) for s in [(3, 8), (3, 8), (8,), (3,)])
    for op, arguments in [
        (torch.ops.devplug.swiglu, (x, y, bias)),
        (torch.ops.devplug.swiglu, (x, None, None)),
        (torch.ops.devplug.fused_swiglu_scale, (x, scale)),
        (torch.ops.devplug.speculate_pre_process, (*batch(device), 5)),
    ]:
        verdicts = torch.library.opcheck(op.default, arguments, test_utils=tests)
        assert verdicts == dict.fromkeys(tests, "SUCCESS")
