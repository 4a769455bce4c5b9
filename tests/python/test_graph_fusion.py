"""Each pattern, what makes a graph decline it, and how a graph tells."""

import ctypes
import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import torch
import torch.nn.functional as F

from binding import Tensor, view
from binding_graph import Graph


class Tracer:
    """Calls operators in f32, and makes their outputs, which are temporaries unless `into`."""

    def __init__(self, stream, cleanup):
        self.stream, self.cleanup, self.temporaries = stream, cleanup, []

    def upload(self, values):
        address = self.stream.alloc(values.nbytes)
        self.cleanup.callback(self.stream.free, address)
        self.stream.copy_to_device(address, values.data_ptr(), values.nbytes)
        self.stream.synchronize()
        return view(values, address)

    def download(self, tensor):
        values = torch.empty(tensor.shape[: tensor.rank])
        self.stream.copy_to_host(values.data_ptr(), tensor.data, values.nbytes)
        self.stream.synchronize()
        return values

    def __call__(self, op, /, into=None, **arguments):
        if into is None:
            out = self.stream.library.infer(op, **arguments)["out"]
            self.temporaries.append(self.stream.alloc(out.nbytes))
            into = view(out, self.temporaries[-1])
        self.stream.call(op, **arguments, out=into)
        return into

    def check(self, work, expected, *inputs):
        """Replays work(*inputs, out), compares `out`, and gives the graph."""
        tensors = [self.upload(values) for values in (*inputs, torch.zeros_like(expected))]

        def whole():
            work(*tensors)
            while self.temporaries:
                self.stream.free(self.temporaries.pop())

        graph = self.cleanup.enter_context(Graph.capture(self.stream, whole))
        graph.replay(self.stream)
        torch.testing.assert_close(self.download(tensors[-1]), expected, rtol=1e-4, atol=1e-4)
        return graph


@pytest.fixture
def do(stream):
    with ExitStack() as cleanup:
        yield Tracer(stream, cleanup)


@pytest.fixture
def do_with(library, discrete, monkeypatch):
    """do_with("add,relu") is `do` on a card that has only those kernels."""
    with ExitStack() as cleanup:

        def start(kernels):
            monkeypatch.setenv("DISCRETE_OPS", kernels)
            device = cleanup.enter_context(library.open("discrete"))
            device.set_fallback("error")
            return Tracer(cleanup.enter_context(device.stream()), cleanup)

        yield start


def nodes_of(graph):
    return re.findall(r"^  \d+ (\w+)", graph.describe(), re.MULTILINE)


ACTIVATIONS = {
    "identity": ("copy", {}, lambda x: x),
    "relu": ("relu", {}, F.relu),
    "relu6": ("clip", {"min": 0, "max": 6}, F.relu6),
    "sigmoid": ("sigmoid", {}, torch.sigmoid),
    "tanh": ("tanh", {}, torch.tanh),
    "silu": ("silu", {}, F.silu),
    "gelu": ("gelu", {}, F.gelu),
    "gelu_tanh": ("gelu", {"approximate": "tanh"}, lambda x: F.gelu(x, approximate="tanh")),
}


def convolve(do, activation="relu", residual="right"):
    """conv2d, a bias, a residual on that side of its add or none, and the activation."""
    op, attributes, function = ACTIVATIONS[activation]
    x, weight = torch.randn(2, 8, 6, 6), torch.randn(8, 8, 3, 3) / 2
    bias, other = torch.randn(8, 1, 1), torch.randn(2, 8, 6, 6)
    expected = function(F.conv2d(x, weight, padding=1) + bias + (other if residual else 0))

    def work(x, weight, bias, other, out):
        terms = [bias, other][: 1 + bool(residual)]
        y = do("conv2d", x=x, weight=weight, paddings=[1, 1])
        for term in terms:
            into = out if term is terms[-1] and op == "copy" else None
            sides = {"x": term, "y": y} if residual == "left" else {"x": y, "y": term}
            y = do("add", **sides, into=into)
        if op != "copy":
            do(op, x=y, **attributes, into=out)

    return do.check(work, expected, x, weight, bias, other)


@pytest.mark.parametrize("residual", [None, "left", "right"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_convolution_takes_its_adds_and_its_activation(do, activation, residual):
    graph = convolve(do, activation, residual)
    assert nodes_of(graph) == ["fused_conv2d_add_act"]
    assert (" residual=" in graph.describe()) == bool(residual)
    assert (f"activation={activation} " in graph.describe()) == (activation != "identity")


def test_a_device_without_the_fused_convolution_keeps_the_calls(do_with):
    graph = convolve(do_with("conv2d,add,relu"))
    assert nodes_of(graph) == ["conv2d", "add", "add", "relu"]
    assert graph.info().fusions_made == graph.info().host_nodes == 0
    assert (
        "declined conv2d (0) + add (1) + add (2) + relu (3): fused_conv2d_add_act is not native on "
        "discrete:0: it has no kernel for this operator" in graph.describe()
    )
    assert graph.describe().count("elementwise_chain is not native") == 1


def test_the_device_is_asked_about_that_very_call(do_with, monkeypatch):
    monkeypatch.setenv("DISCRETE_TRAITS", "primitives")
    do, a, b = do_with("matmul,less,where,copy"), torch.randn(3, 4), torch.randn(4, 5)
    graph = do.check(
        lambda a, b, out: do("relu", x=do("matmul", a=a, b=b), into=out), F.relu(a @ b), a, b
    )
    assert nodes_of(graph) == ["matmul", "relu"]
    assert "it takes only the bare product" in graph.describe()


@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name != "identity"])
def test_a_product_takes_its_bias_and_its_activation(do, activation):
    op, attributes, function = ACTIVATIONS[activation]
    a, b, bias = torch.randn(2, 5, 16), torch.randn(16, 24), torch.randn(24)

    def work(a, b, bias, out):
        do(op, x=do("add", x=bias, y=do("matmul", a=a, b=b)), **attributes, into=out)

    assert nodes_of(do.check(work, function(a @ b + bias), a, b, bias)) == ["matmul"]


def test_a_product_takes_no_matrix_as_its_bias(do):
    a, b, c = torch.randn(3, 4, 4)
    graph = do.check(
        lambda a, b, c, out: do("add", x=do("matmul", a=a, b=b), y=c, into=out), a @ b + c, a, b, c
    )
    assert "declined matmul (0) + add (1): only one bias" in graph.describe()


def test_a_sum_and_its_norm_still_write_the_sum(do):
    (x, residual), weight = torch.randn(2, 3, 32), torch.randn(32)

    def work(x, residual, weight, out):
        do("add", x=x, y=residual, into=residual)
        do("subtract", x=do("rms_norm", x=residual, weight=weight), y=residual, into=out)

    expected = F.rms_norm(x + residual, [32], weight, 1e-6) - (x + residual)
    assert nodes_of(do.check(work, expected, x, residual, weight)) == ["add_rms_norm", "subtract"]


@pytest.mark.parametrize(
    ("shape", "fused"), [((2, 3, 1), True), ((), True), ((8,), False), ((3, 1), False)]
)
def test_swiglu_takes_a_scale_for_each_row(do, shape, fused):
    x, scale = torch.randn(2, 3, 16), torch.randn(shape)
    graph = do.check(
        lambda x, scale, out: do("multiply", x=scale, y=do("swiglu", x=x), into=out),
        F.silu(x[..., :8]) * x[..., 8:] * scale,
        x,
        scale,
    )
    assert nodes_of(graph) == (["fused_swiglu_scale"] if fused else ["swiglu", "multiply"])
    assert graph.info().fusions_declined == (not fused)


def softened_sums(do):
    x, y = torch.randn(2, 300, 64)

    def work(x, y, out):
        shared = do("subtract", x=x, y=y)
        gated = do("multiply", x=shared, y=do("sigmoid", x=shared))
        do("sum", x=do("multiply", x=gated, y=do("abs", x=y)), axes=[-1], into=out)

    return do.check(work, (F.silu(x - y) * y.abs()).sum(-1), x, y)


def test_a_chain_with_a_shared_step_and_a_closing_sum_is_one_call(do, device):
    graph = softened_sums(do)
    if device.id.startswith(("cpu", "cuda")):
        assert nodes_of(graph) == ["elementwise_chain"] and graph.info().memory_bytes == 0
    else:
        assert len(nodes_of(graph)) == 6


def test_a_chain_that_the_device_declines_is_tried_without_its_first_steps(do, device):
    if not device.id.startswith(("cpu", "cuda")):
        pytest.skip("the plugin runs no chains")
    (x, y), row = torch.randn(2, 2048, 256), torch.randn(256)

    def work(x, y, row, out):
        do("add", x=do("multiply", x=x, y=do("sin", x=row)), y=y, into=out)

    assert nodes_of(do.check(work, x * row.sin() + y, x, y, row)) == ["sin", "elementwise_chain"]


def test_a_long_chain_is_cut(do_with):
    do, x = do_with("neg,add,elementwise_chain"), torch.randn(7)

    def work(x, out):
        for _ in range(39):
            x = do("neg", x=x)
        do("add", x=x, y=1.0, into=out)

    assert nodes_of(do.check(work, 1 - x, x)) == ["elementwise_chain"] * 3


def test_an_intermediate_that_the_program_can_see_is_written(do):
    a, b = torch.randn(2, 4, 4)
    seen = do.upload(torch.zeros(4, 4))
    graph = do.check(
        lambda a, b, out: do("relu", x=do("matmul", a=a, b=b, into=seen), into=out),
        F.relu(a @ b),
        a,
        b,
    )
    assert "the result of matmul (0) can be seen after the graph" in graph.describe()
    torch.testing.assert_close(do.download(seen), a @ b)


def test_an_intermediate_that_is_overwritten_in_place_is_not(do):
    a, b = torch.randn(2, 4, 4)
    graph = do.check(
        lambda a, b, out: do("relu", x=do("matmul", a=a, b=b, into=out), into=out),
        F.relu(a @ b),
        a,
        b,
    )
    assert nodes_of(graph) == ["matmul"]


@pytest.mark.parametrize("between", [True, False])
def test_a_callback_might_see_an_intermediate(do, stream, between):
    a, b = torch.randn(2, 4, 4)
    harmless = ctypes.CDLL(None).free

    def work(a, b, out):
        product = do("matmul", a=a, b=b)
        steps = [
            lambda: do("relu", x=product, into=out),
            lambda: stream.check(stream.c.dp_stream_callback(stream.handle, harmless, None)),
        ]
        for step in steps[:: -1 if between else 1]:
            step()

    graph = do.check(work, F.relu(a @ b), a, b)
    assert graph.info().fusions_made == 0
    assert re.search(r"declined .*: dp_stream_callback \(\d\) may", graph.describe())


def test_a_view_of_another_shape_is_no_link(do):
    a, b = torch.randn(2, 4, 4)

    def work(a, b, out):
        turned = Tensor.from_buffer_copy(do("matmul", a=a, b=b))
        turned.strides[0], turned.strides[1] = 1, 4
        do("relu", x=turned, into=out)

    assert nodes_of(do.check(work, F.relu(a @ b).T.contiguous(), a, b)) == ["matmul", "relu"]


def test_graphviz_draws_the_nodes_their_edges_and_the_fusions(do, missing):
    if not shutil.which("dot"):
        missing("Graphviz's dot is missing")
    a, b = torch.randn(2, 4, 4)

    def work(a, b, out):
        hidden = do("relu", x=do("matmul", a=a, b=b))
        do("add", x=do("matmul", a=hidden, b=b), y=hidden, into=out)

    graph = do.check(work, F.relu(a @ b) @ b + F.relu(a @ b), a, b)
    source = graph.describe(graphviz=True)
    drawn = subprocess.run(["dot", "-Tjson0"], input=source, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    drawing = json.loads(drawn.stdout)
    labels = [node["label"].partition(":")[0] for node in drawing["objects"]]
    first, second, last = "1 matmul (native)", "2 matmul (native)", "3 add (native)"
    assert {(labels[edge["tail"]], labels[edge["head"]]) for edge in drawing["edges"]} == {
        (first, second),
        (first, last),
        (second, last),
        ("fused matmul (0) + relu (1)", first),
        ("declined matmul (2) + add (3)", last),
    }
