"""The fp8 operators and the grouped products against PyTorch, on `ref` and the device."""

import math

import pytest
import torch

import ops_support
from moe_support import (
    E4M3,
    dequantise,
    difference,
    grouped_product,
    groups_of,
    quantise,
    spread,
)
from ops_support import BF16, F32, leaf, swiglu

# Of the sum of the terms' magnitudes: a matrix unit may keep 13 bits in each of 128 additions.
FP8_SUM_ERROR = 2**-9
# e4m3 rounds each operand by 2.6% (rms), which alone gives about 7e-4.
UNQUANTISED_DIFFERENCE = 1e-3

trial = ops_support.trial


def uneven(*shape):
    """Neighbouring rows and blocks differ in size, so that a wrong scale shows."""
    sizes = torch.rand(*shape[:-1], -(-shape[-1] // 128)).mul(4).exp2()
    x = torch.randn(shape)
    return x * spread(sizes, x, 1) / 8


def with_nan_padding(x, group):
    return torch.where((group >= 0)[:, None], x.float(), math.nan).to(x.dtype)


@pytest.mark.parametrize("pow2", [False, True])
@pytest.mark.parametrize(("shape", "rows"), [((9, 333), 1), ((2, 131, 260), 128), ((2, 3, 16), 1)])
def test_fp8_quant(trial, shape, rows, pow2):
    x = uneven(*shape).to(trial.dtype)
    x[..., 1, :128] = 0
    x[..., 2, :] *= 1e-5
    q, scale = quantise(x, rows, pow2)
    results = trial.stream.run("fp8_quant", x=trial.arrange(x), block_rows=rows, pow2=pow2)
    assert results["q"].dtype == E4M3
    assert torch.equal(results["q"].view(torch.uint8), q.view(torch.uint8))
    assert torch.equal(results["scale"], scale)


@pytest.mark.parametrize(("shape", "rows"), [((9, 333), 1), ((2, 131, 260), 128)])
def test_fp8_dequant(trial, shape, rows):
    q, scale = quantise(uneven(*shape), rows)
    wanted = dequantise(q, scale, rows).float().to(trial.dtype)
    trial.check("fp8_dequant", wanted, q=q, scale=scale, block_rows=rows, dtype=trial.dtype)


@pytest.mark.parametrize("pow2", [False, True])
def test_fused_swiglu_scale_fp8_quant(trial, pow2):
    x, weights = trial.random(9, 2 * 200), torch.rand(9)
    wanted = swiglu(x.double()) * weights[:, None]
    q, scale = quantise(wanted, pow2=pow2)
    results = trial.stream.run(
        "fused_swiglu_scale_fp8_quant", x=trial.arrange(x), scale=weights, pow2=pow2
    )
    torch.testing.assert_close(results["q_scale"], scale, rtol=2**-19, atol=0)
    # Only a value that is next to a tie may round the other way.
    exact = wanted / spread(scale, q, 1)
    errors = [(each.double() - exact).abs() for each in (results["q"], q)]
    assert (errors[0] <= errors[1] + 2**-17 * exact.abs()).all()


@pytest.mark.parametrize(("b_rows", "added"), [(128, False), (1, True)])
def test_fp8_gemm(trial, b_rows, added):
    (a, a_scale), (b, b_scale) = quantise(uneven(19, 300)), quantise(uneven(140, 300), b_rows)
    c = torch.randn(19, 140) if added else None
    left, right = dequantise(a, a_scale), dequantise(b, b_scale, b_rows)
    trial.check(
        "fp8_gemm",
        left @ right.T + (c if added else 0),
        slack=FP8_SUM_ERROR * (left.abs() @ right.abs().T),
        **{"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale, "c": c, "dtype": trial.dtype},
    )


def test_fp8_gemm_grouped(trial):
    group = groups_of([3, 0, 130])
    (a, a_scale), (b, b_scale) = quantise(uneven(384, 144)), quantise(uneven(3, 136, 144), 128)
    left, right = dequantise(a, a_scale), dequantise(b, b_scale, 128)
    a, a_scale = with_nan_padding(a, group), with_nan_padding(a_scale, group)
    trial.check(
        "fp8_gemm_grouped",
        grouped_product(left, right, group),
        slack=FP8_SUM_ERROR * grouped_product(left.abs(), right.abs(), group),
        **{"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale, "group": group},
        dtype=trial.dtype,
    )


def test_padding_reads_nothing_before_b(stream):
    """With this stride, b[−1] is not mapped on any device."""
    group = torch.tensor([-1] * 128 + [0] * 128 + [-1] * 128)
    a, b = (torch.randint(-2, 3, shape).float() for shape in ((384, 128), (1, 8, 128)))
    scales = {"a_scale": torch.ones(384, 1), "b_scale": torch.ones(1, 1, 1)}
    for op, dtype, more in (
        ("fp8_gemm_grouped", E4M3, scales),
        ("matmul_grouped", torch.float32, {}),
    ):
        remote = b.to(dtype).as_strided(b.shape, (2**44, 128, 1))
        out = stream.run(op, a=a.to(dtype), b=remote, group=group, **more)["out"]
        assert torch.equal(out, grouped_product(a, b, group).to(out.dtype))


def test_fp8_gemm_masked(trial):
    rows = torch.tensor([7, 0, 2], dtype=torch.int32)
    counted = (torch.arange(7) < rows[:, None])[..., None]
    (a, a_scale), (b, b_scale) = quantise(uneven(3, 7, 144)), quantise(uneven(3, 136, 144), 128)
    left, right = dequantise(a, a_scale) * counted, dequantise(b, b_scale, 128)
    a_scale = torch.where(counted, a_scale, math.nan)
    trial.check(
        "fp8_gemm_masked",
        left @ right.mT,
        slack=FP8_SUM_ERROR * (left.abs() @ right.abs().mT),
        **{"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale, "rows": rows},
        dtype=trial.dtype,
    )


def test_matmul_grouped_and_its_gradients(trial):
    group = groups_of([3, 0, 130])
    a, dout = (with_nan_padding(trial.random(384, n), group) for n in (40, 24))
    b = trial.random(3, 24, 40)
    inputs = leaf(a), leaf(b)
    out = grouped_product(*inputs, group)
    da, db = torch.autograd.grad(out, inputs, dout.double().nan_to_num())
    trial.check("matmul_grouped", out, a=a, b=b, group=group)
    trial.check("matmul_grouped", da, a=dout, b=b.mT, group=group)
    trial.check("matmul_grouped_wgrad", {"db": db}, dout=dout, a=a, group=group, groups=3)


def weight_gradient(dout, a, group, groups):
    b = leaf(torch.zeros(groups, dout.shape[1], a.shape[1]))
    return torch.autograd.grad(grouped_product(a.double(), b, group), b, dout.double())[0]


def test_matmul_grouped_wgrad_in_fp8(trial):
    group = groups_of([3, 0, 130])
    (dout, dout_scale), (a, a_scale) = quantise(uneven(24, 384)), quantise(uneven(40, 384))
    left, right = dequantise(dout, dout_scale).T, dequantise(a, a_scale).T
    trial.check(
        "matmul_grouped_wgrad",
        {"db": weight_gradient(left, right, group, 3)},
        dtypes={"db": F32},
        slack=FP8_SUM_ERROR * weight_gradient(left.abs(), right.abs(), group, 3),
        **{"dout": with_nan_padding(dout.T, group), "a": with_nan_padding(a.T, group)},
        **{"dout_scale": dout_scale.T, "a_scale": a_scale.T, "group": group, "groups": 3},
    )


def quantised_on(stream, name, x, block_rows=1):
    results = stream.run("fp8_quant", x=x, block_rows=block_rows)
    return {name: results["q"], f"{name}_scale": results["scale"]}


def operands_on(stream, a, b):
    return quantised_on(stream, "a", a) | quantised_on(stream, "b", b, 128)


def normal(*shape):
    return torch.randn(shape).to(BF16)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1024, 1024), (128, 256, 512), (131, 200, 400)])
def test_a_product_is_near_the_unquantised_one(stream, m, n, k):
    a, b = normal(m, k), normal(n, k)
    out = stream.run("fp8_gemm", **operands_on(stream, a, b))["out"]
    assert difference(out, a.double() @ b.double().T) < UNQUANTISED_DIFFERENCE


def test_blocks_of_zeros_add_nothing(stream):
    a, b = normal(70, 512), normal(384, 512)
    a[:, 128:256], a[5], b[:128, 256:384], b[128:256] = 0, 0, 0, 0
    out = stream.run("fp8_gemm", **operands_on(stream, a, b))["out"]
    assert difference(out, a.double() @ b.double().T) < UNQUANTISED_DIFFERENCE
    assert not out[5].any() and not out[:, 128:256].any()


ROUTINGS = {"empty-experts": [0, 131, 0, 9], "one-takes-all": [0, 0, 300, 0], "one-row": [0, 1]}
EACH_ROUTING = pytest.mark.parametrize("counts", ROUTINGS.values(), ids=ROUTINGS)


@EACH_ROUTING
def test_a_grouped_product_is_near_the_unquantised_one(stream, counts):
    group = groups_of(counts)
    a, b = normal(len(group), 256), normal(len(counts), 520, 256)
    out = stream.run("fp8_gemm_grouped", group=group, **operands_on(stream, a, b))["out"]
    assert difference(out, grouped_product(a.double(), b.double(), group)) < UNQUANTISED_DIFFERENCE
    assert not out[group < 0].any()


@EACH_ROUTING
def test_a_masked_product_is_near_the_unquantised_one(stream, counts):
    rows = torch.tensor(counts, dtype=torch.int32)
    counted = torch.arange(max(counts)) < rows[:, None]
    a, b = normal(*counted.shape, 256), normal(len(counts), 520, 256)
    out = stream.run("fp8_gemm_masked", rows=rows, **operands_on(stream, a, b))["out"]
    wanted = a.double() @ b.double().mT
    assert difference(out[counted], wanted[counted]) < UNQUANTISED_DIFFERENCE
    assert not out[~counted].any()


@EACH_ROUTING
def test_a_weight_gradient_is_near_the_unquantised_one(stream, counts):
    group = groups_of(counts)
    dout, a = (normal(len(group), n) * (group >= 0)[:, None] for n in (136, 200))
    columns = quantised_on(stream, "dout", dout.T) | quantised_on(stream, "a", a.T)
    operands = {name: tensor.T for name, tensor in columns.items()}
    db = stream.run("matmul_grouped_wgrad", group=group, groups=len(counts), **operands)["db"]
    assert difference(db, weight_gradient(dout, a, group, len(counts))) < UNQUANTISED_DIFFERENCE
    assert not db[torch.tensor(counts) == 0].any()
