"""Random tensors, whose values OpInfo cannot compare with the CPU's."""

import math

import pytest
import torch
from torch import distributions

pytestmark = pytest.mark.usefixtures("no_fallback")

COUNT = 10_000
# By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler is this far off once in 10⁶ seeds.
DISTANCE = math.sqrt(math.log(2e6) / (2 * COUNT))

# How to fill a tensor, and the distribution function that its elements then follow.
SAMPLERS = {
    "uniform": (lambda x: x.uniform_(-2, 3), distributions.Uniform(-2, 3, False).cdf),
    "normal_": (lambda x: x.normal_(1, 2), distributions.Normal(1, 2).cdf),
    "normal": (lambda x: torch.normal(x.fill_(1), x * 2), distributions.Normal(1, 2).cdf),
    "log_normal": (lambda x: x.log_normal_(1, 0.5), distributions.LogNormal(1, 0.5).cdf),
    "exponential": (lambda x: x.exponential_(3), distributions.Exponential(3).cdf),
    "cauchy": (lambda x: x.cauchy_(1, 2), distributions.Cauchy(1, 2).cdf),
    "geometric": (lambda x: x.geometric_(0.3), lambda k: 1 - 0.7**k),
    "bernoulli_": (lambda x: x.bernoulli_(0.2), lambda k: 0.8 + 0.2 * k),
    "bernoulli": (lambda x: x.fill_(0.25).bernoulli(), lambda k: 0.75 + 0.25 * k),
    "random": (lambda x: x.random_(-3, 4), lambda k: (k + 4) / 7),
    "dropout": (lambda x: torch.dropout(x.fill_(0.75), 0.25, True), lambda k: 0.25 + 0.75 * k),
    "multinomial": (
        lambda x: torch.arange(4).to(x).multinomial(len(x), replacement=True),
        lambda k: k * (k + 1) / 12,
    ),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def distance(samples, cdf):
    values, counts = samples.cpu().double().unique(return_counts=True)
    return (counts.cumsum(0) / samples.numel() - cdf(values)).abs().max()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", SAMPLERS)
def test_distribution(device, name, dtype):
    fill, cdf = SAMPLERS[name]
    assert distance(fill(torch.empty(COUNT, dtype=dtype, device=device)), cdf) < DISTANCE


@pytest.mark.parametrize("name", SAMPLERS)
def test_seed_decides_on_every_device(name, device):
    def draw(seed, place):
        torch.manual_seed(seed)
        return [SAMPLERS[name][0](torch.empty(101, device=place)).cpu() for _ in range(2)]

    first, second = draw(1, device)
    assert not torch.equal(first, second)
    assert not torch.equal(first, draw(2, device)[0])
    torch.testing.assert_close([first, second], draw(1, "devplug:2"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("factory", [torch.rand, torch.randn])
def test_calls_share_no_numbers(device, factory, dtype):
    drawn = torch.stack([factory(7, dtype=dtype, device=device).cpu() for _ in range(4)])
    assert len(drawn.unique()) == drawn.numel()


def test_own_generator_leaves_the_default_one_alone(device):
    def draw():
        options = {"generator": torch.Generator(device).manual_seed(5), "device": device}
        return [torch.randn(9, **options), torch.randint(99, (9,), **options)]

    first = draw()
    after = torch.rand(9, device=device)
    torch.testing.assert_close(draw(), first)
    torch.manual_seed(0)
    assert torch.equal(torch.rand(9, device=device), after)


@pytest.mark.parametrize(
    ("dtype", "bounds", "least", "most"),
    [
        (torch.bool, (), 0, 1),
        (torch.uint8, (), 0, 255),
        (torch.int8, (-128, None), -128, 127),
        (torch.int32, (1000,), 0, 999),
        (torch.int64, (), 0, 2**63 - 1),
        (torch.int64, (-(2**63), None), -(2**63), 2**63 - 1),
        (torch.int64, (-(2**62), 2**63 - 1), -(2**62), 2**63 - 2),
        (torch.bfloat16, (), 0, 256),
        (torch.bfloat16, (257, 1000), 257, 999),
    ],
)
def test_range_of_whole_numbers(device, dtype, bounds, least, most):
    drawn = torch.empty(2000, dtype=dtype, device=device).random_(*bounds).tolist()
    margin = (most - least) // 100
    assert least <= min(drawn) <= least + margin
    assert most - margin <= max(drawn) <= most


def test_every_bit_of_an_integer_is_random(device):
    drawn = torch.empty(COUNT, dtype=torch.int64, device=device).random_(-(2**63), None).cpu()
    ones = ((drawn[:, None] >> torch.arange(64)) & 1).double().mean(0)
    assert (ones - 0.5).abs().max() < DISTANCE


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.float16], ids=str)
def test_randperm(device, dtype):
    drawn = torch.randperm(256, dtype=dtype, device=device).cpu().long()
    assert sorted(drawn.tolist()) == list(range(256))
    assert 100 < (drawn.diff() > 0).sum() < 155  # 127.5 rises are expected, give or take 4.6


def test_multinomial_without_replacement(device):
    weights = torch.tensor([[1.0, 0, 2, 3], [0, 5, 1, 1e-9]], device=device)
    assert [sorted(row) for row in weights.multinomial(3).tolist()] == [[0, 2, 3], [1, 2, 3]]


def test_dropout_gradient_has_the_same_mask(device):
    x = torch.ones(20, 30, device=device).t().requires_grad_()
    out = torch.dropout(x, 0.3, True)
    (gradient,) = torch.autograd.grad(out, x, torch.ones_like(out))
    torch.testing.assert_close(gradient.cpu(), out.cpu())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.uniform_(1, 0), "from=1 > to=0"),
        (lambda x: x.half().uniform_(0, 1e6), "without overflow"),
        (lambda x: x.int().normal_(), "not implemented for 'Int'"),
        (lambda x: x.normal_(0, -1), "std >= 0"),
        (lambda x: torch.normal(x, -x), "std >= 0"),
        (lambda x: x.bernoulli_(1.5), r"in \[0, 1\]"),
        (lambda x: (x * 2).bernoulli(), r"in \[0, 1\]"),
        (lambda x: x.exponential_(0), "lambda > 0"),
        (lambda x: x.random_(3, 3), "less than 'to'"),
        (lambda x: x.byte().random_(0, 257), "out of bounds"),
        (lambda x: torch.randperm(257, dtype=torch.uint8, device=x.device), "cannot be 257"),
        (lambda x: x.multinomial(4), "without replacement"),
        (lambda x: (-x).multinomial(1).cpu(), "multinomial"),
        (lambda x: x.uniform_(generator=torch.Generator()), "generator"),
    ],
)
def test_bad_input(device, function, message):
    with pytest.raises(RuntimeError, match=message):
        function(torch.ones(3, device=device))
