"""The training operators against PyTorch in f64: its autograd, and its optimiser."""

import itertools
import math
import re

import pytest
import torch
import torch.nn.functional as F

import ops_support
from binding import Error, Status
from ops_support import BF16, F32, F64, I32, Trial, leaf

I8 = torch.int8

trial = ops_support.trial


def assert_gradient(actual, wanted, saved_dtype):
    """For a gradient made from a saved result, whose rounding to `saved_dtype` it inherits."""
    unit = 8 * torch.finfo(saved_dtype).eps + torch.finfo(actual.dtype).eps
    torch.testing.assert_close(actual.double(), wanted, rtol=0, atol=unit * wanted.abs().max())


def test_log_softmax(trial):
    x = trial.random(3, 130, 24)
    x[1, 5, 7] = -math.inf
    for axis in (0, 1, -1):
        trial.check("log_softmax", x.double().log_softmax(axis), x=x, axis=axis)


def check_softmax_gradient(trial, op, function):
    x, dout = leaf(trial.random(3, 130, 24)), trial.random(3, 130, 24)
    for axis in (0, 1, -1):
        out = function(x, axis)
        (wanted,) = torch.autograd.grad(out, x, dout.double())
        saved = trial.arrange(out.detach().to(trial.dtype))
        dx = trial.stream.run(op, dout=trial.arrange(dout), out=saved, axis=axis)["dx"]
        assert_gradient(dx, wanted, trial.dtype)


def test_softmax_bwd(trial):
    check_softmax_gradient(trial, "softmax_bwd", torch.softmax)


def test_log_softmax_bwd(trial):
    check_softmax_gradient(trial, "log_softmax_bwd", torch.log_softmax)


@pytest.mark.parametrize("axis", [1, 2])
def test_layer_norm_bwd(trial, axis):
    x, dout = trial.random(7, 5, 40) + 3, trial.random(7, 5, 40)
    weight = trial.random(*x.shape[axis:], dtype=F32 if axis == 1 else None)
    leaves = [leaf(x), leaf(weight), leaf(weight)]
    out = F.layer_norm(leaves[0], weight.shape, *leaves[1:], eps=0.01)
    wanted = torch.autograd.grad(out, leaves, dout.double())
    shared = {"x": trial.arrange(x), "weight": trial.arrange(weight), "eps": 0.01, "axis": axis}
    saved = trial.stream.run("layer_norm", **shared)
    results = trial.stream.run(
        "layer_norm_bwd", dout=dout, mean=saved["mean"], variance=saved["variance"], **shared
    )
    assert results["dweight"].dtype == results["dbias"].dtype == weight.dtype
    for name, gradient in zip(("dx", "dweight", "dbias"), wanted, strict=True):
        assert_gradient(results[name], gradient, F32)


def test_rms_norm_bwd(trial):
    x, dout, weight = trial.random(7, 5, 40), trial.random(7, 5, 40), trial.random(40)
    leaves = [leaf(x), leaf(weight)]
    out = F.rms_norm(leaves[0], [40], leaves[1], eps=0.01)
    dx, dweight = torch.autograd.grad(out, leaves, dout.double())
    trial.check(
        "rms_norm_bwd", {"dx": dx, "dweight": dweight}, dout=dout, x=x, weight=weight, eps=0.01
    )


@pytest.mark.parametrize("style", ["half", "interleaved"])
def test_rope_bwd(trial, style):
    x, dout = leaf(trial.random(5, 6, 32)), trial.random(5, 6, 32)
    angles, positions = torch.rand(9, 16) * 6, torch.randint(9, (5,))
    cos, sin = angles.cos(), angles.sin()
    shape, axis = ((2, 16), -2) if style == "half" else ((16, 2), -1)
    turns = torch.complex(cos.double(), sin.double())[positions, None]
    turned = torch.complex(*x.unflatten(-1, shape).unbind(axis)) * turns
    out = torch.stack([turned.real, turned.imag], axis).flatten(-2)
    (dx,) = torch.autograd.grad(out, x, dout.double())
    trial.check(
        "rope_bwd", {"dx": dx}, dout=dout, positions=positions, cos=cos, sin=sin, style=style
    )


def losses(trial):
    """Arguments, the logits as a leaf, and PyTorch's loss."""
    x, target = trial.random(11, 131), torch.randint(131, (11,))
    target[[2, 9]] = 7
    weights = [None, torch.rand(131) + 0.1]
    for weight, smoothing, reduction in itertools.product(
        weights, [0.0, 0.2], ["mean", "sum", "none"]
    ):
        options = {"ignore_index": 7, "label_smoothing": smoothing, "reduction": reduction}
        logits = leaf(x)
        loss = F.cross_entropy(
            logits, target, None if weight is None else weight.double(), **options
        )
        yield {"x": x, "target": target, "weight": weight, **options}, logits, loss


def test_cross_entropy(trial):
    for arguments, logits, loss in losses(trial):
        expected = {"out": loss, "lse": logits.logsumexp(1)}
        trial.check("cross_entropy", expected, dtypes={"lse": F32}, **arguments)


def test_cross_entropy_bwd(trial):
    for arguments, logits, loss in losses(trial):
        dout = (torch.rand(loss.shape) + 1).to(trial.dtype)
        (wanted,) = torch.autograd.grad(loss, logits, dout.double())
        lse = trial.stream.run("cross_entropy", **arguments)["lse"]
        arguments["x"] = trial.arrange(arguments["x"])
        dx = trial.stream.run("cross_entropy_bwd", dout=dout, lse=lse, **arguments)["dx"]
        assert_gradient(dx, wanted, F32)


def test_adamw(trial):
    """PyTorch's parameter is rounded after each step too; its moments stay in f64."""
    param = trial.arrange(trial.random(9, 40))
    state = {name: trial.arrange(torch.zeros(9, 40)) for name in ("exp_avg", "exp_avg_sq")}
    theirs = leaf(param)
    optimiser = torch.optim.AdamW([theirs], betas=(0.8, 0.95), eps=0.01, weight_decay=0.1)
    options = {"beta1": 0.8, "beta2": 0.95, "eps": 0.01, "weight_decay": 0.1}
    for step in range(1, 7):
        grad, lr = trial.random(9, 40), 0.5 / step
        theirs.data, theirs.grad = param.double(), grad.double()
        optimiser.param_groups[0]["lr"] = lr
        optimiser.step()
        trial.stream.run("adamw", param=param, grad=grad, step=step, lr=lr, **state, **options)
        unit = torch.finfo(trial.dtype).eps / 2
        torch.testing.assert_close(param.double(), theirs.data, rtol=unit, atol=1e-6)
        for name, ours in state.items():
            torch.testing.assert_close(ours, optimiser.state[theirs][name].float())


@pytest.mark.parametrize("shape", [(3, 4200, 70), (47, 600, 90), (390, 70, 400)], ids=str)
def test_matmul_of_bytes(either_stream, shape):
    check_bytes(either_stream, *shape)


def test_large_matmul_of_bytes(stream):
    """Large enough for oneDNN and cuBLASLt."""
    check_bytes(stream, 512, 528, 544)


def check_bytes(stream, m, k, n):
    a, b = (torch.randint(-128, 128, shape, dtype=I8) for shape in ((m, k), (k, n)))
    a[0], b[:, 0] = 127, -128
    bias = torch.randint(-(10**6), 10**6, (n,), dtype=I32)
    product = (a.double() @ b.double()).to(I32)
    assert torch.equal(stream.run("matmul", a=a, b=b)["out"], product)
    fused = stream.run("matmul", a=a, b=b.T.contiguous().T, bias=bias, activation="relu")["out"]
    assert torch.equal(fused, (product + bias).relu())


@pytest.mark.parametrize("dtype", [F32, BF16], ids=str)
@pytest.mark.parametrize(
    "shape",
    [(3, 8192), (2, 8200), (5, 16384), (20, 20001), (1, 2_200_000), (700, 100), (3, 5000, 40)],
    ids=str,
)
def test_long_and_odd_rows(device, stream, shape, dtype):
    """Both sides of the lengths at which kernels change their ways, all along axis 1."""
    trial = Trial(stream, device.id == "ref:0", dtype, torch.empty_like)
    x, dout = trial.random(*shape), trial.random(*shape)
    trial.check("softmax", x.double().softmax(1), x=x, axis=1)
    out = x.log_softmax(1)
    dx = torch.ops.aten._log_softmax_backward_data(dout.double(), out.double(), 1, F64)
    trial.check("log_softmax_bwd", {"dx": dx}, dout=dout, out=out, axis=1, slack=1e-4)
    leaves = [leaf(x), leaf(torch.ones(shape[-1]))]
    normal = F.rms_norm(leaves[0], shape[-1:], leaves[1], eps=1e-6)
    dx, dweight = torch.autograd.grad(normal, leaves, dout.double())
    trial.check("rms_norm_bwd", {"dx": dx, "dweight": dweight}, dout=dout, x=x)


X, ROWS = torch.ones(3, 8), torch.ones(3)
LOSS = {"x": X, "target": torch.tensor([0, 7, -100])}
SOUND_CALLS = {
    "log_softmax": {"x": X},
    "softmax_bwd": {"dout": X, "out": X},
    "layer_norm_bwd": {"dout": X, "x": X, "mean": ROWS, "variance": ROWS},
    "rms_norm_bwd": {"dout": X, "x": X},
    "rope_bwd": {"dout": X[None], "positions": torch.tensor([0]), "cos": X[:, :4], "sin": X[:, :4]},
    "cross_entropy": LOSS,
    "cross_entropy_bwd": {"dout": torch.ones(()), "lse": ROWS, **LOSS},
    "adamw": {name: X.clone() for name in ("param", "grad", "exp_avg", "exp_avg_sq")} | {"step": 1},
    "matmul": {"a": X.to(I8), "b": X.T.to(I8)},
}
REFUSALS = [
    ("log_softmax", {"axis": 2}, "axis 2"),
    ("softmax_bwd", {"out": X[:2]}, "out [2, 8] [3, 8]"),
    ("layer_norm_bwd", {"mean": X}, "mean [3, 8] [3]"),
    ("layer_norm_bwd", {"variance": ROWS.half()}, "variance f16 f32"),
    ("rms_norm_bwd", {"weight": ROWS}, "weight [3] 8"),
    ("rope_bwd", {"dout": X[None, :, :7]}, "dout even"),
    ("cross_entropy", {"x": X[:, :0]}, "x one class"),
    ("cross_entropy", {"target": ROWS}, "target f32 i32"),
    ("cross_entropy", {"label_smoothing": 1.5}, "label_smoothing 1.5"),
    ("cross_entropy", {"target": torch.tensor([0, 8, 1])}, "index"),
    ("cross_entropy_bwd", {"reduction": "none"}, "dout [] [3]"),
    ("cross_entropy_bwd", {"target": torch.tensor([0, -1, 1])}, "index"),
    ("adamw", {"exp_avg": X.half()}, "exp_avg f16 f32"),
    ("adamw", {"beta2": 1.0}, "beta2 below 1"),
    ("adamw", {"weight_decay": -1.0}, "weight_decay negative"),
    ("matmul", {"activation": "gelu"}, "gelu i8 relu"),
    ("matmul", {"bias": ROWS}, "bias f32 i32"),
]


@pytest.mark.parametrize(
    ("op", "change", "words"), REFUSALS, ids=[f"{op}-{words}" for op, _, words in REFUSALS]
)
def test_refusal_names_the_cause(either_stream, op, change, words):
    with pytest.raises(Error, match=".*".join(map(re.escape, [op, *words.split()]))) as caught:
        either_stream.run(op, **(SOUND_CALLS[op] | change))
    assert caught.value.status == (Status.BAD_DATA if words == "index" else Status.INVALID_ARGUMENT)
    either_stream.run(op, **SOUND_CALLS[op])
