"""elementwise_chain against PyTorch and the plain calls, and the programs that graphs make."""

import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from binding import Error, view
from binding_graph import Graph

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
ROUNDED = {F32: 1, F16: 2, BF16: 3}
VAST = torch.ones(1).expand(2**40, 1)

UNARY = ["neg", "abs", "sign", "floor", "ceil", "round", "trunc", "relu", "sqrt", "rsqrt"]
UNARY += ["reciprocal", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "asin", "acos"]
UNARY += ["atan", "tanh", "erf", "sigmoid", "silu", "gelu"]
BINARY = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "maximum"]
BINARY += ["minimum", "relu_bwd", "sigmoid_bwd", "tanh_bwd", "silu_bwd", "gelu_bwd"]
TESTS = ["isnan", "isinf", "isfinite"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

# An operator, its number of inputs, its variant, and the argument that selects that.
STEPS = [(name, 1, 0, {}) for name in UNARY] + [(name, 2, 0, {}) for name in BINARY]
STEPS += [("pow", 1, n, {"y": y}) for n, y in enumerate([2, 3, 0.5, -0.5, -1, -2], 1)]
STEPS += [("gelu", 1, 1, {"approximate": "tanh"}), ("gelu_bwd", 2, 1, {"approximate": "tanh"})]


class Program:
    """Writes the digits of chain/program.h. Operands are 1 to 8, and each step gives its value."""

    def __init__(self, library):
        self.library, self.codes = library, []

    def __call__(self, op, x, y=0, z=0, variant=0, precision=0):
        number = self.library.operator(op).number
        self.codes.append(int(f"{number}{variant}{precision}{x:02}{y:02}{z:02}"))
        return 10 + len(self.codes)

    def arguments(self, *operands, dtype=F32):
        named = {f"x{index}": operand for index, operand in enumerate(operands, 1)}
        return named | {"program": self.codes, "encoding": 1, "dtype": dtype}

    def run(self, stream, *operands, dtype=F32, **more):
        arguments = self.arguments(*operands, dtype=dtype)
        return stream.run("elementwise_chain", **arguments, **more)["out"]


@pytest.fixture
def do(library):
    return Program(library)


def assert_equal(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


def plain(stream, op, *operands, **more):
    names = stream.library.operator(op).parameters
    (result,) = stream.run(op, **dict(zip(names, operands, strict=False)), **more).values()
    return result


@pytest.mark.parametrize("dtype", ROUNDED)
@pytest.mark.parametrize("first", range(0, len(STEPS), 6))
def test_rounded_steps_give_the_bits_of_plain_calls(stream, do, first, dtype):
    """Six steps share a program, in which each gives one row."""
    steps = STEPS[first : first + 6]
    x, y = (torch.randn(2, 6, 512) * torch.logspace(-2, 2, 512)).to(dtype)
    x[:, :5] = torch.tensor([0, 1, math.inf, -math.inf, math.nan])
    total = do("add", 1, 2, precision=ROUNDED[dtype])
    result, rows = total, torch.eye(6, dtype=torch.bool)[:, :, None]
    for row, (op, inputs, variant, _) in enumerate(steps):
        value = do(op, *[total, 2][:inputs], variant=variant, precision=ROUNDED[dtype])
        result = do("where", 3 + row, value, result)
    actual = do.run(stream, x, y, *rows, dtype=dtype)
    for row, (op, inputs, _, more) in enumerate(steps):
        assert_equal(actual[row], plain(stream, op, *[x + y, y][:inputs], **more)[row])


@pytest.mark.parametrize("op", TESTS + COMPARISONS)
def test_truths(either_stream, do, op):
    x, y = torch.tensor([0, 1, -2, math.inf, math.nan]).expand(5, 5).contiguous(), torch.ones(5, 1)
    y[:2, 0] = torch.tensor([math.nan, -2])
    operands = [x] if op in TESTS else [x, y]
    do("logical_not", do(op, *range(1, len(operands) + 1)))
    wanted = ~getattr(torch, "eq" if op == "equal" else op)(*operands)
    assert_equal(do.run(either_stream, *operands), wanted)


def test_logic_clip_and_a_cast_of_bools(either_stream, do):
    a, b, c = torch.rand(3, 100) < 0.5
    x = torch.randn(3, 100)
    mask = do("logical_xor", do("logical_or", do("logical_and", 1, 2), 3), 1)
    do("add", do("cast", mask), do("clip", 4, 5, 6))
    wanted = ((a & b | c) ^ a).float() + x.clip(-0.5, 0.25)
    assert_equal(do.run(either_stream, a, b, c, x, -0.5, 0.25), wanted)


@pytest.mark.parametrize("dtype", ROUNDED)
def test_the_longest_program_rounds_once(either_stream, do, dtype):
    shapes = [(5, 3, 70), (3, 1), (70,), (5, 1, 1), (), (5, 3, 70), (5, 1, 70), (3, 70)]
    operands = [torch.rand(s).to([F32, F16, BF16][i % 3]) for i, s in enumerate(shapes)]
    value, wanted = 1, operands[0].double()
    for index, operand in enumerate(operands, 1):
        value = do("add", do("silu", value), index)
        wanted = F.silu(wanted) + operand.double()
    actual = do.run(either_stream, *operands, dtype=dtype)
    share = torch.finfo(dtype).eps / 2 + 1e-5
    torch.testing.assert_close(actual.double(), wanted, rtol=share, atol=0)


@pytest.mark.parametrize("shape", [(90001,), (300, 320), (90, 1001), (9, 4000, 3), (40, 50, 49)])
@pytest.mark.parametrize("dtype", [F32, BF16])
def test_many_blocks_in_place(stream, do, shape, dtype):
    x, row, column = (torch.randn(s).to(dtype) for s in (shape, shape[-1:], (*shape[:-1], 1)))
    do("subtract", do("multiply", 1, 2), 3)
    wanted = (x.float() * row.float() - column.float()).to(dtype)
    assert_equal(do.run(stream, x, row, column, dtype=dtype, out=x), wanted)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((9001, 5), 1), ((700, 64), 1), ((40, 1001), 1), ((3, 7, 9001), 2), ((300001,), 1)],
)
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min"])
def test_reductions(stream, do, op, shape, axes):
    """The terms are small whole numbers, so that any order gives the same sum."""
    x = torch.randint(-9, 9, shape).half()
    centre = torch.randint(-4, 4, shape[:-axes] + (1,) * axes).float()
    x.view(-1)[-1] = math.nan if op == "max" else 20
    do(op, do("subtract", 1, 2), axes, 1)
    peer = getattr(torch, {"max": "amax", "min": "amin"}.get(op, op))
    wanted = peer(x - centre, list(range(-axes, 0)), keepdim=True)
    actual = do.run(stream, x, centre, out=centre)
    torch.testing.assert_close(actual, wanted, rtol=2e-7 * (op == "mean"), atol=0, equal_nan=True)


def test_a_reduction_may_replace_an_operand_of_every_row(either_stream, do):
    x, row = torch.randint(-9, 9, (200, 200)).float(), torch.randint(-9, 9, (200,)).float()
    do("sum", do("multiply", 1, 2), 1)
    wanted = x @ row
    assert_equal(do.run(either_stream, x, row, out=row), wanted)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoding": 2}, "encoding is 2, and this devplug reads only 1"),
        ({"program": []}, "program has 0 steps"),
        ({"program": [4300010200] * 17}, "at most 16"),
        ({"program": [-4300010200]}, "step 1 of the program, -4300010200, names no operator"),
        ({"program": [11200010200]}, "names no operator or variant"),
        ({"program": [4310010200]}, "names no operator or variant"),
        ({"program": [4304010200]}, "cannot have the precision 4"),
        ({"program": [5402010200]}, "cannot have the precision 2"),
        ({"program": [4300010300]}, "takes 03, which is no given operand or earlier step"),
        ({"program": [4300011100]}, "takes 11, which is no given operand or earlier step"),
        ({"program": [4300010000]}, "takes 00"),
        ({"program": [1900010200]}, "has more than 1 inputs"),
        ({"program": [5800010200]}, "takes 01, which must be a bool"),
        ({"program": [5400010200, 1900110000]}, "step 2 .* takes 11, which must be a float"),
        ({"program": [1900010000]}, "no step takes x2"),
        ({"program": [1900010000, 1900020000]}, "no step takes the result of step 1"),
        ({"program": [4300010200, 6600110100, 1900120000]}, "but not the last step"),
        ({"program": [4300010200, 6600010100]}, "must take the step before it"),
        ({"program": [4300010200, 6600110102]}, "ends in 00 or 01"),
        ({"program": [4300010200, 6600110300]}, r"reduces 3 axes of the shape \[2, 3\]"),
        ({"program": [4300010200, 6900110200], "x1": torch.ones(0, 3)}, "of an empty axis"),
        ({"x2": torch.ones(4)}, r"x2 has shape \[4\] .* do not broadcast"),
        ({"x1": VAST, "x2": VAST.T, "program": [4300010200, 6600110200]}, "size overflows"),
        ({"x2": torch.ones(3).double()}, "x2 has dtype f64"),
        ({"x1": 1.0, "x2": 2.0}, "one must be a tensor"),
        ({"dtype": torch.int32}, "dtype is i32"),
    ],
)
def test_refusals(library, changes, message):
    good = {"x1": torch.ones(2, 3), "x2": torch.ones(3), "program": [4300010200]}
    with pytest.raises(Error, match=message):
        library.infer("elementwise_chain", **good | {"encoding": 1, "dtype": F32} | changes)


def test_a_kernel_declines_what_plain_calls_do_faster(device, do):
    x, row = torch.empty(1024, 1024), torch.empty(1024)
    do("multiply", 1, do("sin", 2))
    route, reason = device.route("elementwise_chain", **do.arguments(x, row), out=x)
    assert route == "composed" and "steps on operands that broadcast" in reason
    do("sum", 12, 1)
    route, reason = device.route("elementwise_chain", **do.arguments(x.T, x), out=row)
    assert route == "composed" and "across their rows" in reason


def replayed(stream, formula, *inputs, fuse=True):
    """The result of formula(call, *inputs) as a graph, and the number of its nodes."""
    held, calls = [view(tensor, stream.alloc(tensor.nbytes)) for tensor in inputs], []
    for tensor, copy in zip(inputs, held, strict=True):
        stream.copy_to_device(copy.data, tensor.data_ptr(), tensor.nbytes)

    def call(op, *operands, **more):
        named = dict(zip(stream.library.operator(op).parameters, operands, strict=False)) | more
        ((name, like),) = stream.library.infer(op, **named).items()
        calls.append((op, named, name, view(like, stream.alloc(like.nbytes)), like))
        return calls[-1][3]

    def work():
        formula(call, *held)
        held.append(view(calls[-1][4], place))
        for index, (op, named, name, result, _) in enumerate(calls, 1):
            stream.call(op, **named, **{name: held[-1] if index == len(calls) else result})
        for *_, result, _ in calls:
            stream.free(result.data)

    place = stream.alloc(4 * inputs[0].numel())
    with Graph.capture(stream, work, fuse) as graph:
        graph.replay(stream)
        out = torch.empty_like(calls[-1][4], device="cpu")
        stream.copy_to_host(out.data_ptr(), place, out.nbytes)
        stream.synchronize()
        nodes = graph.info().nodes
    for tensor in held:
        stream.free(tensor.data)
    return out, nodes


def test_a_graph_rounds_each_step_as_pytorch_does(stream):
    def formula(call, x, y):
        product = call("clip", call("multiply", call("pow", x, 2), y), max=1.5)
        return call("add", call("cast", call("add", product, y), F16), 0.1)

    x, y = torch.randn(2, 1000).bfloat16()
    wanted = (((x**2 * y).clip(max=1.5) + y).half().float() + 0.1).half()
    actual, nodes = replayed(stream, formula, x, y)
    assert nodes == 1
    assert_equal(actual, wanted)


def test_a_value_that_is_computed_again_equals_its_stored_self(stream):
    def formula(call, x):
        largest = call("max", call("multiply", x, 1.4427), [-1], True)
        return call("exp", call("subtract", call("multiply", x, 1.4427), largest))

    actual, nodes = replayed(stream, formula, (torch.rand(8, 64) * 30000).bfloat16())
    assert nodes == 2
    assert actual.amax(-1).tolist() == [1] * 8


def test_a_graph_keeps_the_precision_of_steps_in_f32(stream):
    def formula(call, x):
        wide = call("cast", x, F32)
        return call("cast", call("subtract", call("tanh", wide), wide), F16)

    x = torch.linspace(0.25, 0.3, 1000).half()
    (actual, nodes), (wanted, _) = (replayed(stream, formula, x, fuse=f) for f in (True, False))
    assert nodes == 1
    assert_equal(actual, wanted)


@pytest.mark.parametrize("dtype", ROUNDED)
@pytest.mark.parametrize("op", ["floor", "less", "remainder", "relu_bwd"])
def test_a_graph_flips_no_branch(stream, op, dtype):
    def formula(call, x, y):
        value = call("subtract", call("multiply", call("silu", call("add", x, y)), 3.0), y)
        return call(op, value) if op == "floor" else call(op, x, value)

    x, y = torch.randn(2, 20000).to(dtype)
    (actual, nodes), (wanted, _) = (replayed(stream, formula, x, y, fuse=f) for f in (True, False))
    assert nodes == 1
    assert_equal(actual, wanted)


def test_a_graph_splits_a_chain_of_many_operands(stream):
    def formula(call, x):
        for number in range(10):
            x = call("add", x, number)
        return call("sum", x, [-2, 2], True)

    x = torch.randint(9, (2, 3, 4)).float()
    actual, nodes = replayed(stream, formula, x)
    assert nodes == 2
    assert_equal(actual, (x + 45).sum((1, 2), keepdim=True))


def test_cuda_compiles_a_chain_once(cuda_device, devctl, tmp_path):
    def compilations():
        options = ["-d", cuda_device.id, "--case", "small/f32/plain", "--check"]
        settings = {"DEVPLUG_CACHE": tmp_path, "DEVPLUG_LOG": "debug"}
        done = devctl("run", "elementwise_chain", *options, env=settings)
        assert done.returncode == 0, done.stderr
        return len(re.findall("compiling a chain", done.stderr))

    assert compilations() == 1
    assert compilations() == 0
    (entry,) = (tmp_path / "cuda").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert compilations() == 1
    assert compilations() == 0


def test_cuda_without_nvrtc_composes_a_chain(cuda_device, devctl, tmp_path):
    source, audit = Path(__file__).parents[1] / "stand-ins" / "hide.c", tmp_path / "hide.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", audit], check=True)
    settings = {"LD_AUDIT": audit, "STAND_IN_HIDE": "nvrtc", "DEVPLUG_LOG": "info"}
    done = devctl("ops", cuda_device.id, "--op", "elementwise_chain", "--json", env=settings)
    (op,) = json.loads(done.stdout)["ops"]
    assert set(op["routes"].values()) == {"composed"} and "install NVRTC" in done.stderr
