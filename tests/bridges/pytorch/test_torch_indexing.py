"""What PyTorch's OpInfo samples leave out of indexing, joining and sorting."""

import devplug
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

ALL = slice(None)


@pytest.fixture(autouse=True)
def on_the_device(request):
    if "deterministic" not in request.fixturenames:
        request.getfixturevalue("no_fallback")


def block(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


def moved(subscript, device):
    return tuple(x.to(device) if isinstance(x, torch.Tensor) else x for x in subscript)


def calls_in(device, function):
    handle = devplug.Device(devplug.numbering()[device.index])
    before = sum(handle.route_counts().values())
    function()
    return sum(handle.route_counts().values()) - before


ROWS, COLUMNS = torch.tensor([[2], [-3]]), torch.tensor([0, -1, 2], dtype=torch.int32)
SUBSCRIPTS = {
    "adjacent": (ALL, ROWS, COLUMNS),
    "apart": (ALL, ROWS, ALL, COLUMNS),
    "three": (ROWS, COLUMNS, ALL, ROWS),
    "last": (..., COLUMNS),
    "with None and an int": (None, 1, COLUMNS, None, slice(1, None, 2)),
    "a mask": (ALL, block(4, 5) > 0),
    "a mask of everything": (block(3, 4, 5, 6) > 0,),
    "a mask and an index": (torch.tensor([True, False, True]), ALL, torch.tensor([4, 0])),
    "an empty mask": (ALL, torch.zeros(4, dtype=torch.bool)),
    "an empty index": (ROWS, torch.zeros(0, dtype=torch.int64)),
    "True": (True, COLUMNS),
    "a list": ([0, 2], ALL, [1, 1]),
}


@pytest.fixture(
    params=[(name, place) for name in SUBSCRIPTS for place in ("device", "CPU")], ids=str
)
def subscripts(request, device):
    """One for the CPU's tensor, and one for the device's."""
    name, place = request.param
    return SUBSCRIPTS[name], moved(SUBSCRIPTS[name], device if place == "device" else "cpu")


def test_subscripts_read(device, subscripts):
    x = block(6, 5, 4, 3).permute(3, 2, 1, 0)
    assert_close(x.to(device)[subscripts[1]].cpu(), x[subscripts[0]], rtol=0, atol=0)


@pytest.mark.parametrize("values", ["number", "tensor", "broadcast", "sum"])
def test_subscripts_write(device, subscripts, values):
    def write(x, subscript):
        if values == "sum":
            x[subscript] += 1
        elif values == "number":
            x[subscript] = 7
        else:
            new = x[subscript] * 2
            x[subscript] = new if values == "tensor" else new.new_full(new.shape[-1:], 3)
        return x.cpu()

    x = block(3, 4, 5, 12)
    actual = write(x.to(device)[..., ::2], subscripts[1])
    assert_close(actual, write(x[..., ::2], subscripts[0]), rtol=0, atol=0)


USES = {
    "subscript": lambda x, i: x[i],
    "subscript's second index": lambda x, i: x[torch.zeros_like(i), i],
    "assignment": lambda x, i: x.index_put_((i,), x.new_ones(())),
    "index_fill": lambda x, i: x.index_fill(1, i, 1),
    "take": lambda x, i: x[0].take(i),
    "put": lambda x, i: x[0].put(i, x.new_ones(2)),
}
USES_WITHOUT_NEGATIVES = {
    "index_select": lambda x, i: x.index_select(1, i),
    "index_select in int32": lambda x, i: x.index_select(1, i.int()),
    "index_add": lambda x, i: x.index_add(1, i, x[:, :2]),
    "index_copy": lambda x, i: x.index_copy(1, i, x[:, :2]),
    "gather": lambda x, i: x.gather(1, i.expand(3, 2)),
    "scatter": lambda x, i: x.scatter(1, i[None], 1),
    "scatter_add": lambda x, i: x.scatter_add(1, i[None], x),
    "embedding": lambda x, i: F.embedding(i, x),
    "one_hot": lambda x, i: F.one_hot(i, 3),
}
BAD_INDICES = [(use, bad) for use in USES for bad in (3, -4)]
BAD_INDICES += [(use, bad) for use in USES_WITHOUT_NEGATIVES for bad in (3, -1)]


@pytest.mark.parametrize(("use", "bad"), BAD_INDICES)
def test_a_bad_index_is_an_error_and_the_device_goes_on(device, use, bad):
    function = (USES | USES_WITHOUT_NEGATIVES)[use]
    x, good, index = block(3, 3), torch.tensor([0, 2]), torch.tensor([0, bad])
    with pytest.raises((IndexError, RuntimeError)):
        function(x.clone(), index)
    with pytest.raises((IndexError, RuntimeError), match="out of range|Class values"):
        function(x.to(device), index.to(device)).cpu()
    assert_close(function(x.to(device), good.to(device)).cpu(), function(x, good))


def integers(x, *values):
    return torch.tensor(values, device=x.device)


MISTAKES = {
    "shape of the mask": lambda x: x[x[:2] > 0],
    "broadcast together": lambda x: x[integers(x, 0, 1), integers(x, 0, 1, 2)],
    "cannot be broadcast": lambda x: x.index_put((integers(x, 0),), x[:2]),
    "must be long, int, byte or bool": lambda x: x[x],
    "same dtype": lambda x: x.index_put((integers(x, 0),), x[0].double()),
    "dimension with size 0": lambda x: x[:0][integers(x, 0)],
    "Expected a source of size": lambda x: x.index_add(0, integers(x, 0, 1), x[:1]),
    "no larger than input": lambda x: x[:1].gather(1, integers(x, 0).expand(3, 1)),
    "no larger than src": lambda x: x.scatter(1, integers(x, 0).expand(3, 1), x[:1]),
    "out of range": lambda x: x.masked_scatter(x == x, x[0]).cpu(),
    "negative": lambda x: torch.repeat_interleave(integers(x, 1, -1)),
    "non-negative": lambda x: integers(x, 1, -1).bincount(),
    "single memory location": lambda x: x.index_put_((integers(x, 0),), x[1]),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistakes_are_named(device, cause):
    with pytest.raises((IndexError, RuntimeError)):
        MISTAKES[cause](block(3, 3))
    with pytest.raises((IndexError, RuntimeError), match=cause):
        MISTAKES[cause](block(3, 3).to(device))


def test_a_source_may_lie_between_the_elements_that_are_written(device):
    def shuffle(x):
        x[:, ::2].index_copy_(0, integers(x, 2, 0, 1), x[:, 1::2])
        return x.cpu()

    assert_close(shuffle(block(3, 6).to(device)), shuffle(block(3, 6)))


def test_cat_joins_many_and_promotes(device):
    parts = [block(2, n % 3).to(torch.int8 if n % 2 else torch.float16) for n in range(26)]
    parts.insert(5, torch.tensor([]))
    assert_close(torch.cat(moved(parts, device), 1).cpu(), torch.cat(parts, 1))


@pytest.mark.parametrize("second", [torch.channels_last, torch.contiguous_format], ids=str)
def test_cat_keeps_a_memory_format_that_all_have(device, second):
    x = block(2, 3, 4, 5)
    parts = [x.to(memory_format=torch.channels_last), x.to(memory_format=second)]
    assert_close(torch.cat(moved(parts, device), 1).cpu(), torch.cat(parts, 1), check_stride=True)


def test_what_a_decoder_does_for_each_token_is_one_call(device):
    x, tokens = block(2, 3, 4, 8).to(device), torch.tensor([[1, 0]]).to(device)
    mask = x > 0
    assert calls_in(device, lambda: torch.cat((x[..., 4:], x[..., :4]), -1)) == 1
    assert calls_in(device, lambda: F.embedding(tokens, x[0, 0])) == 1
    assert calls_in(device, lambda: x[:, tokens]) == 1
    assert calls_in(device, lambda: x.topk(2)) == 1
    assert calls_in(device, lambda: x.index_put_((mask,), torch.tensor(0.0))) == 1


@pytest.fixture
def deterministic():
    """The public function would import the compiler."""
    yield torch._C._set_deterministic_algorithms
    torch._C._set_deterministic_algorithms(False)


REPEATS = {
    "index_put": lambda x, i: x.index_put((i,), x, accumulate=True),
    "index_add": lambda x, i: x.index_add(0, i, x),
    "index_copy": lambda x, i: x.index_copy(0, i, x),
    "scatter": lambda x, i: x.scatter(0, i.expand(3, 3), x),
    "embedding": lambda x, i: torch.autograd.grad(F.embedding(i, x.requires_grad_()), x, x)[0],
}


@pytest.mark.parametrize("use", REPEATS)
def test_deterministic_mode_leaves_repeats_to_the_cpu(device, host_calls, deterministic, use):
    x, index = block(3, 3), torch.tensor([1, 1, 0])
    before = host_calls(device)
    deterministic(True, warn_only=True)
    with pytest.warns(UserWarning, match="deterministic"):
        REPEATS[use](x.to(device), index.to(device))
    assert host_calls(device) == before
    deterministic(True)
    actual = REPEATS[use](x.to(device), index.to(device))
    assert host_calls(device) == before + 1
    assert_close(actual.cpu(), REPEATS[use](x, index), rtol=0, atol=0)
