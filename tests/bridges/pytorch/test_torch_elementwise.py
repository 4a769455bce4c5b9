"""What OpInfo's samples leave out of elementwise operators, reductions and factories."""

import itertools
import math

import devplug
import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map_only

pytestmark = pytest.mark.usefixtures("no_fallback")

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, *FLOATS]
SPECIAL = torch.tensor(
    [0.0, -0.0, 1e-20, -1e-20, 0.5, 1, -1, -2.5, 3, -3, 89, -89, 1e30, -1e30, math.inf, -math.inf]
    + [math.nan]
)


def moved(values, device):
    """With the same strides, gaps too."""

    def move(tensor):
        whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to(device)
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    return tree_map_only(torch.Tensor, move, values)


def check(device, function, *args, **options):
    actual = function(*moved(args, device))
    expected = function(*args)
    torch.testing.assert_close(
        actual,
        expected,
        check_device=False,
        equal_nan=True,
        msg=lambda message: f"{function} of {args}: {message}",
        **options,
    )
    return actual, expected


@pytest.mark.parametrize(
    "function",
    [torch.add, torch.mul, torch.div, torch.lt, lambda x, y: torch.where(x > 1, x, y)],
    ids=["add", "mul", "div", "lt", "where"],
)
def test_promotion(device, function):
    vectors = [torch.tensor([0, 1, 3]).to(dtype) for dtype in DTYPES]
    rank_0 = [torch.tensor(2.5).to(dtype) for dtype in DTYPES]
    for x, y in itertools.product(vectors + rank_0, [*vectors, *rank_0, True, 2, 2.5]):
        check(device, function, x, y)


@pytest.mark.parametrize("function", [torch.sub, torch.pow, torch.atan2, torch.fmod, torch.ge])
def test_cpu_tensor_of_rank_0_is_a_number(device, function):
    for dtype, number in itertools.product(DTYPES[1:], [torch.tensor(2), torch.tensor(1.5)]):
        x = torch.tensor([1, 2, 5], dtype=dtype)
        check(device, lambda x, number=number: (function(x, number), function(number, x)), x)


def test_integer_numbers_wrap_round(device):
    x = torch.tensor([0, 44, 255], dtype=torch.uint8)
    check(device, lambda x: (x + 300, x * -1, x == 300, x.sub(3, alpha=100), x << 9, x >> 7), x)


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_number_is_rounded_to_compare_but_not_to_multiply(device, dtype):
    x = torch.tensor([0.1, 3, 1e-3], dtype=dtype)
    check(device, lambda x: (x == 0.1, x > 0.1, x * 0.1, x / 1e5), x, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_composed_result_is_rounded_once(device, dtype):
    x, y, z = torch.randn(3, 500, generator=torch.Generator().manual_seed(0)).to(dtype)
    for function in [
        lambda x, y, z: x.add(y, alpha=0.75),
        lambda x, y, z: x.addcmul(y, z, value=0.75),
        lambda x, y, z: x.lerp(y, 0.25),
    ]:
        expected = function(x.float(), y.float(), z.float()).to(dtype)
        assert torch.equal(function(*moved((x, y, z), device)).cpu(), expected)


def test_out_is_cast_after_computing(device):
    x = torch.tensor([100, 27], dtype=torch.int8)
    check(device, lambda x, out: torch.add(x, x, out=out), x, torch.empty(2, dtype=torch.float64))
    check(
        device, lambda x, y: x.mul_(y), x.half(), torch.tensor([1e-4, 1 / 3], dtype=torch.float64)
    )


def test_result_may_be_any_operand(device):
    mask, x = torch.tensor([True, False, True]), torch.tensor([1.0, 5, -2])
    check(device, lambda a, b: a.eq_(b), mask.clone(), mask.roll(1))
    check(device, lambda a, b: torch.where(a, b, ~b, out=a), mask.clone(), mask.roll(1))
    check(device, lambda a, b: torch.clamp(a, b, a + 1, out=b), x, x.roll(1))
    check(device, lambda a: a.addcmul_(a, a), x.clone())


def layouts():
    for sizes in [(2, 3, 4, 5), (2, 3, 1, 1), (1, 3, 1, 5), (2, 1, 4, 5)]:
        yield torch.rand(sizes)
        yield torch.rand(sizes).to(memory_format=torch.channels_last)
        yield torch.rand(sizes[::-1]).permute(3, 2, 1, 0)
        yield torch.rand(*sizes, 2)[..., 0].transpose(0, 1).clone().transpose(0, 1)
        yield torch.rand(sizes[1], sizes[0], *sizes[2:], 2)[..., 1].transpose(0, 1)
    yield torch.rand(3, 1, 1)
    yield torch.rand(5).expand(2, 3, 4, 5)
    yield torch.rand(())


def test_strides_are_pytorchs(device):
    tensors = list(layouts())
    for x in tensors:
        check(device, lambda x: (x * 2, x.exp(), x > 0.5, F.elu(x)), x, check_stride=True)
    for x, y in itertools.product(tensors, repeat=2):
        check(device, torch.add, x, y, check_stride=True)


@pytest.mark.parametrize(
    "function",
    [
        *(torch.sign, torch.signbit, torch.frac, torch.exp2, torch.log2, torch.log10),
        *(torch.asinh, torch.acosh, torch.atanh, torch.nan_to_num, torch.isneginf),
        *(F.elu, F.softplus, F.hardsigmoid, F.mish, F.logsigmoid, F.leaky_relu),
    ],
)
def test_special_values(device, function):
    check(device, function, SPECIAL)


@pytest.mark.parametrize("name", ["sinh", "cosh"])
def test_hyperbolic_functions_reach_the_largest_floats(device, name):
    expected = getattr(SPECIAL.double(), name)().float()
    actual = getattr(SPECIAL.to(device), name)().cpu()
    torch.testing.assert_close(actual, expected, equal_nan=True, atol=0, rtol=1e-6)


@pytest.mark.parametrize(
    "function", [torch.atan2, torch.copysign, torch.hypot, torch.logaddexp, torch.xlogy, torch.fmax]
)
def test_pairs_of_special_values(device, function):
    check(device, function, SPECIAL[:, None], SPECIAL)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5])
def test_special_exponents(device, exponent):
    check(device, torch.pow, SPECIAL, exponent)


def test_logarithms_of_whole_powers_are_whole(device):
    exponents = torch.arange(11.0)
    assert torch.equal((8**exponents).to(device).log2().cpu(), 3 * exponents)
    assert torch.equal((10**exponents).to(device).log10().cpu(), exponents)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64])
def test_integer_edges(device, dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.min + 1, 0, 1, 7, limits.max], dtype=dtype)[:, None]
    counts = torch.tensor([-2, 0, 1, limits.bits - 2, limits.bits - 1, limits.bits]).to(dtype)
    check(device, lambda x, y: (x << y, x >> y), x, counts)
    check(device, lambda x, y: (x.fmod(y), x.div(y, rounding_mode="trunc")), x, counts[counts != 0])


@pytest.mark.parametrize("count", [0, 32, 33, 100])
@pytest.mark.parametrize("invert", [False, True])
def test_isin_with_few_and_many_candidates(device, count, invert):
    elements = torch.cat([torch.arange(-3.0, 205), SPECIAL]).view(15, 15).t()
    candidates = torch.cat([torch.tensor([math.nan, 4]), torch.arange(98.0).flip(0) * 2])[:count]
    check(device, lambda x, y: torch.isin(x, y, invert=invert), elements, candidates)


def test_results_must_not_overlap(device):
    x, out = torch.ones(2, 3, device=device), torch.empty(3, device=device)
    with pytest.raises(RuntimeError, match="single memory location"):
        torch.aminmax(x, dim=0, out=(out, out))


def test_variance_of_a_large_mean(device):
    check(device, torch.var, torch.tensor([1.0, 2, 3, 6]) + 1e6)


def test_fill_takes_views_that_repeat_elements(device):
    check(device, lambda x: (x[1].expand(4, 3).fill_(2), x)[1], torch.ones(2, 3))
    check(device, lambda x: (x[1:].unfold(0, 3, 1).zero_(), x)[1], torch.ones(6))


@pytest.mark.parametrize("is_on_cpu", [False, True])
def test_fill_with_a_tensor(device, is_on_cpu):
    value = torch.tensor(2.75, device="cpu" if is_on_cpu else device)
    x = torch.zeros(2, 2, dtype=torch.int32, device=device)
    x[1].expand(3, 2).fill_(value)
    assert x.tolist() == [[0, 0], [2, 2]]


def test_assertion(device):
    truths = torch.tensor([True, False], device=device)
    torch._assert_async(truths[0])
    with pytest.raises(RuntimeError, match="but got zero"):
        torch._assert_async(truths[1])
    with pytest.raises(RuntimeError, match="the reason"):
        torch._assert_async(truths[1], "the reason")


def test_arange_of_large_integers_is_exact(device):
    bounds = 2**60 + 1, 2**60 + 1000, 3
    assert torch.arange(*bounds, device=device).tolist() == list(range(*bounds))


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x: x + x, lambda x: x * x[0], lambda x: x * 0.5, lambda x: 1 - x, torch.neg),
        *(lambda x: x.add_(1e-6), lambda x: x.pow(2), torch.rsqrt, F.silu, lambda x: x < 1),
        *(lambda x: torch.ops.aten.silu_backward(x, x), lambda x: x.mean(-1), torch.sum),
        *(lambda x: x.addcmul_(x, x, value=0.1), lambda x: x.addcdiv_(x, x, value=-2)),
        *(lambda x: x.lerp_(x, 0.1), lambda x: x.sub_(x, alpha=0.1)),
    ],
)
def test_common_case_is_one_call(device, function):
    x = torch.ones(4, 8, dtype=torch.bfloat16, device=device)
    counts = devplug.Device(devplug.numbering()[device.index]).route_counts
    before = sum(counts().values())
    function(x)
    assert sum(counts().values()) == before + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + x[:, :2], "must match the size"),
        (lambda x: x[0].add_(x), "doesn't match the broadcast shape"),
        (lambda x: x[0].expand(2, 3).add_(1), "more than one element"),
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: x.int().div_(2), "can't be cast"),
        (lambda x: x.int().add(x.int(), alpha=0.5), "alpha must not be a floating"),
        (lambda x: x.bool() - x, "Subtraction"),
        (lambda x: x.int() // 0, "ZeroDivisionError"),
        (lambda x: x.int() ** -1, "negative integer powers"),
        (lambda x: x.div(x, rounding_mode="up"), "rounding_mode"),
        (lambda x: F.silu(x.int()), "not implemented for 'Int'"),
        (lambda x: F.gelu(x, approximate="erf"), "none or tanh"),
        (lambda x: F.glu(x), "must be even"),
        (lambda x: x.clamp(), "At least one"),
        (lambda x: x.masked_fill(x, 0), "boolean masks"),
        (lambda x: x.half().masked_fill(x > 0, -1e9), "without overflow"),
        (lambda x: x.half().index_fill(0, x[0].long(), 1e6), "without overflow"),
        (lambda x: x.half().scatter(0, x.long(), 1e6), "without overflow"),
        (lambda x: F.pad(x.half(), (1, 1), value=1e6), "without overflow"),
        (lambda x: x.byte().fill_(256), "without overflow"),
        (lambda x: x.sum(2), "out of range"),
        (lambda x: x.sum((1, -1)), "multiple times"),
        (lambda x: x.int().mean(), "floating point"),
        (lambda x: x[:0].amax(0), "non-zero size"),
        (lambda x: x[:0].max(), "reduction dim to be specified"),
        (lambda x: x[0].tril(), "at least 2 dimensions"),
        (lambda x: torch.arange(0, 1, -1, device=x.device), "inconsistent with step"),
    ],
)
def test_bad_input_fails_as_on_the_cpu(device, function, message):
    x = torch.ones(2, 3)
    with pytest.raises((RuntimeError, IndexError), match=message) as raised:
        function(x.to(device))
    if message != "same device":
        with pytest.raises(raised.type):
            function(x)
