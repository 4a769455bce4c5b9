"""matmul of 2 to 16 rows by large 16-bit weights, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)

# N and K: each number of warps, a last block of one row, and a K that ends inside a line.
WEIGHTS = [(1025, 1032), (4096, 4096), (6150, 1096), (20001, 2048)]


@pytest.fixture
def multiply(cuda_device, hopper_stream):
    def run(tuned=True, **arguments):
        like = cuda_device.library.infer("matmul", **arguments)["out"]
        arguments.setdefault("out", torch.full_like(like, 77, device="cuda"))
        route = cuda_device.route("matmul", **arguments)[1]
        assert ("few tokens takes it" in route) == tuned, route
        hopper_stream.call("matmul", **arguments)
        return arguments["out"]

    return run


def whole(dtype, *shape):
    """Small integers, whose sums f32 holds exactly, with NaN between the rows."""
    padded = torch.full((*shape[:-1], shape[-1] + 16), torch.nan, dtype=dtype, device="cuda")
    return padded[..., 8:-8].copy_(torch.randint(-3, 4, shape, device="cuda"))


@pytest.mark.parametrize("m", [2, 3, 4, 5, 8, 9, 16])
@pytest.mark.parametrize("size", WEIGHTS, ids=str)
def test_is_rounded_once(multiply, dtype, m, size):
    a, b, bias = whole(dtype, m, size[1]), whole(dtype, *size), whole(dtype, size[0])
    expected = a.double() @ b.double().T
    tuned = m <= 8 or size[0] <= 32 * torch.cuda.get_device_properties().multi_processor_count
    assert torch.equal(multiply(tuned, a=a, b=b, transpose_b=True), expected.to(dtype))
    assert torch.equal(multiply(tuned, a=a, b=b.T, bias=bias), (expected + bias).to(dtype))


def test_takes_a_batch_an_activation_and_any_output(multiply, dtype):
    a, b, bias = whole(dtype, 3, 2, 1032), whole(dtype, 1030, 1032), whole(dtype, 2060)[::2]
    around = torch.full((1031, 6), 77, dtype=dtype, device="cuda")
    out = around[:-1].T.view(3, 2, -1)
    multiply(a=a, b=b.T, bias=bias, activation="silu", out=out)
    torch.testing.assert_close(out, F.silu(a.double() @ b.double().T + bias).to(dtype))
    assert bool((around[-1] == 77).all())


def test_a_number_that_is_not_finite_stays_in_its_row_and_column(multiply, dtype):
    a, b = whole(dtype, 7, 1032), whole(dtype, 1030, 1032)
    a[2, 40], b[5, 3], b[-1, -1] = torch.nan, torch.inf, torch.nan
    expected = (a.double() @ b.double().T).to(dtype)
    torch.testing.assert_close(multiply(a=a, b=b.T), expected, rtol=0, atol=0, equal_nan=True)


def test_other_products_are_left_to_the_other_kernels(multiply, dtype):
    a, b = whole(dtype, 17, 1032), whole(dtype, 1030, 1032).T
    for x, w in ((a, b), (a[:1], b), (a[:4, 1:], b[1:]), (a[:4], b.contiguous())):
        assert torch.equal(multiply(tuned=False, a=x, b=w), (x.double() @ w.double()).to(dtype))
