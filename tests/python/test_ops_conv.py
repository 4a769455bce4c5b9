"""The convolutions against PyTorch in f64 and its autograd, on `ref` and the device."""

import math

import pytest
import torch
import torch.nn.functional as F

from binding import Status
from ops_support import (
    ACTIVATIONS,
    BF16,
    F32,
    Trial,
    assert_fails,
    each,
    f16,
    f32,
    leaf,
    padded,
    transposed,
    wide,
)
from test_primitives import run_bare


def channels_last(x):
    return x.new_zeros(x.movedim(1, -1).shape).movedim(-1, 1) if x.dim() > 1 else x.clone()


SETTINGS = {
    "f32": (F32, torch.empty_like),
    "f32-last": (F32, channels_last),
    "f16-transposed": (torch.float16, transposed),
    "bf16-last": (BF16, channels_last),
    "bf16-padded": (BF16, padded),
}


@pytest.fixture(params=SETTINGS.values(), ids=SETTINGS)
def trial(request, either_device, either_stream):
    return Trial(either_stream, either_device.id == "ref:0", *request.param)


def both_sides(paddings, axes):
    """As F.pad takes them: before and after, from the last axis on."""
    sides = paddings if len(paddings) == 2 * axes else [p for p in paddings for _ in "ab"]
    sides = sides * (2 * axes // len(sides))
    return [side for axis in reversed(range(axes)) for side in sides[2 * axis : 2 * axis + 2]]


def conv2d(x, weight, bias=None, strides=(1,), paddings=(0,), dilations=(1,), groups=1):
    return F.conv2d(F.pad(x, both_sides(paddings, 2)), weight, bias, strides, 0, dilations, groups)


def conv_transpose(
    x, weight, bias, strides=(1,), paddings=(0,), output_paddings=(0,), dilations=(1,), groups=1
):
    function = F.conv_transpose2d if x.dim() == 4 else F.conv_transpose3d
    whole = function(x, weight, bias, strides, 0, output_paddings, groups, dilations)
    return F.pad(whole, [-side for side in both_sides(paddings, x.dim() - 2)])


# The shapes of x and weight, and the attributes.
CONVOLUTIONS = {
    "defaults": ((2, 3, 6, 7), (4, 3, 3, 2), {}),
    "same": ((2, 16, 9, 9), (24, 16, 3, 3), {"paddings": [1]}),
    "strided": ((1, 9, 12, 11), (8, 9, 3, 3), {"strides": [2, 3], "paddings": [1, 2]}),
    "asymmetric": ((2, 4, 6, 6), (5, 4, 3, 3), {"strides": [2], "paddings": [0, 1, 3, 2]}),
    "dilated": ((1, 8, 15, 14), (9, 8, 3, 4), {"strides": [4, 2], "dilations": [6, 3]}),
    "groups": ((2, 16, 5, 5), (18, 8, 2, 2), {"groups": 2}),
    "depthwise": ((2, 5, 8, 8), (10, 1, 5, 5), {"paddings": [2], "groups": 5}),
    "stem": ((1, 3, 20, 20), (16, 3, 7, 7), {"strides": [2], "paddings": [3]}),
    "patches": ((1, 3, 32, 35), (8, 3, 16, 16), {"strides": [16]}),
}
TRANSPOSED = {
    "defaults": ((2, 3, 4, 5), (3, 4, 3, 2), {}),
    "doubling": (
        (1, 8, 5, 5),
        (8, 9, 3, 3),
        {"strides": [2], "paddings": [1], "output_paddings": [1]},
    ),
    "gaps": (
        (1, 2, 3, 4),
        (2, 8, 2, 3),
        {"strides": [3, 4], "dilations": [2], "output_paddings": [2, 0]},
    ),
    "groups": ((2, 6, 4, 4), (6, 2, 3, 3), {"strides": [2], "paddings": [0, 1, 2, 0], "groups": 3}),
    "volume": ((2, 3, 3, 4, 2), (3, 8, 2, 3, 2), {"strides": [2, 1, 3], "paddings": [0, 1, 0]}),
    "volume_cut": (
        (1, 4, 3, 2, 3),
        (4, 3, 2, 2, 2),
        {"paddings": [1, 0, 0, 1, 2, 0], "dilations": [2, 1, 2], "groups": 2},
    ),
}


def each_shape(table):
    return pytest.mark.parametrize(("x", "weight", "attributes"), table.values(), ids=table)


@each_shape(CONVOLUTIONS)
def test_conv2d(trial, x, weight, attributes):
    x, weight, bias = trial.random(*x), trial.random(*weight), trial.random(weight[0])
    for given in (bias, None):
        wanted = conv2d(wide(x), wide(weight), wide(given), **attributes)
        trial.check("conv2d", wanted, x=x, weight=weight, bias=given, **attributes)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_conv2d_add_act(trial, activation):
    x, weight = trial.random(2, 8, 6, 5), trial.random(16, 4, 3, 3, spread=0.1)
    bias, attributes = trial.random(16), {"strides": [2, 1], "paddings": [1], "groups": 2}
    plain = conv2d(wide(x), wide(weight), wide(bias), **attributes)
    given = {"x": x, "weight": weight, "bias": bias, "activation": activation, **attributes}
    for residual in (trial.random(*plain.shape), trial.random(16, 1, 1).expand_as(plain), None):
        wanted = ACTIVATIONS[activation](plain if residual is None else plain + residual)
        trial.check("fused_conv2d_add_act", wanted, residual=residual, **given)


def gradients(dout, x, weight, attributes):
    sources = {"dx": leaf(x), "dweight": leaf(weight), "dbias": leaf(torch.zeros(len(weight)))}
    conv2d(*sources.values(), **attributes).backward(wide(dout))
    return {name: source.grad for name, source in sources.items()}


@each_shape(CONVOLUTIONS)
def test_conv2d_bwd(trial, x, weight, attributes):
    x, weight = trial.random(*x), trial.random(*weight)
    dout = trial.random(*conv2d(wide(x), wide(weight), **attributes).shape)
    wanted = gradients(dout, x, weight, attributes)
    for some in (wanted, *({name: wanted[name]} for name in wanted)):
        trial.check("conv2d_bwd", some, dout=dout, x=x, weight=weight, **attributes)


@each_shape(TRANSPOSED)
def test_conv_transpose(trial, x, weight, attributes):
    bias = trial.random(weight[1] * attributes.get("groups", 1))
    x, weight = trial.random(*x), trial.random(*weight)
    wanted = conv_transpose(wide(x), wide(weight), wide(bias), **attributes)
    trial.check("conv_transpose", wanted, x=x, weight=weight, bias=bias, **attributes)


@pytest.mark.parametrize("layout", [torch.empty_like, channels_last])
@pytest.mark.parametrize(("channels", "side"), [(3, 7), (64, 3), (256, 1)])
def test_conv2d_in_bf16_has_44_decibels(stream, layout, channels, side):
    x, weight = torch.randn(2, channels, 14, 14), torch.randn(64, channels, side, side)
    given = {"x": layout(x).copy_(x), "weight": layout(weight).copy_(weight)}
    signal = stream.run("conv2d", **given, paddings=[side // 2])["out"]
    torch.testing.assert_close(signal, F.conv2d(x, weight, padding=side // 2), rtol=0, atol=1e-3)
    narrow = {name: tensor.to(BF16) for name, tensor in given.items()}
    noise = stream.run("conv2d", **narrow, paddings=[side // 2])["out"].float() - signal
    assert 20 * math.log10(signal.norm() / noise.norm()) >= 44


@pytest.mark.usefixtures("discrete")
@pytest.mark.parametrize("shape", [(1, 1, 300, 250), (3, 1, 150, 190)], ids=["rows", "samples"])
def test_compositions_span_pieces(devctl, tmp_path, shape):
    x, weight = torch.randn(shape), torch.randn(1, 1, 8, 8)  # a piece holds 2^22 of x's windows
    attributes = {"paddings": [3]}
    wanted = conv2d(wide(x), wide(weight), **attributes)
    out = run_bare(devctl, tmp_path, "conv2d", "-apaddings=3", x=x, weight=weight)["out"]
    torch.testing.assert_close(wide(out), wanted, rtol=0, atol=1e-4)
    dout = torch.randn_like(out)
    found = run_bare(devctl, tmp_path, "conv2d_bwd", "-apaddings=3", dout=dout, x=x, weight=weight)
    for name, gradient in gradients(dout, x, weight, attributes).items():
        assert (found[name] - gradient).abs().max() <= 1e-4 * gradient.abs().max(), name


@pytest.mark.parametrize(("padding", "wanted"), [(0, [3, 3, 3]), (1, [2, 3, 3])])
def test_an_axis_past_32_bits(device, stream, padding, wanted):
    if "compute_units" not in device.properties():
        pytest.skip("needs a device whose kernels are those of sdk/gpu")
    given = {"x": f32(1).expand(1, 1, 1, 2**32 + 5), "weight": f32(1, 1, 1, 3)}
    out = stream.run("conv2d", **given, paddings=[0, padding], strides=[2**31 - 1])["out"]
    assert out.flatten().tolist() == wanted


def sound_call(op):
    if op == "conv_transpose":
        return {"x": f32(1, 4, 3, 3), "weight": f32(4, 6, 2, 2), "strides": [2]}
    extra = {"dout": f32(1, 6, 3, 3)} if op == "conv2d_bwd" else {}
    return {"x": f32(1, 4, 5, 5), "weight": f32(6, 4, 3, 3), **extra}


def hollow(*shape):
    """Of any size, since it has no elements."""
    return torch.empty(0).as_strided(shape, [0] * len(shape))


LARGEST = 2**31 - 1

# The operator, what is changed in its sound call, and words that the message holds, in order.
REFUSALS = [
    ("conv2d", {"x": f32(4, 5, 5)}, "x [4, 5, 5] rank 4"),
    ("conv2d", {"weight": f32(6, 4, 3)}, "weight rank 4"),
    ("conv2d", {"weight": f16(6, 4, 3, 3)}, "weight f16 f32"),
    ("conv2d", {"weight": f32(6, 3, 3, 3)}, "[1, 4, 5, 5] [6, 3, 3, 3] 4 channels"),
    ("conv2d", {"weight": f32(6, 4, 0, 3)}, "kernel empty"),
    ("conv2d", {"bias": f32(4)}, "bias [4] [6]"),
    ("conv2d", {"bias": f16(6)}, "bias f16 f32"),
    ("conv2d", {"strides": [0]}, "strides 0 1"),
    ("conv2d", {"strides": [1, 1, 1, 1]}, "strides 4 values 2 axes"),
    ("conv2d", {"paddings": [1, -1]}, "paddings -1 0"),
    ("conv2d", {"paddings": [1, 1, 1]}, "paddings 3 values"),
    ("conv2d", {"paddings": [2**62]}, f"paddings {2**62} {LARGEST}"),
    ("conv2d", {"dilations": [1, 3]}, "kernel 7 axis 3 5"),
    ("conv2d", {"weight": hollow(0, 4, 2**40, 1), "dilations": [LARGEST]}, "axis 2 64 bits"),
    ("conv2d", {"groups": 0}, "groups 0 1"),
    ("conv2d", {"groups": 4}, "groups 4 divide 6"),
    ("conv2d", {"groups": 3}, "groups 3 divide 4"),
    ("fused_conv2d_add_act", {"residual": f32(1, 6, 5, 5)}, "residual [1, 6, 5, 5] [1, 6, 3, 3]"),
    ("fused_conv2d_add_act", {"residual": f16(1, 6, 3, 3)}, "residual f16 f32"),
    ("conv2d_bwd", {"strides": [2]}, "dout [1, 6, 3, 3] [1, 6, 2, 2]"),
    ("conv2d_bwd", {"dout": f16(1, 6, 3, 3)}, "dout f16 f32"),
    ("conv_transpose", {"x": f32(1, 4, 3)}, "x rank at least 4"),
    ("conv_transpose", {"x": f32(1, 4, 3, 3, 3)}, "weight rank 5"),
    ("conv_transpose", {"x": f32(1, 4, 0, 3)}, "axis 2 empty"),
    ("conv_transpose", {"x": hollow(0, 4, 2**40, 1), "strides": [LARGEST]}, "axis 2 64 bits"),
    ("conv_transpose", {"weight": f32(6, 4, 2, 2)}, "[6, 4, 2, 2] axis 0 4"),
    ("conv_transpose", {"bias": f32(6), "groups": 2}, "bias [6] [12]"),
    ("conv_transpose", {"output_paddings": [0, 2]}, "output_paddings 2 stride axis 3"),
    ("conv_transpose", {"paddings": [3]}, "paddings 6 axis 2 only 6"),
]


@each(REFUSALS)
def test_refusal_names_the_cause(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.INVALID_ARGUMENT])
