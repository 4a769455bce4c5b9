"""softmax and the norms on long rows, with each shape of cluster, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F

# One rounding of the result, and for f32 the sums' too.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}
# Rows, and bytes in each: one block, ragged slices, warps with no columns, and the largest cluster.
SIZES = [(3001, 16400), (700, 32768), (1500, 65552)]
SIZES += [(1, 81920), (301, 67600), (3, 150016), (131, 256512), (67, 262144)]
EPS = 1e-5

pytestmark = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


@pytest.fixture
def gpu(cuda_device, hopper_stream):
    """gpu(op, **arguments) gives every output that is not given as None."""

    def run(op, sliced=True, **arguments):
        outputs = {
            name: arguments.pop(name, torch.full_like(like, 77, device="cuda"))
            for name, like in cuda_device.library.infer(op, **arguments).items()
        }
        route = cuda_device.route(op, **arguments, **outputs)[1]
        assert ("slices takes it" in route) == sliced, route
        hopper_stream.call(op, **arguments, **outputs)
        return list(outputs.values())

    return run


def normal(dtype, *shape):
    """The last number is a row's bytes. Rows have gaps between them."""
    columns = shape[-1] // dtype.itemsize
    return torch.randn(*shape[:-1], columns + 16, device="cuda").to(dtype)[..., 8:-8]


def assert_near(actual, expected):
    size = expected.abs() + expected.square().mean().sqrt()
    error = (actual - expected).abs() - torch.finfo(actual.dtype).tiny * 2**-10
    assert bool((error <= TOLERANCES[actual.dtype] * size).all()), float((error / size).max())


@pytest.mark.parametrize("size", [*SIZES, (41, 524288)], ids=str)
@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
def test_softmax(gpu, dtype, size, op):
    x = normal(dtype, *size).mul_(3)
    expected = getattr(torch, op)(x.double(), -1)
    assert_near(gpu(op, x=x)[0], expected)
    assert_near(gpu(op, x=x, out=x)[0], expected)


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
def test_softmax_of_numbers_that_are_not_finite(gpu, dtype, op):
    x = normal(dtype, 5, 67600)
    x[0, 3:], x[1], x[2, -1], x[3, 9000] = -torch.inf, -torch.inf, torch.nan, torch.inf
    expected = getattr(torch, op)(x.double(), -1)
    torch.testing.assert_close(gpu(op, x=x)[0], expected.to(dtype), equal_nan=True)


@pytest.mark.parametrize("size", [*SIZES, (5000, 8192)], ids=str)
def test_layer_norm_and_its_gradient(gpu, dtype, size):
    x, dout = normal(dtype, 2, *size)
    x += torch.linspace(3, 9, x.shape[1], device="cuda")  # so that the slices' means differ
    weight, bias = normal(dtype, 2, size[1])
    leaves = [tensor.double().requires_grad_() for tensor in (x, weight, bias)]
    expected = F.layer_norm(leaves[0], weight.shape, *leaves[1:], EPS)
    gradients = torch.autograd.grad(expected, leaves, dout.double())
    out, mean, variance = gpu("layer_norm", x=x, weight=weight, bias=bias, eps=EPS)
    assert_near(out, expected.detach())
    assert_near(mean, x.double().mean(-1))
    assert_near(variance, x.double().var(-1, correction=0))
    saved = {"x": x, "weight": weight, "mean": mean, "variance": variance, "eps": EPS}
    for actual, wanted in zip(gpu("layer_norm_bwd", dout=dout, **saved), gradients, strict=True):
        assert_near(actual, wanted)
    dx, _, dbias = gpu("layer_norm_bwd", dout=dout, **saved, dx=dout, dweight=None)
    assert_near(dx, gradients[0])
    assert_near(dbias, gradients[2])


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_rms_norm_and_its_gradient(gpu, dtype, size):
    (x, dout), weight = normal(dtype, 2, *size), normal(dtype, size[1])
    leaves = [tensor.double().requires_grad_() for tensor in (x, weight)]
    expected = F.rms_norm(leaves[0], weight.shape, leaves[1], EPS)
    gradients = torch.autograd.grad(expected, leaves, dout.double())
    assert_near(gpu("rms_norm", x=x, weight=weight, eps=EPS)[0], expected.detach())
    results = gpu("rms_norm_bwd", dout=dout, x=x, weight=weight, eps=EPS)
    for actual, wanted in zip(results, gradients, strict=True):
        assert_near(actual, wanted)


@pytest.mark.parametrize("size", [(5001, 1040), (2500, 2304)], ids=str)
def test_many_short_rows_have_a_gradient(gpu, dtype, size):
    (x, dout), weight = normal(dtype, 2, *size), normal(dtype, size[1])
    leaves = [tensor.double().requires_grad_() for tensor in (x, weight)]
    out = F.rms_norm(leaves[0], weight.shape, leaves[1], EPS)
    results = gpu("rms_norm_bwd", dout=dout, x=x, weight=weight, eps=EPS)
    for actual, wanted in zip(
        results, torch.autograd.grad(out, leaves, dout.double()), strict=True
    ):
        assert_near(actual, wanted)


def test_layer_norm_of_constant_rows_and_of_far_means(gpu, dtype):
    x = normal(dtype, 5, 67600)
    x[0], x[1], x[4, 1] = 3.140625, 0, torch.inf
    x[2] += 50
    x[3, :256] += 100
    out, mean, variance = gpu("layer_norm", x=x, eps=EPS)
    assert not out[:2].any() and bool((variance[:2] < 1e-12).all())
    assert mean[4] == torch.inf and out[4].isnan().all()
    for row in (2, 3):
        assert_near(out[row], F.layer_norm(x[row].double(), x.shape[1:], eps=EPS))
        assert_near(mean[row], x[row].double().mean())
        assert_near(variance[row], x[row].double().var(correction=0))


def test_a_norm_needs_no_weights_and_takes_any_rank(gpu, dtype):
    x = normal(dtype, 3, 5, 67600)
    out = gpu("layer_norm", x=x, eps=EPS, mean=None, variance=None)[0]
    assert_near(out, F.layer_norm(x.double(), x.shape[-1:], eps=EPS))


def test_a_row_of_one_has_no_gradient(gpu, dtype):
    (x, dout), weight = torch.randn(2, 99, 1, device="cuda").to(dtype), normal(dtype, 16)[:1]
    saved = {"x": x, "mean": x[:, 0].float(), "variance": torch.zeros(99, device="cuda")}
    assert not gpu("layer_norm_bwd", sliced=False, dout=dout, weight=weight, **saved)[0].any()


def test_other_rows_are_left_to_the_portable_kernels(gpu, dtype):
    longer, batch = normal(dtype, 3, 524304), normal(dtype, 3, 4, 67600)
    for x in (longer, batch[0, :, 1:], batch[:, :3], batch[0, :, :2048]):
        assert_near(gpu("softmax", sliced=False, x=x)[0], x.double().softmax(-1))
