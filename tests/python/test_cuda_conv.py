"""Convolutions on cuDNN, against PyTorch in f64. The suite's own cases are too small to reach it.

Run as a program, this file does one of the checks that need a process of their own.
"""

import math
import sys

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from binding import Library, view
from binding_graph import Graph
from ops_support import ACTIVATIONS
from test_cuda_attention import soil_pool
from test_cuda_guest import in_own_process, on_side_stream, write_late

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
FUSED = "fused_conv2d_add_act"
dtypes = pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=["bf16", "f16", "f32"])


def last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def planar(tensor):
    return tensor.contiguous()


def gapped(tensor):
    """Misaligned too."""
    room = tensor.new_empty(*tensor.shape[:-1], 2 * tensor.shape[-1] + 1)
    return room[..., 1::2].copy_(tensor)


layouts = pytest.mark.parametrize("layout", [last, planar, gapped], ids=lambda f: f.__name__)


def random(dtype, *shape):
    return torch.randn(*shape, device="cuda").to(dtype)


def convolve(args, x, weight, bias=None):
    top, bottom, left, right = args["paddings"]
    window = args["strides"], 0, args.get("dilations", 1), args.get("groups", 1)
    return F.conv2d(F.pad(x, (left, right, top, bottom)), weight, bias, *window)


def problem(batch, channels, size, outputs, kernel, stride=1, dtype=BF16, layout=last, **options):
    """The arguments of the fused operator, without a residual. The result starts as NaN."""
    depth = channels // options.get("groups", 1)
    x = random(dtype, batch, channels, size, size)
    weight = random(dtype, outputs, depth, kernel, kernel) / math.sqrt(depth) / kernel
    args = {"strides": [stride], "paddings": [kernel // 2 * (kernel % 2)] * 4} | options
    shape = convolve(args, x.to("meta"), weight.to("meta")).shape
    tensors = {"x": x, "weight": weight, "out": x.new_full(shape, math.nan)}
    return args | {k: layout(v) for k, v in tensors.items()} | {"bias": random(dtype, outputs)}


def with_residual(args):
    return args | {"residual": torch.empty_like(args["out"]).normal_()}


def expected(args):
    wide = {k: v.double() for k, v in args.items() if isinstance(v, torch.Tensor)}
    sums = convolve(args, wide["x"], wide["weight"], wide.get("bias")) + wide.get("residual", 0)
    return ACTIVATIONS[args.get("activation", "identity")](sums)


def assert_rounded_once(actual, wanted):
    """Half a step, and what summing in f32 adds. TF32 or a second rounding would be beyond it."""
    typical = wanted.nan_to_num(0).square().mean().sqrt().item()
    half_step = torch.finfo(actual.dtype).eps / 2
    torch.testing.assert_close(
        actual.double(), wanted, rtol=half_step, atol=4e-5 * typical, equal_nan=True
    )


def run_on_cudnn(device, op, args):
    assert device.route(op, **args)[1] == "kernel cudnn takes it"
    with device.wrap(0) as stream:
        soil_pool(stream)
        stream.call(op, **args)
        stream.synchronize()


def check(device, args, op=FUSED):
    wanted = expected(args)
    run_on_cudnn(device, op, args)
    assert_rounded_once(args["out"], wanted)


def resnet_50():
    """(channels, size, outputs, kernel, stride), and how the convolution ends."""
    yield (3, 224, 64, 7, 2), "relu"
    for width, size in ((64, 56), (128, 28), (256, 14), (512, 7)):
        channels, stride = (64, 1) if width == 64 else (2 * width, 2)
        yield (channels, size * stride, 4 * width, 1, stride), "identity"
        yield (channels, size * stride, width, 1, 1), "relu"
        if stride > 1:
            yield (width, size * stride, width, 3, stride), "relu"
        yield (4 * width, size, width, 1, 1), "relu"
        yield (width, size, width, 3, 1), "relu"
        yield (width, size, 4 * width, 1, 1), "residual"


@pytest.mark.parametrize("batch", [1, 64])
@pytest.mark.parametrize(("sizes", "ending"), list(resnet_50()), ids=str)
def test_resnet_50(cuda_device, batch, sizes, ending):
    args = problem(batch, *sizes, activation="identity" if ending == "identity" else "relu")
    args = with_residual(args) if ending == "residual" else args
    check(cuda_device, args)
    first = args["out"].clone()
    run_on_cudnn(cuda_device, FUSED, args)
    assert torch.equal(args["out"], first)


@dtypes
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((2, 3, 224, 768, 16, 16), {}),
        ((2, 3, 61, 32, 5, 3), {"paddings": [0, 3, 4, 1], "dilations": [1, 2]}),
        ((2, 1, 64, 24, 3), {}),
        ((3, 21, 19, 35, 3), {}),
        ((2, 32, 28, 32, 3, 2), {"paddings": [0, 1, 0, 1]}),
        ((2, 32, 28, 32, 3), {"paddings": [2] * 4, "dilations": [2]}),
        ((2, 128, 14, 128, 3), {"groups": 32}),
        ((2, 64, 56, 64, 3), {"groups": 64}),
        ((2, 48, 57, 96, 5, 2), {"groups": 48}),
    ],
    ids=[
        "patches",
        "odd stem",
        "grey",
        "odd channels",
        "asymmetric",
        "dilated",
        "grouped",
        "depthwise",
        "doubled",
    ],
)
def test_windows(cuda_device, dtype, sizes, options):
    check(cuda_device, problem(*sizes, dtype=dtype, **options), "conv2d")


@dtypes
@layouts
@pytest.mark.parametrize("channels", [3, 32])
def test_layouts_with_nan_and_the_residual_in_place(cuda_device, dtype, layout, channels):
    args = problem(2, channels, 30, 48, 3, dtype=dtype, layout=layout, activation="relu")
    args["residual"] = args["out"].normal_()
    args["x"][0, 1, 5, 5] = args["bias"][7] = args["residual"][1, 2, 3, 4] = math.nan
    check(cuda_device, args)


@pytest.mark.parametrize("dtype", [F16, F32], ids=["f16", "f32"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(cuda_device, dtype, activation):
    args = with_residual(problem(2, 32, 20, 32, 3, dtype=dtype, activation=activation))
    args["residual"] *= 3
    args["bias"][3] = math.nan
    check(cuda_device, args)


@pytest.mark.parametrize("activation", ["silu", "gelu"])
@pytest.mark.parametrize("dtype", [F16, BF16], ids=["f16", "bf16"])
def test_a_smooth_activation_with_unequal_paddings(cuda_device, dtype, activation):
    options = {"paddings": [0, 1, 0, 1], "activation": activation}
    check(cuda_device, problem(2, 32, 28, 32, 3, 2, dtype=dtype, **options))


@pytest.mark.parametrize("channels", [3, 16, 64])
@pytest.mark.parametrize("has_bias", [False, True])
def test_negative_overflow_in_f16(cuda_device, channels, has_bias):
    args = problem(2, channels, 30, 32, 3, dtype=F16) | ({} if has_bias else {"bias": None})
    args["x"].fill_(60000)
    args["weight"].fill_(-1)
    run_on_cudnn(cuda_device, "conv2d", args)
    assert args["out"].isneginf().all()


@pytest.mark.parametrize("activation", ["relu", "silu"])
@pytest.mark.parametrize("name", ["x", "weight", "bias", "residual"])
@pytest.mark.parametrize("kernel", [1, 3])
def test_operand_written_by_the_kernel_just_before(cuda_device, activation, name, kernel):
    args = with_residual(problem(2, 64, 16, 64, kernel, activation=activation))
    wanted = expected(args)
    with on_side_stream(cuda_device) as stream:
        for _ in range(3):
            write_late(stream, args[name])
            stream.call(FUSED, **args)
            assert_rounded_once(args["out"], wanted)


@pytest.mark.parametrize("activation", ["identity", "relu"])
@pytest.mark.parametrize("residual", ["none", "dense", "broadcast"])
def test_without_bias(cuda_device, activation, residual):
    args = problem(2, 32, 20, 32, 3, activation=activation) | {"bias": None}
    if residual == "broadcast":
        args["residual"] = random(BF16, 32, 1, 1).expand_as(args["out"])
    check(cuda_device, with_residual(args) if residual == "dense" else args)


@dtypes
@layouts
@pytest.mark.parametrize(
    ("sizes", "paddings"),
    [
        ((4, 32, 28, 64, 3, 2), [1] * 4),
        ((2, 3, 64, 64, 7, 2), [3] * 4),
        ((8, 16, 28, 16, 3, 2), [0, 1, 2, 0]),
    ],
    ids=["strided", "stem", "asymmetric"],
)
def test_gradients(cuda_device, dtype, layout, sizes, paddings):
    args = problem(*sizes, dtype=dtype, layout=layout, paddings=paddings)
    inputs = {"dx": args["x"], "dweight": args["weight"], "dbias": args.pop("bias")}
    args["dout"] = args.pop("out").normal_()
    args |= {name: torch.full_like(like, math.nan) for name, like in inputs.items()}
    run_on_cudnn(cuda_device, "conv2d_bwd", args)
    leaves = [tensor.double().requires_grad_() for tensor in inputs.values()]
    wanted = torch.autograd.grad(convolve(args, *leaves), leaves, args["dout"].double())
    for name, gradient in zip(inputs, wanted, strict=True):
        assert_rounded_once(args[name], gradient)


@pytest.mark.parametrize("dtype", [BF16, F32], ids=["bf16", "f32"])
@pytest.mark.parametrize(("layout", "has_bias"), [(last, True), (planar, True), (last, False)])
@pytest.mark.parametrize("size", [(20, 24), (6, 8, 10)], ids=["2d", "3d"])
def test_transposed(cuda_device, dtype, layout, has_bias, size):
    x, weight = random(dtype, 2, 32, *size), random(dtype, 32, 16, *[3] * len(size))
    bias = random(dtype, 16) if has_bias else None
    peer = F.conv_transpose2d if len(size) == 2 else F.conv_transpose3d
    wanted = peer(x.double(), weight.double(), bias.double() if has_bias else None, 2, 1, 1)
    out = layout(torch.full_like(wanted, math.nan, dtype=dtype))
    args = {"x": layout(x), "weight": layout(weight), "bias": bias, "out": out}
    window = {"strides": [2], "paddings": [1], "output_paddings": [1]}
    run_on_cudnn(cuda_device, "conv_transpose", args | window)
    assert_rounded_once(out, wanted)


@pytest.mark.parametrize(
    ("sizes", "options", "reason"),
    [
        ((1, 8, 8, 8, 3), {}, "fewer than 2^20 multiplications"),
        ((1, 256, 2, 512, 3), {"strides": [40000]}, "above 32767"),
    ],
    ids=["small", "far apart"],
)
def test_other_calls_go_to_the_portable_kernel(cuda_device, sizes, options, reason):
    route, why = cuda_device.route("conv2d", **problem(*sizes, **options))
    assert route == "native" and reason in why


def test_a_weight_packed_for_conv2d_serves_the_fused_operator(cuda_device):
    args = problem(1, 32, 20, 32, 3, layout=planar)
    fused = with_residual(problem(3, 32, 14, 32, 3, activation="relu"))
    with cuda_device.wrap(0) as stream:
        packed = stream.pack("conv2d", "weight", **args)
        run_on_cudnn(cuda_device, FUSED, fused | {"weight": packed})
        stream.free(packed.data)
    assert tuple(packed.strides[:4]) == last(args["weight"]).stride()
    assert_rounded_once(fused["out"], expected(fused | {"weight": args["weight"]}))


def test_graph_fuses_and_is_replayed_by_the_driver(cuda_device):
    args = with_residual(problem(2, 3, 40, 56, 3))
    plain, out = {k: v for k, v in args.items() if k not in ("residual", "out")}, args["out"]

    def work():
        sums = view(out, stream.alloc(out.nbytes))
        stream.call("conv2d", **plain, out=sums)
        stream.call("add", x=sums, y=args["residual"], out=sums)
        stream.call("relu", x=sums, out=out)
        stream.free(sums.data)

    with on_side_stream(cuda_device) as stream, Graph.capture(stream, work) as graph:
        assert graph.info().by_driver and graph.info().nodes == 1, graph.describe()
        for _ in range(2):
            args["x"].normal_()
            graph.replay(stream)
            assert_rounded_once(out, expected(args).relu())


def check_capture(device):
    """cuDNN is loaded, and its engines are searched, while PyTorch captures."""
    args = with_residual(problem(2, 3, 50, 40, 5, layout=planar, activation="relu"))
    graph = torch.cuda.CUDAGraph()
    with on_side_stream(device) as stream:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            stream.call(FUSED, **args)
        args["x"].normal_()
        graph.replay()
        assert_rounded_once(args["out"], expected(args))
        assert device.route(FUSED, **args)[1] == "kernel cudnn takes it"


def test_first_call_may_be_captured(cuda_device, monkeypatch):
    monkeypatch.setenv("DEVPLUG_CACHE", "off")
    in_own_process(check_capture, cuda_device, __file__)


def test_search_is_remembered_and_can_be_turned_off(cuda_device, devctl, tmp_path):
    args = {"x": random(F16, 2, 64, 20, 20), "weight": random(F16, 64, 64, 3, 3)}
    save_file(args, tmp_path / "in")

    def run(search):
        env = {"DEVPLUG_CUDA_SEARCH": search, "DEVPLUG_CACHE": tmp_path, "DEVPLUG_LOG": "info"}
        done = devctl("run", "conv2d", "-d", "cuda", "-i", "in", "-o", "out", cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
        out = load_file(tmp_path / "out", "cuda")["out"]
        assert_rounded_once(out, F.conv2d(args["x"].double(), args["weight"].double()))
        return out, "searched" in done.stderr, len(list(tmp_path.glob("cuda/*")))

    assert run("off")[1:] == (False, 0)
    searched, recalled = run(""), run("")
    assert searched[1:] == (True, 1) and recalled[1:] == (False, 1)
    assert torch.equal(searched[0], recalled[0])


if __name__ == "__main__":
    with Library().open(sys.argv[2]) as opened:
        globals()[sys.argv[1]](opened)
