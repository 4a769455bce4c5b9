"""weight_only_linear on tensor cores, at sizes that choose each kernel, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F

from test_ops_quant import quantise, stored

pytestmark = pytest.mark.parametrize("bits", [4, 8])

HALVES = [torch.float16, torch.bfloat16]
ROWS = [1, 2, 4, 7, 9, 32, 50, 128, 1100]


@pytest.fixture
def gpu(cuda_device, cuda_stream):
    """gpu(op, **arguments) runs the call on PyTorch's stream, and gives its outputs."""

    def run(op, tuned=True, **arguments):
        for name, like in cuda_device.library.infer(op, **arguments).items():
            arguments.setdefault(name, torch.full_like(like, 77, device="cuda"))
        if op == "weight_only_linear":
            route = cuda_device.route(op, **arguments)[1]
            assert ("tensor cores takes it" in route) == tuned, route
        cuda_stream.call(op, **arguments)
        return arguments.get("out", (arguments.get("q"), arguments.get("scale")))

    return run


def whole(*shape, dtype):
    return torch.randint(-3, 4, shape, device="cuda").to(dtype)


def weights(n, k, bits, group=128, exact=True):
    """The arguments, and their value. With `exact`, no sum of small integers is rounded."""
    codes = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (n, k), device="cuda").to(torch.int8)
    powers = torch.randint(-6, -3, (n, -(-k // group)), device="cuda")
    scale = 0.5 ** (-powers).float() if exact else torch.rand(powers.shape, device="cuda") / 64
    w = codes.double() * scale[:, torch.arange(k, device="cuda") // group]
    return {"q": stored(codes, bits), "scale": scale, "bits": bits, "group": group}, w


def check_exact(gpu, x, given, w, **more):
    out = gpu("weight_only_linear", x=x, **given, **more)
    assert torch.equal(out, (x.double() @ w.T).to(x.dtype))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("n", "k"), [(5, 32), (1000, 576), (4096, 4096), (9001, 4640), (70, 14336)]
)
def test_products_are_exact(gpu, bits, dtype, n, k):
    given, w = weights(n, k, bits)
    for m in ROWS:
        check_exact(gpu, whole(m, k, dtype=dtype), given, w)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("group", [32, 64, 96, 384, 1 << 40])
def test_groups(gpu, bits, dtype, group):
    given, w = weights(300, 2208, bits, group)
    for m in ROWS:
        check_exact(gpu, whole(m, 2208, dtype=dtype), given, w)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("m", ROWS)
def test_sums_with_bias_and_activation_are_rounded_once(gpu, bits, dtype, m):
    """x has a large mean, which a kernel that leaves an offset in q would pay for."""
    given, w = weights(520, 4096, bits, exact=False)
    x = (torch.randn(m, 4096, device="cuda") + 8).to(dtype)
    bias = torch.randn(520, device="cuda").to(dtype)
    out = gpu("weight_only_linear", x=x, bias=bias, activation="silu", **given)
    expected = F.silu(x.double() @ w.T + bias)
    sum_error = 2**-22 * (x.double().abs() @ w.abs().T)
    assert ((out - expected).abs() <= expected.abs() * torch.finfo(dtype).eps / 2 + sum_error).all()


@pytest.mark.parametrize("m", [1, 3, 6, 40])
def test_views_touch_nothing_beside_them(gpu, bits, m):
    given, w = weights(203, 1056, bits)
    for name, margin in (("q", 16), ("scale", 1)):
        filler = torch.nan if name == "scale" else 1
        given[name] = F.pad(given[name], (margin, margin), value=filler)[:, margin:-margin]
    for margin in (8, 3):
        x = F.pad(whole(m, 1056, dtype=torch.bfloat16), (margin, margin), value=torch.nan)
        around = torch.full((205, m + 2), 5, dtype=torch.bfloat16, device="cuda")
        out = around[1:-1, 1:-1].T
        check_exact(gpu, x[:, margin:-margin], given, w, out=out)
        out.fill_(5)
        assert (around == 5).all()


@pytest.mark.parametrize("m", [3, 8, 40])
def test_a_row_that_is_not_finite_spoils_no_other(gpu, bits, m):
    given, w = weights(64, 1024, bits)
    x = whole(m, 1024, dtype=torch.float16)
    x[1, 700] = torch.nan
    out = gpu("weight_only_linear", x=x, **given)
    torch.testing.assert_close(out, (x.double() @ w.T).half(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("m", [1, 5, 100])
def test_other_calls_take_the_portable_kernels(gpu, bits, m):
    check_exact(gpu, whole(m, 4096, dtype=torch.float32), *weights(1000, 4096, bits), tuned=False)
    check_exact(gpu, whole(m, 999, dtype=torch.float16), *weights(99, 999, bits, 7), tuned=False)


@pytest.mark.parametrize("m", [1, 32])
def test_weights_may_come_from_the_launch_before(gpu, bits, m):
    x = torch.randn(m, 4096, device="cuda").bfloat16()
    sources = torch.randn(2, 4096, 4096, device="cuda").bfloat16()
    expected, outs = [], torch.empty(200, m, 4096, dtype=x.dtype, device="cuda")
    for w in sources:
        q, scale = gpu("weight_quant", w=w, bits=bits)
        codes, scales = quantise(w, bits, 128)
        assert torch.equal(q, stored(codes, bits)) and torch.equal(scale, scales)
        expected.append(gpu("weight_only_linear", x=x, q=q, scale=scale, bits=bits))
    torch.cuda._sleep(100_000_000)  # so that the launches queue up, and overlap
    for turn, out in enumerate(outs):
        gpu("weight_quant", w=sources[turn % 2], bits=bits, q=q, scale=scale)
        gpu("weight_only_linear", x=x, q=q, scale=scale, bits=bits, out=out)
    assert torch.equal(outs, torch.stack(expected * 100))


@pytest.mark.parametrize("m", [1, 32])
def test_x_may_come_from_the_launch_before(gpu, bits, m):
    given, w = weights(4096, 4096, bits)
    sources = whole(2, m, 4096, dtype=torch.bfloat16)
    x, outs = torch.empty_like(sources[0]), torch.empty_like(sources).repeat(100, 1, 1)
    torch.cuda._sleep(100_000_000)
    for turn, out in enumerate(outs):
        gpu("copy", x=sources[turn % 2], out=x)
        gpu("weight_only_linear", x=x, **given, out=out)
    assert torch.equal(outs, (sources.double() @ w.T).bfloat16().repeat(100, 1, 1))


@pytest.mark.parametrize("m", [1, 20])
def test_weights_beyond_2_32_bytes(gpu, bits, m):
    given, w = weights(4096, 1024 * 8 // bits, bits)
    given |= {name: given[name].repeat(1025, 1) for name in ("q", "scale")}
    x = whole(m, w.shape[1], dtype=torch.bfloat16)
    out = gpu("weight_only_linear", x=x, **given)
    assert torch.equal(out, (x.double() @ w.T).bfloat16().repeat(1, 1025))
