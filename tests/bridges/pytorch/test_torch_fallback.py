"""Operators that the bridge leaves to PyTorch's CPU. Most are defined here, so that the tests do
not depend on which of ATen's have kernels."""

import devplug
import pytest
import torch

LIBRARY = torch.library.Library("host_only", "DEF")
ops = torch.ops.host_only


def define(schema, function, tags=()):
    LIBRARY.define(schema, tags=tags)
    LIBRARY.impl(schema.split("(")[0], function, "CPU")


def add_to_each(targets, sources):
    for target, source in zip(targets, sources, strict=True):
        if source is not None:
            target.add_(source)


define("double(Tensor x) -> Tensor", lambda x: x * 2)
define(
    "double.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", lambda x, out: torch.mul(x, 2, out=out)
)
define("add_(Tensor(a!) x, Tensor y) -> Tensor(a!)", lambda x, y: x.add_(y))
define("fill_(Tensor(a!) x) -> Tensor(a!)", lambda x: x.fill_(7))
define("add_to_each(Tensor(a!)[] targets, Tensor?[] sources) -> ()", add_to_each)
define("halves(Tensor x) -> (Tensor[], int)", lambda x: ([h + 0 for h in x.chunk(2)], len(x)))
define("distance(Tensor x, Tensor y) -> int", lambda x, y: y.data_ptr() - x.data_ptr())
define("ones(Tensor x, Device device) -> Tensor", lambda x, device: torch.ones(2, device=device))
define("flat(Tensor(a) x) -> Tensor(a)", lambda x: x.view(-1))
define("noise(Tensor x) -> Tensor", torch.rand_like, [torch.Tag.nondeterministic_seeded])


@pytest.fixture
def core_device(device):
    return devplug.Device(device.index)


@pytest.fixture
def x(device):
    return torch.arange(12.0).view(3, 4).to(device)


def test_a_call_is_counted_with_its_bytes_and_seconds(core_device, x):
    def losses():
        found = [loss for loss in core_device.route_summary() if loss.name == "host_only::double"]
        return [sum(getattr(loss, field) for loss in found) for field in fields]

    fields = "calls", "copied_bytes", "seconds"
    before = losses()
    result = ops.double(x.T)
    calls, copied_bytes, seconds = (new - old for new, old in zip(losses(), before, strict=True))
    assert (calls, copied_bytes) == (1, 2 * x.nbytes) and seconds > 0
    assert (result.device, result.stride()) == (x.device, (1, 4))
    assert result.tolist() == (x.cpu().T * 2).tolist()


def test_the_setting_refuses_a_call_before_it_changes_anything(core_device, x, no_fallback):
    core_device.set_fallback("error")
    try:
        with pytest.raises(NotImplementedError, match="host_only::fill_ in f32.*DEVPLUG_FALLBACK"):
            ops.fill_(x)
    finally:
        core_device.set_fallback("warn")
    assert x[0].tolist() == [0, 1, 2, 3]


def test_a_dtype_that_devplug_lacks_is_declined_to_the_cpu(device, host_calls):
    z = torch.tensor([1 + 2j, 3 - 1j])
    before = host_calls(device)
    assert (z.to(device) * z.to(device).conj()).tolist() == (z * z.conj()).tolist()
    assert host_calls(device) == before + 1


def test_in_place_writes_only_the_view(x):
    expected = x.cpu()
    for tensor in x, expected:
        column = tensor[:, 1]
        assert ops.add_(column, tensor[:, 3]) is column
        ops.add_(tensor[0], torch.tensor(0.5))
        ops.fill_(tensor[2, :1].expand(5))
    assert x.tolist() == expected.tolist()


def test_out_is_resized_or_written_where_it_lies(x):
    out = x.new_empty(0)
    assert ops.double.out(x.T, out=out) is out
    assert out.tolist() == (x.cpu().T * 2).tolist()
    ops.double.out(x[0, :3].clone(), out=x[:, 2])
    assert x.tolist() == [[0, 1, 0, 3], [4, 5, 2, 7], [8, 9, 4, 11]]


def test_aliases_stay_aliases(x):
    assert ops.distance(x[1], x[2, 1:]) == 5 * x.itemsize
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        ops.add_(x[0, 1:], x[0, :-1])
    assert ops.add_(x, x)[2].tolist() == [16, 18, 20, 22]


def test_lists_and_optional_lists(x):
    ops.add_to_each([x[0], x[1], x[2]], [x[2], None, x[0]])
    assert x.tolist() == [[8, 10, 12, 14], [4, 5, 6, 7], [16, 19, 22, 25]]
    halves, length = ops.halves(x[1])
    assert ([half.tolist() for half in halves], length) == ([[4, 5], [6, 7]], 4)
    assert {half.device for half in halves} == {x.device}


def test_devices_among_the_arguments(x):
    assert ops.ones(x, x.device).device == x.device
    indices = torch.tril_indices(3, 3, device=x.device)
    assert (indices.device, indices.tolist()) == (x.device, torch.tril_indices(3, 3).tolist())
    for other in "cpu", "devplug:2":
        with pytest.raises(RuntimeError, match=f"at least two devices, {x.device} and {other}"):
            ops.add_(x, x.to(other))


def test_a_view_is_never_copied(x, no_fallback):
    with pytest.raises(NotImplementedError, match="cannot make a view"):
        ops.flat(x)


def test_a_sparse_result_is_refused(x):
    with pytest.raises(NotImplementedError, match="no sparse"):
        x.to_sparse()


def test_an_operator_that_the_cpu_lacks_too_is_named(x, no_fallback):
    with pytest.raises(
        NotImplementedError, match=r"cannot run aten::batch_norm_stats.*no CPU kernel"
    ):
        torch.batch_norm_stats(x, 1e-5)


def test_statistics_that_a_schema_does_not_mark_are_updated(x):
    results = []
    for data in x, x.cpu():
        mean, variance = data.new_zeros(4), data.new_ones(4)
        torch.batch_norm_update_stats(data, mean, variance, 0.5)
        results.append([mean.tolist(), variance.tolist()])
    assert results[0] == results[1]


def test_several_results_and_their_gradient(device):
    matrix = torch.tensor([[2.0, 1], [1, 3]], dtype=torch.float64)
    gradients = []
    for leaf in matrix.to(device).requires_grad_(), matrix.requires_grad_():
        torch.linalg.svd(leaf).S.prod().backward()
        gradients.append(leaf.grad.cpu())
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("draw", [ops.noise, torch._standard_gamma], ids=["default", "argument"])
def test_random_operators_follow_the_devices_generator(x, draw):
    torch.manual_seed(5)
    host_state = torch.get_rng_state()
    first, second = draw(x + 1).tolist(), draw(x + 1).tolist()
    assert torch.equal(torch.get_rng_state(), host_state)
    torch.default_generator.manual_seed(6)
    torch.devplug.manual_seed_all(5)
    assert draw(x + 1).tolist() == first != second


def test_random_operators_follow_a_given_generator(x):
    state = torch.devplug.get_rng_state(x.device)
    draws = [
        torch._standard_gamma(x + 1, torch.Generator(x.device).manual_seed(seed)).tolist()
        for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.devplug.get_rng_state(x.device), state)
    with pytest.raises(RuntimeError, match="'devplug' device type for generator but found 'cpu'"):
        torch._standard_gamma(x + 1, torch.Generator())
