"""Views, and copies within, to, from and between devices, against the same steps on the CPU."""

import itertools

import pytest
import torch

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2]

VIEWS = {
    "whole": lambda x: x,
    "permute": lambda x: x.permute(2, 0, 1),
    "slice": lambda x: x[1:, ::2, 1:5],
    "select": lambda x: x[1, 2, 3],
    "empty": lambda x: x[:, :0],
    "expand": lambda x: x[:, :1].expand(2, 3, 5, 6),
    "diagonal": lambda x: x.diagonal(1, 1, 2),
    "unfold": lambda x: x.unfold(2, 3, 2),
    "as_strided": lambda x: x.as_strided((5, 3), (2, 7), 4),
    "reshape": lambda x: x.transpose(0, 1).reshape(4, 3, 2, 3),
    "view": lambda x: x.view(-1, 8),
    "view_dtype": lambda x: x.view(torch.int16)[..., 1::2],
    "complex": lambda x: torch.view_as_complex(x.view(3, 4, 3, 2)),
    "imag": lambda x: x.view(torch.complex64).imag,
    "conj": lambda x: x.view(torch.complex64).conj(),
    "neg": lambda x: x.view(torch.complex64).conj().imag,
    "real_pairs": lambda x: torch.view_as_real(x.view(3, 6, 4).view(torch.complex128).mT),
}


def numbers(*shape):
    return torch.arange(1.0, torch.Size(shape).numel() + 1).view(shape)


def assert_same(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_shares_memory_and_copies_as_on_the_cpu(device, no_fallback, name):
    base = numbers(3, 4, 6).to(device)
    view, expected = VIEWS[name](base), VIEWS[name](numbers(3, 4, 6))
    assert view.untyped_storage().data_ptr() == base.data_ptr()
    assert (view.stride(), view.storage_offset()) == (expected.stride(), expected.storage_offset())
    assert_same(view, expected)
    assert_same(view.clone(), expected)
    assert view.clone().stride() == expected.clone().stride()
    assert_same(view.contiguous(), expected)
    assert_same(view.to("devplug:2"), expected)
    assert_same(expected.to(device), expected)


@pytest.mark.parametrize("name", sorted(VIEWS.keys() - {"expand", "unfold"}))
@pytest.mark.parametrize("origin", ["cpu", "same", "devplug:2"])
def test_a_copy_into_a_view_changes_only_its_elements(device, no_fallback, name, origin):
    expected = numbers(3, 4, 6)
    base = expected.to(device)
    shape = VIEWS[name](expected).shape
    for source in numbers(*shape), numbers(*shape[-1:]).double() * 2:
        VIEWS[name](expected).copy_(source)
        VIEWS[name](base).copy_(source.to(device if origin == "same" else origin))
        assert_same(base, expected)


def test_a_download_broadcasts_and_casts_into_a_view(device, no_fallback):
    target, expected = torch.zeros(2, 4, 6, dtype=torch.int32)
    target[::2, 1::2].copy_(numbers(6).to(device)[::2])
    expected[::2, 1::2].copy_(numbers(6)[::2])
    assert_same(target, expected)


def test_integers_wrap_when_they_narrow(device, no_fallback):
    values = torch.tensor([0, 1, -1, 127, 128, -129, 300, 2**15, -(2**31) - 5, 2**40 + 7, -(2**63)])
    for old, new in itertools.product(INTEGERS + UNSIGNED, repeat=2):
        source = values.to(old)
        assert source.to(device)[1:].to(new).tolist() == source[1:].to(new).tolist(), (old, new)


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_every_cast_matches_the_cpu(device):
    values = torch.tensor([[0, 1.5, 2.75], [7, 100.25, 0.3]])
    dtypes = [torch.bool, *INTEGERS, *UNSIGNED, *FLOATS, *COMPLEX, *FP8, torch.float8_e4m3fnuz]
    for old, new in itertools.product(dtypes, repeat=2):
        source = (values * (1 + 2j) if old.is_complex else values).to(old)
        assert source.to(device).T.to(new).tolist() == source.T.to(new).tolist(), (old, new)


def test_negative_floats_wrap_to_uint8(device, no_fallback):
    values = torch.tensor([-1.0, -2.5, 256.0, 300.0])
    assert_same(values.to(device).to(torch.uint8), values.to(torch.uint8))


def test_a_cast_that_devplug_lacks_is_counted(device, host_calls):
    before = host_calls(device)
    numbers(3).to(device).to(torch.float8_e4m3fnuz)
    assert host_calls(device) == before + 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.complex128, torch.uint16])
def test_more_than_eight_dimensions(device, no_fallback, dtype):
    source = numbers(*[2] * 5, 1, *[2] * 5).remainder(100).to(dtype)
    order = list(reversed(range(source.dim())))
    there = source.to(device).permute(order)
    assert_same(there.contiguous(), source.permute(order))
    assert_same(there[..., 1].to(torch.complex64), source.permute(order)[..., 1].cfloat())


def test_conjugate_and_negative_flags_on_either_side(device, no_fallback):
    flags = [lambda x: x, torch.conj, torch._neg_view, lambda x: torch._neg_view(x.conj())]
    values = numbers(4, 2).view(torch.complex64)
    places = [(device, device), (device, "cpu"), ("cpu", device), (device, "devplug:2")]
    for read, write, (origin, place) in itertools.product(flags, flags, places):
        target = write(torch.empty_like(values, device=place))
        assert_same(target.copy_(read(values.to(origin))), read(values))
    same = values.to(device)
    assert_same(same.copy_(same.conj()), values.conj())


def test_overlap_is_refused_where_the_cpu_refuses_it(device):
    x = numbers(8).to(device)
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].copy_(x[:-1])
    for source in x, x.cpu():
        with pytest.raises(RuntimeError, match="more than one element of the written-to"):
            x[:1].expand(8).copy_(source)
        with pytest.raises(RuntimeError, match="broadcast shape"):
            torch.empty(1, device=device).copy_(source)


def test_interleaved_views_of_one_tensor_copy(device, no_fallback):
    expected = numbers(4, 6)
    x = expected.to(device)
    for tensor in x, expected:
        tensor[:, ::2] = tensor[:, 1::2]
        tensor[1:, :3] = tensor[0, 3:]
    assert_same(x, expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda view: view.add_(1),
        lambda view: view.cumsum_(0),
        lambda view: view.index_fill_(0, torch.tensor([1], device=view.device), 7),
        lambda view: torch.mm(view.clone(), view[:2].clone(), out=view),
    ],
    ids=["add", "cumsum", "index_fill", "mm"],
)
def test_operators_write_a_view_whose_rows_interleave(device, no_fallback, write):
    expected = torch.arange(8.0)
    x = expected.to(device)
    for tensor in x, expected:
        write(tensor.as_strided((3, 2), (2, 3)))
    assert_same(x, expected)


def test_item(device, no_fallback):
    for dtype in [torch.bool, *INTEGERS, *UNSIGNED, *FLOATS, *COMPLEX, *FP8]:
        values = numbers(3).to(dtype)
        item = values.to(device)[2].item()
        assert (item, type(item)) == (values[2].item(), type(values[2].item()))
    assert torch.tensor(1 + 2j, device=device).conj().item() == 1 - 2j


def test_resize_keeps_the_elements_and_the_views(device, no_fallback):
    x = numbers(6).to(device)
    view = x[2:4]
    x.resize_(100, 100)
    assert_same(x[0, :6], numbers(6))
    assert view.data_ptr() == x.data_ptr() + 8
    assert x.resize_(1, 2, 3, 4, memory_format=torch.channels_last).stride() == (24, 1, 8, 2)
    assert x.untyped_storage().nbytes() == 40000
    with pytest.raises(RuntimeError, match="negative dimension"):
        x.resize_(-1)
    x.untyped_storage().resize_(8)
    assert_same(x.as_strided((2,), (1,)), numbers(2))


def test_set(device, no_fallback):
    x, y = numbers(6).to(device), torch.empty(0, device=device)
    assert y.set_(x).is_set_to(x)
    assert_same(y.set_(x.untyped_storage(), 1, (2, 2), (1, 3)), torch.tensor([[2.0, 5], [3, 6]]))
    assert not y.is_set_to(x)
    assert_same(y.set_(x.untyped_storage()), numbers(6))
    assert (y.set_().shape, y.device, y.untyped_storage().nbytes()) == ((0,), device, 0)
    with pytest.raises(RuntimeError, match="different device"):
        y.set_(numbers(6).untyped_storage())


def test_a_lazy_clone_parts_at_its_first_write(device, no_fallback):
    x = numbers(4).to(device)
    clone = x._lazy_clone()
    with torch.devplug.device(2):
        clone[1:].copy_(torch.zeros(3))
    assert clone.untyped_storage().device == device
    assert (x.tolist(), clone.tolist()) == ([1, 2, 3, 4], [1, 0, 0, 0])


def test_forward_mode_autograd_has_its_zeros(device):
    x, y = numbers(2, 3).to(device)
    _, tangent = torch.func.jvp(lambda x: x * y, (x,), (torch.ones_like(x),))
    assert_same(tangent, y.cpu())
    assert x.copy_(torch._efficientzerotensor(3, device=device)).tolist() == [0, 0, 0]


def test_deterministic_mode_fills_new_memory(device):
    torch._C._set_deterministic_algorithms(True)
    try:
        made = [torch.empty(5, device=device), torch.empty_strided((2, 2), (1, 2), device=device)]
        made.append(torch.ones(1, device=device).resize_(9)[1:])
    finally:
        torch._C._set_deterministic_algorithms(False)
    assert all(tensor.cpu().isnan().all() for tensor in made)
